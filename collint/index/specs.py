"""The specs of all libraries, bundled and the user's own, by qualified name."""

from __future__ import annotations

import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any

from collint.errors import CollintError
from collint.index.spec_format import Spec, read_entry, unknown_word

ANY = "*"
"""The section for members of a receiver whose class says nothing about them."""
GUESSES = "?"
"""The section for what a mere name suggests about an unknown attribute or parameter."""
FOLDER = Path(__file__).parent.with_name("libraries")
_DERIVED = "derived.toml"
_FACTORIES = ("from_pretrained", "from_config", "_from_config")
_LISTS = (
    "@loader-names",
    "@mask-names",
    "@sized-by-arguments",
    "@model-names",
    "@distributed-names",
    "@flag-words",
    "@fsdp1-words",
    "@fsdp2-words",
    "@zero3-words",
    "@replica-names",
    "@collective-names",
    "@exchange-words",
    "@receivers",
    "@reading-words",
    "@group-names",
    "@batch-names",
    "@weight-axes",
    "@setting-names",
    "@batch-size-names",
    "@progress-names",
    "@optional-inputs",
    "@encoders",
    "@layer-names",
    "@switches",
    "@parallel-packages",
    "@own-transport",
    "@overriders",
    "@printers",
    "@recorders",
    "@debuggers",
    "@file-tests",
    "@file-writers",
    "@named",
    "@named-if-imported",
    "@aliases",
)
_OTHERS = {
    "pure": Spec("pure", derives="*"),
    "uniform": Spec("uniform"),
    "tensor": Spec("tensor", does="compute"),
    "unknown": None,
}


@dataclass
class Section:
    """The members of one module or class."""

    members: dict[str, Spec] = field(default_factory=dict)
    patterns: list[tuple[str, Spec]] = field(default_factory=list)
    extends: tuple[str, ...] = ()
    others: str = ""

    def get(self, member: str) -> Spec | None:
        if found := self.members.get(member):
            return found
        return next((spec for glob, spec in self.patterns if fnmatchcase(member, glob)), None)


@cache
def _bundled() -> tuple[tuple[str, dict[str, Any]], ...]:
    paths = (path for path in sorted(FOLDER.glob("*/*.toml")) if path.name != _DERIVED)
    return tuple((str(path), tomllib.loads(path.read_text("utf-8"))) for path in paths)


@cache
def derived(library: str, name: str) -> tuple[str, ...]:
    """A list of names that a script has read from a library's source."""
    return tuple(_derived_lists(library)[name].split())


@cache
def _derived_lists(library: str) -> dict[str, str]:
    return tomllib.loads((FOLDER / library / _DERIVED).read_text("utf-8"))


def _names(key: str, path: str) -> Iterator[str]:
    """In a bundled spec, `$models` stands for that list of the folder's derived file."""
    for word in key.split():
        is_list = word[0] == "$" and path.startswith(str(FOLDER))
        yield from derived(Path(path).parent.name, word[1:]) if is_list else (word,)


class Specs:
    def __init__(self, own: Mapping[str, str], runtime_module: str = "collint_runtime") -> None:
        self.sections: dict[str, Section] = {}
        self.listed: dict[str, dict[str, str]] = {directive: {} for directive in _LISTS}
        """For each directive that lists words, the section that lists each of them."""
        self.aliases = self.listed["@aliases"]
        self.distinctive: dict[str, Spec] = {}
        self._classes: dict[tuple[str, str], Spec] = {}
        self._members: dict[tuple[str, str], Spec | None] = {}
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
        self.member_names = {name for section in self.sections.values() for name in section.members}
        self.anything = self.sections[ANY].members
        self.guesses = self.sections[GUESSES].members

    def _load(self, path: str, document: dict[str, Any]) -> None:
        for owner, table in document.items():
            if not isinstance(table, dict):
                example = '["my.module"]'
                raise CollintError(f"{path}: {owner} must be inside a section such as {example}")
            section = self.sections.setdefault(owner, Section())
            for names, entry in table.items():
                try:
                    if names.startswith("@"):
                        self._direct(owner, section, names, entry)
                        continue
                    values = read_entry(entry)
                except ValueError as error:
                    raise CollintError(f"{path}: [{owner!r}] {names}: {error}") from None
                for name in _names(names, path):
                    self.add(owner, name, Spec.from_fields(f"{owner}.{name}", values))

    def _direct(self, owner: str, section: Section, directive: str, entry: object) -> None:
        if not isinstance(entry, str):
            raise ValueError("expected names in one string")
        if directive == "@extends":
            section.extends += tuple(entry.split())
        elif directive == "@others":
            if entry not in _OTHERS:
                raise unknown_word("default", entry, _OTHERS)
            section.others = entry
        elif directive in self.listed:
            self.listed[directive].update(dict.fromkeys(entry.split(), owner))
        else:
            raise unknown_word("directive", directive, ("@extends", "@others", *_LISTS))

    def add(self, owner: str, name: str, spec: Spec) -> None:
        section = self.sections.setdefault(owner, Section())
        if "*" in name:
            section.patterns.append((name, spec))
            return
        section.members[name] = spec
        if spec.distinctive:
            self.distinctive[name] = spec
        if name[:1].isupper():
            self._classes.setdefault((owner.partition(".")[0], name), spec)

    def declare(self, owner: str, name: str, spec: Spec) -> None:
        """Add the user's declaration about something that is defined outside the project."""
        owner = self.canonical(owner)
        self.roots.add(owner.partition(".")[0])
        parent, _, last = owner.rpartition(".")
        if last[:1].isupper() and parent:
            cls = self.find(owner)
            if cls is None:
                self.add(parent, last, Spec(owner, object=owner))
            owner = (cls and cls.object) or owner
        self.add(owner, name, spec)
        self._members.clear()

    def __iter__(self) -> Iterator[Spec]:
        for section in self.sections.values():
            yield from section.members.values()
            yield from (spec for _, spec in section.patterns)

    def canonical(self, name: str) -> str:
        prefix = name
        while prefix:
            if prefix in self.aliases:
                return self.aliases[prefix] + name[len(prefix) :]
            prefix = prefix.rpartition(".")[0]
        return name

    def find(self, name: str) -> Spec | None:
        """The spec for a canonical name, which may be spelt through an inner module."""
        owner, _, member = name.rpartition(".")
        root = owner.partition(".")[0]
        if root not in self.roots:
            return None
        parent, _, last = owner.rpartition(".")
        if last[:1].isupper() and parent:
            own = self.member(owner, member)
            cls = None if own else self.find(owner)
            if cls is None:
                return own
            is_factory = member in _FACTORIES and ("module" in cls.facets or cls.object)
            return self.member(cls.object or cls.name, member) or (cls if is_factory else None)
        for section in self._enclosing(owner):
            if found := section.get(member):
                return found
            if section.others:
                break
        return self._classes.get((root, member))

    def _enclosing(self, owner: str) -> Iterator[Section]:
        while owner:
            if owner in self.sections:
                yield self.sections[owner]
            owner = owner.rpartition(".")[0]

    def default(self, name: str) -> Spec | None:
        """What the nearest `@others` says of a function that has no entry."""
        owner = name.rpartition(".")[0]
        others = (section.others for section in self._enclosing(owner) if section.others)
        return _OTHERS[next(others, "unknown")]

    def is_named_like(self, listing: str, name: str) -> bool:
        """Whether a list has this name, or its last word."""
        return name in self.listed[listing] or name.rpartition("_")[2] in self.listed[listing]

    def member(self, cls: str, name: str) -> Spec | None:
        """The spec of a class's member, inherited ones included."""
        key = (cls, name)
        if key not in self._members:
            self._members[key] = None
            if section := self.sections.get(cls):
                inherited = (self.member(base, name) for base in section.extends)
                self._members[key] = section.get(name) or next(filter(None, inherited), None)
        return self._members[key]

    def is_a(self, cls: str, base: str) -> bool:
        section = self.sections.get(cls)
        return cls == base or any(self.is_a(b, base) for b in (section.extends if section else ()))
