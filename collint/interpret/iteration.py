"""Turns whatever can be looped over into a value with an extent and items."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain import variation
from collint.domain.budgets import MAX_DELEGATIONS
from collint.domain.constants import OTHER
from collint.domain.extent import ENDLESS, EVEN, Extent
from collint.domain.join import join_all
from collint.domain.objects import Object
from collint.domain.values import Value
from collint.domain.variation import EXHAUSTED, GIVEN, UNIFORM
from collint.domain.witness import Site
from collint.frontend import nodes as n
from collint.frontend.names import access_path, last_name, walk
from collint.index.symbols import Class, External
from collint.interpret import containers
from collint.interpret.calls import call_method
from collint.interpret.frame import BASE, Frame, Producer
from collint.interpret.subscripts import dimension

UNKNOWN_DATASET = "the dataset of this loader is not known"
UNKNOWN_SAMPLER = "the sampler of this loader is not known"
SELECTED_SOURCE = "the configuration selects this source of data"


def has_method(frame: Frame, obj: Object, name: str) -> bool:
    """Whether the project or a spec says what this special method does."""
    program = frame.machine.program
    if isinstance(obj.cls, Class):
        sections = program.sections(obj.cls)
        return bool(
            program.method(obj.cls, name) or any(program.specs.member(s, name) for s in sections)
        )
    return isinstance(obj.cls, str) and program.specs.member(obj.cls, name) is not None


def iterable(frame: Frame, value: Value, site: Site, depth: int = 0) -> Value:
    if "rows-or-heads" in value.notes:
        count = value.extent.length.doubted(site, "the model may return a list of outputs")
        return value._replace(extent=Extent(count))
    if value.kind == v.SHAPE:
        return v.many(dimension(value, v.FLAG), kind=v.TUPLE)
    objects = [obj for obj in value.objects if obj.cls is not None]
    if not objects or depth > MAX_DELEGATIONS:
        return value
    options = [_of_object(frame, value, obj, site, depth) for obj in objects]
    if value.kind >= v.TUPLE:
        options.append(value._replace(refs=()))
    found = join_all(options) or value
    if value.extent == EVEN and value.kind == v.ANY:
        return found._replace(extent=EVEN, items=None)  # The user has declared it so.
    if len(options) > 1 and not all(each.extent.length.varies for each in options):
        length = found.extent.length.assuming(SELECTED_SOURCE)
        found = found._replace(extent=found.extent._replace(length=length))
    return found


def _of_object(frame: Frame, value: Value, obj: Object, site: Site, depth: int) -> Value:
    one = value._replace(refs=(obj,))
    if _is_an_alternative(value, obj):
        one = v.reference(obj)
    elif value.kind == v.STREAM and value.elem is not None:
        return value._replace(refs=())  # A declaration or a library has said what it yields.
    base = frame.load((obj, BASE))
    if base is not None and _is_shadowed(frame, obj):
        return base
    for name in ("__iter__", "__aiter__"):
        if has_method(frame, obj, name):
            known = set(frame.machine.producers)
            found = call_method(frame, one, name, site)
            if obj not in found.refs:
                items = _as_promised(frame, one, iterable(frame, found, site, depth + 1), site)
                if not items.extent.length.varies:
                    frame.machine.evened |= {each.site for each in frame.machine.producers - known}
                return _noted(frame, obj, items)
    if has_method(frame, obj, "__next__"):
        return _noted(frame, obj, _by_next(frame, one, site))
    if base is not None:
        return base
    if has_method(frame, obj, "__getitem__"):
        return v.many(
            call_method(frame, one, "__getitem__", site, v.FLAG), _extent(frame, one, site)
        )
    return one


def _is_an_alternative(value: Value, obj: Object) -> bool:
    """Whether a project's object stands beside a library's stream, whose items the value has."""
    if value.kind != v.STREAM or not (obj.is_built and isinstance(obj.cls, Class)):
        return False
    is_mixed = OTHER in value.literals or any(not isinstance(o.cls, Class) for o in value.objects)
    return is_mixed and value.extent != EVEN


def _as_promised(frame: Frame, source: Value, items: Value, site: Site) -> Value:
    """An `__iter__` that works out how far it is from an agreed `len(self)` makes up for that."""
    cls, count = source.objects[0].cls, items.extent.length
    if not count.varies or not isinstance(cls, Class):
        return items
    method = frame.machine.program.method(cls, "__iter__")
    if method is None or not frame.shape_of(method.code, _counts_what_is_missing):
        return items
    if _extent(frame, source, site).length.varies:
        return items
    count = count.doubted(site, "it may make up the length that it states")
    return items._replace(extent=items.extent._replace(length=count))


def _counts_what_is_missing(_: Frame, method: n.Function) -> bool:
    """Whether a counter of its own is taken from `len(self)`, or held against it by a `while`."""
    parts = list(walk(method.body))
    counters = {access_path(each.target) for each in parts if isinstance(each, n.Augment)} - {""}
    assigned = (each for each in parts if isinstance(each, n.Assign) and _is_own_length(each.value))
    totals = {access_path(each.targets[0]) for each in assigned} - {""}
    tests = (each.test for each in parts if isinstance(each, n.While))
    pairs = [(e.left, e.right) for e in parts if isinstance(e, n.Binary) and e.operator == "-"]
    pairs += [(e.right, e.left) for e in tests if isinstance(e, n.Compare) and e.operator == "<"]
    return any(
        (_is_own_length(total) or access_path(total) in totals) and access_path(count) in counters
        for total, count in pairs
    )


def _is_own_length(node: n.Expression) -> bool:
    if not isinstance(node, n.Call) or last_name(node) != "len":
        return False
    return [access_path(each) for each in node.arguments] == ["self"]


def _is_shadowed(frame: Frame, obj: Object) -> bool:
    """Whether a library's class comes ahead of the mixin that defines `__iter__`."""
    lineage = frame.machine.program.lineage(obj.cls) if isinstance(obj.cls, Class) else ()
    for each in lineage:
        if isinstance(each, Class) and "__iter__" in each.methods:
            return False
        if isinstance(each, External) and each.spec is not None:
            return not frame.machine.program.specs.member(each.section or "", "__iter__")
    return False


def _noted(frame: Frame, obj: Object, items: Value) -> Value:
    program, length = frame.machine.program, items.extent.length
    if program.declared and isinstance(obj.cls, Class):
        specs = (program.declared.get(each) for each in program.lineage(obj.cls))
        if any(spec and "even" in spec.facets for spec in specs):
            return items._replace(extent=EVEN, items=None)
    if length.varies and length.cause != "clock" and isinstance(obj.cls, Class) and not items.pull:
        frame.machine.producers.add(Producer(obj.cls.site, obj.cls.name, length))
    return items


def _by_next(frame: Frame, iterator: Value, site: Site) -> Value:
    mark, items = len(frame.pending), []
    pull = frame.capture(lambda: items.append(call_method(frame, iterator, "__next__", site)))
    ends = [each for each in frame.pending[mark:] if "StopIteration" in each.exceptions]
    del frame.pending[mark:]
    length = variation.join_all(*(each.test.variation for each in ends)).minus(EXHAUSTED)
    return v.many(items[0], Extent(length) if ends else ENDLESS, v.STREAM)._replace(pull=pull)


def _extent(frame: Frame, value: Value, site: Site) -> Extent:
    if not all(has_method(frame, obj, "__len__") for obj in value.objects):
        return v.EXTERNAL.extent
    count = call_method(frame, value, "__len__", site)
    extent = containers.extent_of(count, site, "this is its length")
    if extent.length.assumption == variation.LOCAL_BY_DEFAULT:
        extent = Extent(extent.length.doubted(site, "its length comes from something not known"))
    return extent._replace(length=UNIFORM) if extent.length.level == GIVEN else extent


def length(frame: Frame, value: Value, site: Site) -> Value:
    """What `len` gives."""
    objects = [obj for obj in value.objects if obj.cls is not None]
    if objects and all(has_method(frame, obj, "__len__") for obj in objects):
        return call_method(frame, value._replace(refs=tuple(objects)), "__len__", site)
    bases = [frame.load((obj, BASE)) for obj in objects]
    return containers.length_of(join_all(filter(None, bases)) or value)


def consume(frame: Frame, value: Value, site: Site) -> Value:
    """Read an iterable to its end."""
    found = iterable(frame, value, site)
    if not found.pull:
        return found
    frame.effects += found.pull
    return found._replace(pull=())
