"""Each name in a bundled spec exists in its library, if that is installed."""

import importlib
import importlib.util
import inspect

import pytest

from collint.index.specs import Specs

SPECS = Specs({})
ROOTS = sorted(root for root in SPECS.roots if root.isidentifier())


def resolve(dotted):
    first, *rest = dotted.split(".")
    found = importlib.import_module(first) if importlib.util.find_spec(first) else None
    for part in rest:
        if inspect.ismodule(found) and not hasattr(found, part):
            try:
                importlib.import_module(f"{found.__name__}.{part}")
            except ImportError:
                return None
        found = getattr(found, part, None)
    return found


def spellings(owner):
    aliases = SPECS.aliases.items()
    under = [(name, to) for name, to in aliases if f"{owner}.".startswith(f"{to}.")]
    return [owner, *(name + owner.removeprefix(to) for name, to in under)]


def has(home, name):
    annotated = (getattr(each, "__annotations__", ()) for each in getattr(home, "__mro__", ()))
    return hasattr(home, name) or any(name in each for each in annotated)


@pytest.mark.parametrize("root", ROOTS)
def test_names_exist(root):
    """`optional` marks a name that is set on instances, or that only some versions have."""
    if importlib.util.find_spec(root) is None:
        pytest.skip(f"{root} is not installed")
    missing = []
    for owner, section in SPECS.sections.items():
        if owner.partition(".")[0] == root:
            homes = [home for name in spellings(owner) if (home := resolve(name)) is not None]
            wanted = [name for name, spec in section.members.items() if not spec.optional]
            missing += [f"{owner}.{n}" for n in wanted if not any(has(h, n) for h in homes)]
    assert missing == []


def test_sections_that_are_extended_exist():
    bases = {base for section in SPECS.sections.values() for base in section.extends}
    assert bases - set(SPECS.sections) == set()
