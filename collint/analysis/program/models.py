"""Library models: what published APIs do, read from TOML. docs/models.md has the format."""

from __future__ import annotations

import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cache
from importlib.resources import files
from typing import Any

from collint.analysis.domain import facets as f
from collint.errors import CollintError

ANY = "*"
"""The section for members of a receiver whose class says nothing about them."""
_DIRECTIVES = (
    "@extends",
    "@aliases",
    "@named",
    "@named-if-imported",
    "@optional-inputs",
    "@encoders",
    "@switches",
)
_FACTORIES = ("from_pretrained", "from_config", "_from_config")


@dataclass(frozen=True)
class Model:
    name: str
    params: tuple[str, ...] = ()
    collective: str = ""
    group: str = "group"
    needs: int = 0
    also: bool = False
    of: str = ""
    when: str = ""
    unless: str = ""
    assumes: str = ""
    weak: bool = False
    typed: bool = False
    raises: str = ""
    agrees: str = ""
    marks: str = ""
    facets: int = 0
    keeps: str = ""
    derives: str = ""
    gathers: str = ""
    items: int = 0
    object: str = ""
    value: bool | None = None
    note: str = ""
    does: str = ""
    attribute: bool = False
    distinctive: bool = False
    hook: tuple[str, ...] = ()
    optional: bool = False


@dataclass
class Section:
    """The members of one module or class."""

    members: dict[str, Model] = field(default_factory=dict)
    patterns: list[tuple[str, Model]] = field(default_factory=list)
    extends: tuple[str, ...] = ()

    def get(self, member: str) -> Model | None:
        if found := self.members.get(member):
            return found
        return next((model for glob, model in self.patterns if fnmatchcase(member, glob)), None)


_KEYS = {item.name: str(item.type) for item in fields(Model) if item.name != "name"}
_TYPES = {"str": str, "int": str, "tuple[str, ...]": str, "bool": bool, "bool | None": bool}


def _unknown(what: str, word: str, choices: Any) -> ValueError:
    close = get_close_matches(word, list(choices), n=1)
    return ValueError(
        f"unknown {what} {word!r}" + (f"; did you mean {close[0]!r}?" if close else "")
    )


def _facets(words: str) -> int:
    bits = 0
    for word in words.split():
        if word not in f.BY_NAME:
            raise _unknown("facet", word, f.BY_NAME)
        bits |= f.BY_NAME[word]
    return bits


def _fields(table: Any) -> dict[str, Any]:
    if not isinstance(table, dict):
        raise ValueError('expected a table such as { collective = "barrier" }')
    values = {}
    for key, value in table.items():
        if key not in _KEYS:
            raise _unknown("key", key, _KEYS)
        if not isinstance(value, _TYPES[_KEYS[key]]):
            raise ValueError(f"{key} must be a {_TYPES[_KEYS[key]].__name__}")
        if _KEYS[key] == "int":
            value = _facets(str(value))
        values[key] = tuple(value.split()) if _KEYS[key] == "tuple[str, ...]" else value
    return values


@cache
def _bundled() -> tuple[tuple[str, dict[str, Any]], ...]:
    folder = files("collint.analysis") / "models"
    entries = sorted(folder.iterdir(), key=lambda entry: entry.name)
    return tuple(
        (entry.name, tomllib.loads(entry.read_text("utf-8")))
        for entry in entries
        if entry.name.endswith(".toml")
    )


class Library:
    """Every model, bundled and the user's own, by qualified name."""

    def __init__(self, own: Mapping[str, str], runtime_module: str) -> None:
        self.sections: dict[str, Section] = {}
        self.aliases: dict[str, str] = {}
        self.distinctive: dict[str, Model] = {}
        self.conventional: dict[str, str] = {}
        """The class that an otherwise unknown variable of a given name is taken to have."""
        self.optional_inputs: set[str] = set()
        """The inputs of a language model's `forward` that only some batches have."""
        self.encoders: set[str] = set()
        """The submodules for those inputs, which FSDP is given as units of their own."""
        self._if_imported: set[str] = set()
        self._switches: dict[str, str] = {}
        self._classes: dict[tuple[str, str], Model] = {}
        self._members: dict[tuple[str, str], Model | None] = {}
        for path, document in _bundled():
            self._load(path, document)
        for path, text in own.items():
            try:
                self._load(path, tomllib.loads(text))
            except tomllib.TOMLDecodeError as error:
                raise CollintError(f"{path}: {error}") from None
        if runtime_module != "collint_runtime":
            self.aliases[runtime_module] = "collint_runtime"
        self.roots = {name.partition(".")[0] for name in (*self.sections, *self.aliases)}
        self.anything = self.sections[ANY].members
        self.member_names = {name for _, name, _ in self}

    def _load(self, path: str, document: dict[str, Any]) -> None:
        for owner, table in document.items():
            if not isinstance(table, dict):
                raise CollintError(
                    f'{path}: {owner} must be inside a section such as ["my.module"]'
                )
            for names, entry in table.items():
                try:
                    self._add(owner, names, entry)
                except ValueError as error:
                    raise CollintError(f"{path}: [{owner!r}] {names}: {error}") from None

    def _add(self, owner: str, names: str, entry: Any) -> None:
        section = self.sections.setdefault(owner, Section())
        if names.startswith("@"):
            if not isinstance(entry, str):
                raise ValueError("expected names in one string")
            self._direct(owner, section, names, entry.split())
            return
        values = _fields(entry)
        for name in names.split():
            self.add(owner, name, Model(f"{owner}.{name}", **values))

    def _direct(self, owner: str, section: Section, directive: str, words: list[str]) -> None:
        if directive == "@extends":
            section.extends += tuple(words)
        elif directive == "@aliases":
            self.aliases.update(dict.fromkeys(words, owner))
        elif directive in ("@named", "@named-if-imported"):
            self.conventional.update(dict.fromkeys(words, owner))
            self._if_imported.update(words if directive != "@named" else ())
        elif directive == "@optional-inputs":
            self.optional_inputs.update(words)
        elif directive == "@encoders":
            self.encoders.update(words)
        elif directive == "@switches":
            self._switches.update(dict.fromkeys(words, owner))
        else:
            raise _unknown("directive", directive, _DIRECTIVES)

    def add(self, owner: str, name: str, model: Model) -> None:
        section = self.sections.setdefault(owner, Section())
        if "*" in name:
            section.patterns.append((name, model))
            return
        section.members[name] = model
        if model.distinctive:
            self.distinctive[name] = model
        if name[:1].isupper():
            self._classes.setdefault((owner.partition(".")[0], name), model)

    def declare(self, owner: str, name: str, model: Model) -> None:
        """Add the user's declaration about something that is defined outside the project."""
        owner = self.canonical(owner)
        self.roots.add(owner.partition(".")[0])
        parent, _, last = owner.rpartition(".")
        if last[:1].isupper() and parent:
            if self.find(owner) is None:
                self.add(parent, last, Model(owner, object=owner))
            cls = self.find(owner)
            owner = (cls and cls.object) or owner
        self.add(owner, name, model)

    def __iter__(self) -> Iterator[tuple[str, str, Model]]:
        for owner, section in self.sections.items():
            for name, model in section.members.items():
                yield owner, name, model

    def by_convention(self, variable: str, imports: frozenset[str]) -> str | None:
        """The class of an unknown variable, in a module with these imports."""
        cls = self.conventional.get(variable)
        if cls is None or variable not in self._if_imported:
            return cls
        return cls if self._is_imported(cls, imports) else None

    def is_switch(self, target: str, imports: frozenset[str]) -> bool:
        """Whether assigning to "variable.attribute" steers a framework that is imported."""
        return target in self._switches and self._is_imported(self._switches[target], imports)

    def _is_imported(self, section: str, imports: frozenset[str]) -> bool:
        root = section.partition(".")[0]
        return any(self.canonical(name).partition(".")[0] == root for name in imports)

    def canonical(self, name: str) -> str:
        prefix = name
        while prefix:
            if prefix in self.aliases:
                return self.aliases[prefix] + name[len(prefix) :]
            prefix = prefix.rpartition(".")[0]
        return name

    def find(self, name: str) -> Model | None:
        """The model for a canonical name, which may be spelt through an inner module."""
        owner, _, member = name.rpartition(".")
        root = owner.partition(".")[0]
        if root not in self.roots:
            return None
        parent, _, last = owner.rpartition(".")
        if last[:1].isupper() and parent:
            cls = self.find(owner)
            if cls is not None and member in _FACTORIES and (cls.facets & f.MODULE or cls.object):
                return self.member(cls.name, member) or cls
            return cls and self.member(cls.object or cls.name, member)
        while owner:
            section = self.sections.get(owner)
            if section and (found := section.get(member)):
                return found
            owner = owner.rpartition(".")[0]
        return self._classes.get((root, member))

    def member(self, cls: str, name: str) -> Model | None:
        """The model of a class's member, inherited ones included."""
        key = (cls, name)
        if key not in self._members:
            self._members[key] = None
            if section := self.sections.get(cls):
                inherited = (self.member(base, name) for base in section.extends)
                self._members[key] = section.get(name) or next(filter(None, inherited), None)
        return self._members[key]
