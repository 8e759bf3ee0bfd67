"""Models that are chosen by name from a library's registry."""

from __future__ import annotations

from collint.domain.values import Value
from collint.index.specs import derived
from collint.interpret.calls import Call
from collint.libraries.registry import handler
from collint.libraries.torch.modules import do_module


@handler
def do_named_model(call: Call) -> Value:
    """What follows a dot in the name is the tag of its weights."""
    model, library = do_module(call), call.spec.name.partition(".")[0]
    name = str(call.constant(call.spec.params[0])).partition(".")[0]
    model.objects[0].has_buffers |= name in derived(library, "models-with-buffers")
    return model
