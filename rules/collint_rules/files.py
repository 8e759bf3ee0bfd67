"""What the rules may ask about a project's files."""

from __future__ import annotations

from typing import Protocol

from collint.domain.witness import Site
from collint.report import Span


class Files(Protocol):
    def span(self, site: Site) -> Span:
        """Where a node is. The first call for a file costs a parse."""

    def source(self, path: str) -> bytes: ...


def line_of(files: Files, site: Site) -> int:
    return files.span(site)[0] if site.scope else site.node
