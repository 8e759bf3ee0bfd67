"""Composes a Hydra config from its defaults lists, and resolves OmegaConf's interpolations."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterator, Mapping

from collint.domain.budgets import MAX_COMPOSED_FILES, MAX_COMPOSED_VALUES
from collint.index.launch.documents import Config, Document, Keys, OneOf, Unresolved
from collint.index.launch.files import YAML, join

_PACKAGE = re.compile(r"\A(?:\s*#.*\n)*?\s*#\s*@package\s+(\S+)")
_REFERENCE = re.compile(r"\$\{(\.*)([\w.]+)\}")


class Tree:
    """The YAML files under one `config_path`."""

    def __init__(
        self, root: str, files: Mapping[str, str], document: Callable[[str], Document]
    ) -> None:
        self._root = root
        self._files = files
        self._document = document
        self._overrides: dict[str, Config] = {}
        self._budget = MAX_COMPOSED_FILES

    def compose(self, name: str | None) -> Config:
        """Without a name, the command line chooses any config at the top of the tree."""
        names = self._options("") if name is None else [name]
        found = [path for each in names if (path := self._file(each))]
        if not found:
            return None
        return _one_of([resolve(self._load(path, "", (), None, ())) for path in found])

    def _file(self, name: str) -> str | None:
        path = join(self._root, name)
        spellings = (path, *(path + suffix for suffix in YAML))
        return next((each for each in spellings if each in self._files), None)

    def _options(self, group: str) -> list[str]:
        folder = join(self._root, group)
        paths = [p for p in self._files if p.endswith(YAML) and posixpath.dirname(p) == folder]
        return sorted(posixpath.splitext(posixpath.basename(path))[0] for path in paths)

    def _load(
        self, path: str, group: str, package: Keys, forced: Keys | None, callers: tuple[str, ...]
    ) -> Config:
        """One file and its defaults, nested under its package."""
        self._budget -= 1
        if path in callers or self._budget < 0:
            return _nest(package, Unresolved()) if package else {}
        if forced is not None:
            package = forced
        elif header := _PACKAGE.match(self._files[path]):
            package = _package(header[1].replace("_group_", group.replace("/", ".")), ())
        own = dict(self._document(path).data)
        defaults = own.pop("defaults", None)
        entries = defaults if isinstance(defaults, list) else []
        for entry in entries:
            for key, choice in entry.items() if isinstance(entry, dict) else ():
                if key.startswith("override "):
                    self._overrides.setdefault(_group(key.split()[-1], group), choice)
        composed: Config = {}
        for entry in entries if "_self_" in entries else [*entries, "_self_"]:
            if entry == "_self_":
                composed = _merge(composed, _nest(package, own))
            else:
                for part in self._entry(entry, group, package, (*callers, path)):
                    composed = _merge(composed, part)
        return composed

    def _entry(
        self, entry: Config, parent: str, package: Keys, callers: tuple[str, ...]
    ) -> Iterator[Config]:
        if isinstance(entry, str):
            name, at, where = entry.partition("@")
            key, choice = posixpath.dirname(name) + at + where, posixpath.basename(name)
            yield from self._choose(key, [choice], parent, package, callers)
        for key, chosen in entry.items() if isinstance(entry, dict) else ():
            if key.startswith("override ") or not key.strip():
                continue
            key = key.split()[-1]
            chosen = self._overrides.get(_group(key, parent), chosen)
            if isinstance(chosen, list):
                yield from self._choose(key, list(map(str, chosen)), parent, package, callers)
            else:
                yield self._alternatives(key, chosen, parent, package, callers)

    def _choose(
        self, key: str, names: list[str], parent: str, package: Keys, callers: tuple[str, ...]
    ) -> Iterator[Config]:
        group, place = _group(key, parent), _place(key, package)
        for name in names:
            if path := self._file(posixpath.join(group, name)):
                yield self._load(path, group, place, place if "@" in key else None, callers)

    def _alternatives(
        self, key: str, chosen: Config, parent: str, package: Keys, callers: tuple[str, ...]
    ) -> Config:
        """Every option of a group. One that reaches outside the group counts only if chosen."""
        name = str(chosen).removesuffix(".yaml")
        place = _place(key, package)
        default = next(self._choose(key, [name], parent, package, callers), None)
        if not place or (default is not None and _inside(place, default) is None):
            return default or {}
        others = [each for each in self._options(_group(key, parent)) if each != name]
        options = [default, *self._choose(key, others, parent, package, callers)]
        inner = [_inside(place, option) for option in options]
        inner = [option for option in inner if option is not None]
        if default is None and chosen != "???":
            inner.insert(0, None if chosen is None else Unresolved())
        return _nest(place, _one_of(inner)) if any(inner) else {}


def _group(key: str, parent: str) -> str:
    name = key.partition("@")[0]
    return join("", name.lstrip("/")) if name.startswith("/") else join(parent, name)


def _place(key: str, package: Keys) -> Keys:
    name, at, where = key.partition("@")
    return _package(where if at else name.replace("/", "."), package)


def _package(dotted: str, outer: Keys) -> Keys:
    for key in dotted.split("."):
        outer = () if key == "_global_" else outer if key in ("", "_here_") else (*outer, key)
    return outer


def _nest(keys: Keys, value: Config) -> Config:
    return {keys[0]: _nest(keys[1:], value)} if keys else value


def _inside(keys: Keys, value: Config) -> Config:
    """What lies under these keys, if nothing lies beside them."""
    for key in keys:
        value = value[key] if isinstance(value, dict) and value.keys() == {key} else None
    return value


def _one_of(options: list[Config]) -> Config:
    distinct: list[Config] = []
    for option in options:
        for each in option.options if isinstance(option, OneOf) else (option,):
            if each not in distinct:
                distinct.append(each)
    return distinct[0] if len(distinct) == 1 else OneOf(tuple(distinct))


def _merge(old: Config, new: Config) -> Config:
    if isinstance(old, OneOf) and isinstance(new, dict):
        return _one_of([_merge(option, new) for option in old.options])
    if isinstance(old, dict) and isinstance(new, OneOf):
        return _one_of([_merge(old, option) for option in new.options])
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merge(old.get(key), value) for key, value in new.items()}
    return old if new == "???" and old is not None else new


def resolve(root: Config) -> Config:
    """Replaces each `${key}` by the value that it refers to."""
    budget = iter(range(MAX_COMPOSED_VALUES))

    def visit(value: Config, around: tuple[Config, ...], seen: tuple[str, ...]) -> Config:
        if next(budget, None) is None:
            return Unresolved()
        if isinstance(value, OneOf):
            return _one_of([visit(option, around, seen) for option in value.options])
        if isinstance(value, dict):
            return {key: visit(item, (*around, value), seen) for key, item in value.items()}
        if isinstance(value, list):
            return [visit(item, (*around, value), seen) for item in value]
        if not isinstance(value, str) or (value != "???" and "${" not in value):
            return value
        reference = _REFERENCE.fullmatch(value)
        if reference is None or value in seen or len(reference[1]) > len(around):
            return Unresolved()
        depth = len(around) + 1 - len(reference[1]) if reference[1] else 1
        keys = tuple(reference[2].split("."))
        return follow(around[depth - 1], keys, around[: depth - 1], (*seen, value))

    def follow(
        value: Config, keys: Keys, around: tuple[Config, ...], seen: tuple[str, ...]
    ) -> Config:
        if not keys:
            return visit(value, around, seen)
        if isinstance(value, OneOf):
            return _one_of([follow(option, keys, around, seen) for option in value.options])
        if isinstance(value, dict) and keys[0] in value:
            return follow(value[keys[0]], keys[1:], (*around, value), seen)
        return Unresolved()

    try:
        return visit(root, (), ())
    except RecursionError:
        return Unresolved()
