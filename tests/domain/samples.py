"""Seeded random members of each domain, drawn from few enough that equal parts are common."""

from collint.domain import constants, graph, sharding, variation
from collint.domain import values as v
from collint.domain.extent import Extent
from collint.domain.guards import ALWAYS, condition_on
from collint.domain.objects import Object
from collint.domain.witness import Site, Step

SITES = [Site("main.py", "f", node) for node in range(3)]
GUARDS = [ALWAYS, condition_on("a").if_true, condition_on("b").if_false]
OBJECTS = [Object(site, "object") for site in SITES]
AXES = [variation.WHOLE_JOB, frozenset({"mesh:dp"}), frozenset({"mesh:tp"})]


def some(chance, options):
    return tuple(chance.sample(options, chance.randrange(3)))


def literals(chance):
    if chance.random() < 0.2:
        return chance.choice([constants.ANYTHING, (constants.OTHER, None)])
    if chance.random() < 0.2:
        return tuple(range(start := chance.randrange(2, 20), start + 16))
    return some(chance, [None, 2, 3, "a", "b"])


def a_variation(chance):
    site, traits = chance.choice(SITES), chance.choice([0, 0, variation.SYNCED, variation.COUNT])
    level = chance.randrange(5)
    if level < variation.UNKNOWN:
        return [variation.UNIFORM, variation.OUTSIDE][level].plus(traits)
    if level == variation.UNKNOWN:
        return variation.unknown(site, "a link is missing", traits)
    cause, axes = chance.choice(["rank", "data", "clock"]), chance.choice(AXES)
    found = variation.source(cause, site, "why", "it does" * (level == variation.ASSUMED), axes)
    shared = chance.choice([frozenset(), *AXES[1:]]) - axes
    return found._replace(shared=shared).under(chance.choice(GUARDS)).plus(traits)


def a_sample(chance):
    return chance.choice([None, 0, 3, (0, 1)])


def an_extent(chance):
    length, order, inner = (a_variation(chance) for _ in range(3))
    flags = (chance.random() < 0.5 for _ in range(2))
    return Extent(length, a_sample(chance), order, inner, *flags, chance.randrange(3))


def shardings(chance):
    wrappings = [
        sharding.Sharding(strategy, (Step(site, "it is wrapped"),), guard=chance.choice(GUARDS))
        for strategy, site in zip(("ddp", "fsdp2", "zero3"), SITES, strict=True)
    ]
    return some(chance, wrappings)


def a_graph(chance):
    local = variation.source("data", SITES[0], "why")
    cuts = [graph.Cut(site, local, 2 << site.node, is_total=False) for site in SITES]
    masks = (chance.randrange(8) for _ in range(2))
    return graph.Graph(next(masks), shardings(chance), some(chance, cuts), next(masks))


def a_value(chance, depth=2):
    kind = chance.choice(["none", "literal", "tensor", "object", *["list", "many", "dict"] * depth])
    if kind == "none":
        return v.NONE
    if kind == "literal":
        return v.literal(chance.choice([2, 3, "a"]))
    if kind == "tensor":
        return v.Value(a_variation(chance), v.TENSOR, graph=a_graph(chance))
    if kind == "object":
        return v.reference(chance.choice(OBJECTS))._replace(sharding=shardings(chance))
    if kind == "list":
        return v.sequence(a_value(chance, depth - 1) for _ in range(chance.randrange(3)))
    if kind == "many":
        return v.many(a_value(chance, depth - 1), an_extent(chance))
    return v.mapping((key, a_value(chance, depth - 1)) for key in some(chance, ["a", "b", "c"]))
