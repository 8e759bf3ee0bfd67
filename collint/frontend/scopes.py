"""What lowering learns about the names in one function while it walks the body."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass
class Scope:
    index: int
    prefix: str
    """What the qualified names of nested definitions start with."""
    is_constructor: bool = False
    is_generator: bool = False
    assigned: list[str] = field(default_factory=list)
    """Every binding in order, so that a loop can slice out its own."""
    declared_outer: set[str] = field(default_factory=set)
    mentions: set[str] = field(default_factory=set)
    nested_mentions: set[str] = field(default_factory=set)
    nested_rebinds: set[str] = field(default_factory=set)

    def absorb(self, inner: Scope, inner_locals: frozenset[str]) -> None:
        """Take note of a nested function that has been lowered."""
        self.mentions |= inner.mentions
        self.nested_mentions |= inner.mentions - inner_locals
        self.nested_rebinds |= inner.declared_outer | (inner.nested_rebinds - inner_locals)
