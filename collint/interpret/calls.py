"""One call with its arguments. This is what the handlers of libraries receive."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from collint.domain import values as v
from collint.domain.constants import OTHER, Other
from collint.domain.objects import Object
from collint.domain.values import Value
from collint.domain.variation import UNIFORM, Variation
from collint.domain.witness import Site
from collint.frontend import nodes
from collint.index.spec_format import Spec
from collint.interpret.frame import Frame

NO_SPEC = Spec("")
_NO_INPUTS = ("device", "out")


@dataclass(slots=True)
class Call:
    frame: Frame
    site: Site
    name: str
    """How the source spells the callee."""
    args: list[Value] = field(default_factory=list)
    keywords: dict[str, Value] = field(default_factory=dict)
    more_args: Value | None = None
    """Stands for each item of a `*` argument whose length is not known."""
    more_count: Variation = UNIFORM
    """Of that length."""
    more_keywords: Value | None = None
    """A `**` argument whose keys are not all known."""
    node: nodes.Call | None = None
    is_statement: bool = False
    """Its result is thrown away."""
    is_one_of_many: bool = False
    """The callee is one of a zoo, of which a configuration picks one for this job."""
    spec: Spec = NO_SPEC
    receiver: Value | None = None
    instance: Object | None = None
    """The project's object, if this is the constructor of its base class in a library."""

    def get(self, name: str, position: int | None = None) -> Value | None:
        """An argument, by the name that the spec's `params` gives it, or else by position."""
        if name == "self":
            return self.receiver
        if name in self.keywords:
            return self.keywords[name]
        if name in self.spec.params:
            position = self.spec.params.index(name)
        return self.args[position] if position is not None and position < len(self.args) else None

    def written(self, name: str) -> nodes.Expression | None:
        """The source of the first argument, which may also be passed under this name."""
        node = self.node
        return node and (dict(node.keywords).get(name) or next(iter(node.arguments), None))

    def given(self, name: str) -> Value | None:
        """An argument, unless it is missing or None."""
        value = self.get(name)
        return None if value is None or value.is_none else value

    def constant(self, name: str, default: nodes.Constant = None) -> nodes.Constant | Other:
        value = self.get(name)
        return default if value is None else value.constant

    def flag(self, name: str, *, default: bool = False) -> bool | None:
        """The truth of an argument, or None if that is not known."""
        constant = self.constant(name, default)
        return None if constant is OTHER else bool(constant)

    def at(self, position: int) -> Value:
        return self.args[position] if position < len(self.args) else self.more_args or v.PLAIN

    @property
    def is_of_a_member(self) -> bool:
        """Whether the source spells the callee as an attribute, as in `model.head(x)`."""
        return self.node is not None and isinstance(self.node.function, nodes.Attribute)

    @property
    def subject(self) -> Value:
        """What a method or function works on: `x` in both `x.sum()` and `sum(x)`."""
        return self.receiver or (self.operands or [v.PLAIN])[0]

    @property
    def others(self) -> list[Value]:
        """The positional arguments after the subject."""
        return self.args if self.receiver else self.args[1:]

    @property
    def operands(self) -> list[Value]:
        """All that goes in, the receiver first. Which device a rank uses changes no result."""
        named = (value for name, value in self.keywords.items() if name not in _NO_INPUTS)
        given = (self.receiver, *self.args, self.more_args, *named)
        return [each for each in (*given, self.more_keywords) if each is not None]

    def run(self, callee: Value) -> Value:
        """Pass these arguments to something else."""
        return self.frame.machine.semantics.call(self, callee)

    def with_args(self, args: Iterable[Value]) -> Call:
        return replace(self, args=list(args), spec=NO_SPEC, receiver=None, instance=None)

    def invoke(self, callee: Value, *args: Value, **keywords: Value) -> Value:
        """Call something else from the same place."""
        return Call(self.frame, self.site, self.name, list(args), keywords).run(callee)

    def new(self, section: str | None = None, fields: Mapping[str, Value] | None = None) -> Value:
        """The object that this call makes. A section of the specs describes its members."""
        obj = self.instance or self.frame.new_object(self.site, self.name, section)
        obj.is_built |= self.instance is None
        for name, value in (fields or {}).items():
            self.frame.write((obj, name), value.fresh())
        return v.reference(obj)

    def field(self, name: str, owner: Value | None = None) -> Value | None:
        """What has been stored under this name in the receiver, or in `owner`."""
        objects = (owner or self.subject).objects
        return next(filter(None, (self.frame.load((obj, name)) for obj in objects)), None)


def call_method(frame: Frame, owner: Value, name: str, site: Site, *args: Value) -> Value:
    return Call(frame, site, name, list(args)).run(
        frame.attribute(owner, name, site, is_called=True)
    )
