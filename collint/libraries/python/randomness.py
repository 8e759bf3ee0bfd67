"""Random numbers. They differ by rank if the seed does, or if a script never sets one."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain import variation
from collint.domain.extent import SOME, Extent
from collint.domain.leaves import localised
from collint.domain.values import Value
from collint.domain.variation import FITTED, UNIFORM, UNKNOWN, Variation
from collint.interpret import containers
from collint.interpret.aliases import mutate
from collint.interpret.calls import Call
from collint.interpret.frame import PROCESS
from collint.interpret.references import Manager
from collint.libraries.registry import handler

RNG = "random.Random"
_FAMILIES = ("python", "numpy", "torch")


def set_seed(call: Call, families: tuple[str, ...], seed: Variation) -> None:
    local = seed.through(call.site, "each rank seeds its own random numbers", "data").minus(FITTED)
    for family in families:
        call.frame.write(
            (PROCESS, f"<seed {family}>"), Value(local if local.varies else UNIFORM, v.NUMBER)
        )


@handler
def do_seed(call: Call) -> Value:
    facets = call.spec.facets
    families = tuple(
        each for each in _FAMILIES if f"{each}-local" in facets or "local-rng" in facets
    )
    seed = v.contents(call.get("seed", 0) or v.PLAIN)
    if call.spec.member == "seed" and all(each.is_none for each in call.operands):
        seed = variation.source("data", call.site, "without a seed, each rank gets a fresh one")
    if call.flag("device_specific") is not False:
        seed = variation.source("rank", call.site, "the rank is added to the seed")
    set_seed(call, families, seed)
    return v.FLAG


@handler
def do_get_state(call: Call) -> Value:
    """To restore a generator's state is to seed it with this."""
    return Value(draw(call, _family_of(call)), v.NUMBER)


@handler
def do_fork(call: Call) -> Value:
    """After the block, torch's generator is as it was before."""
    before = Value(draw(call.with_args(()), "torch"), v.NUMBER)
    return v.reference(Manager(writes_after=(((PROCESS, "<seed torch>"), before),)))


def _family_of(call: Call) -> str:
    return next((each for each in _FAMILIES if call.spec.name.startswith(each)), "python")


def draw(call: Call, family: str, *, picks_data: bool = False) -> Variation:
    """Whether a draw differs by rank. Torch's mostly make weights, which a wrapper then shares."""
    generator = call.given("generator") or call.receiver
    seed = call.field("<seed>", generator) if generator else None
    if generator is not None and generator.objects:
        return seed.content if seed else UNIFORM
    seed = call.frame.read((PROCESS, f"<seed {family}>"))
    if seed is not None:
        return seed.content
    if family == "torch" and not picks_data:
        return UNIFORM
    note = "nothing has seeded these random numbers"
    if call.frame.machine.script is None or call.frame.machine.program.may_seed(call.frame.module):
        return variation.unknown(call.site, "whether all ranks have the same seed is not known")
    return variation.source("data", call.site, note, "no code out of sight seeds them")


@handler
def do_generator(call: Call) -> Value:
    """Makes a generator, or seeds one."""
    seed = v.contents(call.at(0)) if call.name != "Generator" else UNIFORM
    if not call.operands and call.name != "Generator":
        seed = variation.source("data", call.site, "this generator has no seed")
    local = seed.through(call.site, "each rank seeds its own generator", "data").minus(FITTED)
    value = call.receiver if call.receiver and call.receiver.objects else call.new(RNG)
    for obj in value.objects:
        obj.touch()
        call.frame.write((obj, "<seed>"), Value(local if local.varies else UNIFORM, v.NUMBER))
    return value


@handler
def do_random(call: Call) -> Value:
    family = _family_of(call)
    local, first = draw(call, family), call.at(0)
    odds = v.contents(call.keywords.get("weights") or call.keywords.get("p") or v.PLAIN)
    if odds.varies and odds.traits & variation.OUTPUT:
        local = odds.plus(variation.TOKEN)
    if call.name in ("choice", "choices", "sample", "permutation") and first.kind != v.NUMBER:
        item = containers.element(first)
        item = localised(item, local) if local.varies else item
        count = call.keywords.get("k") or call.keywords.get("size") or call.get("", 1)
        if call.name == "choice" and (count is None or count.is_none):
            return (
                item._replace(choice=variation.join(item.choice, local))
                if len(item.refs) > 1
                else item
            )
        if call.name != "permutation" and count is not None and count.kind < v.TUPLE:
            return v.many(item, sized(call, count, "this many are drawn"))
        return v.many(item, first.extent if call.name == "permutation" else SOME)
    content = variation.join(local, v.derived(call.args).content if family == "python" else UNIFORM)
    if call.name in ("random", "rand") and not call.args and not call.keywords:
        return Value(content, v.NUMBER).noted("fraction")
    if call.name == "choice" and (count := call.keywords.get("size") or call.get("", 1)):
        return Value(content, v.TENSOR, extent=sized(call, count, "this many are drawn"))
    if call.name == "permutation":
        return Value(content, v.TENSOR, extent=sized(call, first, "this is its length"))
    if family == "python" or (family == "numpy" and call.name not in ("rand", "randn")):
        return Value(content, v.NUMBER)
    return Value(
        content, v.TENSOR, extent=first.extent if call.name.endswith("_like") else shape_of(call)
    )


def shape_of(call: Call) -> Extent:
    """The extent of a new tensor, from sizes that are given one by one or together."""
    given = call.get("size") or (
        call.args[-1] if call.name == "randint" and call.args else call.at(0)
    )
    if given.kind == v.SHAPE:
        return given.extent
    sizes = (
        list(given.parts())
        if given.kind >= v.TUPLE
        else call.args
        if call.name not in ("full", "new_full", "randint")
        else [given]
    )
    if not sizes:
        return SOME
    if given.kind >= v.TUPLE and given.elem is not None:
        some = given.elem.content.doubted(call.site, "which size is which is not known")
        return Extent(some, inner=some) if some.level >= UNKNOWN else SOME
    inner = v.derived(sizes[1:]).content.through(call.site, "this is its size")
    first = sized(call, sizes[0], "this is its length")
    return first._replace(inner=inner if inner.level >= UNKNOWN else UNIFORM)


def sized(call: Call, count: Value, note: str) -> Extent:
    """Of something with so many items. A count from out of sight is a setting."""
    extent = containers.extent_of(count, call.site, note)
    if extent.length.level >= UNKNOWN:
        return extent
    traits = extent.length.traits
    return extent._replace(length=UNIFORM.plus(traits if traits & FITTED else 0))


@handler
def do_shuffle(call: Call) -> Value:
    listed = call.at(0)
    local = draw(call, _family_of(call))
    if listed.kind == v.LIST and local.varies:
        order = local.through(call.site, "each rank shuffles it in its own way", "order")
        loose = containers.loosened(listed)
        shuffled = localised(loose, local)._replace(
            extent=loose.extent._replace(order=order)
            if containers.element(listed).kind == v.TEXT
            else loose.extent
        )
        mutate(call.frame, listed, shuffled)
    return v.NONE
