"""The Trainer's loops. They call the methods that a subclass overrides, and the callbacks."""

from __future__ import annotations

from collections.abc import Callable

from collint.domain import values as v
from collint.domain import variation
from collint.domain.effects import Loop
from collint.domain.extent import Extent
from collint.domain.merging import Test
from collint.domain.values import Value
from collint.domain.variation import AGREED, GIVEN, UNIFORM, Variation
from collint.index.layout import is_test_file
from collint.index.symbols import Class
from collint.interpret import collectives, containers, models
from collint.interpret.branches import branch
from collint.interpret.calls import Call
from collint.interpret.facets import with_facets
from collint.interpret.loops import repeat
from collint.interpret.outside import is_opaque
from collint.interpret.truth import truth
from collint.libraries.accelerate import plans
from collint.libraries.accelerate.accelerator import plan_of
from collint.libraries.python.iterators import stream_of
from collint.libraries.registry import handler
from collint.libraries.transformers.arguments import ARGUMENTS
from collint.libraries.transformers.trainer import held_model, own, wrapped_model

_METRICS = Value(kind=v.DICT, elem=Value(AGREED, v.NUMBER), key=v.STRING)
_EXTRAS = {"on_log": "logs", "on_evaluate": "metrics", "on_predict": "metrics"}


def _method(call: Call, name: str, *args: Value, **keywords: Value) -> Value:
    """Call the Trainer's own method, or the subclass's."""
    method = call.frame.attribute(call.subject, name, call.site, is_called=True)
    return call.invoke(method, *args, **keywords)


def _notify(call: Call, callee: Value, event: str) -> Value:
    state = own(call, "state", "transformers.TrainerState")
    keywords = {"model": held_model(call)}
    for name in ("processing_class", "tokenizer", "optimizer", "lr_scheduler"):
        keywords[name] = own(call, name)
    for name in ("train_dataloader", "eval_dataloader"):
        keywords[name] = _own_batches(call)
    keywords |= {_EXTRAS[event]: _METRICS} if event in _EXTRAS else {}
    arguments = [own(call, "args", ARGUMENTS), state, own(call, "control")]
    return Call(call.frame, call.site, event, arguments, keywords).run(callee)


def _own_batches(call: Call) -> Value:
    local = variation.source("data", call.site, "each rank loads its own batches")
    return v.many(Value(local), kind=v.STREAM).noted("loader")


def _fire(call: Call, *events: str) -> None:
    frame, given = call.frame, call.field("<callbacks>")
    refs = [ref for each in (given.parts() if given else ()) for ref in each.refs]
    for event in events:
        for ref in dict.fromkeys(refs):
            cls = ref if isinstance(ref, Class) else getattr(ref, "cls", None)
            if isinstance(cls, Class) and frame.machine.program.method(cls, event):
                obj = frame.new_object(call.site, cls.name, cls) if ref is cls else ref
                _notify(
                    call, frame.attribute(v.reference(obj), event, call.site, is_called=True), event
                )


@handler
def do_callback(call: Call) -> Value:
    """Runs an event of a callback whose Trainer is out of sight."""
    trainer = call.frame.new_object(call.site, "trainer", "transformers.Trainer")
    inner = Call(call.frame, call.site, "the Trainer", receiver=v.reference(trainer))
    for name in ("trainer", "_trainer"):
        if (held := call.field(name)) is not None and is_opaque(held):
            call.frame.write((call.subject.objects[0], name), inner.subject)
    return _notify(inner, call.at(0), call.spec.member)


def _over(call: Call, loader: Value, step: Callable[[Value], object], trips: Variation) -> None:
    batch = containers.element(loader)
    if not v.contents(batch).varies:
        batch = containers.element(_own_batches(call))

    def one() -> None:
        call.frame.effects += loader.pull
        step(batch.fresh())

    trips = UNIFORM if trips.level <= GIVEN else trips
    tags = frozenset({"loader", "data"})
    repeat(call.frame, Loop(call.site, (), trips, role="framework", tags=tags), one)


def _sometimes(call: Call, action: Callable[[], Value | None]) -> None:
    branch(call.frame, Test(call.site), action)


def _is_in_test(call: Call) -> bool:
    """A test suite trains hundreds of times, and its hooks are also checked on their own."""
    return is_test_file(call.frame.machine.home.path)


@handler
def do_train(call: Call) -> Value:
    collectives.emit(call, "broadcast")
    if _is_in_test(call):
        return Value(AGREED)
    loader = stream_of(call, _method(call, "get_train_dataloader"))
    model = wrapped_model(call)

    def step(batch: Value) -> None:
        _fire(call, "on_step_begin")
        _score(call)
        _method(call, "training_step", model, batch)
        _fire(call, "on_substep_end", "on_pre_optimizer_step", "on_optimizer_step", "on_step_end")

    _fire(call, "on_train_begin", "on_epoch_begin")
    _over(call, loader, step, _steps(call, loader.extent.length))
    _fire(call, "on_epoch_end")
    _sometimes(call, lambda: _method(call, "log", _METRICS))
    _sometimes(call, lambda: _method(call, "evaluate"))
    _sometimes(call, lambda: _method(call, "_save_checkpoint", model, v.NONE))
    _fire(call, "on_save", "on_train_end")
    return Value(AGREED)


def _score(call: Call) -> None:
    """The online trainers of trl hand each reward function this rank's own completions."""
    if (given := call.field("<reward_funcs>")) is None:
        return
    local = variation.source("data", call.site, "each rank scores its own completions")
    texts = v.many(Value(local, v.TEXT), Extent(has_items=True))
    for each in list(given.parts()) or [given]:
        if each.refs and not each.literals:
            keywords = {"prompts": texts, "completions": texts}
            Call(call.frame, call.site, "a reward function", keywords=keywords).run(each)


def _steps(call: Call, batches: Variation) -> Variation:
    """With `max_steps`, a rank that runs out of data starts its next epoch."""
    limit = call.field("<max_steps>")
    if limit is not None and limit.constant != -1:
        return batches.doubted(call.site, "max_steps may end the training on all ranks")
    return batches.assuming("max_steps is not set") if call.field("<open>") else batches


@handler
def do_training_step(call: Call) -> Value:
    model = call.get("model") or v.PLAIN
    inputs = _method(call, "_prepare_inputs", call.get("inputs") or v.PLAIN)
    loss = _method(call, "compute_loss", model, inputs)
    models.backward(call, loss, plans.placed(call, plan_of(call)))
    return Value(v.contents(loss), v.TENSOR)


@handler
def do_loss_and_backward(call: Call) -> Value:
    """Runs an override of `compute_loss` whose Trainer is out of sight."""
    loss = call.invoke(call.at(0), *call.args[1:3])
    models.backward(call, loss, plans.placed(call, plan_of(call)))
    return loss


@handler
def do_save_on_main(call: Call) -> Value:
    """The Trainer gathers the weights on all ranks, and then calls `_save` on one."""
    note = "the Trainer calls this on the main process only"
    is_main = with_facets(call.frame, v.PLAIN, frozenset({"rank", "is-main"}), call.site, note)
    weights = Value(kind=v.DICT, elem=v.PLAIN, extent=Extent(has_items=True))
    test = truth(call.frame, is_main, call.site)
    branch(call.frame, test, lambda: call.invoke(call.at(0), v.STRING, weights))
    return v.NONE


@handler
def do_compute_loss(call: Call) -> Value:
    inner = Call(call.frame, call.site, call.name, more_keywords=call.get("inputs", 1) or v.PLAIN)
    inputs = inner.more_keywords
    if inputs is not None and inputs.kind == v.DICT and inputs.entries is not None:
        inner.keywords = {str(name): value for name, value in inputs.entries}
        inner.more_keywords = inputs.elem and inputs._replace(entries=None)
    output = inner.run(call.get("model", 0) or v.PLAIN)
    return Value(v.contents(output), graph=v.graph_of(output))


@handler
def do_prediction_step(call: Call) -> Value:
    frame, modes = call.frame, call.frame.modes
    frame.modes |= {"no-grad"}
    model, inputs = (call.get(name) or v.PLAIN for name in ("model", "inputs"))
    loss = _method(call, "compute_loss", model, inputs, return_outputs=v.TRUE)
    frame.modes = modes
    return v.sequence([Value(v.contents(loss), v.TENSOR) for _ in range(3)], v.TUPLE)


@handler
def do_evaluation_loop(call: Call) -> Value:
    loader, model = stream_of(call, call.get("dataloader") or v.PLAIN), held_model(call)

    def step(batch: Value) -> None:
        _gather(call, _method(call, "prediction_step", model, batch, v.FLAG))
        _fire(call, "on_prediction_step")

    _over(call, loader, step, loader.extent.length)
    if (score := call.field("<compute_metrics>")) is not None and score.refs:
        call.invoke(score, Value(AGREED))
    return Value(AGREED)


def _gather(call: Call, results: Value) -> None:
    """What is None is not gathered."""
    for each in results.exact_items or [v.PLAIN]:
        site = each.choice.witness[-1].site if each.choice.varies else call.site
        test = Test(site, each.choice, None if each.choice.varies else True)
        branch(call.frame, test, lambda: collectives.emit(call, "all_gather"))


@handler
def do_in_a_loop(call: Call) -> Value:
    """Runs an override of a step whose Trainer is out of sight."""

    def step(_: Value) -> None:
        results = call.with_args(call.args[1:]).run(call.at(0))
        if call.spec.member == "prediction_step":
            _gather(call, results)

    _over(call, _own_batches(call), step, UNIFORM)
    return v.NONE


@handler
def do_through_loader(call: Call) -> Value:
    """A loop whose Trainer is out of sight is judged where its loader is returned."""
    loader = stream_of(call, call.with_args(call.args[1:]).run(call.at(0)))
    is_training, count = "train" in call.spec.member, loader.extent.length
    if count.varies:
        kind = "all_reduce" if is_training else "all_gather"
        step = Call(call.frame, call.site, "the Trainer's step")
        trips = count.assuming("max_steps is not set") if is_training else count
        _over(call, loader, lambda _: collectives.emit(step, kind), trips)
    return v.NONE


@handler
def do_evaluate(call: Call) -> Value:
    is_test = call.spec.member == "predict"
    if _is_in_test(call):
        collectives.emit(call, "all_gather")
        return Value(AGREED)
    dataset = call.given(call.spec.params[0]) or v.NONE
    loader = _method(call, "get_test_dataloader" if is_test else "get_eval_dataloader", dataset)
    _method(call, "evaluation_loop", loader, description=v.STRING)
    _fire(call, "on_predict" if is_test else "on_evaluate")
    return Value(AGREED) if is_test else _METRICS.fresh()


@handler
def do_trainer_log(call: Call) -> Value:
    _fire(call, "on_log")
    return v.NONE


@handler
def do_save_checkpoint(call: Call) -> Value:
    """It sums the operations that the ranks have done, however the model is wrapped."""
    collectives.emit(call, "all_gather")
    _method(call, "save_model", v.STRING, _internal_call=v.TRUE)
    return v.NONE
