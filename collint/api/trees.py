"""Gets the IR of each file: from memory, from the cache, or by parsing it."""

from __future__ import annotations

import marshal
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing

from collint.api.cache import Cache, digest, parser_stamp
from collint.api.pool import default_children, parse_in_children
from collint.api.progress import Progress
from collint.api.project import Project, Unreadable
from collint.api.worker import READABLE, parse_source
from collint.frontend.codec import Packed

Tree = Packed | Unreadable

CRASHED = Unreadable("the parser's process died while it was reading this file")
# A child takes as long to start as about 150 kB of source take to parse.
_BYTES_PER_CHILD = 750_000


class Trees:
    """Remembers the latest version of each project's files."""

    def __init__(self, cache: Cache, jobs: int | None) -> None:
        self._cache = cache
        self._jobs = jobs
        self._by_root: dict[str, dict[bytes, Tree]] = {}

    def load(self, project: Project, progress: Progress | None) -> dict[str, Tree]:
        """Call it inside `run_with_deep_stack`."""
        sources = {path: data for path, data in project.sources.items() if isinstance(data, bytes)}
        keys = {path: digest(parser_stamp(), data) for path, data in sources.items()}
        known = self._by_root.setdefault(project.root, {})
        for key in known.keys() - keys.values():
            del known[key]
        missing = {}
        for path, key in keys.items():
            if known.get(key, CRASHED) is CRASHED:
                if packed := self._cache.get(key):
                    known[key] = _tree(packed)
                else:
                    missing[key] = sources[path]
        saved = {key for path, key in keys.items() if path not in project.unsaved}
        for done, (key, tree) in enumerate(self._parse(missing, saved), 1):
            known[key] = tree
            if progress:
                progress("parsing", done, len(missing))
        return {
            path: known[keys[path]] if isinstance(data, bytes) else data
            for path, data in project.sources.items()
        }

    def _parse(
        self, sources: Mapping[bytes, bytes], saved: Collection[bytes]
    ) -> Iterator[tuple[bytes, Tree]]:
        left = dict(sources)
        if (children := self._children(sources.values())) > 1:
            with closing(parse_in_children(sources, children)) as answers:
                for key, packed in answers:
                    del left[key]
                    if packed and key in saved:
                        self._cache.put(key, packed)
                    yield key, _tree(packed) if packed else CRASHED
        for key, data in left.items():
            packed = parse_source(data)
            if key in saved:
                self._cache.put(key, packed)
            yield key, _tree(packed)

    def _children(self, sources: Collection[bytes]) -> int:
        if self._jobs is not None:
            return min(self._jobs, len(sources))
        worthwhile = sum(map(len, sources)) // _BYTES_PER_CHILD
        return min(default_children(), worthwhile, len(sources))


def _tree(packed: bytes) -> Tree:
    if packed.startswith(READABLE):
        return Packed(packed[1:])
    return Unreadable(*marshal.loads(packed[1:]))
