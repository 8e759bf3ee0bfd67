"""A metric gathers its state from all ranks in `compute`, unless it was built not to."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain import variation
from collint.domain.join import join_all
from collint.domain.merging import Test
from collint.domain.values import Value
from collint.index.symbols import Class
from collint.interpret import collectives
from collint.interpret.branches import branch
from collint.interpret.calls import Call
from collint.interpret.references import Member
from collint.interpret.truth import truth
from collint.libraries.registry import handler
from collint.libraries.torch_distributed.groups import is_destroyed

METRIC = "torchmetrics.Metric"
_DEFAULTS = {
    "sync_on_compute": v.TRUE,
    "dist_sync_on_step": v.FALSE,
    "compute_with_cache": v.TRUE,
    "process_group": v.NONE,
}
_IS_CACHED, _IS_UPDATED = "<?computed>", "<?updated>"


def _is_metric(call: Call, value: Value) -> bool:
    program = call.frame.machine.program
    return any(
        METRIC in (program.sections(obj.cls) if isinstance(obj.cls, Class) else (obj.cls,))
        for obj in value.objects
    )


def _option(call: Call, metric: Value, name: str) -> Value:
    return call.field(name, metric) or _DEFAULTS[name]


def gathers_on_compute(call: Call, value: Value) -> bool:
    return _is_metric(call, value) and _option(call, value, "sync_on_compute").constant is not False


@handler
def do_metric(call: Call) -> Value:
    """A collection or a wrapper communicates as the metrics in it do."""
    given = [part for each in call.operands for part in (each, *each.parts())]
    members = [each for each in given if _is_metric(call, each)]
    fields = {
        name: call.get(name) or join_all(_option(call, each, name) for each in members) or default
        for name, default in _DEFAULTS.items()
    }
    metric = call.new(METRIC, fields | {_IS_UPDATED: v.FALSE})
    if call.instance is not None:
        # The constructor puts a wrapper in place of the `compute` that a subclass defines.
        machine = call.frame.machine
        spec = machine.program.specs.member(METRIC, "compute")
        assert spec is not None
        machine.assigned_names.add("compute")
        call.frame.write((call.instance, "compute"), v.reference(Member(spec, metric, "compute")))
    return metric


def _gather_if(call: Call, option: str) -> Test:
    test = truth(call.frame, _option(call, call.subject, option), call.site)
    group = collectives.group_of(_option(call, call.subject, "process_group"))
    if not is_destroyed(call.frame):
        branch(call.frame, test, lambda: collectives.emit(call, "all_gather", group))
    return test


def _set(call: Call, field: str, flag: Value) -> None:
    for obj in call.subject.objects:
        call.frame.write((obj, field), flag)


@handler
def do_compute_metric(call: Call) -> Value:
    """The result is kept until the next update, so that a repeat is local."""
    if (call.field(_IS_CACHED) or v.FALSE).constant is not True:
        _gather_if(call, "sync_on_compute")
    objects, program = call.subject.objects, call.frame.machine.program
    is_fed_unseen = any(
        isinstance(o.cls, Class) and program.method(o.cls, "update") for o in objects
    )
    if len(objects) == 1 and not is_fed_unseen:
        _set(call, _IS_CACHED, _option(call, call.subject, "compute_with_cache"))
    if gathers_on_compute(call, call.subject):
        return Value(variation.AGREED)
    return Value(variation.source("data", call.site, "this metric keeps to this rank's own data"))


@handler
def do_plot_metric(call: Call) -> Value:
    """Unless it is given a result, it computes one."""
    if call.given("val") is None and call.more_args is None and call.more_keywords is None:
        do_compute_metric(call)
    return v.PLAIN


def _note_update(call: Call) -> None:
    _set(call, _IS_CACHED, v.FALSE)
    _set(call, _IS_UPDATED, v.FALSE if call.name == "reset" else v.TRUE)


@handler
def do_is_updated(call: Call) -> Value:
    """Also stands for the number of updates, which is asked for the same purpose."""
    updated = (call.field(_IS_UPDATED) or v.FLAG).content
    return Value(updated.assuming("some rank never updates the metric"), v.NUMBER)


@handler
def do_update_metric(call: Call) -> Value:
    _note_update(call)
    return v.NONE


@handler
def do_call_metric(call: Call) -> Value:
    """It returns the value for this batch alone."""
    _note_update(call)
    if _gather_if(call, "dist_sync_on_step").outcome is not False:
        return Value(variation.AGREED)
    return v.derived(call.operands[1:])


@handler
def do_clone_metric(call: Call) -> Value:
    return call.new(METRIC, {name: _option(call, call.subject, name) for name in _DEFAULTS})


@handler
def do_each_metric(call: Call) -> Value:
    """A collection stands for each of its members."""
    member = call.subject
    return v.many(v.sequence((v.STRING, member), v.TUPLE) if call.name == "items" else member)
