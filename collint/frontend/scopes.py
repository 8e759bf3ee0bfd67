"""What lowering learns about one function or class while it walks the body."""

from __future__ import annotations

from dataclasses import dataclass, field

import libcst as cst

Place = cst.CSTNode | tuple[cst.CSTNode, cst.BaseSuite]
"""A node, or the header of a compound statement with the suite at which that ends."""


@dataclass
class Scope:
    key: str
    prefix: str
    """What the qualified names of nested definitions start with."""
    places: list[Place]
    """The source of each numbered node."""
    is_class: bool = False
    is_generator: bool = False
    jumps: int = 0
    assigned: list[str] = field(default_factory=list)
    """Every binding in order, so that a loop can slice out its own."""
    stores: set[str] = field(default_factory=set)
    flags: list[str] = field(default_factory=list)
    declared_outer: set[str] = field(default_factory=set)
    mentions: set[str] = field(default_factory=set)
    nested_mentions: set[str] = field(default_factory=set)
    nested_rebinds: set[str] = field(default_factory=set)

    def absorb(self, inner: Scope, inner_locals: frozenset[str]) -> None:
        """Take note of a nested function or class that has been lowered."""
        self.mentions |= inner.mentions
        self.stores |= inner.stores
        self.nested_mentions |= inner.mentions - inner_locals
        self.nested_rebinds |= inner.declared_outer | (inner.nested_rebinds - inner_locals)
