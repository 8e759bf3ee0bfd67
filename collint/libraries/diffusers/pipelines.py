"""A pipeline keeps the models that it is given, and runs its denoiser when it is called."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain.values import Value
from collint.index.symbols import Class
from collint.interpret.assignments import set_attribute
from collint.interpret.calls import Call
from collint.interpret.model_operations import forward_operations
from collint.interpret.unknown_calls import call_unknown
from collint.interpret.wrapping import shardings_of
from collint.libraries.registry import handler

_DENOISERS = ("unet", "transformer")


@handler
def do_pipeline(call: Call) -> Value:
    pipeline = call.new("diffusers.DiffusionPipeline")
    _keep_denoisers(call, pipeline)
    return pipeline


@handler
def do_load_pipeline(call: Call) -> Value:
    """The factory, as a class of the project inherits it."""
    classes = [ref for ref in call.subject.refs if isinstance(ref, Class)]
    if not classes:
        return do_pipeline(call)
    made = (call.frame.new_object(call.site, cls.name, cls) for cls in classes)
    pipeline = Value(literals=(), refs=tuple(made))
    _keep_denoisers(call, pipeline)
    return pipeline


@handler
def do_register_modules(call: Call) -> Value:
    _keep_denoisers(call, call.subject)
    return v.NONE


def _keep_denoisers(call: Call, pipeline: Value) -> None:
    for name in _DENOISERS:
        if model := call.given(name):
            set_attribute(call.frame, pipeline, name, model)


@handler
def do_run_pipeline(call: Call) -> Value:
    for name in _DENOISERS:
        model = call.frame.attribute(call.subject, name, call.site)
        found = tuple(each for each in shardings_of(call.frame, model) if each.gathers)
        call.frame.effects += forward_operations(call, found)
    return call_unknown(call, None)
