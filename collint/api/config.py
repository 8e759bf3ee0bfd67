"""Reads and validates `collint.toml` and `[tool.collint]`."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from collint.api import codes
from collint.api.paths import relative, resolve
from collint.api.text import decode_document, did_you_mean, read_document
from collint.errors import CollintError

OWN_FILE = "collint.toml"
PYPROJECT = "pyproject.toml"
_HEADING = re.compile(r"^[ \t]*\[tool\.collint[.\]]", re.MULTILINE)


@dataclass(frozen=True)
class Config:
    """One project's configuration. Each field but `label` is a key, with `_` for `-`."""

    label: str = ""
    """The file that it came from, for messages."""
    select: frozenset[str] = frozenset(codes.NAMES)
    ignore: frozenset[str] = frozenset()
    exclude: tuple[str, ...] = ()
    per_file_ignores: Mapping[str, frozenset[str]] = field(default_factory=dict)
    pedantic: bool = False
    sharded: tuple[str, ...] = ()
    collectives: tuple[str, ...] = ()
    rank_sources: tuple[str, ...] = ()
    synchronisers: tuple[str, ...] = ()
    even_loaders: tuple[str, ...] = ()
    uneven_loaders: tuple[str, ...] = ()
    models: tuple[str, ...] = ()
    """Absolute paths."""
    uneven_data: Literal["auto", "truncate", "finish"] = "auto"
    generate_strategy: Literal["lockstep", "pad"] = "lockstep"
    runtime_module: str = "collint_runtime"
    baseline: str | None = None
    """An absolute path."""


def config_files(folder: str) -> list[str]:
    """The files in `folder` that configure collint."""
    own, pyproject = os.path.join(folder, OWN_FILE), os.path.join(folder, PYPROJECT)
    return [own] * os.path.isfile(own) + [pyproject] * _has_table(pyproject)


def _has_table(pyproject: str) -> bool:
    """A fault in a pyproject.toml that only other tools use must stop nothing."""
    if not os.path.isfile(pyproject):
        return False
    try:
        with open(pyproject, "rb") as file:
            text = decode_document(file.read(), "replace")
        if _HEADING.search(text):
            return True
        return "collint" in text and "collint" in _parse(text, pyproject).get("tool", ())
    except (OSError, TypeError, CollintError):
        return False


def configuration(root: str, chosen: str | None, cwd: str) -> Config:
    """The configuration in the file that the user chose, or else that of the project."""
    found = [chosen] if chosen else config_files(root)
    if len(found) > 1:
        first, second = (relative(path, cwd) for path in found)
        raise CollintError(f"both {first} and [tool.collint] in {second} exist; keep one of them")
    return _load(found[0], cwd) if found else Config()


def _parse(text: str, label: str) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise CollintError(f"{label}: not valid TOML: {error}") from None


def _load(path: str, cwd: str) -> Config:
    label = relative(path, cwd)
    document = _parse(read_document(path, label), label)
    values: dict[str, Any] = {}
    for key, value in _table(document, path, label).items():
        if key not in _READERS:
            hint = did_you_mean(key, _READERS) or f"; the keys are {', '.join(_READERS)}"
            raise CollintError(f"{label}: unknown key {key!r}{hint}")
        values[key.replace("-", "_")] = _READERS[key](value, f"{label}: {key}")
    if both := set(values.get("even_loaders", ())) & set(values.get("uneven_loaders", ())):
        raise CollintError(f"{label}: {min(both)!r} is in both even-loaders and uneven-loaders")
    folder = os.path.dirname(path)
    values["models"] = tuple(resolve(name, folder) for name in values.get("models", ()))
    if "baseline" in values:
        values["baseline"] = resolve(values["baseline"], folder)
    return Config(label, **values)


def _table(document: dict[str, Any], path: str, label: str) -> dict[str, Any]:
    tool = document.get("tool")
    table = tool.get("collint") if isinstance(tool, dict) else None
    if table is None:
        if os.path.basename(path) == PYPROJECT:
            raise CollintError(f"{label} has no [tool.collint] table")
        return document
    if not isinstance(table, dict):
        raise CollintError(f"{label}: tool.collint must be a table, written [tool.collint]")
    if stray := sorted(document.keys() & _READERS.keys()):
        raise CollintError(f"{label}: {stray[0]} must be inside [tool.collint]")
    return table


def _string(value: object, where: str) -> str:
    if not isinstance(value, str) or not value.strip() or "\0" in value:
        raise CollintError(f"{where}: expected some text in quotes, not {value!r}")
    return value.strip()


def _strings(value: object, where: str) -> tuple[str, ...]:
    if isinstance(value, str):
        raise CollintError(f"{where}: expected a list; write [{value!r}]")
    if not isinstance(value, list):
        raise CollintError(f"{where}: expected a list of strings, not {value!r}")
    return tuple(_string(item, where) for item in value)


def _boolean(value: object, where: str) -> bool:
    if not isinstance(value, bool):
        raise CollintError(f"{where}: expected true or false without quotes, not {value!r}")
    return value


def _codes(value: object, where: str) -> frozenset[str]:
    return codes.expand(_strings(value, where), where)


def _selection(value: object, where: str) -> frozenset[str]:
    if not (selected := _codes(value, where)):
        raise CollintError(f"{where}: an empty list would check nothing; remove the key")
    return selected


def _codes_by_pattern(value: object, where: str) -> dict[str, frozenset[str]]:
    if not isinstance(value, dict):
        raise CollintError(f'{where}: expected a table such as {{ "tools/*" = ["CLD301"] }}')
    for key in value.keys() & _READERS.keys():
        if not isinstance(value[key], list) or not all(map(codes.matching, map(str, value[key]))):
            raise CollintError(f"{where}: the key {key} belongs above this table's heading")
    return {pattern: _codes(item, f"{where}: {pattern!r}") for pattern, item in value.items()}


def _module(value: object, where: str) -> str:
    name = _string(value, where)
    if not all(part.isidentifier() for part in name.split(".")):
        raise CollintError(f"{where}: {name!r} is not a dotted import path such as 'pkg.module'")
    return name


def _declarations(value: object, where: str) -> tuple[str, ...]:
    names = tuple(_module(name, where) for name in _strings(value, where))
    for name in names:
        if "." not in name:
            raise CollintError(f"{where}: {name!r} needs its module, as in 'pkg.module.{name}'")
    return names


def _one_of(*choices: str) -> Callable[[object, str], str]:
    def read(value: object, where: str) -> str:
        if not isinstance(value, str) or value not in choices:
            raise CollintError(
                f"{where}: expected {' or '.join(map(repr, choices))}, not {value!r}"
            )
        return value

    return read


_READERS: dict[str, Callable[[object, str], object]] = {
    "select": _selection,
    "ignore": _codes,
    "exclude": _strings,
    "per-file-ignores": _codes_by_pattern,
    "pedantic": _boolean,
    "sharded": _declarations,
    "collectives": _declarations,
    "rank-sources": _declarations,
    "synchronisers": _declarations,
    "even-loaders": _declarations,
    "uneven-loaders": _declarations,
    "models": _strings,
    "uneven-data": _one_of("auto", "truncate", "finish"),
    "generate-strategy": _one_of("lockstep", "pad"),
    "runtime-module": _module,
    "baseline": _string,
}
