"""What a value can refer to, beside objects, groups and the symbols of the index."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from collint.domain.effects import Effects
from collint.domain.objects import Object
from collint.domain.values import Value
from collint.domain.witness import Site
from collint.index.spec_format import Spec
from collint.index.symbols import Class, Function


class Closure(NamedTuple):
    """A function with the variables round it, or a method with its receiver, or both."""

    function: Function
    scope: Object | None
    receiver: Value | None = None
    assumption: str = ""
    """Why this is only probably the method that runs."""


class Member(NamedTuple):
    """A method of a library's object."""

    spec: Spec
    receiver: Value | None
    name: str
    assumption: str = ""


class Unbound(NamedTuple):
    """The same, taken from the class, so that its first argument is the object."""

    spec: Spec
    name: str


class Unresolved(NamedTuple):
    """A method of which only the name is known."""

    receiver: Value
    name: str


class Partial(NamedTuple):
    callee: Value
    arguments: tuple[Value, ...] = ()
    keywords: tuple[tuple[str, Value], ...] = ()
    more_keywords: Value | None = None
    is_method: bool = False
    """In a class, it takes the receiver ahead of its arguments."""


class Super(NamedTuple):
    after: Class
    receiver: Value


class Record(NamedTuple):
    """The field names of a named tuple, on the class or on an instance."""

    names: tuple[str, ...]
    cls: Class | None = None


class BaseConstructor(NamedTuple):
    """The `__init__` of a base class in a library."""

    after: Class
    receiver: Value | None


class Manager(NamedTuple):
    """A context manager that has not been entered."""

    modes: frozenset[str] = frozenset()
    """What holds inside it: `no-grad`, `no-sync`, `gathered`, `joined` or `lockstep`."""
    target: Value | None = None
    before: Effects = ()
    after: Effects = ()
    swallows: tuple[str, ...] = ()
    writes_before: tuple[tuple[tuple[object, str], Value], ...] = ()
    writes_after: tuple[tuple[tuple[object, str], Value], ...] = ()


class Managed(NamedTuple):
    """A function that a context manager decorates."""

    manager: Value
    callee: Value


class Guarded(NamedTuple):
    """A function that only runs where a test passes."""

    test: Value
    callee: Value
    site: Site


def objects_in(value: Value) -> Iterator[Object]:
    """Every object that can be reached from a value without reading a field."""
    stack, seen = [value], set[int]()
    while stack:
        value = stack.pop()
        if id(value) in seen:  # Values share their parts, so there can be very many ways to one.
            continue
        seen.add(id(value))
        for ref in value.refs:
            if type(ref) is Object:
                yield ref
            elif isinstance(ref, tuple):
                yield from (part for part in ref if type(part) is Object)
                stack += (part for part in ref if type(part) is Value)
                if isinstance(ref, Partial):
                    stack += (*ref.arguments, *(each for _, each in ref.keywords))
        if value.items or value.entries or value.elem:
            stack += value.parts()
