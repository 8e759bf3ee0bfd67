"""Shows the progress of a long check in the editor."""

from __future__ import annotations

import time
import uuid

from lsprotocol import types
from pygls.lsp.server import LanguageServer

QUIET_SECONDS = 0.5
_UPDATE_SECONDS = 0.2


class ProgressBar:
    """For one check. It appears only if that takes a while, and if `rpc` is given."""

    def __init__(self, rpc: LanguageServer | None, title: str) -> None:
        self._rpc, self._title = rpc, title
        self._token = f"collint-{uuid.uuid4()}"
        self._due = time.monotonic() + QUIET_SECONDS
        self._is_requested = self._is_shown = self._is_over = False

    def update(self, stage: str, done: int, total: int) -> None:
        if self._rpc is None or time.monotonic() < self._due:
            return
        self._due = time.monotonic() + _UPDATE_SECONDS
        message = f"{stage} {done}/{total}"
        if self._is_shown:
            self._notify(types.WorkDoneProgressReport(message=message))
        elif not self._is_requested:
            self._is_requested = True
            params = types.WorkDoneProgressCreateParams(self._token)
            self._rpc.window_work_done_progress_create(params, lambda _: self._begin(message))

    def close(self) -> None:
        self._is_over = True
        if self._is_shown:
            self._notify(types.WorkDoneProgressEnd())

    def _begin(self, message: str) -> None:
        self._notify(types.WorkDoneProgressBegin(title=self._title, message=message))
        self._is_shown = True
        if self._is_over:
            self.close()

    def _notify(self, value: object) -> None:
        if self._rpc:
            self._rpc.progress(types.ProgressParams(self._token, value))
