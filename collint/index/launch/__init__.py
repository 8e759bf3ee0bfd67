"""Launches as data: what a project's configs, commands and requirements say about its runs."""

from collint.index.launch.documents import Config, Malformed, OneOf, Target, Unresolved
from collint.index.launch.files import (
    is_launch_file,
    is_relevant,
    looks_like_config,
    size_limit,
    without_data,
)
from collint.index.launch.launches import Launches
from collint.index.launch.pins import Pin
from collint.index.launch.wrappings import Wrapping

__all__ = [
    "Config",
    "Launches",
    "Malformed",
    "OneOf",
    "Pin",
    "Target",
    "Unresolved",
    "Wrapping",
    "is_launch_file",
    "is_relevant",
    "looks_like_config",
    "size_limit",
    "without_data",
]
