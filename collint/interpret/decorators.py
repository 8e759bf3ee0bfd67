"""Applies decorators. One that cannot be followed is taken to leave the function as it is."""

from __future__ import annotations

from collint.domain.objects import Object
from collint.domain.values import Value
from collint.frontend.names import last_name
from collint.index.symbols import Class, External, Function
from collint.interpret.calls import Call
from collint.interpret.frame import Frame
from collint.interpret.references import Closure, Guarded, Managed, Partial

PROPERTIES = frozenset({"property", "cached_property"})
MANAGERS = frozenset({"contextmanager", "asynccontextmanager"})
_BUILT_IN = PROPERTIES | MANAGERS | {
    "staticmethod", "classmethod", "abstractmethod", "override", "wraps", "setter", "dataclass",
}  # fmt: skip
_CALLABLE = (Function, Class, Closure, Guarded, Managed, Partial)


def is_decorated(function: Function) -> bool:
    return not _BUILT_IN.issuperset(function.decorators)


def decorated(frame: Frame, symbol: Function | Class, value: Value) -> Value:
    for node in reversed(symbol.code.decorators):
        name = last_name(node)
        if name in _BUILT_IN:
            continue
        decorator = frame.evaluate(node)
        if any(_can_follow(ref) for ref in decorator.refs):
            result = Call(frame, symbol.site, name, [value]).run(decorator)
            refs = tuple(ref for ref in result.refs if isinstance(ref, _CALLABLE))
            value = result._replace(refs=refs, literals=()) if refs else value
    return value


def _can_follow(ref: object) -> bool:
    if isinstance(ref, External):
        return ref.spec is not None
    return not isinstance(ref, Object) or ref.cls is not None
