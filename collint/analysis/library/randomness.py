"""Random draws, which differ by rank only once a generator has been seeded by rank."""

from __future__ import annotations

from collint.analysis.domain import facets as f
from collint.analysis.domain.containers import element
from collint.analysis.domain.values import NONE, PLAIN, Value, Why, derived
from collint.analysis.interpreter.call import Call
from collint.analysis.interpreter.places import mutate
from collint.analysis.library.builtins import first
from collint.analysis.library.tensors import as_token, do_create, operand
from collint.analysis.program.models import Model

_SEEDS = "<seeds>"


def do_seed(call: Call, model: Model) -> Value:
    """Seeds the global generators that `facets` names."""
    frame, seed = call.frame, first(call)
    if seed.flags & f.RANK or call.const("device_specific") is True:
        frame.mode |= model.facets | f.SEEDED
        why = call.why("seeded by rank", seed.why)
        frame.engine.heap.write(frame.module, _SEEDS, Value(f.RANK, why))
    else:
        frame.mode = frame.mode & ~model.facets | f.SEEDED
    return seed


def do_generator(call: Call, model: Model) -> Value:
    """Makes a generator of its own, or seeds one."""
    seed = first(call) if call.name != "Generator" else PLAIN
    is_local = seed.flags & (f.RANK | f.DATA)
    why = call.why("seeded by rank", seed.why) if is_local else None
    generator = Value(f.RNG | (f.DATA if is_local else seed.flags & f.UNKNOWN), why)
    if call.name in ("manual_seed", "seed"):
        mutate(call.frame, call.receiver_node, lambda _: generator)
    return generator


def local_draw(call: Call, model: Model) -> tuple[int, Why | None]:
    """The facets of a draw's content."""
    generator = call.given("generator")
    if call.receiver is not None and call.receiver.flags & f.RNG:
        generator = call.receiver
    if generator is not None:
        return generator.flags & (f.DATA | f.UNKNOWN), generator.why
    library = model.name.partition(".")[0]
    bit = {"numpy": f.NUMPY_LOCAL, "random": f.PYTHON_LOCAL}.get(library, f.TORCH_LOCAL)
    if call.frame.has(bit):
        seeded = call.frame.engine.heap.cell(call.frame.module, _SEEDS).value
        return f.DATA, call.why(
            "a random draw, and each rank has its own seed", seeded.why if seeded else None
        )
    return (0 if call.frame.has(f.SEEDED) else f.UNKNOWN), None


def do_random(call: Call, model: Model) -> Value:
    flags, why = local_draw(call, model)
    if call.name == "choice" and call.args:
        drawn = element(first(call)).without_const()
    elif model.facets & f.SCALAR or not call.args:
        drawn = Value(f.SCALAR | f.NUMBER)
    else:
        drawn = do_create(call, model)
    return drawn.plus(flags, None if drawn.flags & f.STRUCTURE else why)


def do_sample(call: Call, model: Model) -> Value:
    """Draws tokens from a distribution."""
    weights = derived(operand(call)[0]).minus(f.GRAD)
    flags, why = local_draw(call, model)
    drawn = weights.plus(flags, weights.why or why)
    return as_token(call, drawn) if drawn.flags & f.OUTPUT or weights.flags & f.DATA else drawn


def do_shuffle(call: Call, model: Model) -> Value:
    flags, why = local_draw(call, model)
    if flags & f.DATA and call.nodes:
        mutate(call.frame, call.nodes[0], lambda items: items.plus(f.ORDER, items.why or why))
    return NONE
