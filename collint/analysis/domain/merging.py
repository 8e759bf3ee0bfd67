"""How two values of one variable combine where paths meet."""

from __future__ import annotations

from collections.abc import Callable

from collint.analysis.domain import facets as f
from collint.analysis.domain.values import (
    KEYS,
    NO_CONST,
    Value,
    Why,
    agreed,
    is_attribute,
    join,
    varies,
)

Witness = Callable[[str], Why]


def settle(a: Value, b: Value) -> Value:
    """Join after a test on which all ranks agree.

    A synchroniser on one side counts as having run: the other side is the single-process case.
    """
    either = a.flags | b.flags
    if either & f.AGREED:
        if b.flags & f.AGREED and not b.flags & f.VARIES:
            a, b = b, a
        if a.flags & f.AGREED and not varies(a) and varies(b):
            return join(a, agreed(b))
    joined = join(a, b)
    if either & f.EVEN and either & f.LENGTH and not (a.flags & b.flags & f.LENGTH):
        joined = joined.minus(f.LENGTH)
    if a.items and b.items and len(a.items) == len(b.items) and a is not b:
        joined.items = tuple(map(settle, a.items, b.items))
    return joined


def diverge(a: Value, b: Value, cause: int, witness: Witness, *, in_loop: bool = False) -> Value:
    """Join after ranks have taken different paths, or a different number of passes.

    Only the facets in which the sides visibly differ become varying. A loader that one rank
    wraps in a progress bar, or a model that one rank loads from disk, stays what it was.
    """
    joined = join(a, b)
    if a is b or a.flags & b.flags & f.AGREED or (a.const is not NO_CONST and a.const == b.const):
        return joined
    if _is_about_groups(joined):
        return joined
    structure = (f.BY_RANK if not cause & (f.DATA | f.CLOCK) else 0) | cause & (
        f.AXIS | f.FILED | f.GUESS
    )
    if (a.const is None) != (b.const is None):
        if not in_loop and cause & (f.RANK | f.DATA):
            joined.flags |= f.NONE | structure | cause & (f.EXHAUSTED | f.FAILED)
            joined.why = witness("so it is None on some ranks only")
        return joined
    if cause & f.POLARITY and len(a.refs) == len(b.refs) == 1 and a.refs != b.refs:
        joined.flags |= f.CHOSEN | cause & f.GUESS
        joined.why = joined.why or witness("so the main rank has a different one")
    if a.items and b.items and len(a.items) == len(b.items):
        pairs = zip(a.items, b.items, strict=True)
        joined.items = tuple(diverge(x, y, cause, witness, in_loop=in_loop) for x, y in pairs)
    elif joined.flags & f.CONTAINER or joined.entries:
        if cause & (f.RANK | f.DATA) and _differ_in_length(a, b, in_loop):
            _make_uneven(joined, cause, structure, witness)
        if joined.entries:
            _diverge_entries(joined, a, b, cause, structure, witness, in_loop)
    elif joined.flags & f.SCALAR:
        if not joined.flags & f.VARYING:
            joined.why = witness("so this value differs by rank")
        joined.flags = joined.flags & ~(f.AGREED | f.FILED) | cause & f.CAUSE | f.IMPLIED
    return joined


def _is_about_groups(value: Value) -> bool:
    """Each rank keeps the process groups that it belongs to, and ends up with one of each kind."""
    return bool(value.flags & f.SUBGROUP or (value.elem and value.elem.flags & f.SUBGROUP))


def _differ_in_length(a: Value, b: Value, in_loop: bool) -> bool:
    if not in_loop and (a.items == ()) != (b.items == ()):
        return True
    if not a.flags & b.flags & f.CONTAINER:
        return False
    if in_loop and (a.flags | b.flags) & (f.DICT | f.SET):
        return False  # Passes may well repeat the same keys.
    if a.items is not None and b.items is not None:
        return len(a.items) != len(b.items)
    return a.grown != b.grown


def _make_uneven(joined: Value, cause: int, structure: int, witness: Witness) -> None:
    if cause & f.LIMIT:
        joined.flags = joined.flags & ~f.LENGTH | f.EVEN
    elif not (joined.flags & f.ENDLESS or cause & f.FITTED):
        note = "so the number of items differs by rank"
        joined.why = joined.why if joined.flags & f.LENGTH else witness(note)
        joined.flags = joined.flags & ~(f.AGREED | f.EVEN) | f.LENGTH | structure


def _diverge_entries(
    joined: Value, a: Value, b: Value, cause: int, structure: int, witness: Witness, in_loop: bool
) -> None:
    entries = dict(joined.entries or {})
    keys_can_differ = a.flags & b.flags & f.DICT and not in_loop and cause & (f.RANK | f.DATA)
    for name, value in entries.items():
        left, right = a.entry(name), b.entry(name)
        if left is not None and right is not None:
            entries[name] = diverge(left, right, cause, witness, in_loop=in_loop)
        elif keys_can_differ and not is_attribute(name) and name != KEYS:
            why = witness(f"so the key {name!r} exists on some ranks only")
            entries[name] = value.plus(f.ABSENT | structure, why)
            if not joined.flags & f.LENGTH:
                joined.flags |= f.LENGTH | structure
                joined.why = why
    joined.entries = entries
