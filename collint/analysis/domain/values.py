"""Abstract values. They are immutable, and compared through `Value.key`."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any, Final, NamedTuple

from collint.analysis.domain import facets as f

NO_CONST: Final = type("NoConst", (), {"__repr__": lambda self: "NO_CONST"})()
KEYS: Final = "<keys>"
"""The entry that stands for a dict's computed keys. Attributes are the entries ".name"."""

MAX_REFS = 6
MAX_ITEMS = 10
MAX_ENTRIES = 24
_MAX_DEPTH = 3
_MAX_WITNESS = 6

Facts = frozenset[tuple[str, bool]]


class Why(NamedTuple):
    """A witness: the last step that gave a value its variation or its sharding."""

    path: str
    line: int
    note: str
    previous: Why | None = None
    facts: Facts = frozenset()
    """The configuration tests under which a model was sharded."""

    def steps(self) -> list[Why]:
        return [*(self.previous.steps() if self.previous else ()), self]

    def then(self, path: str, line: int, note: str) -> Why:
        steps = self.steps()
        if any(step[:3] == (path, line, note) for step in steps):
            return self
        return Why(path, line, note, self if len(steps) < _MAX_WITNESS else self.previous)


class Value:
    """What is known of a run-time value on all ranks at once.

    `refs` are the objects, functions, classes and modules that it may be. A container describes
    its contents in `items` (by position), `entries` (by constant key) and `elem` (the rest).
    The witnesses `why` and `how`, and `grown`, which counts insertions, are not part of the key.
    """

    __slots__ = (
        "_key",
        "const",
        "elem",
        "entries",
        "flags",
        "grown",
        "how",
        "items",
        "refs",
        "why",
    )

    def __init__(
        self,
        flags: int,
        why: Why | None = None,
        const: Any = NO_CONST,
        refs: tuple[Any, ...] = (),
        elem: Value | None = None,
        items: tuple[Value, ...] | None = None,
        entries: dict[Any, Value] | None = None,
        how: Why | None = None,
        grown: int = 0,
    ) -> None:
        self.flags = flags
        self.why = why
        self.const = const
        self.refs = refs
        self.elem = elem
        self.items = items
        self.entries = entries
        self.how = how
        self.grown = grown
        self._key: Hashable = None

    @property
    def key(self) -> Hashable:
        key = self._key
        if key is None:
            elem, items, entries = self.elem, self.items, self.entries
            if elem is None and items is None and entries is None:
                key = (self.flags, self.const, self.refs)
            else:
                key = (
                    self.flags,
                    self.refs,
                    elem and elem.key,
                    None if items is None else tuple([item.key for item in items]),
                    frozenset([(name, item.key) for name, item in (entries or {}).items()]),
                )
            self._key = key
        return key

    def copy(self) -> Value:
        """A twin that the caller may adjust before anything else sees it."""
        return Value(
            self.flags,
            self.why,
            self.const,
            self.refs,
            self.elem,
            self.items,
            self.entries,
            self.how,
            self.grown,
        )

    def plus(self, flags: int, why: Why | None = None) -> Value:
        twin = self.copy()
        twin.flags |= flags
        twin.why = why or self.why
        if flags & f.VARIES:
            twin.const = NO_CONST
        return twin

    def minus(self, flags: int) -> Value:
        if not self.flags & flags:
            return self
        twin = self.copy()
        twin.flags &= ~flags
        return twin

    def with_entry(self, name: Any, value: Value) -> Value:
        twin = self.copy()
        twin.entries = {**(self.entries or {}), name: value}
        return twin

    def entry(self, name: Any) -> Value | None:
        return self.entries.get(name) if self.entries else None

    def without_const(self) -> Value:
        if self.const is NO_CONST:
            return self
        twin = self.copy()
        twin.const = NO_CONST
        return twin

    def parts(self) -> Iterable[Value]:
        """The values that it contains."""
        if self.elem is not None:
            yield self.elem
        if self.items:
            yield from self.items
        if self.entries:
            yield from (part for name, part in self.entries.items() if not is_attribute(name))


def is_attribute(name: Any) -> bool:
    return type(name) is str and name[:1] == "."


PLAIN: Final = Value(f.NULLABLE)
"""Uniform, and otherwise undescribed."""
OPAQUE: Final = Value(f.NULLABLE | f.UNKNOWN)
FLAG: Final = Value(f.SCALAR)
NUMBER: Final = Value(f.SCALAR | f.NUMBER)
STRING: Final = Value(f.SCALAR | f.TEXT)
NONE: Final = Value(f.NULLABLE, const=None)
TRUE: Final = Value(f.SCALAR, const=True)
FALSE: Final = Value(f.SCALAR, const=False)


def constant(literal: Any) -> Value:
    if literal is None:
        return NONE
    if literal is True or literal is False:
        return TRUE if literal else FALSE
    return Value(f.SCALAR | (f.TEXT if type(literal) is str else f.NUMBER), None, literal)


def join(a: Value, b: Value) -> Value:
    """The value that is either."""
    if a is b:
        return a
    joined = Value(
        a.flags | b.flags,
        _better_witness(a, b) if a.why and b.why else a.why or b.why,
        a.const if a.const == b.const else NO_CONST,
        a.refs if a.refs == b.refs else tuple(dict.fromkeys(a.refs + b.refs))[:MAX_REFS],
        how=(a.how or b.how) if a.flags & f.SHARDED else (b.how or a.how),
        grown=max(a.grown, b.grown),
    )
    if a.flags & f.SHARDED and b.flags & f.SHARDED:
        _join_sharding(joined, a, b)
    if a.elem or b.elem:
        joined.elem = join_optional(a.elem, b.elem)
    if a.items is not None or b.items is not None:
        _join_items(joined, a, b)
    if a.entries is not None or b.entries is not None:
        joined.entries = _join_entries(a, b)
    return joined


def _better_witness(a: Value, b: Value) -> Why | None:
    """A value has one witness, so keep that of the facet which findings most often rest on."""
    for facets in (f.LENGTH, f.NONE | f.ABSENT, f.ORDER, f.VARYING):
        if (a.flags | b.flags) & facets:
            return a.why if a.flags & facets else b.why
    return a.why


def _join_sharding(joined: Value, a: Value, b: Value) -> None:
    if (a.flags ^ b.flags) & f.ASSUMED and not (a.flags ^ b.flags) & f.SHARDED:
        joined.flags &= ~f.ASSUMED
        joined.how = b.how if a.flags & f.ASSUMED else a.how
    elif bool(a.flags & f.GATHERING) != bool(b.flags & f.GATHERING):
        joined.how = a.how if a.flags & f.GATHERING else b.how
    if joined.how and a.how and b.how and a.how.facts != b.how.facts:
        joined.how = joined.how._replace(facts=a.how.facts & b.how.facts)


def join_optional(a: Value | None, b: Value | None) -> Value | None:
    return a if b is None else b if a is None else join(a, b)


def join_all(values: Iterable[Value]) -> Value | None:
    joined = None
    for value in values:
        joined = value if joined is None else join(joined, value)
    return joined


def _join_items(joined: Value, a: Value, b: Value) -> None:
    if a.items is not None and b.items is not None and len(a.items) == len(b.items):
        joined.items = tuple(map(join, a.items, b.items))
        return
    if a.items is None:
        a, b = b, a
    assert a.items is not None
    if b.const is None:
        joined.items = a.items
    elif b.items is None and not b.flags & f.CONTAINER and a.items:
        joined.items = tuple([item.without_const() for item in a.items])
    else:
        loose = join_optional(joined.elem, join_all(a.items + (b.items or ())))
        joined.elem = loose and loose.without_const()


def _join_entries(a: Value, b: Value) -> dict[Any, Value] | None:
    if a.entries is b.entries or b.const is None:
        return a.entries
    if a.const is None:
        return b.entries
    left, right = a.entries or {}, b.entries or {}
    joined = {}
    for name, value in left.items():
        other = right.get(name)
        joined[name] = value.without_const() if other is None else join(value, other)
    for name, value in right.items():
        if name not in left and len(joined) < 2 * MAX_ENTRIES:
            joined[name] = value.without_const()
    return joined


def content(value: Value) -> tuple[int, Why | None]:
    """The content facets of a value and of all that it contains, with a witness.

    An iterator or loader does not contain its items yet.
    """
    flags = value.flags & f.CONTENT
    why = value.why if flags & f.VARYING else None
    if value.flags & (f.STREAM | f.LAZY):
        return flags | f.UNKNOWN, why
    if value.elem is not None or value.items or value.entries:
        for part in value.parts():
            inner, witness = content(part)
            if inner & f.CLOCK and not value.flags & f.LIST:
                inner = inner & ~f.CLOCK | f.UNKNOWN
            flags |= inner
            why = why or (witness if inner & f.VARYING else None)
    return flags, why


def derived(*sources: Value, kind: int = 0) -> Value:
    """A new value that is computed from the content of others."""
    flags, why, how, agreed, is_fresh = kind, None, None, 0, False
    for source in sources:
        inner, witness = content(source)
        flags |= inner
        why = why or witness
        agreed |= source.flags
        is_fresh = is_fresh or inner & (f.DATA | f.FILED) == f.DATA
        if inner & f.GRAD:
            how = how or gradient_witness(source)
    if agreed & f.AGREED and not flags & f.VARYING:
        flags |= f.AGREED
    return Value(flags & ~f.FILED if is_fresh else flags, why, how=how)


def gradient_witness(value: Value) -> Why | None:
    return value.how or next(filter(None, map(gradient_witness, value.parts())), None)


def mapped(value: Value, change: Any) -> Value:
    """A twin whose contents have each gone through `change`."""
    twin = value.copy()
    if value.elem is not None:
        twin.elem = change(value.elem)
    if value.items:
        twin.items = tuple(map(change, value.items))
    if value.entries:
        twin.entries = {name: change(part) for name, part in value.entries.items()}
    return twin


def agreed(value: Value) -> Value:
    """The same value once all ranks hold one copy of it."""
    twin = mapped(value, agreed)
    lost = f.CAUSE | f.STRUCTURE | f.UNKNOWN | f.RAW | f.WIDTH | f.BY_RANK | f.POLARITY | f.INDEX
    twin.flags = value.flags & ~lost | f.AGREED | (f.LIMIT if value.flags & f.COUNT else 0)
    twin.const, twin.why = NO_CONST, None
    return twin


def varies(value: Value) -> bool:
    return bool(value.flags & f.VARIES) or any(map(varies, value.parts()))


def gist(value: Value) -> Hashable:
    """What a value holds that could change a finding, or None if there is nothing.

    A change that leaves the gist as it was is not worth interpreting any code again for.
    """
    own = value.flags & ~f.DESCRIPTIVE
    inner = [(None, value.elem)] if value.elem is not None else []
    if value.items:
        inner += enumerate(value.items)  # type: ignore[arg-type]
    if value.entries:
        inner += value.entries.items()
    parts = frozenset([(name, found) for name, part in inner if (found := gist(part))])
    if own or parts or value.refs or value.const is not NO_CONST:
        return (
            value.flags & ~f.NULLABLE if own & f.VARIES else own,
            value.const,
            value.refs,
            parts,
        )
    return None


def trimmed(value: Value, depth: int = _MAX_DEPTH) -> Value:
    """Bound the nesting, so that values which contain themselves reach a fixed point."""
    if value.elem is None and not value.items and not value.entries:
        return value
    if not depth:
        flags, why = content(value)
        return Value(value.flags | flags, value.why or why, refs=value.refs, how=value.how)
    parts = (value.elem, *(value.items or ()), *(value.entries or {}).values())
    if all(part is None or trimmed(part, depth - 1) is part for part in parts):
        return value
    return mapped(value, lambda part: trimmed(part, depth - 1))


def describe(value: Value) -> list[str]:
    """The names of a value's facets."""
    single = ((name, bit) for name, bit in f.BY_NAME.items() if not bit & (bit - 1))
    return [name for name, bit in single if value.flags & bit]
