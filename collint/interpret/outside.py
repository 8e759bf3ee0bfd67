"""Values that come from outside the visible program, as annotations and names describe them."""

from __future__ import annotations

from collections.abc import Hashable

from collint.domain import values as v
from collint.domain import variation
from collint.domain.constants import OTHER
from collint.domain.groups import WORLD, mesh_group
from collint.domain.objects import ELEMENT, Object
from collint.domain.values import Value
from collint.domain.variation import GIVEN, OUTSIDE, UNIFORM
from collint.domain.witness import Site
from collint.frontend import nodes as n
from collint.frontend.names import last_name
from collint.index.spec_format import Spec
from collint.index.symbols import Class, External, Module
from collint.interpret import containers, matrix_ranks, tables
from collint.interpret.arithmetic import as_tensor
from collint.interpret.exports import InstanceOf
from collint.interpret.facets import size_of_group, with_facets
from collint.interpret.frame import Frame

SCALAR_TYPES = ("int", "float", "bool", "str", "Path", "Literal")
_SEQUENCES = ("list", "List", "Sequence", "Iterable", "Iterator")
_MAPPINGS = ("dict", "Dict", "Mapping", "OrderedDict")
_SETS = ("set", "Set", "frozenset")


def guessed(frame: Frame, value: Value, name: str, site: Site) -> Value:
    """What the name of an unknown parameter or attribute suggests. It supports only warnings."""
    specs = frame.machine.program.specs
    if value.content.level > variation.UNKNOWN and name not in specs.listed["@optional-inputs"]:
        return value
    plain = name.lstrip("_")
    if plain == matrix_ranks.RANK and matrix_ranks.is_of_a_matrix(frame, site):
        return value
    if (spec := specs.guesses.get(plain)) is not None:
        assumption = f"`{name}` is what its name suggests"
        return with_facets(frame, value, spec.facets, site, spec.note or name, assumption)
    section = specs.listed["@named"].get(plain)
    if section is None and (section := specs.listed["@named-if-imported"].get(plain)):
        is_imported = section.partition(".")[0] in frame.machine.program.libraries(frame.module)
        section = section if is_imported else None
    if section is not None and value.objects:
        return _instance(value, section).noted("guessed")
    return value


def as_world_size(frame: Frame, count: Value, name: str) -> Value:
    """A number that the project works out, and names so, is tested for whether it is alone."""
    spec = frame.machine.program.specs.guesses.get(name.lstrip("_"))
    is_open = count.constant is OTHER and count.content.level <= GIVEN and "size" not in count.notes
    return size_of_group(WORLD) if spec and "size" in spec.facets and is_open else count


def optional_input(frame: Frame, value: Value, name: str, site: Site) -> Value:
    """An input of a model that only some batches have."""
    if name not in frame.machine.program.specs.listed["@optional-inputs"]:
        return value
    note, assumption = f"`{name}` comes from this rank's batch", f"only some batches have `{name}`"
    local = variation.source("data", site, note, assumption)
    return Value(local, v.TENSOR, (OTHER, None), choice=local)


def is_opaque(value: Value) -> bool:
    if len(value.refs) != 1 or OTHER not in value.literals or value.kind != v.ANY:
        return False
    return type(obj := value.refs[0]) is Object and obj.is_unknown


def typed(frame: Frame, value: Value, hint: n.Expression | None, home: Module, site: Site) -> Value:
    """Let an annotation describe a value of which nothing is known."""
    if hint is None:
        return value
    if not is_opaque(value):
        return _one_of_several(frame, value, hint, home, site) if len(value.refs) > 1 else value
    name, arguments = last_name(hint), _arguments(hint)
    if name in ("Optional", "Union", "Annotated") or isinstance(hint, n.Binary):
        options = arguments[:1] if name == "Annotated" else arguments
        known = [each for each in options if each != n.Const(None)]
        return typed(frame, value, known[0], home, site) if len(known) == 1 else value
    if name in SCALAR_TYPES:
        value = value.noted("text") if name == "str" else value
        return value._replace(content=UNIFORM) if value.content.level == GIVEN else value
    if name in _SEQUENCES + _MAPPINGS + _SETS:
        return _container(frame, value, name, arguments, home, site)
    named = hint.value if isinstance(hint, n.Subscript) else hint
    symbol = frame.machine.program.static(home, named)
    if isinstance(symbol, Class):
        program = frame.machine.program
        if program.external("typing.TypedDict") in program.lineage(symbol):
            return value
        spec = program.spec_of(symbol)
        return _instance(value, spec.object if spec and spec.object else symbol)
    if not isinstance(symbol, External):
        return value
    if symbol.name == "torch.Tensor":
        return as_tensor(value, site)._replace(kind=v.TENSOR, literals=(OTHER, None))
    if symbol.spec is None:
        return value
    value = _as_module(frame, value, symbol.spec, site)
    return _instance(value, symbol.spec.object) if symbol.spec.object else value


def _one_of_several(
    frame: Frame, value: Value, hint: n.Expression, home: Module, site: Site
) -> Value:
    """If it can be an unknown object, the annotation can still say how that is wrapped."""
    if not any(obj.is_unknown for obj in value.objects):
        return value
    symbol = frame.machine.program.static(home, hint)
    spec = symbol.spec if isinstance(symbol, External) else None
    return _as_module(frame, value, spec, site) if spec else value


def _as_module(frame: Frame, value: Value, spec: Spec, site: Site) -> Value:
    if "module" not in spec.facets:
        return value
    group = mesh_group(*spec.axis.split()) if spec.axis else WORLD
    facets = spec.facets | ({"assumed", "distant"} if spec.weak else {"assumed"})
    return with_facets(frame, value, facets, site, f"it is annotated as {spec.member}", group=group)


def _arguments(hint: n.Expression) -> list[n.Expression]:
    if isinstance(hint, n.Binary):
        sides = (hint.left, hint.right)
        return [x for s in sides for x in (_arguments(s) if isinstance(s, n.Binary) else [s])]
    if not isinstance(hint, n.Subscript):
        return []
    return list(hint.key.elements) if isinstance(hint.key, n.Display) else [hint.key]


def _container(
    frame: Frame, value: Value, name: str, arguments: list[n.Expression], home: Module, site: Site
) -> Value:
    if not arguments or value.objects[0].is_touched:
        return value
    plain = containers.element(value)
    item = typed(frame, plain, arguments[-1], home, site)
    if name in _SETS:
        order = tables.hash_order(item if "text" in item.notes else v.FLAG, site)
        return value._replace(kind=v.SET, elem=item, extent=value.extent._replace(order=order))
    if item == plain:
        return value
    if "text" in item.notes:
        item = item._replace(content=plain.content)  # Several texts may well be prompts.
    return value._replace(elem=item, kind=v.DICT if name in _MAPPINGS else v.ANY)


def _instance(value: Value, cls: Class | str) -> Value:
    """The same unknown object, now with a class. What has been done to it would be lost."""
    obj = value.objects[0]
    if obj.is_touched:
        return value
    typed = obj.parent.child(obj.name, cls) if obj.parent else obj.child("", cls)
    content = UNIFORM if value.content.level == GIVEN else value.content
    return value._replace(refs=(typed,), content=content)


def parameter(
    frame: Frame, declared: n.Parameter, site: Site, *, is_setting: bool = False
) -> Value:
    """An argument from a caller that is out of sight. Those of a constructor are settings."""
    value = v.opaque(frame.new_object(site, declared.name), UNIFORM if is_setting else OUTSIDE)
    if declared.default == n.Const(None) and not is_setting:
        value = optional_input(frame, value, declared.name, site)
    module = frame.machine.program.modules[site.path]
    value = typed(frame, value, declared.annotation, module, site)
    return guessed(frame, value, declared.name, site) if is_opaque(value) else value


def revived(frame: Frame, fact: Value, stand_in: Object) -> Value:
    """An export of another unit, with objects of this one."""

    def local(ref: Hashable) -> Hashable:
        if not isinstance(ref, InstanceOf):
            return ref
        cls = frame.machine.program.modules[ref.path].classes[ref.name] if ref.path else ref.name
        return (stand_in.parent or stand_in).child(stand_in.name, cls)

    refs = tuple(map(local, fact.refs)) or ((stand_in,) if fact.kind == v.ANY else ())
    elem = fact.elem and revived(frame, fact.elem, stand_in.child(ELEMENT))
    return fact._replace(refs=refs, elem=elem)
