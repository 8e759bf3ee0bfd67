"""The library models name things that exist, and users can write their own."""

import importlib
import importlib.util
import inspect

import pytest

from analysis.support import reported
from collint.analysis.library.apply import check_handlers
from collint.analysis.program.models import ANY, Library
from collint.errors import CollintError

LIBRARY = Library({}, "collint_runtime")
NOT_INSTALLED = {"fairscale", "trl"}
# Lightning's models are filed under one name for its two packages.
SPELLINGS = {"lightning": ("lightning", "lightning.pytorch", "lightning.fabric")}
SECTIONS = [
    owner
    for owner in LIBRARY.sections
    if owner != ANY and owner.partition(".")[0] not in NOT_INSTALLED
]


def resolve(dotted):
    first, *rest = dotted.split(".")
    found = importlib.import_module(first)
    for part in rest:
        if inspect.ismodule(found) and not hasattr(found, part):
            try:
                importlib.import_module(f"{found.__name__}.{part}")
            except ImportError:
                return None
        found = getattr(found, part, None)
    return found


def homes(owner):
    root = owner.partition(".")[0]
    names = [spelling + owner.removeprefix(root) for spelling in SPELLINGS.get(root, (root,))]
    return [home for name in names if (home := resolve(name)) is not None]


def has(home, name):
    return hasattr(home, name) or name in getattr(home, "__annotations__", ())


def test_modelled_names_exist():
    """`optional` marks a name that is set on instances, or that only some versions have."""
    missing = [
        f"{owner}.{name}"
        for owner in SECTIONS
        for name, model in LIBRARY.sections[owner].members.items()
        if not model.optional and not any(has(home, name) for home in homes(owner))
    ]
    assert missing == []


def test_every_behaviour_has_a_handler():
    check_handlers(LIBRARY)
    with pytest.raises(CollintError, match="unknown `does`"):
        check_handlers(Library({"own.toml": '["a"]\nb = { does = "nothing" }'}, "collint_runtime"))


GUARDED = {
    "main.py": """\
import comms

def main(loss):
    if comms.me() == 0:
        comms.average(loss)
"""
}


def test_a_model_of_the_users_own():
    model = """\
["comms"]
me = { does = "rank" }
average = { params = "value", collective = "all_reduce", gathers = "value" }
"""
    assert reported(GUARDED) == []
    assert [each.code for each in reported(GUARDED, models={"own.toml": model})] == ["CLD301"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('["a"]\nb = { colective = "x" }', "did you mean 'collective'"),
        ('["a"]\nb = { facets = "rnk" }', "did you mean 'rank'"),
        ('["a"]\nb = { weak = "yes" }', "weak must be a bool"),
        ('["a"]\n"@extend" = "b"', "did you mean '@extends'"),
        ("b = 1", "must be inside a section"),
        ("[a", "own.toml"),
    ],
)
def test_a_faulty_model_names_its_fault(text, cause):
    with pytest.raises(CollintError, match=cause):
        Library({"own.toml": text}, "collint_runtime")
