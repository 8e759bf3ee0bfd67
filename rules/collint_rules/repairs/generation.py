"""`synced_generate` in place of a model's `generate`."""

from __future__ import annotations

import ast

from collint.report import Fix, Rewrite
from collint_rules.repairs.names import callee
from collint_rules.repairs.regions import tangled
from collint_rules.repairs.scene import NoFix, Scene, fix_of

_NOT_WITH_PADDING = {"num_beams", "stopping_criteria", "stop_strings", "max_time"}
_OWN_KEYWORDS = {"strategy", "group"}


def synced_generate(scene: Scene) -> Fix:
    source = scene.source
    call = source.at(scene.control.span)
    if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute)):
        raise NoFix("the call is not written as model.generate(...)")
    if call.func.attr != "generate" or callee(call.func.value) == "super":
        raise NoFix("the call is not written as model.generate(...); pass synced_gpus=True")
    if any(other.control.reported for other in tangled(scene)[1:]):
        raise NoFix("ranks make different numbers of calls; mend that first")
    keywords = {each.arg for each in call.keywords}
    pads = scene.choices.generate_strategy == "pad" and not keywords & _NOT_WITH_PADDING
    options = ('strategy="pad"',) * pads
    samples = pads and keywords & {"do_sample", "generation_config", None}
    caveats = ["when sampling, the random state drifts"] if samples else []
    if keywords & _OWN_KEYWORDS or (None in keywords and not _is_stock(scene)):
        rewrite = Rewrite("call", source.span(call.func.value), "synced_model", options)
        return fix_of("call synced_model(model).generate(...) instead", [rewrite], caveats)
    rewrite = Rewrite("method", source.span(call), "synced_generate", options)
    arguments = ", ".join(["model", "...", *options])
    return fix_of(f"call synced_generate({arguments}) instead", [rewrite], caveats)


def _is_stock(scene: Scene) -> bool:
    """transformers' own method takes neither of the shim's keywords."""
    return scene.certain and not any(each.name == "generate" for each in scene.source.functions)
