"""Fabric leaves the loop to its user, and wraps what it is handed."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain.values import Value
from collint.interpret import collectives, models
from collint.interpret.branches import branch
from collint.interpret.calls import Call
from collint.interpret.references import Manager
from collint.interpret.truth import truth
from collint.libraries.lightning.loaders import own_batches
from collint.libraries.lightning.strategies import is_alone, plans_of, wrap
from collint.libraries.registry import handler


@handler
def do_launch(call: Call) -> Value:
    """`fabric.launch(function, *args)` calls `function(fabric, *args)` on every rank."""
    if not call.args:
        return v.NONE
    return call.with_args((call.subject, *call.args[1:])).run(call.args[0])


@handler
def do_call_hook(call: Call) -> Value:
    """`fabric.call(name, ...)` runs the method of that name on each callback."""
    if isinstance(name := call.at(0).constant, str):
        callback = v.opaque(call.frame.new_object(call.site, "callback"))
        method = call.frame.attribute(callback, name, call.site, is_called=True)
        call.with_args(call.args[1:]).run(method)
    return v.NONE


@handler
def do_fabric_setup(call: Call) -> Value:
    if not is_alone(call.subject):
        collectives.emit(call, "broadcast")
    module = wrap(call, call.subject, call.get("module") or v.PLAIN)
    rest = [*call.args[1:], *filter(None, [call.given("scheduler")])]
    if call.more_args is not None:
        rest.append(call.more_args)
    return v.sequence((module, *rest), v.TUPLE) if rest else module


@handler
def do_fabric_loaders(call: Call) -> Value:
    if call.more_args is not None:
        return v.many(own_batches(call, call.more_args))
    is_shared_out = call.flag("use_distributed_sampler", default=True) is not False
    loaders = [
        own_batches(call, each) if is_shared_out and not is_alone(call.subject) else each
        for each in call.args
    ]
    return loaders[0] if len(loaders) == 1 else v.sequence(loaders)


@handler
def do_fabric_backward(call: Call) -> Value:
    models.backward(call, call.get("tensor") or v.PLAIN, plans_of(call, call.subject))
    return v.NONE


@handler
def do_no_backward_sync(call: Call) -> Value:
    test = truth(call.frame, call.get("enabled") or v.TRUE, call.site)
    quiet, usual = v.reference(Manager(frozenset({"no-sync"}))), v.reference(Manager())
    return branch(call.frame, test, lambda: quiet, lambda: usual) or usual
