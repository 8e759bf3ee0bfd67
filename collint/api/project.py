"""Works out, for the paths of one check, what to read and what to report."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from collint.api.config import Config, configuration
from collint.api.paths import relative, within
from collint.api.patterns import Patterns, user_patterns
from collint.api.roots import Root, group_by_root
from collint.api.text import decode_document, encode_source, read_document
from collint.api.walk import Listing
from collint.frontend.limits import MAX_FILE_BYTES
from collint.index.launch import is_relevant, size_limit, without_data
from collint.index.layout import is_test_file
from collint.index.settings import Settings


class Unreadable(NamedTuple):
    """Why a file cannot be analysed."""

    message: str
    line: int = 1
    column: int = 1


@dataclass(frozen=True)
class Request:
    """What to check. Every path is absolute."""

    targets: tuple[str, ...]
    cwd: str
    config: str | None
    exclude: tuple[str, ...]
    force_exclude: bool
    overlays: Mapping[str, str | bytes]
    only: frozenset[str] | None
    """If given, no other file exists as far as a walk is concerned."""


@dataclass(frozen=True)
class Project:
    """All that the findings of one project depend on. Its files are named from `root`."""

    root: str
    config: Config
    settings: Settings
    sources: Mapping[str, bytes | Unreadable]
    reported: frozenset[str]
    unsaved: frozenset[str]
    """The files whose text came from an overlay, and is not what is on disk."""
    notebooks: tuple[str, ...]
    """The notebooks among the targets, none of which is read."""
    warnings: tuple[str, ...]

    def covers(self, path: str) -> bool:
        """Whether notes about a file are shown. A config can bear on any script."""
        return path in self.reported or path not in self.sources


def load_projects(request: Request) -> Iterator[Project]:
    """Each project that holds a file to report, or that a target lies in."""
    pending = group_by_root(request.targets)
    while pending:
        root = min(pending, key=lambda each: (each.folder, sorted(each.entries or ())))
        targets = pending.pop(root)
        config = configuration(root.folder, request.config, request.cwd)
        listing = Listing(root, _excludes(root, config, request), request.only)
        if request.force_exclude:
            targets = [target for target in targets if not listing.is_excluded(target)]
        reported = _choose(listing, targets, request.overlays)
        for folder in listing.nested:
            if any(within(folder, target) for target in targets):
                pending.setdefault(Root(folder), []).append(folder)
        yield _read(root.folder, config, listing, reported, request)


def _excludes(root: Root, config: Config, request: Request) -> list[Patterns]:
    excludes = []
    if config.exclude:
        excludes.append(user_patterns(root.folder, config.exclude, f"{config.label}: exclude"))
    if request.exclude:
        inside = all(within(target, request.cwd) for target in request.targets)
        base = request.cwd if inside else root.folder
        excludes.append(user_patterns(base, request.exclude, "exclude"))
    return excludes


def _choose(listing: Listing, targets: Sequence[str], overlays: Mapping[str, object]) -> set[str]:
    """Add the targets and unsaved files to the listing, and return the files to report."""
    folders = [target for target in targets if os.path.isdir(target)]
    for folder in folders:
        listing.include(folder)
    files = set(targets).difference(folders)
    listing.python |= files
    listing.python |= {path for path in overlays if path.endswith(".py") and listing.admits(path)}
    return files | {
        path
        for path in listing.python - listing.aliases
        if any(within(path, folder) for folder in folders)
        and not any(within(path, folder) for folder in listing.nested)
    }


def _read(
    root: str, config: Config, listing: Listing, reported: set[str], request: Request
) -> Project:
    sources: dict[str, bytes | Unreadable] = {}
    launch_files: dict[str, str] = {}
    unsaved = set()
    launch = set(without_data(listing.launch))
    for path in sorted(listing.python | launch) if reported else ():
        name = relative(path, root)
        is_source = path in listing.python and (path in reported or not is_test_file(name))
        if not is_source and path not in launch:
            continue
        data = on_disk = _read_file(path, MAX_FILE_BYTES if is_source else size_limit(name))
        if (overlay := request.overlays.get(path)) is not None:
            data = encode_source(overlay) if isinstance(overlay, str) else overlay
        if data != on_disk:
            unsaved.add(name)
        if is_source:
            sources[name] = data
        if path in launch and isinstance(data, bytes) and is_relevant(name, data):
            launch_files[name] = decode_document(data, "replace")
    models = {
        relative(path, root): read_document(path, f"the model file {relative(path, request.cwd)}")
        for path in config.models
    }
    settings = Settings(
        sharded=config.sharded,
        collectives=config.collectives,
        rank_sources=config.rank_sources,
        synchronisers=config.synchronisers,
        even_loaders=config.even_loaders,
        uneven_loaders=config.uneven_loaders,
        models=models,
        runtime_module=config.runtime_module,
        launch_files=launch_files,
    )
    return Project(
        root,
        config,
        settings,
        sources,
        reported=frozenset(relative(path, root) for path in reported),
        unsaved=frozenset(unsaved),
        notebooks=tuple(
            relative(path, root)
            for path in sorted(listing.notebooks)
            if any(within(path, target) for target in request.targets)
            and not any(within(path, folder) for folder in listing.nested)
        ),
        warnings=tuple(_gaps(listing, request.cwd)),
    )


def _gaps(listing: Listing, cwd: str) -> Iterator[str]:
    for folder, reason in sorted(listing.unlisted.items()):
        yield f"skipped the folder {relative(folder, cwd)}: {reason}"
    for folder, reason in sorted(listing.tracked.failures.items()):
        yield f"skipped all that git ignores in {relative(folder, cwd)}, tracked or not: {reason}"


def _read_file(path: str, limit: int) -> bytes | Unreadable:
    try:
        with open(path, "rb", buffering=0) as file:
            size = os.fstat(file.fileno()).st_size
            if size > limit:
                return Unreadable(f"the file has {size:,} bytes, over the limit of {limit:,}")
            return file.read()
    except OSError as error:
        return Unreadable(f"the file cannot be read: {error.strerror}")
