"""Tests that set something up on first use, so that their body runs once and not each time."""

from __future__ import annotations

from collint.domain.merging import Test
from collint.domain.values import Value
from collint.domain.witness import Parted
from collint.frontend import nodes as n
from collint.frontend.names import access_path, first_name, has_call, last_name, walk
from collint.index.symbols import Function
from collint.interpret.frame import Cell, Frame


def is_spelt_so(frame: Frame, node: n.If, test: Test) -> bool:
    """Whether the source sets what it asks for. Otherwise a helper's work shows in the state."""
    if frame.shape_of(node, _fills_cache):
        return True
    if not test.variation.varies:
        return frame.shape_of(node, _sets_its_flag)
    is_by_earlier_use = type(test.variation.witness[-1]) is Parted
    return is_by_earlier_use and frame.shape_of(node, _always_sets_its_flag)


def _fills_cache(_: Frame, node: n.If) -> bool:
    """`if x is None: x = make()`, where `x` outlives the call."""
    match node.test:
        case n.Compare("is", subject, n.Const(None)) | n.Compare("not in", right=subject):
            path = access_path(subject)
        case n.Not(n.Call(n.Name("hasattr"), (owner, n.Const(name)))):
            path = f"{access_path(owner)}.{name}"
        case _:
            return False
    stored = (t for each in walk(node.body) if isinstance(each, n.Assign) for t in each.targets)
    owners = (each.value if isinstance(each, n.Subscript) else each for each in stored)
    return ("." in path or path.lstrip("_").isupper() or path[:1] == "_") and path in map(
        access_path, owners
    )


def unset_fields(frame: Frame, node: n.If) -> dict[Cell, Value]:
    """The fields and globals that a test asks about, if they may still be None or false."""
    if not (asked := frame.shape_of(node, _asked_for)):
        return {}
    cells = (cell for cell in (*frame.touched, *frame.reads) if cell[1] in asked)
    known = ((cell, frame.read(cell)) for cell in cells)
    return {cell: old for cell, old in known if old and {None, False} & {*old.literals}}


def _asked_for(frame: Frame, node: n.If) -> frozenset[str]:
    """The names behind `x is None`, `not x` or `not is_ready()`."""
    if node.orelse or not has_call(node.body):
        return frozenset()
    match node.test:
        case n.Compare("is", subject, n.Const(None)) | n.Not(subject) if access_path(subject):
            return frozenset({last_name(subject)})
        case n.Not(n.Call(predicate, ())):
            symbol = frame.machine.program.static(frame.module, predicate)
            owner = frame.function and frame.function.owner
            if owner and first_name(predicate) == "self":
                symbol = frame.machine.program.method(owner, last_name(predicate))
            return symbol.outline.mentions if isinstance(symbol, Function) else frozenset()
    return frozenset()


def has_set_any(frame: Frame, unset: dict[Cell, Value]) -> bool:
    now = ((frame.read(cell), old) for cell, old in unset.items())
    return any(new and new is not old and new.constant not in (None, False) for new, old in now)


def _sets_its_flag(frame: Frame, node: n.If) -> bool:
    flags = _flags(node.test)
    return bool(flags) and not flags.isdisjoint(map(_flag_set_by, walk(_work(frame, node))))


def _always_sets_its_flag(frame: Frame, node: n.If) -> bool:
    """A flag that some test of its own sets is no record of a first use."""
    flags = _flags(node.test)
    return bool(flags) and not flags.isdisjoint(map(_flag_set_by, _work(frame, node)))


def _work(frame: Frame, node: n.If) -> n.Block:
    """The statements of a method, of a test's arm in it, and of the methods that the arm calls."""
    function = frame.function
    if function is None or function.owner is None:
        return ()
    callees = (each.function for each in walk(node.body) if isinstance(each, n.Call))
    names = [last_name(each) for each in callees if first_name(each) == "self"]
    helpers = filter(None, (frame.machine.program.method(function.owner, each) for each in names))
    return (*node.body, *(each for method in (function, *helpers) for each in method.code.body))


def _flags(test: n.Expression) -> set[str]:
    """The fields whose truth a test asks for. One that is a tensor is asked by `item()`."""
    match test:
        case (
            n.Not(inner)
            | n.Call(n.Attribute(inner, "item"), ())
            | n.Compare("==", inner, n.Const(0 | 1))
        ):
            return _flags(inner)
        case n.BoolOp(left=left, right=right):
            return _flags(left) | _flags(right)
    is_field = isinstance(test, n.Attribute) and first_name(test) == "self"
    return {access_path(test)} - {""} if is_field else set()


def _flag_set_by(node: object) -> str:
    match node:
        case n.Assign((target,), n.Const(True)):
            return access_path(target)
        case n.Evaluate(n.Call(n.Attribute(owner, "copy_" | "fill_"))):
            return access_path(owner).removesuffix(".data")
    return ""
