"""Why a fix could not be made."""

from __future__ import annotations

from collint.report import Rewrite


class FixError(Exception):
    """The message names the cause. `rewrite` is the one at fault, where that is known."""

    def __init__(self, message: str, rewrite: Rewrite | None = None) -> None:
        super().__init__(message)
        self.rewrite = rewrite
