"""The arguments of one call."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from collint.analysis.domain import facets as f
from collint.analysis.domain.containers import any_value, part_of
from collint.analysis.domain.effects import Site
from collint.analysis.domain.values import KEYS, Value, Why, is_attribute, join_optional
from collint.analysis.interpreter.frame import Frame
from collint.analysis.program import syntax
from collint.frontend import ir
from collint.frontend.ir import Node
from collint.report import Span

_MEANS_BATCH = re.compile(r"(inputs?|batch|encoded|encodings?|enc|tokenized|tokens)$")


class Call:
    __slots__ = (
        *("args", "callee_node", "frame", "keyword_nodes", "keywords", "more_args"),
        *("more_keywords", "name", "nodes", "params", "receiver", "receiver_node", "span"),
    )

    def __init__(self, frame: Frame, span: Span, name: str, args: Sequence[Value] = ()) -> None:
        self.frame, self.span, self.name = frame, span, name
        self.args = list(args)
        self.nodes: list[Node | None] = [None] * len(args)
        self.keywords: dict[str, Value] = {}
        self.keyword_nodes: dict[str, Node] = {}
        self.more_args: Value | None = None
        """Any one of the arguments in a `*args` whose length is not known."""
        self.more_keywords: Value | None = None
        """A `**kwargs` whose keys are not all known."""
        self.receiver: Value | None = None
        self.receiver_node: Node | None = None
        self.callee_node: Node | None = None
        self.params: tuple[str, ...] = ()
        """The names of the positional parameters of the library function being applied."""

    @classmethod
    def at(cls, frame: Frame, line: int, name: str, args: Sequence[Value] = ()) -> Call:
        """A call that the source implies, such as that of a property."""
        return cls(frame, (line, 1, line, 1), name, args)

    def evaluate(self, node: Node) -> None:
        frame = self.frame
        for argument in node[2]:
            if argument[0] == ir.STAR:
                self._spread(frame.eval(argument[1]))
            elif self.more_args is not None:
                self.more_args = join_optional(self.more_args, frame.eval(argument))
            else:
                self.args.append(frame.eval(argument))
                self.nodes.append(argument)
        for name, argument in node[3]:
            if name is None:
                value = frame.eval(argument)
                is_batch = _MEANS_BATCH.search(syntax.label(argument))
                self.spread_keywords(value.plus(f.INPUTS) if is_batch else value)
            else:
                self.keywords[name] = frame.eval(argument)
                self.keyword_nodes[name] = argument

    def _spread(self, value: Value) -> None:
        if value.items is not None and value.elem is None and self.more_args is None:
            self.args += value.items
            self.nodes += [None] * len(value.items)
        else:
            self.more_args = join_optional(self.more_args, any_value(value))

    def spread_keywords(self, value: Value) -> None:
        for name, entry in (value.entries or {}).items():
            if type(name) is str and name != KEYS and not is_attribute(name):
                if entry.flags & f.ABSENT:
                    entry = entry.minus(f.ABSENT).plus(f.NONE | f.NULLABLE)
                self.keywords[name] = part_of(value, entry)
        if value.elem is not None or not value.flags & f.DICT or value.flags & f.UNKNOWN:
            self.more_keywords = join_optional(self.more_keywords, value)

    def twin(self) -> Call:
        """A copy whose lists of arguments can be changed."""
        other = Call(self.frame, self.span, self.name)
        other.args, other.nodes = list(self.args), list(self.nodes)
        other.keywords, other.keyword_nodes = dict(self.keywords), self.keyword_nodes
        other.more_args, other.more_keywords = self.more_args, self.more_keywords
        other.receiver, other.receiver_node = self.receiver, self.receiver_node
        other.callee_node = self.callee_node
        return other

    def prepend(self, value: Value, node: Node | None) -> Call:
        other = self.twin()
        other.args.insert(0, value)
        other.nodes.insert(0, node)
        return other

    def shift(self) -> Call:
        """A copy whose first argument has become the receiver."""
        other = self.twin()
        other.receiver, other.receiver_node = other.args.pop(0), other.nodes.pop(0)
        return other

    @property
    def line(self) -> int:
        return self.span[0]

    @property
    def site(self) -> Site:
        return Site(self.frame.path, self.span[0], self.name)

    def why(self, note: str, previous: Why | None = None) -> Why:
        return self.frame.why(self.span[0], note, previous)

    def get(self, name: str) -> Value | None:
        """The argument for a parameter in `params`, a keyword, or the receiver for "self"."""
        if name == "self":
            return self.receiver
        if name in self.params and (position := self.params.index(name)) < len(self.args):
            return self.args[position]
        return self.keywords.get(name)

    def node(self, name: str) -> Node | None:
        if name == "self":
            return self.receiver_node
        if name in self.params and (position := self.params.index(name)) < len(self.args):
            return self.nodes[position]
        return self.keyword_nodes.get(name)

    def const(self, name: str, default: object = None) -> object:
        value = self.get(name)
        return default if value is None else value.const

    def given(self, name: str) -> Value | None:
        """The argument, unless it is missing or None."""
        value = self.get(name)
        return None if value is None or value.const is None else value

    def values(self) -> Iterator[Value]:
        yield from self.args
        yield from self.keywords.values()
        if self.more_args is not None:
            yield self.more_args
        if self.more_keywords is not None:
            yield self.more_keywords
