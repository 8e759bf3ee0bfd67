"""`self.log`, and the readers of what it has logged.

A value that is logged for the step is reduced at once. One that is logged for the epoch is reduced
once for each name, when the metrics are first read after the last batch.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

from collint.domain import values as v
from collint.domain import variation
from collint.domain.effects import Loop
from collint.domain.groups import WORLD
from collint.domain.merging import Test
from collint.domain.values import Value
from collint.index.symbols import Class
from collint.interpret import collectives, containers
from collint.interpret.branches import branch
from collint.interpret.calls import Call
from collint.interpret.frame import PROCESS
from collint.interpret.loops import repeat
from collint.interpret.truth import combined, truth
from collint.libraries.lightning.hooks import MONITOR, PERIOD, current_hook
from collint.libraries.registry import handler
from collint.libraries.torchmetrics.metrics import gathers_on_compute

_LOGGED, _WATCHED = (PROCESS, "<logged>"), (PROCESS, "<monitored>")
_FILENAME = "<filename>"
_NEVER_LOGGED = "some rank never logs it in an epoch"
_ONCE, _SOONER_OR_LATER = frozenset({"once"}), frozenset({"sooner-or-later"})
_PUT_OFF, _FLUSHES = frozenset({"logged"}), frozenset({"flushes"})
_PARAMETERS = (
    "prog_bar",
    "logger",
    "on_step",
    "on_epoch",
    "reduce_fx",
    "enable_graph",
    "sync_dist",
)


def _is_per_batch(hook: str) -> bool:
    return hook.endswith(("_step", "_backward")) or "_batch_" in hook


def _is_training(hook: str) -> bool:
    return not any(stage in hook for stage in ("validation", "test", "predict"))


def _pending(hook: str) -> str:
    """The name of the fact that a reduction waits for the end of the epoch."""
    return f"<unreduced {'training' if _is_training(hook) else 'evaluation'}>"


@handler
def do_monitor(call: Call) -> Value:
    fields = {MONITOR: call.get("monitor") or v.NONE, _FILENAME: call.get("filename") or v.NONE}
    fields[PERIOD] = call.given("every_n_train_steps") or call.get("train_time_interval") or v.NONE
    return call.new(call.spec.object, fields)


def watch(call: Call, callbacks: Iterable[Value]) -> None:
    """Note which metrics the callbacks of a run monitor, with the names of their files."""
    pairs = ((call.field(MONITOR, each), call.field(_FILENAME, each)) for each in callbacks)
    watched = (
        (name.constant, filename or v.NONE)
        for name, filename in pairs
        if name is not None and isinstance(name.constant, str)
    )
    call.frame.write(_WATCHED, v.mapping(watched))


def _option(call: Call, name: str, *, default: bool = False) -> Test:
    first = 1 if call.spec.member == "log_dict" else 2
    value = call.get(name, first + _PARAMETERS.index(name) if name in _PARAMETERS else None)
    if value is None or value.is_none:
        return Test(call.site, outcome=default)
    return truth(call.frame, value, call.site)


def _at_epoch_end(call: Call, kind: str, name: Value) -> None:
    frame, hook = call.frame, current_hook(call.frame)
    is_repeated = _is_per_batch(hook) or not hook
    assumption = _NEVER_LOGGED if is_repeated else ""
    is_one_name = is_repeated or isinstance(name.constant, str)
    tags = _PUT_OFF | _ONCE if is_one_name else _PUT_OFF
    if is_repeated and _is_training(hook):
        tags |= _SOONER_OR_LATER
    # A test of local data has chosen it. Names that a batch brings along are mostly the same.
    if name.content.cause == "data" and name.content.traits & variation.IMPLIED:
        names = name.content.through(call.site, "each rank logs under its own names")
        each_name = partial(collectives.emit, call, kind, assumption=assumption, tags=tags - _ONCE)
        repeat(frame, Loop(call.site, (), containers.keyed(names), role="framework"), each_name)
    else:
        collectives.emit(call, kind, assumption=assumption, tags=tags)
    frame.write((PROCESS, _pending(hook)), v.TRUE)
    for obj in call.subject.objects:
        bases = frame.machine.program.lineage(obj.cls) if isinstance(obj.cls, Class) else ()
        for base in (each for each in bases if isinstance(each, Class)):
            frame.machine.exports.publish(base, _pending(hook), v.reference(WORLD))


def _reduce(call: Call, name: Value) -> None:
    hook = current_hook(call.frame)
    is_step = _is_per_batch(hook) and _is_training(hook)
    if _option(call, "on_step", default=is_step).outcome:
        collectives.emit(call, "all_reduce")
        if _option(call, "on_epoch", default=not is_step).outcome is not False:
            call.frame.capture(lambda: _at_epoch_end(call, "all_reduce", name))
    else:
        _at_epoch_end(call, "all_reduce", name)


def _monitored(call: Call, name: Value, value: Value) -> None:
    """A callback acts on a monitored metric together with the other ranks."""
    key = name.constant
    filename = (call.frame.read(_WATCHED) or v.PLAIN).entry(key) if isinstance(key, str) else None
    if filename is None:
        return
    act = Call(call.frame, call.site, f"the callback that monitors {key!r}")
    hook = current_hook(call.frame)
    assumption = _NEVER_LOGGED if _is_per_batch(hook) else ""
    tags = _ONCE | _SOONER_OR_LATER if _is_per_batch(hook) and _is_training(hook) else _ONCE
    collectives.emit(act, "all_reduce", assumption=assumption, tags=tags)
    template = filename.constant
    if not isinstance(template, str) or f"{{{key}" not in template:
        return
    # With no epoch or step in it, a file's name can be taken already, on only some ranks.
    if "{epoch" not in template and "{step" not in template and value.content.varies:
        local = value.content.through(call.site, "each rank names the checkpoint by its own value")
        test = Test(call.site, local)
        branch(call.frame, test, lambda: collectives.emit(act, "broadcast", tags=_ONCE))


def _record(call: Call, name: Value, content: variation.Variation) -> None:
    if isinstance(name.constant, str):
        known = dict((call.frame.read(_LOGGED) or v.PLAIN).entries or ())
        known[name.constant] = Value(content, v.TENSOR)
        call.frame.write(_LOGGED, v.mapping(known.items()))


def _log(call: Call, name: Value, value: Value) -> None:
    if gathers_on_compute(call, value):
        is_step = _is_per_batch(hook := current_hook(call.frame)) and _is_training(hook)
        if _option(call, "on_epoch", default=not is_step).outcome is not False:
            _at_epoch_end(call, "all_gather", name)
        return
    alone = _option(call, "rank_zero_only")
    syncs = combined(_option(call, "sync_dist"), alone.negated(), is_and=True)
    branch(call.frame, syncs, lambda: _reduce(call, name), lambda: _monitored(call, name, value))
    is_local = syncs.outcome is False and call.more_keywords is None
    local = value.content.through(call.site, "it is logged without sync_dist")
    _record(call, name, local if is_local else variation.AGREED)


@handler
def do_log(call: Call) -> Value:
    if call.spec.member != "log_dict":
        _log(call, call.get("name", 0) or v.STRING, call.get("value", 1) or v.PLAIN)
        return v.NONE
    logged = call.get("dictionary", 0) or v.PLAIN
    keys = containers.keyed(logged.extent.length)
    if logged.kind == v.DICT and keys.varies:
        item = containers.any_value(logged)
        loop = Loop(call.site, (), keys, role="framework")
        repeat(call.frame, loop, lambda: _log(call, v.STRING._replace(content=keys), item))
    elif logged.kind == v.DICT and logged.entries and logged.elem is None:
        effects = [
            call.frame.capture(partial(_log, call, v.literal(key), value))
            for key, value in logged.entries
        ]
        call.frame.effects += next(filter(None, effects), ())
    else:
        _log(call, v.STRING, containers.any_value(logged) if logged.kind == v.DICT else logged)
    return v.NONE


def start_unlogged(call: Call) -> None:
    """Where the module's steps are followed, what other modules log says nothing."""
    call.frame.write((PROCESS, _pending("train")), v.FALSE)


def _is_unreduced(call: Call, hook: str) -> bool:
    frame, name = call.frame, _pending(hook)
    if (known := frame.read((PROCESS, name))) is not None:
        return known.constant is not False
    modules = frame.machine.program.definers("training_step", frame.module)
    return any(frame.machine.exports.get(cls, name) is not None for cls in modules)


def flush(call: Call, hook: str) -> None:
    """Reduce what has been logged for the epoch, if that is still to be done."""
    if _is_unreduced(call, hook):
        assumption = "a metric logged with sync_dist is still to be reduced"
        collectives.emit(call, "all_reduce", assumption=assumption, tags=_ONCE | _FLUSHES)
        call.frame.write((PROCESS, _pending(hook)), v.FALSE)


@handler
def do_logged_metrics(call: Call) -> Value:
    """By the time of the hooks after an epoch's end, Lightning has reduced the metrics itself."""
    frame, hook = call.frame, current_hook(call.frame)
    if hook.endswith("_epoch_end"):
        flush(call, hook)
    entries = (frame.read(_LOGGED) or v.PLAIN).entries or ()
    known = tuple((name, Value(each.content, v.TENSOR)) for name, each in entries)
    return Value(kind=v.DICT, entries=known, elem=v.PLAIN, key=v.STRING)
