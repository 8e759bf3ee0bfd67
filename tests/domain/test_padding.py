"""A batch that is padded before its loader is split gets a width of its own on each rank."""

from collint.domain import variation
from collint.domain.extent import Extent
from collint.domain.leaves import localised
from collint.domain.values import Value
from collint.domain.witness import Site

SITE = Site("main.py", "f", 0)
LOCAL = variation.source("data", SITE, "each rank has its own share")


def width_once_split(width):
    return localised(Value(extent=Extent(inner=width)), LOCAL).extent.inner


def test_a_padded_width_differs():
    assert width_once_split(variation.UNIFORM.plus(variation.RAGGED)).varies


def test_a_lost_width_stays_unknown():
    lost = variation.unknown(SITE, "it cannot be followed", variation.RAGGED)
    assert width_once_split(lost) == lost
