"""Renders the outcome of a check. Each format is a module with `render(outcome, style)`."""

from __future__ import annotations

from importlib import import_module

from collint.api import Outcome
from collint.output.style import Style

FOR_PEOPLE = ("full", "concise")
FORMATS = (*FOR_PEOPLE, "json", "sarif", "github", "gitlab")


def render(output_format: str, outcome: Outcome, style: Style) -> str:
    text: str = import_module(f"{__name__}.{output_format}").render(outcome, style)
    return text
