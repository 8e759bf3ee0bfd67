"""Context managers of the standard library, and those that are entered without `with`."""

from __future__ import annotations

from functools import partial

from collint.domain import values as v
from collint.domain.merging import Test
from collint.domain.values import Value
from collint.frontend.names import last_name
from collint.interpret import containers
from collint.interpret.branches import branch
from collint.interpret.calls import Call
from collint.interpret.managers import enter, leave
from collint.interpret.references import Manager
from collint.libraries.registry import handler

_ENTERED = "<entered>"


@handler
def do_null_context(call: Call) -> Value:
    return v.reference(Manager(target=call.get("enter_result")))


@handler
def do_suppress(call: Call) -> Value:
    return v.reference(
        Manager(swallows=tuple(map(last_name, call.node.arguments if call.node else ())))
    )


@handler
def do_patch(call: Call) -> Value:
    """An attribute has another value inside the block."""
    frame, owner, name = call.frame, call.at(0), call.at(1).constant
    if not isinstance(name, str) or len(owner.refs) != 1:
        return v.reference(Manager())
    cell, new = (owner.refs[0], name), call.get("new", 2) or v.PLAIN
    old = frame.read(cell) or frame.attribute(owner, name, call.site, is_called=True)
    frame.machine.assigned_names.add(name)
    return v.reference(Manager(writes_before=((cell, new),), writes_after=((cell, old),)))


@handler
def do_enter_by_hand(call: Call) -> Value:
    return enter(call.frame, call.subject, call.site)


@handler
def do_leave_by_hand(call: Call) -> Value:
    _leave(call, call.subject)
    return v.NONE


def _leave(call: Call, manager: Value) -> None:
    leave(call.frame, manager, call.site)
    for ref in manager.refs:
        if isinstance(ref, Manager):
            call.frame.modes -= ref.modes


def _push(call: Call, manager: Value) -> None:
    entered = call.field(_ENTERED) or v.sequence(())
    for obj in call.subject.objects:
        call.frame.write((obj, _ENTERED), containers.appended(entered, manager))


@handler
def do_exit_stack(call: Call) -> Value:
    return call.new(call.spec.object, {_ENTERED: v.sequence(())})


@handler
def do_enter(call: Call) -> Value:
    _push(call, call.at(0))
    return enter(call.frame, call.at(0), call.site)


@handler
def do_on_exit(call: Call) -> Value:
    """What the callback communicates is put off until the stack is left."""
    effects = call.frame.capture(lambda: call.with_args(call.args[1:]).run(call.at(0)))
    _push(call, v.reference(Manager(after=effects)))
    return call.at(0)


@handler
def do_unwind(call: Call) -> Value:
    entered = call.field(_ENTERED) or v.sequence(())
    for manager in reversed(list(entered.parts())):
        action = partial(_leave, call, manager._replace(choice=v.PLAIN.choice))
        outcome = None if "absent" in manager.notes else True
        branch(call.frame, Test(call.site, manager.choice, outcome), action)
    for obj in call.subject.objects:
        call.frame.write((obj, _ENTERED), v.sequence(()))
    return v.NONE
