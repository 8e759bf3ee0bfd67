"""`generate`: a loop of forward passes, which each rank ends for itself unless they vote."""

from __future__ import annotations

from collections.abc import Iterator

from collint.domain import values as v
from collint.domain import variation
from collint.domain.constants import OTHER
from collint.domain.effects import FORWARD, Loop
from collint.domain.extent import Extent
from collint.domain.sharding import Sharding
from collint.domain.values import Value
from collint.domain.variation import OUTPUT, TOKEN, UNIFORM, Variation
from collint.domain.witness import Site, Step
from collint.frontend import nodes as n
from collint.frontend.names import last_name
from collint.index.program import Service
from collint.index.symbols import Class, Module
from collint.interpret import collectives, models
from collint.interpret.calls import Call
from collint.interpret.holders import holders
from collint.interpret.model_modes import holds
from collint.interpret.model_operations import model_operation
from collint.interpret.unknown_calls import call_unknown
from collint.interpret.wrapping import shardings_of
from collint.libraries.deepspeed import configs
from collint.libraries.python.randomness import draw
from collint.libraries.registry import handler

_INPUTS = ("inputs", "input_ids", "inputs_embeds", "input_features", "pixel_values")
_BACKBONES = ("model", "transformer", "language_model", "gpt_neox")
_OTHER_STOPS = ("stop_strings", "stopping_criteria")
_FOR_EACH_STEP = ("scores", "logits", "attentions", "hidden_states")
_SYNCS_SINCE = {"zero3": "4.28", "fsdp1": "4.46", "fsdp2": "4.46"}
"""The release from which transformers sets `synced_gpus` by itself."""


@handler
def do_generate(call: Call) -> Value:
    found = [each for each in shardings_of(call.frame, call.subject) if _applies(each, call.site)]
    found = found or _of_backbone(call)
    prompts = _prompts(call)
    if not found and not _is_transformers(call) and _is_for_engine(call):
        own = prompts.through(call.site, "each rank generates its own tokens", "data")
        return Value(own.plus(TOKEN | OUTPUT))
    if "lockstep" not in call.frame.modes:
        _communicate(call, sorted(found, key=lambda s: bool(s.assumption)), prompts)
    tokens = variation.join(prompts, _sampled(call))
    own = tokens.through(call.site, "each rank generates its own tokens", "data")
    width = _trips(call, prompts)
    if not _is_transformers(call):
        width = width.assuming("this is the generate() of transformers")
    sequences = Value(own.plus(TOKEN | OUTPUT), v.TENSOR, extent=Extent(inner=width))
    if call.flag("return_dict_in_generate") is not True:
        return sequences
    other = sequences._replace(extent=Extent())
    steps = v.many(other, Extent(width), v.TUPLE)
    fields = [("sequences", sequences), *((name, steps) for name in _FOR_EACH_STEP)]
    return v.mapping([*fields, ("sequences_scores", other), ("past_key_values", other)])


def _applies(way: Sharding, site: Site) -> bool:
    """A helper that unwraps whatever it is given says nothing about another file's model."""
    is_guessed_elsewhere = "generate-only" in way.options and way.witness[0].site.path != site.path
    return way.gathers and not (is_guessed_elsewhere and way.assumption)


def _is_for_engine(call: Call) -> bool:
    """An inference engine such as vLLM takes texts or requests, and returns no padded tensor."""
    is_tensor = call.at(0).kind not in (v.TEXT, v.LIST, v.DICT)
    return not is_tensor or not call.keywords.keys().isdisjoint(("prompts", "sampling_params"))


def _of_backbone(call: Call) -> list[Sharding]:
    """A wrapper round the model's layers alone, as after `lm.model = FSDP(lm.model)`."""
    parts = (call.frame.read((obj, name)) for obj in call.subject.objects for name in _BACKBONES)
    wrappers = (each for part in parts if part is not None for each in part.sharding)
    return [each._replace(reach="part") for each in wrappers if each.gathers]


def _communicate(call: Call, found: list[Sharding], prompts: Variation) -> None:
    frame = call.frame
    asked = call.constant("synced_gpus")
    if not found or holds(frame, "gathered", *found):
        _run_parallel(call)
        voting = next((each for each in found if _votes(call, each, found)), None)
        if asked is True or (asked is None and voting is not None):
            collectives.emit(call, "all_reduce", sharding=voting, tags=frozenset({"generate"}))
        return
    unsynced = [each for each in found if not _votes(call, each, found)]
    gathering = [each for each in unsynced if "keeps" not in each.options]
    gathering = gathering or [
        each._replace(assumption=each.assumption or "its layers are sharded too")
        for each in unsynced
        if "root" in each.options and _is_transformers(call)
    ]
    way = _with_pin(call, next(iter(gathering or found)))
    weak = ["weak"] if "maybe-gathered" in frame.modes else []
    step = model_operation(call, FORWARD, way, "generate", "no-grad", *weak)
    frame.note("collective", call.site, "generate() on a sharded model")
    trips = _doubted(call, _trips(call, prompts)) if gathering else UNIFORM
    if trips.level < variation.UNKNOWN:
        frame.effects.append(step)
        return
    tags = frozenset(_tags(call))
    frame.effects.append(
        Loop(call.site, (step,), trips, role="generate", tags=tags, holders=holders(frame))
    )


def _run_parallel(call: Call) -> None:
    """Tensor-parallel ranks decode the same tokens, and so stop together."""
    found = shardings_of(call.frame, call.subject)
    for way in [each for each in found if each.strategy == "tensor-parallel"][:1]:
        call.frame.effects.append(model_operation(call, FORWARD, way, "generate", "no-grad"))


def _votes(call: Call, way: Sharding, found: list[Sharding]) -> bool:
    """Whether the ranks go on until all are done."""
    asked = call.constant("synced_gpus")
    if asked is not None:
        return asked is OTHER or bool(asked)
    return _is_detected(call, way, found) and _with_pin(call, way) is way


def _is_detected(call: Call, way: Sharding, found: list[Sharding]) -> bool:
    """Whether a current transformers can tell that the model is sharded."""
    if way.strategy == "zero3":
        return configs.SYNCS in way.options or configs.is_alive(call.frame)
    return any(
        each.reach == "self" or (each.strategy == "fsdp1" and each.reach != "part")
        for each in found
    )


def _with_pin(call: Call, way: Sharding) -> Sharding:
    """With the requirement that keeps transformers from synchronising, if there is one."""
    machine, since = call.frame.machine, _SYNCS_SINCE[way.strategy]
    pin = machine.program.launches.is_pinned_below(call.frame.launched.path, "transformers", since)
    if pin is None:
        return way
    note = f"transformers{pin.versions} is older than {since}, which sets synced_gpus by itself"
    return way._replace(witness=(Step(Site(pin.path, "", pin.line), note), *way.witness))


def _prompts(call: Call) -> Variation:
    given = [*map(call.get, _INPUTS), call.more_args]
    more = call.more_keywords
    has_inputs = more is not None and (not any(given) or v.contents(more).varies)
    inputs = [each for each in (*given, more if has_inputs else None) if each is not None]
    if not call.frame.machine.script and any(each.objects for each in inputs):
        inputs.append(v.EXTERNAL)  # An unknown object's field is no setting if it is a prompt.
    return models.local_input(Call(call.frame, call.site, call.name, inputs))


def _sampled(call: Call) -> Variation:
    if call.flag("do_sample") is False and call.more_keywords is None:
        return UNIFORM
    return draw(call.with_args(()), "torch")


def _trips(call: Call, prompts: Variation) -> Variation:
    """Why one rank can take more steps than another."""
    site = call.site
    for name in ("max_new_tokens", "max_length"):
        if (budget := call.given(name)) is not None and budget.content.varies:
            return budget.content.through(site, f"{name} differs by rank", "data")._replace(
                traits=0
            )
    if call.constant("max_new_tokens") == 1:
        return UNIFORM
    if call.given("max_time") is not None:
        return variation.source("clock", site, "with max_time, each rank stops on its own clock")
    never_stops = call.constant("eos_token_id", 0) in (None, -1) or _has_equal_bounds(call)
    if never_stops and not any(map(call.given, _OTHER_STOPS)):
        if call.given("max_new_tokens") or not call.given("max_length"):
            return UNIFORM
        return _noted(prompts, site, "max_length counts the prompt, and prompts differ by rank")
    tokens = variation.join(prompts, _sampled(call))
    return _noted(tokens, site, "each rank stops at its own end token").plus(TOKEN)


def _noted(local: Variation, site: Site, note: str) -> Variation:
    if not local.varies:
        return local
    before = tuple(step for step in local.witness if step.site != site)
    return local._replace(witness=(*before, Step(site, note)), cause="data")


def _has_equal_bounds(call: Call) -> bool:
    config = call.given("generation_config")
    for low, high in (("min_new_tokens", "max_new_tokens"), ("min_length", "max_length")):
        a, b = (call.given(name) or (config and call.field(name, config)) for name in (low, high))
        if a is not None and b is not None and (a == b or a.refs == b.refs != ()):
            return True
    return False


def _doubted(call: Call, trips: Variation) -> Variation:
    """Arguments that cannot be read may keep the ranks in step."""
    if call.constant("eos_token_id", 0) is None and call.given("stopping_criteria"):
        return trips.doubted(call.site, "the stopping criteria may vote")
    more = call.more_keywords
    if more is None or "tokenized" in more.notes or v.contents(more).varies:
        return trips
    if _is_spelt_nearby(call, "synced_gpus"):
        return trips.doubted(call.site, "`**` may hold synced_gpus")
    return trips.assuming("`**` does not hold synced_gpus")


def _is_spelt_nearby(call: Call, word: str) -> bool:
    """Whether a config has this word, or code that has to do with generation."""
    program = call.frame.machine.program
    spellings = program.service(Spellings)
    return program.launches.mentions(word) or spellings.is_near(word, call.frame.module)


class Spellings(Service):
    def is_near(self, word: str, user: Module) -> bool:
        return any(
            _holds(function.code.body, word)
            for module in self._program.sources
            if self._program.can_meet(module, user)
            for function in module.functions.values()
            if any("gen" in name for name in (function.name, *function.outline.mentions))
        )


def _holds(node: object, word: str) -> bool:
    return any(_holds(each, word) for each in node) if isinstance(node, tuple) else node == word


def _is_transformers(call: Call) -> bool:
    return call.spec.name.startswith("transformers.")


def _tags(call: Call) -> Iterator[str]:
    for name, value in call.keywords.items():
        if value.constant not in (None, False, 1) or (name == "do_sample" and value.constant):
            yield f"keyword:{name}"
    if call.more_keywords is not None:
        yield "**"
    callee = call.node and call.node.function
    if isinstance(callee, n.Attribute) and isinstance(callee.value, n.Call):
        yield from ["super"] if last_name(callee.value.function) == "super" else []
    program, classes = call.frame.machine.program, [obj.cls for obj in call.subject.objects]
    if any(isinstance(cls, Class) and program.method(cls, "generate") for cls in classes):
        yield "override"
    if _is_transformers(call):
        yield "transformers"


@handler
def do_task_pipeline(call: Call) -> Value:
    """A pipeline runs the model that it is given, on whichever ranks call it."""
    model = call.given("model")
    if model is None or not shardings_of(call.frame, model):
        return call_unknown(call, None)
    return call.frame.attribute(model, "generate", call.site, is_called=True)
