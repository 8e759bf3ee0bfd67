"""Each name in a bundled spec exists in its library, if that is installed."""

import importlib
import importlib.util
import inspect
import re
from functools import cache
from pathlib import Path

import pytest

from collint.index.specs import Specs

SPECS = Specs({})
DEFINITION = re.compile(r"^(?:class|def) (\w+)", re.MULTILINE)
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


def homes(owner):
    """A section that names no one class describes those whose entries point to it."""
    makers = [spec.name for spec in SPECS if spec.object == owner and "*" not in spec.name]
    for names in ([owner], makers):
        found = [resolve(each) for name in names for each in spellings(name)]
        if any(each is not None for each in found):
            return [each for each in found if each is not None]
    return []


@cache
def defined_under(module):
    """A name may be spelt through any inner module."""
    files = (
        file for folder in getattr(module, "__path__", ()) for file in Path(folder).rglob("*.py")
    )
    return {name for file in files for name in DEFINITION.findall(file.read_text("utf-8"))}


def exists(places, name):
    modules = filter(inspect.ismodule, places)
    return any(has(each, name) for each in places) or any(name in defined_under(m) for m in modules)


@pytest.mark.parametrize("root", ROOTS)
def test_names_exist(root):
    """`optional` marks a name that is set on instances, or that only some versions have."""
    if importlib.util.find_spec(root) is None:
        pytest.skip(f"{root} is not installed")
    missing = []
    for owner, section in SPECS.sections.items():
        wanted = [name for name, spec in section.members.items() if not spec.optional]
        if wanted and owner.partition(".")[0] == root:
            places = homes(owner)
            missing += [f"{owner}.{name}" for name in wanted if not exists(places, name)]
    assert not missing, " ".join(missing)


def test_sections_that_are_extended_exist():
    bases = {base for section in SPECS.sections.values() for base in section.extends}
    assert bases - set(SPECS.sections) == set()
