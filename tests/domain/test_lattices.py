"""Each join is idempotent, commutative and associative, and so defines an order.

Members are compared by what they state: tuples that stand for sets may differ in order.
"""

import random

import pytest

from collint.domain import constants, extent, graph, groups, samples, sharding, variation
from collint.domain import values as v
from collint.domain.budgets import MAX_LITERALS, MAX_REFERENCES
from collint.domain.join import join, join_all
from collint.domain.objects import Object
from domain import samples as draw

ROUNDS = 600


def of_graph(traced):
    return traced._replace(wrappers=set(traced.wrappers), cuts=set(traced.cuts))


def of_value(value):
    if value is None:
        return None
    return value._replace(
        literals=set(value.literals),
        refs=set(value.refs),
        sharding=set(value.sharding),
        graph=of_graph(value.graph),
        items=value.items and [of_value(each) for each in value.items],
        entries={key: of_value(each) for key, each in value.entries or ()},
        elem=of_value(value.elem),
    )


def itself(member):
    return member


DOMAINS = {
    "constants": (draw.literals, constants.join, set),
    "samples": (draw.a_sample, samples.join, itself),
    "variation": (draw.a_variation, variation.join, itself),
    "extent": (draw.an_extent, extent.join, itself),
    "sharding": (draw.shardings, sharding.join, set),
    "graph": (draw.a_graph, graph.join, of_graph),
    "value": (draw.a_value, join, of_value),
}
each_domain = pytest.mark.parametrize(("member", "joined", "facts"), DOMAINS.values(), ids=DOMAINS)


def triples(member):
    chance = random.Random(0)
    return [[member(chance) for _ in range(3)] for _ in range(ROUNDS)]


@each_domain
def test_joining_again_adds_nothing(member, joined, facts):
    for a, b, _ in triples(member):
        both = joined(a, b)
        assert facts(joined(a, a)) == facts(a)
        assert facts(joined(both, b)) == facts(both)


@each_domain
def test_the_sides_can_be_swapped(member, joined, facts):
    for a, b, _ in triples(member):
        assert facts(joined(a, b)) == facts(joined(b, a))


@each_domain
def test_the_grouping_does_not_matter(member, joined, facts):
    for a, b, c in triples(member):
        assert facts(joined(joined(a, b), c)) == facts(joined(a, joined(b, c)))


def test_a_join_is_as_sure_as_its_surer_side_and_no_surer():
    for a, b, _ in triples(draw.a_value):
        assert v.contents(join(a, b)).level == max(v.contents(a).level, v.contents(b).level)


def test_a_collective_removes_only_its_own_axes():
    dp, tp = groups.mesh_group("dp"), groups.mesh_group("tp")
    clock = variation.source("clock", draw.SITES[0], "why")
    left = groups.synchronised(clock, tp, draw.SITES[1])
    assert [groups.meets(left, each) for each in (tp, dp, groups.WORLD)] == [False, True, True]
    assert not groups.synchronised(left, dp, draw.SITES[2]).varies
    assert not groups.synchronised(clock, groups.WORLD, draw.SITES[1]).varies


def test_too_many_literals_or_objects_become_unknown():
    numbers = join_all(map(v.literal, range(2, MAX_LITERALS + 3)))
    objects = join_all(v.reference(Object(draw.SITES[0], "x")) for _ in range(MAX_REFERENCES + 1))
    for value in (numbers, objects):
        assert constants.OTHER in value.literals
        assert not v.contents(value).varies
        assert not value.sharding
