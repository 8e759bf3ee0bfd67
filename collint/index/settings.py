"""What the analysis is told about a project, apart from its Python source."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Settings:
    """Declarations name a function, class, field or parameter by its dotted import path."""

    sharded: tuple[str, ...] = ()
    collectives: tuple[str, ...] = ()
    rank_sources: tuple[str, ...] = ()
    synchronisers: tuple[str, ...] = ()
    even_loaders: tuple[str, ...] = ()
    uneven_loaders: tuple[str, ...] = ()
    models: Mapping[str, str] = field(default_factory=dict)
    """The text of each of the user's own library models, by path."""
    is_strict: bool = False
    """Raise a fault in the analysis, instead of reporting it and going on. For tests."""
    runtime_module: str = "collint_runtime"
    launch_files: Mapping[str, str] = field(default_factory=dict)
    """The text of each launch config and requirements file, by project-relative path."""
