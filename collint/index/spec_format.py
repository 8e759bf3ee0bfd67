"""One entry of a library's spec: what a published API does. docs/models.md has the format."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, fields
from difflib import get_close_matches
from typing import Any

from collint.index.facets import IGNORED, MEANINGFUL

Facets = frozenset[str]


@dataclass(frozen=True, eq=False)
class Spec:
    name: str
    params: tuple[str, ...] = ()
    attribute: bool = False
    does: str = ""
    # What it communicates.
    collective: str = ""
    group: str = "group"
    axis: str = ""
    needs: Facets = frozenset()
    of: str = ""
    also: bool = False
    when: str = ""
    unless: str = ""
    assumes: str = ""
    weak: bool = False
    typed: bool = False
    payload: str = ""
    root: str = ""
    # What it does to its arguments.
    agrees: str = ""
    scatters: str = ""
    marks: str = ""
    raises: str = ""
    # What it returns.
    facets: Facets = frozenset()
    items: Facets = frozenset()
    keeps: str = ""
    derives: str = ""
    gathers: str = ""
    object: str = ""
    value: bool | None = None
    note: str = ""
    # How it is found.
    distinctive: bool = False
    hook: tuple[str, ...] = ()
    driver: str = ""
    optional: bool = False

    @classmethod
    def from_fields(cls, name: str, values: dict[str, Any]) -> Spec:
        """Ten times as quick as the constructor, which counts, as each run makes thousands."""
        spec = object.__new__(cls)
        vars(spec).update(values, name=name)
        return spec

    @property
    def member(self) -> str:
        return self.name.rpartition(".")[2]


_KEYS = {item.name: str(item.type) for item in fields(Spec) if item.name != "name"}


def unknown_word(what: str, word: str, choices: Iterable[str]) -> ValueError:
    close = get_close_matches(word, sorted(choices), n=1)
    hint = f"; did you mean {close[0]!r}?" if close else ""
    return ValueError(f"unknown {what} {word!r}{hint}")


def read_entry(table: object) -> dict[str, Any]:
    """The fields of a `Spec`. Raises `ValueError`."""
    if not isinstance(table, dict):
        raise ValueError('expected a table such as { collective = "barrier" }')
    values: dict[str, Any] = {}
    for key, value in table.items():
        if key not in _KEYS:
            raise unknown_word("key", key, _KEYS)
        wanted = bool if _KEYS[key].startswith("bool") else str
        if not isinstance(value, wanted):
            raise ValueError(f"{key} must be a {wanted.__name__}")
        if _KEYS[key] == "Facets":
            values[key] = _facets(str(value))
        else:
            values[key] = tuple(str(value).split()) if _KEYS[key].startswith("tuple") else value
    if "zero3-config" in values.get("facets", ()):
        values.setdefault("does", "zero3_config")
    return values


def _facets(text: str) -> Facets:
    words = frozenset(text.split())
    for word in sorted(words - MEANINGFUL - IGNORED):
        raise unknown_word("facet", word, MEANINGFUL)
    return words & MEANINGFUL
