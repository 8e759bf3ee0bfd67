"""What a name can refer to before anything runs. Symbols never change, and compare by identity."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

from collint.domain.witness import Site
from collint.frontend import nodes
from collint.index.spec_format import Spec

T = TypeVar("T")


class Log:
    """The functions whose code or outline has been read, which is what a result depends on."""

    def __init__(self) -> None:
        self.read: set[Function] = set()

    def watch(self, work: Callable[[], T]) -> tuple[T, set[Function]]:
        """What `work` returns and what it reads, which is kept from any watch round it."""
        outer, self.read = self.read, set()
        try:
            return work(), self.read
        finally:
            self.read = outer


@dataclass(frozen=True, eq=False, repr=False)
class Module:
    path: str
    name: str
    folder: str | None
    """Where its submodules are, if it is a package."""
    tree: nodes.Module
    log: Log

    @cached_property
    def functions(self) -> dict[str, Function]:
        return {key: Function(self, key, outline) for key, outline in self.tree.outlines.items()}

    @cached_property
    def classes(self) -> dict[str, Class]:
        return {key: Class(self, key, code) for key, code in self.tree.classes.items()}

    @cached_property
    def star_imports(self) -> list[nodes.Import]:
        """The one that binds last comes first."""
        return [each for each in reversed(self.tree.imports) if each.name == "*"]

    def defined(self, definition: nodes.Define) -> Function | Class:
        return (self.classes if definition.is_class else self.functions)[definition.key]

    def __repr__(self) -> str:
        return self.path


@dataclass(frozen=True, eq=False, repr=False)
class Function:
    module: Module
    key: str
    _outline: nodes.Outline

    @property
    def outline(self) -> nodes.Outline:
        self.module.log.read.add(self)
        return self._outline

    @property
    def code(self) -> nodes.Function:
        self.module.log.read.add(self)
        return self._code

    @cached_property
    def _code(self) -> nodes.Function:
        return self.module.tree.functions[self.key]

    @property
    def name(self) -> str:
        return self._outline.name

    @property
    def owner(self) -> Class | None:
        return self.module.classes.get(self._outline.owner)

    @property
    def parent(self) -> str:
        return self._outline.parent

    @property
    def is_closure(self) -> bool:
        """It is defined inside another function, and is no method."""
        return self._outline.parent not in ("", nodes.TOP_LEVEL) and not self._outline.owner

    @property
    def decorators(self) -> tuple[str, ...]:
        return self._outline.decorators

    @property
    def site(self) -> Site:
        return Site(self.module.path, self.key, 0)

    def __repr__(self) -> str:
        return f"{self.module.path}:{self.key}"


@dataclass(frozen=True, eq=False, repr=False)
class Class:
    module: Module
    key: str
    code: nodes.Class

    @property
    def name(self) -> str:
        return self.code.name

    @cached_property
    def methods(self) -> dict[str, Function]:
        own = {name: self.module.defined(each) for name, each in self.code.members.items()}
        return {name: each for name, each in own.items() if isinstance(each, Function)}

    @property
    def site(self) -> Site:
        return Site(self.module.path, self.key, 0)

    def __repr__(self) -> str:
        return f"{self.module.path}:{self.key}"


@dataclass(frozen=True, eq=False, repr=False)
class External:
    """Something in a library, by its canonical name."""

    name: str
    spec: Spec | None

    @property
    def section(self) -> str:
        """The section that describes its instances, if it is a class."""
        return (self.spec and self.spec.object) or self.name

    def __repr__(self) -> str:
        return self.name


class Variable(NamedTuple):
    """A top-level name whose value only interpretation can tell."""

    module: Module
    name: str


Symbol = Module | Function | Class | External | Variable
