"""`for`, `while` and comprehensions."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from collint.domain import constants, samples, variation
from collint.domain import values as v
from collint.domain.budgets import MAX_UNROLLED, MAX_UNROLLED_IN_A_CALL
from collint.domain.effects import Choice, Loop, communicates
from collint.domain.extent import SOME
from collint.domain.merging import Test
from collint.domain.objects import Object
from collint.domain.samples import Sample
from collint.domain.values import Value
from collint.domain.variation import GIVEN, UNIFORM, UNKNOWN
from collint.frontend import nodes as n
from collint.frontend.names import (
    access_path,
    counts_its_passes,
    has_call,
    last_name,
    mentioned,
    set_before_use,
    walk,
)
from collint.interpret import containers, tables
from collint.interpret.assignments import assign
from collint.interpret.blind_spots import note_origin
from collint.interpret.branches import branch
from collint.interpret.divisibility import may_divide_among_ranks
from collint.interpret.frame import YIELDED, Frame
from collint.interpret.iteration import iterable
from collint.interpret.loops import one_pass, repeat
from collint.interpret.narrowing import narrow
from collint.interpret.odd_batches import expect_missing_batches
from collint.interpret.references import objects_in
from collint.interpret.truth import test_of
from collint.interpret.wrapping import MODULE

COLLECTED = "<collected>"


def loop_over(source: Value, template: Loop) -> Loop:
    """The loop that takes the items of an iterable."""
    extent, item = source.extent, containers.element(source)
    tags = {
        "endless": extent.is_endless,
        "empty": extent.sample == 0 and extent.length.level < UNKNOWN,
        "loader": "loader" in source.notes,
        "data": v.contents(item).cause == "data",
        "passed-in": any(obj.depth < 2 for obj in source.objects) and item.content.level == GIVEN,
        "layers": bool(source.sharding) or any(map(_is_layer, objects_in(item))),
    }
    names = frozenset(obj.name for obj in source.objects)
    return template._replace(
        trips=variation.join(extent.length, _ragged(source)),
        order=extent.order,
        passes=extent.sample if isinstance(extent.sample, tuple) else None,
        tags=template.tags | {tag for tag, holds in tags.items() if holds},
        names=template.names | names,
    )


def _is_layer(obj: Object) -> bool:
    is_listed = obj.holder is not None and obj.holder.cls == MODULE and obj.is_built
    return is_listed or (obj.is_touched and (bool(obj.bit) or obj.cls == MODULE))


def _ragged(source: Value) -> variation.Variation:
    """Nothing has padded a field of one sample."""
    if "field" not in source.notes or not source.content.varies:
        return UNIFORM
    return source.content.assuming("its length differs between samples")


def run_for(frame: Frame, node: n.For) -> None:
    site = frame.control(node.at)
    source = iterable(frame, frame.evaluate(node.iterable), site)
    if _is_batch(source) and frame.shape_of(node, _looks_up_its_items):
        source = containers.as_list(source._replace(kind=v.DICT, extent=SOME))
    header = None if node.info.header is None else frame.site(node.info.header)
    tags = frozenset({"async"} if node.info.is_async else ())
    unread, names = frame.shape_of(node, _facts)
    if source.extent.length.level == GIVEN and frame.shape_of(node, _names_a_loader):
        tags |= {"batches"}
    if may_divide_among_ranks(frame, source):
        tags |= {"whole-rounds"}
    template = Loop(site, (), header=header, tags=tags, names=names)

    def step(item: Value) -> None:
        frame.effects += source.pull
        assign(frame, node.target, item, site)
        if "loader" in source.notes or "batches" in tags:
            expect_missing_batches(frame, node, site)
        frame.run(node.body)

    items = containers.as_list(source).items if source.kind >= v.TUPLE else None
    if items is not None and _is_unrolled(frame, source, items, node):
        frame.unrolled += len(items)
        outer, keeps_results = frame.context, frame.shape_of(node, _keeps_a_result)
        for index, item in enumerate(items):
            if keeps_results:
                frame.context = frame.machine.context(outer, site, index)
            if frame.alive:
                _once(frame, template, item, partial(one_pass, frame, template, step))
        frame.context = outer
        frame.run(node.orelse)
        return
    if source.extent.length.varies and YIELDED not in frame.variables:
        # A producer whose reader has been found cannot be the one that another loop has lost.
        steps, producers = source.extent.length.witness, frame.machine.producers
        producers -= {each for each in producers if each.length.witness[-1] in steps}
    item = containers.element(source)
    _widen_counters(frame, node.info)
    loop, mark = loop_over(source, template), len(frame.effects)
    broken = repeat(frame, loop, lambda: step(item), item, unread)
    if loop.trips.level == GIVEN and communicates(tuple(frame.effects[mark:])):
        note_origin(frame, source, "loader")
    _run_else(frame, node.orelse, broken)


def _facts(_: Frame, node: n.For | n.While) -> tuple[frozenset[str], frozenset[str]]:
    """The names that no pass reads before it sets them, and those in the header."""
    return set_before_use(node), mentioned(node.iterable if isinstance(node, n.For) else node.test)


def _keeps_a_result(_: Frame, node: n.For) -> bool:
    """Whether each pass puts what a call makes into a container, so that they are all different."""
    return any(
        isinstance(each, n.Collect | n.Assign)
        and isinstance(each.value, n.Call)
        and (isinstance(each, n.Collect) or isinstance(each.targets[0], n.Subscript))
        for each in node.body
    )


def _names_a_loader(frame: Frame, node: n.For) -> bool:
    if last_name(node.iterable) in ("items", "keys", "values"):
        return False  # A table of loaders or datasets is configuration.
    words = tuple(frame.machine.program.specs.listed["@loader-names"])
    return any(name.lower().endswith(words) for name in mentioned(node.iterable))


def _is_batch(source: Value) -> bool:
    """What a model makes of one counts too: it can be a dict of losses."""
    return "stacked" in source.notes or (source.kind == v.ANY and source.content.cause == "data")


def _looks_up_its_items(_: Frame, node: n.For) -> bool:
    """`for key in x`, with `x[key]`, `x.get(key)` or `x.items()` inside: `x` is a mapping.

    So is `samples[0]`, where its items are looked up in the other samples.
    """
    if isinstance(node.iterable, n.Subscript) and node.iterable.key == n.Const(0):
        return any(isinstance(e, n.Subscript) and e.key == node.target for e in walk(node.body))
    path = access_path(node.iterable)
    return bool(path) and any(_mapping_in(each, node.target) == path for each in walk(node.body))


def _mapping_in(node: object, key: n.Expression) -> str:
    match node:
        case n.Subscript(value, asked) | n.Call(n.Attribute(value, "get"), (asked, *_)):
            return access_path(value) if asked == key else ""
        case n.Call(n.Attribute(value, "items" | "keys"), ()):
            return access_path(value)
    return ""


def _is_unrolled(frame: Frame, source: Value, items: tuple[Value, ...], node: n.For) -> bool:
    if not items:
        return source.extent.sample == 0
    if len(items) > MAX_UNROLLED or source.extent.order.varies:
        return False
    if node.info.has_jump and frame.shape_of(node, _may_break):
        return False
    if frame.unrolled + len(items) > MAX_UNROLLED_IN_A_CALL:
        return False
    if source.extent.length.varies and not any("absent" in item.notes for item in items):
        return False
    return any(item.kind != v.NUMBER or item.content.varies for item in items)


def _may_break(_: Frame, node: n.For) -> bool:
    return any(type(each) is n.Jump and each.kind == "break" for each in walk(node.body))


def _once(frame: Frame, template: Loop, item: Value, step: Callable[[Value], None]) -> None:
    if "absent" not in item.notes:
        step(item)
        return
    run = partial(step, item._replace(choice=UNIFORM).without("absent"))
    if item.choice.level < UNKNOWN:
        branch(frame, Test(template.site), run)
        return

    def as_loop(choice: Choice) -> Loop:
        trips = item.choice.plus(variation.KEYS)
        return template._replace(body=choice.then, trips=trips, holders=choice.holders)

    branch(frame, Test(template.site, item.choice), run, describe=as_loop)


def _widen_counters(frame: Frame, info: n.LoopInfo) -> None:
    """A number that the loop assigns will stay neither a literal nor what each rank starts with."""
    variables = frame.variables
    for name in info.assigned:
        value = variables.get(name)
        if value is None or value.kind != v.NUMBER or type(value.constant) is bool:
            continue
        if constants.OTHER not in value.literals:
            variables[name] = value._replace(literals=constants.ANYTHING, sample=None)
        elif isinstance(value.sample, tuple):
            variables[name] = value._replace(sample=None)


def _run_else(frame: Frame, block: n.Block, broken: Test) -> None:
    if block and frame.alive:
        branch(frame, broken.negated(), lambda: frame.run(block))


def run_while(frame: Frame, node: n.While) -> None:
    site = frame.control(node.at)
    unread, names = frame.shape_of(node, _facts)
    is_local = names <= frame.plain and not has_call(node.test)
    if is_local and test_of(frame, node.test, site).outcome is False:
        frame.run(node.orelse)  # Nothing out of sight can change a test of local variables.
        return
    header = None if node.info.header is None else frame.site(node.info.header)
    is_literal, is_level = isinstance(node.test, n.Const), _starts_level(frame, node.test)

    def step() -> None:
        test = test_of(frame, node.test, site)
        if test.outcome and not is_literal and not frame.variables.get("<yielded>"):
            test = Test(site)  # Something out of sight must change it, or the loop would not end.
        if is_level and test.variation.cause == "rank":
            test = Test(site, test.variation.doubted(site, "each rank has as far to go"))
        branch(
            frame,
            test,
            lambda: narrow(frame, node.test, holds=True),
            lambda: frame.leave("break", site),
            lambda choice: choice._replace(names=names),
        )
        frame.run(node.body)

    _widen_counters(frame, node.info)
    tags = frozenset({"endless", "counted"} if frame.shape_of(node, _is_counted) else {"endless"})
    loop = Loop(site, (), role="while", header=header, tags=tags, names=names)
    repeat(frame, loop, step, None, unread)
    if frame.alive:
        name = frame.shape_of(node, _filled)
        if name in frame.variables and frame.variables[name].extent.length.varies:
            frame.variables[name] = frame.variables[name].noted("filled")
        frame.run(node.orelse)


def _starts_level(frame: Frame, test: n.Expression) -> bool:
    """Whether a position and its limit both go by the rank, and are as far apart on every one."""
    if type(test) is not n.Compare or not (access_path(test.left) and access_path(test.right)):
        return False
    ends: list[Sample | None] = []
    frame.capture(lambda: ends.extend(frame.evaluate(e).sample for e in (test.left, test.right)))
    gap = samples.apply(samples.OPERATORS["-"], *ends)
    return isinstance(ends[0], tuple) and isinstance(gap, int)


def _filled(_: Frame, node: n.While) -> str:
    """`x` for `while len(x) < limit`, if nothing else ends the loop."""
    match node.test:
        case n.Compare(operator="<", left=n.Call(n.Name("len"), (n.Name(name),))):
            return "" if node.info.has_jump else name
    return ""


def _is_counted(_: Frame, node: n.While) -> bool:
    return counts_its_passes(node)


def evaluate_comprehension(frame: Frame, node: n.Comprehension) -> Value:
    own = (*node.names, COLLECTED)
    hidden, plain = {name: frame.variables.get(name) for name in own}, frame.plain
    frame.plain = plain | frozenset(node.names)
    frame.variables[COLLECTED] = v.mapping(()) if node.kind == "dict" else v.sequence(())
    run_for(frame, node.loop)
    frame.alive = True  # An endless generator expression is only read as far as it is needed.
    result = frame.variables[COLLECTED]
    frame.plain = plain
    for name, value in hidden.items():
        frame.variables.pop(name, None)
        if value is not None:
            frame.variables[name] = value
    if node.kind == "set":
        return tables.as_set(result, frame.site(node.loop.at))
    return result._replace(extent=result.extent._replace(additions=0))


def run_collect(frame: Frame, node: n.Collect) -> None:
    key = None if node.key is None else frame.evaluate(node.key)
    value, so_far = frame.evaluate(node.value).fresh(), frame.variables[COLLECTED]
    if key is None:
        frame.variables[COLLECTED] = containers.appended(so_far, value)
    else:
        frame.variables[COLLECTED] = tables.with_entry(so_far, key, value, frame.site(node.at))
