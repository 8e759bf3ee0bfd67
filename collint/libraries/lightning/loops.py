"""The loops that a Trainer owns."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from collint.domain import graph, variation
from collint.domain import values as v
from collint.domain.effects import Loop
from collint.domain.graph import Cut, Graph
from collint.domain.values import Value
from collint.domain.witness import Site
from collint.index.symbols import Function
from collint.interpret import containers, models
from collint.interpret.branches import branch
from collint.interpret.calls import Call
from collint.interpret.errors import IN_STEP
from collint.interpret.iteration import has_method
from collint.interpret.loop_statements import loop_over
from collint.interpret.loops import repeat
from collint.interpret.model_operations import TRAINING
from collint.interpret.wrapping import shardings_of
from collint.libraries.lightning.hooks import (
    PERIOD,
    Hooks,
    deciding_test,
    in_hook,
    methods,
    on_first_rank,
)
from collint.libraries.lightning.loaders import each_loader, own_batches
from collint.libraries.lightning.logged import flush, start_unlogged, watch
from collint.libraries.lightning.strategies import is_alone, plans_of, wrap
from collint.libraries.registry import handler

_STAGES = {"validate": "validation", "test": "test", "predict": "predict"}
_STEP_NUMBER = Value(variation.UNIFORM.plus(variation.PASS), v.NUMBER)


def _short(stage: str) -> str:
    return "val" if stage == "validation" else stage


def _last_statement(function: Function) -> Site:
    last = function.code.body[-1] if function.code.body else None
    return function.site._replace(node=getattr(last, "at", 0))


def _backward(call: Call, module: Value, model: Value, output: Value) -> None:
    """What the Trainer does with the result of `training_step`."""
    frame = call.frame
    if frame.attribute(module, "automatic_optimization", call.site).constant is False:
        return
    loss = output.entry("loss") or output
    if None in output.literals and output.choice.varies and v.graph_of(output).modules:
        test = deciding_test(output.choice)
        cut = Cut(test.site, test.variation, v.graph_of(loss).modules, is_total=True)
        loss = Value(graph=graph.join(v.graph_of(loss), Graph(cuts=(cut,)))._replace(modules=0))
    ends = (_last_statement(step) for _, step in methods(frame, module, "training_step"))
    backward = Call(frame, next(ends, call.site), "backward")
    models.backward(backward, loss, shardings_of(frame, model))


def _step(call: Call, model: Value, stage: str, run: Callable[[], Value]) -> Value:
    """The Trainer calls a step through the wrapper, as if it were `forward`."""
    frame, modes = call.frame, call.frame.modes
    frame.modes |= {IN_STEP if stage == "train" else "no-grad"}
    name = "training_step" if stage == "train" else f"{stage}_step"
    output = models.forward(Call(frame, call.site, name), Value(sharding=model.sharding), run)
    frame.modes = modes
    return output


def _heed(call: Call, answer: Value) -> None:
    """`on_train_batch_start` returns -1 to end the epoch."""
    if -1 in answer.literals and answer.choice.varies:
        test = deciding_test(answer.choice)
        branch(call.frame, test, lambda: call.frame.leave("break", test.site))


def _batch(hooks: Hooks, model: Value, stage: str, batch: Value) -> None:
    call, name = hooks.call, "training_step" if stage == "train" else f"{stage}_step"
    answer = hooks.fire(f"on_{stage}_batch_start", batch, _STEP_NUMBER)
    if stage == "train" and answer:
        _heed(call, answer)
    output = _step(
        call, model, stage, lambda: hooks.of(hooks.module, name, batch, _STEP_NUMBER) or v.EXTERNAL
    )
    if stage == "train":
        hooks.fire("on_before_backward", output)
        _backward(call, hooks.module, model, output)
        hooks.fire("on_after_backward")
        hooks.fire("on_before_optimizer_step")
    hooks.fire(f"on_{stage}_batch_end", output, batch, _STEP_NUMBER)


def _over(
    call: Call, trainer: Value, stage: str, loaders: Value, step: Callable[[Value], object]
) -> None:
    frame = call.frame
    limit = call.field(f"limit_{_short(stage)}_batches", trainer)
    for loader in each_loader(loaders):
        batches = own_batches(call, loader)
        loop = loop_over(batches, Loop(call.site, (), role="framework"))
        if loader is v.EXTERNAL:  # The hook that returns it is judged by itself.
            loop = loop._replace(tags=loop.tags - {"loader"})
        if limit is not None and not isinstance(limit.constant, float):
            loop = loop._replace(trips=loop.trips.doubted(call.site, "a limit may end it first"))
        elif stage == "train" and call.field("max_steps", trainer) is not None:
            loop = loop._replace(trips=loop.trips.assuming("an epoch ends before max_steps"))

        def one(batches: Value = batches) -> None:
            frame.effects += batches.pull
            step(containers.element(batches))

        repeat(frame, loop._replace(tags=loop.tags - {"endless"}), one)
        frame.alive = True


def _epoch(hooks: Hooks, model: Value, stage: str, loaders: Value) -> None:
    hooks.fire(f"on_{stage}_epoch_start")
    _over(hooks.call, hooks.trainer, stage, loaders, partial(_batch, hooks, model, stage))


def _end_epoch(hooks: Hooks, stage: str) -> None:
    name = f"on_{stage}_epoch_end"
    hooks.fire(name)
    flush(hooks.call, name)


def _evaluate(hooks: Hooks, model: Value, stage: str, loaders: Value) -> None:
    frame, modes = hooks.call.frame, hooks.call.frame.modes
    frame.modes |= {"no-grad"}
    frame.write(TRAINING, v.FALSE)
    hooks.fire(f"on_{stage}_start")
    _epoch(hooks, model, stage, loaders)
    _end_epoch(hooks, stage)
    hooks.fire(f"on_{stage}_end")
    frame.write(TRAINING, v.FLAG)
    frame.modes = modes


def _loaders(hooks: Hooks, stage: str, given: Value | None) -> Value | None:
    name = f"{_short(stage)}_dataloader"
    if given is not None and given is not hooks.data:
        return given
    found = hooks.of(hooks.data, name) or hooks.of(hooks.module, name)
    return None if found is None or found.is_none else found


def _counts_only_steps(hooks: Hooks, *, validates: bool) -> bool:
    """Whether the Trainer neither stops, validates nor saves at the end of an epoch."""
    steps, epochs, interval, saves = (
        (hooks.call.field(name, hooks.trainer) or v.NONE).constant
        for name in ("max_steps", "max_epochs", "check_val_every_n_epoch", "enable_checkpointing")
    )
    if steps in (None, -1) or epochs not in (None, -1) or (validates and interval is not None):
        return False
    periods = list(filter(None, (hooks.call.field(PERIOD, each) for each in hooks.callbacks)))
    return not any(each.is_none for each in periods) and (bool(periods) or saves is False)


def _train(hooks: Hooks, model: Value) -> None:
    call = hooks.call
    training = _loaders(hooks, "train", call.get("train_dataloaders", 1)) or v.EXTERNAL
    validation = _loaders(hooks, "validation", call.get("val_dataloaders", 2))
    if validation is None and methods(call.frame, hooks.module, "validation_step"):
        validation = v.EXTERNAL

    is_by_steps = _counts_only_steps(hooks, validates=validation is not None)

    def epoch() -> None:
        _epoch(hooks, model, "train", training)
        if validation is not None and not is_by_steps:
            _evaluate(hooks, model, "validation", validation)
        _end_epoch(hooks, "train")
        hooks.save_or_stop()

    hooks.of(hooks.module, "configure_optimizers")
    hooks.fire("on_fit_start")
    hooks.fire("on_train_start")
    epochs = Loop(
        call.site, (), role="framework", tags=frozenset({"endless"} if is_by_steps else ())
    )
    repeat(call.frame, epochs, epoch)
    call.frame.alive = True
    if validation is not None and is_by_steps:
        _evaluate(hooks, model, "validation", validation)
    hooks.fire("on_train_end")
    hooks.fire("on_fit_end")


def _hooks_of(call: Call) -> Hooks:
    frame, trainer = call.frame, call.subject
    module = call.given("model") or call.field("lightning_module") or v.PLAIN
    data, second = call.given("datamodule"), call.get("train_dataloaders", 1)
    if (
        data is None
        and second is not None
        and not all(
            has_method(frame, obj, "__iter__") or obj.cls is None or isinstance(obj.cls, str)
            for obj in second.objects
        )
    ):
        data = second
    given = call.field("callbacks") or v.NONE
    parts = list(given.parts()) if given.kind >= v.TUPLE else [given]
    callbacks = (each._replace(refs=(obj,)) for each in parts for obj in each.objects)
    return Hooks(call, trainer, module, data or v.NONE, tuple(callbacks))


def _attach(call: Call, owner: Value, fields: dict[str, Value]) -> None:
    for obj in owner.objects:
        obj.touch()
        for name, value in fields.items():
            call.frame.write((obj, name), value)


def _run(hooks: Hooks) -> None:
    call, trainer = hooks.call, hooks.trainer
    for owner in (hooks.module, hooks.data):
        _attach(call, owner, {"trainer": trainer})
    _attach(call, trainer, {"lightning_module": hooks.module})
    watch(call, hooks.callbacks)
    if methods(call.frame, hooks.module, "training_step"):
        start_unlogged(call)
    hooks.prepare_data()
    hooks.of(hooks.data, "setup", v.STRING)
    hooks.fire("setup", v.STRING)
    hooks.of(hooks.module, "configure_model")
    model = wrap(call, trainer, hooks.module, frozenset({"owned"}))
    _attach(call, trainer, {"model": model})
    if (stage := _STAGES.get(call.spec.member)) is None:
        _train(hooks, model)
    else:
        loaders = _loaders(hooks, stage, call.get("dataloaders", 1))
        _evaluate(hooks, model, stage, loaders or v.EXTERNAL)
    hooks.fire("teardown", v.STRING)


@handler
def do_fit(call: Call) -> Value:
    """`fit`, `validate`, `test` and `predict`. An error in a hook ends the whole job."""
    frame, mark = call.frame, len(call.frame.pending)
    effects = frame.capture(partial(_run, _hooks_of(call)))
    del frame.pending[mark:]
    if not is_alone(call.subject):
        frame.effects += effects
    return v.opaque(frame.new_object(call.site, call.name))


def _wrapped_out_of_sight(call: Call, module: Value) -> Value:
    trainer = call.field("trainer", module) or v.PLAIN
    return call.field("model", trainer) or module._replace(sharding=plans_of(call, trainer))


@handler
def do_manual_backward(call: Call) -> Value:
    model = _wrapped_out_of_sight(call, call.subject)
    models.backward(call, call.get("loss") or v.PLAIN, shardings_of(call.frame, model))
    return v.NONE


@handler
def do_lightning_outputs(call: Call) -> Value:
    local = variation.source("data", call.site, "it holds what this rank's steps have returned")
    return v.many(Value(local))


@handler
def do_lightning_hook(call: Call) -> Value:
    """Runs a hook whose Trainer is out of sight. A loop is judged where its loader is returned."""
    frame, name, owner = call.frame, call.spec.member, call.subject
    run = partial(in_hook, frame, name, lambda: call.with_args(call.args[1:]).run(call.args[0]))
    if name == "prepare_data":
        on_first_rank(frame, call.site, run)
        return v.NONE
    if name == "on_train_batch_start" and methods(frame, owner, "training_step"):

        def batch(_: Value) -> None:
            _heed(call, run())
            _backward(call, owner, _wrapped_out_of_sight(call, owner), v.EXTERNAL)

        _over(call, v.PLAIN, "train", v.many(None), batch)
        return v.NONE
    if not name.endswith(("_dataloader", "_step")) or name.startswith("on_"):
        return run()
    model, word = _wrapped_out_of_sight(call, owner), name.partition("_")[0]
    stage = {"training": "train", "val": "validation"}.get(word, word)

    def step(body: Callable[[], Value]) -> None:
        output = _step(call, model, stage, body)
        if stage == "train":
            _backward(call, owner, model, output)

    if name.endswith("_step"):
        step(run)
    else:
        _over(call, v.PLAIN, stage, run(), lambda _: step(lambda: v.EXTERNAL))
    return v.NONE
