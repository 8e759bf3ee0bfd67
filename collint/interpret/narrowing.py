"""What a test rules out inside its arms: None, objects of other classes, and a short buffer."""

from __future__ import annotations

import sys
from collections.abc import Sequence

from collint.domain import values as v
from collint.domain.guards import NO_CONDITION
from collint.domain.objects import Object
from collint.domain.variation import FITTED, MULTIPLE, UNIFORM
from collint.frontend import nodes as n
from collint.frontend.names import access_path, has_call
from collint.index.program import Program
from collint.index.symbols import Class, External
from collint.interpret.aliases import mutate
from collint.interpret.frame import Frame

_NONE, _IS_INSTANCE = n.Const(None), n.Name("isinstance")
_ROOTS = ("builtins.object", "abc.ABC")


def narrow(frame: Frame, node: n.Expression, *, holds: bool) -> None:
    if type(node) is n.Compare:
        if node.right == _NONE and (node.operator in ("is not", "!=")) == holds:
            _not_none(frame, node.left)
        elif node.operator in (("==", ">=") if holds else ("!=", "<")):
            _full(frame, node.left, node.right)
    elif type(node) is n.Not:
        narrow(frame, node.operand, holds=not holds)
    elif type(node) is n.BoolOp and node.is_and == holds:
        narrow(frame, node.left, holds=holds)
        narrow(frame, node.right, holds=holds)
    elif holds and type(node) in (n.Name, n.Walrus):
        _not_none(frame, node)
    elif type(node) is n.Call and node.function == _IS_INSTANCE and len(node.arguments) == 2:
        _by_class(frame, *node.arguments, holds=holds)


def settle_flag(frame: Frame, node: n.Expression, *, holds: bool) -> None:
    """After `if done: break`, a flag that is True or False is False."""
    match node:
        case n.Not(operand):
            settle_flag(frame, operand, holds=not holds)
        case n.BoolOp(is_and, left, right) if is_and == holds:
            settle_flag(frame, left, holds=holds)
            settle_flag(frame, right, holds=holds)
        case n.Name(name) if (flag := frame.variables.get(name)) and not flag.refs:
            if len(flag.literals) == 2 and all(type(each) is bool for each in flag.literals):
                frame.variables[name] = v.literal(holds)


def already_so(_: Frame, node: n.If) -> n.Block:
    """After `if flag: flag = False` it is false either way. This is the `else` that says so."""
    flag, other = (node.test.operand, True) if type(node.test) is n.Not else (node.test, False)
    settings = (each for each in node.body if isinstance(each, n.Assign))
    return tuple(
        each
        for each in settings
        if isinstance(each.value, n.Const) and each.value.value is other
        if [access_path(target) for target in each.targets] == [access_path(flag) or None]
    )


def _full(frame: Frame, count: n.Expression, bound: n.Expression) -> None:
    """A buffer that has reached a multiple of the number of ranks may divide among them."""
    match count:
        case n.Call(n.Name("len"), (n.Name(name),)) if not has_call(bound):
            buffer = frame.variables.get(name)
            if buffer is None or buffer.kind != v.LIST or buffer.extent.length.varies:
                return
            if frame.evaluate(bound).content.traits & MULTIPLE:
                extent = buffer.extent._replace(length=buffer.extent.length.plus(FITTED))
                mutate(frame, buffer, buffer._replace(extent=extent._replace(sample=None)))


def _by_class(frame: Frame, subject: n.Expression, wanted: n.Expression, *, holds: bool) -> None:
    if type(subject) is not n.Name or (value := frame.variables.get(subject.name)) is None:
        return
    if len(value.refs) < 2 or value.sharding:
        return
    program = frame.machine.program
    named = wanted.elements if type(wanted) is n.Display else (wanted,)
    classes = [program.static(frame.module, each) for each in named]
    kept = tuple(ref for ref in value.refs if is_one_of(program, ref, classes) in (None, holds))
    if kept and kept != value.refs:
        frame.variables[subject.name] = value._replace(refs=kept)


def is_one_of(program: Program, ref: object, classes: Sequence[object]) -> bool | None:
    """Whether an object that the project builds is an instance of any of these classes."""
    if type(ref) is not Object or not ref.is_built or not isinstance(ref.cls, Class):
        return None
    lineage = program.lineage(ref.cls)
    if any(each in lineage for each in classes):
        return True
    is_plain = all(isinstance(each, Class) or each.name in _ROOTS for each in lineage)
    is_known = (isinstance(each, Class) or (is_plain and _is_concrete(each)) for each in classes)
    return False if all(is_known) else None


def _is_concrete(cls: object) -> bool:
    """The standard library has classes that accept an object for its methods alone."""
    return isinstance(cls, External) and cls.name.partition(".")[0] not in sys.stdlib_module_names


def _not_none(frame: Frame, node: n.Expression) -> None:
    if isinstance(node, n.Walrus):
        node = n.Name(node.name)
    value = None
    if isinstance(node, n.Name):
        value = frame.evaluate(node)
    elif isinstance(node, n.Attribute) and isinstance(node.value, n.Name) and access_path(node):
        owners = frame.evaluate(node.value).objects
        value = frame.load((owners[0], node.name)) if len(owners) == 1 else None
    if value is not None and None in value.literals and not value.is_none:
        literals = tuple(each for each in value.literals if each is not None)
        sample = None if value.choice.varies else value.sample
        known = value._replace(literals=literals, choice=UNIFORM, sample=sample)
        mutate(frame, value, known._replace(condition=NO_CONDITION))
