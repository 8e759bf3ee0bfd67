"""The text of a project's files, and the positions in those that need them."""

from __future__ import annotations

from collint.api.cache import Cache, digest, parser_stamp
from collint.api.project import Project
from collint.domain.witness import Site
from collint.frontend import codec
from collint.frontend.nodes import Layout
from collint.report import Span


class Files:
    """Positions cost a second parse. Ask for them inside `run_with_deep_stack`."""

    def __init__(self, project: Project, cache: Cache) -> None:
        self._project = project
        self._cache = cache
        self._layouts: dict[str, Layout] = {}

    def source(self, path: str) -> bytes:
        data = self._project.sources.get(path)
        if isinstance(data, bytes):
            return data
        return self._project.settings.launch_files.get(path, "").encode(errors="replace")

    def span(self, site: Site) -> Span:
        if not site.scope:
            return (site.node, 1, site.node, 1)
        return self.layout(site.path).spans[site.scope][site.node]

    def layout(self, path: str) -> Layout:
        if path not in self._layouts:
            self._layouts[path] = self._load(path)
        return self._layouts[path]

    def _load(self, path: str) -> Layout:
        data = self.source(path)
        key = digest(b"layout", parser_stamp(), data)
        if packed := self._cache.get(key):
            return codec.unpack_layout(packed)
        from collint.frontend.parse import locate

        layout = locate(data)
        if path not in self._project.unsaved:
            self._cache.put(key, codec.pack_layout(layout))
        return layout
