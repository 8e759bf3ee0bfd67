"""Python's builtins and the standard library's tools for functions and iterators."""

from __future__ import annotations

from functools import reduce

from collint.analysis.domain import containers
from collint.analysis.domain import facets as f
from collint.analysis.domain.containers import element, sequence
from collint.analysis.domain.merging import settle
from collint.analysis.domain.values import (
    MAX_ITEMS,
    NO_CONST,
    NONE,
    NUMBER,
    OPAQUE,
    PLAIN,
    Value,
    agreed,
    derived,
    describe,
    join_all,
    mapped,
)
from collint.analysis.interpreter.attributes import attribute
from collint.analysis.interpreter.call import Call
from collint.analysis.interpreter.conditions import truth
from collint.analysis.interpreter.context import Mishap
from collint.analysis.interpreter.iteration import length, stream
from collint.analysis.interpreter.operators import is_a_fair_share
from collint.analysis.interpreter.places import assign, mutate
from collint.analysis.interpreter.splits import MAPPED
from collint.analysis.interpreter.subscripts import sliced, uneven_bounds
from collint.analysis.program import syntax
from collint.analysis.program.models import Model
from collint.analysis.program.symbols import PARTIAL, Instance
from collint.frontend import ir

_KEPT_BY_CONVERSION = f.ARITHMETIC | f.INDEX | f.POLARITY | f.AGREED


def first(call: Call) -> Value:
    return call.args[0] if call.args else next(call.values(), PLAIN)


def streams(call: Call) -> list[Value]:
    found = [stream(call.frame, value, call.line) for value in call.args]
    return found if call.more_args is None else [*found, call.more_args]


def source(call: Call) -> Value:
    return stream(call.frame, first(call), call.line)


def callback(call: Call, function: Value, *args: Value) -> Value:
    result = call.frame.engine.semantics.invoke(
        Call(call.frame, call.span, call.name, args), function
    )
    call.frame.alive = True
    return result


def do_len(call: Call, model: Model) -> Value:
    return length(call.frame, first(call), call.line)


def do_number(call: Call, model: Model) -> Value:
    """A conversion or rounding, which keeps what is known about a number."""
    value = call.receiver if model.of == "self" and call.receiver else first(call)
    flags = f.SCALAR | f.NUMBER | value.flags & _KEPT_BY_CONVERSION
    if model.facets & f.RAGGED and value.flags & f.SHARE:
        flags |= f.RAGGED
    result = derived(value, kind=flags).minus(f.GRAD)
    return result if type(value.const) is not int else value


def do_bool(call: Call, model: Model) -> Value:
    value = first(call)
    return truth(value if value.flags & (f.CONTAINER | f.NONE) else value.plus(f.SCALAR))


def do_fold(call: Call, model: Model) -> Value:
    """`sum`, `any`, `all`, `min` and `max`."""
    if len(call.args) > 1 and call.name in ("min", "max"):
        result = derived(*call.args, kind=f.SCALAR | f.NUMBER)
        flags = reduce(lambda bits, value: bits | value.flags, call.args, 0)
        if flags & f.AGREED and flags & f.LIMIT and call.name == "min":
            return agreed(result)
        is_balanced_split = flags & f.RANK and flags & f.REMAINDER
        return result.plus(
            flags & (f.ARITHMETIC & ~f.WORLD) | (f.COUNT if is_balanced_split else 0)
        )
    items = source(call)
    item = element(items)
    result = derived(truth(item) if call.name in ("any", "all") and item.flags & f.NONE else item)
    result.flags |= f.SCALAR | items.flags & (f.AGREED | f.LIMIT)
    if items.flags & f.LENGTH and not result.flags & f.VARYING:
        return result.plus(containers.count(items).flags, items.why)
    return result


def do_range(call: Call, model: Model) -> Value:
    args = call.args or [OPAQUE]
    start, stop = (args[0], args[1]) if len(args) > 1 else (None, args[0])
    step = args[2] if len(args) > 2 else None
    bounds = derived(*args)
    flags = f.LIST | bounds.flags & (f.UNKNOWN | f.AGREED | f.LIMIT)
    flags |= stop.flags & (f.FITTED | f.REMAINDER) | (f.FITTED if stop.flags & f.SIZE else 0)
    if not bounds.flags & f.VARYING:
        return Value(flags | (f.LIMIT if is_a_fair_share(stop) else 0), elem=NUMBER)
    elem = NUMBER if start is None else derived(start, kind=NUMBER.flags)
    note = uneven_bounds(PLAIN, start, stop, step)
    if not note:
        return Value(flags & ~f.FITTED, elem=elem)
    flags = flags & ~f.FITTED | f.LENGTH | bounds.flags & (f.GUESS | f.AXIS)
    return Value(flags, call.why(note, bounds.why), elem=elem)


def do_enumerate(call: Call, model: Model) -> Value:
    items = source(call)
    return sequence(f.STREAM, items, Value(f.LIST, items=(NUMBER, element(items))))


def do_zip(call: Call, model: Model) -> Value:
    parts = streams(call)
    finite = [part for part in parts if not part.flags & f.ENDLESS]
    if not parts:
        return PLAIN
    agreed_on = [part for part in finite if part.flags & f.LIMIT and not part.flags & f.LENGTH]
    extent = join_all(agreed_on or finite or parts) or PLAIN
    if call.more_args is not None:  # A transposition.
        return Value(f.STREAM, elem=Value(f.LIST, elem=element(call.more_args)))
    items = tuple(element(part) for part in parts[:MAX_ITEMS])
    return sequence(f.STREAM, extent, Value(f.LIST, items=items))


def do_iter(call: Call, model: Model) -> Value:
    """The same items in the same order, in an iterator or, by `facets`, another container."""
    if not call.args and not call.keywords:
        return Value(model.facets or f.STREAM, items=())
    items = stream(call.frame, call.get("iterable") or first(call), call.line)
    if model.facets & f.LIST and items.items is not None:
        return items.minus(f.CONTAINER).plus(f.LIST)
    result = sequence(model.facets or f.STREAM, items, element(items))
    result.grown = items.grown
    return result


def do_progress(call: Call, model: Model) -> Value:
    return PLAIN if not call.args and call.get("iterable") is None else do_iter(call, model)


def do_sorted(call: Call, model: Model) -> Value:
    items = source(call)
    return in_order(call, sequence(f.LIST, items, element(items)))


def in_order(call: Call, items: Value) -> Value:
    key, node = call.given("key"), call.node("key")
    if key is None:
        return items.minus(f.ORDER)
    rank = callback(call, key, element(items))
    if rank.flags & f.VARYING and not element(items).flags & f.DATA:
        return items.plus(f.ORDER, items.why or call.why("sorted by a local value", rank.why))
    has_ties = node == (ir.NAME, "len")
    if node is not None and node[0] == ir.LAMBDA:
        returned = call.frame.module.functions[node[1]].code.body[0][2]
        has_ties = returned[0] in (ir.COMPARE, ir.NOT, ir.CHOICE, ir.BOOL)
        has_ties |= returned[0] == ir.CALL and syntax.label(returned) in (
            "len",
            "startswith",
            "endswith",
        )
    if has_ties and items.flags & f.ORDER:
        return items.plus(0, call.why("this key has ties, which keep that order", items.why))
    return items.minus(f.ORDER)


def do_next(call: Call, model: Model) -> Value:
    frame, items = call.frame, source(call)
    item = element(items)
    is_uneven = items.flags & f.LENGTH and not items.flags & f.ENDLESS
    if len(call.args) > 1:
        item = settle(item.without_const(), call.args[1])
        if is_uneven:
            why = call.why("so this runs out on some ranks first", items.why)
            return item.plus(f.NONE | f.EXHAUSTED | items.flags & f.GUESS, why)
    elif is_uneven:
        frame.may_fail(
            Mishap.EXHAUSTED,
            call.line,
            "so this runs out on some ranks first",
            items.why,
            is_end=True,
        )
    if item.flags & f.DATA:
        frame.may_fail(Mishap.DATA, call.line, "loading this rank's next item can fail", item.why)
    return item


def do_map(call: Call, model: Model) -> Value:
    if len(call.args) < 2:
        return OPAQUE
    frame, line, item = call.frame, call.line, (ir.NAME, "<item>")
    function = (ir.NAME, "<function>")
    if syntax.dotted(call.nodes[0]):
        function = call.nodes[0] or function
    frame.env["<function>"], frame.env[MAPPED] = call.args[:2]
    step = (ir.COLLECT, line, None, (ir.CALL, function, (item,), (), call.span))
    loop = (ir.FOR, line, item, (ir.NAME, MAPPED), (step,), (), (call.span, None, (), False))
    return frame.eval((ir.COMPREHENSION, "generator", loop, ("<item>",), line))


def do_filter(call: Call, model: Model) -> Value:
    if len(call.args) < 2:
        return OPAQUE
    return filtered(call, stream(call.frame, call.args[1], call.line), call.args[0])


def filtered(call: Call, items: Value, predicate: Value) -> Value:
    item = element(items)
    verdict = truth(item if predicate.const is None else callback(call, predicate, item))
    result = sequence(f.STREAM, items, item).minus(f.FITTED)
    if verdict.flags & f.VARYING and not items.flags & (f.ENDLESS | f.LENGTH):
        why = call.why("each rank filters its own items", verdict.why)
        return result.minus(f.EVEN | f.AGREED).plus(f.LENGTH, why)
    return result


def do_islice(call: Call, model: Model) -> Value:
    items = source(call)
    bounds = [None if value.const is None else value for value in call.args[1:4]]
    start, stop, step = (
        [None, *bounds, None] if len(bounds) == 1 else [*bounds, None, None, None][:3]
    )
    return sliced(
        call.frame, sequence(f.STREAM, items, element(items)), start, stop, step, call.line
    )


def do_chain(call: Call, model: Model) -> Value:
    parts = streams(call)
    if call.name == "from_iterable" and parts:
        parts = [sequence(f.STREAM, parts[0], None).minus(f.ENDLESS), element(parts[0])]
    result = reduce(containers.extended, parts, Value(f.STREAM))
    is_endless = any(part.flags & f.ENDLESS for part in parts)
    return result.minus(f.LENGTH).plus(f.ENDLESS) if is_endless else result


def do_endless(call: Call, model: Model) -> Value:
    if call.name == "repeat" and len(call.args) > 1:
        return sequence(f.STREAM, do_range(call.shift(), model), first(call))
    item = {"count": NUMBER, "repeat": first(call)}.get(call.name) or element(source(call))
    return Value(f.STREAM | f.ENDLESS, elem=item)


def do_batched(call: Call, model: Model) -> Value:
    items = source(call)
    return sequence(f.STREAM, items, Value(f.LIST, elem=element(items))).minus(f.FITTED)


def do_partial(call: Call, model: Model) -> Value:
    if not call.args or first(call).refs == (PARTIAL,):
        return first(call)
    return Value(0, refs=(PARTIAL,), items=tuple(call.args), entries=dict(call.keywords))


def do_decorator(call: Call, model: Model) -> Value:
    """Returns a decorator that leaves the function as it is."""
    return call.frame.engine.project.external("typing.final").value


def do_getattr(call: Call, model: Model) -> Value:
    if len(call.args) < 2:
        return OPAQUE
    owner, name = call.args[:2]
    if type(name.const) is not str:
        return containers.any_value(owner).plus(f.UNKNOWN)
    found = attribute(call.frame, owner, name.const, call.line)
    is_there = name.const == "module" and owner.flags & f.DDP
    return settle(found, call.args[2]) if len(call.args) > 2 and not is_there else found


def do_setattr(call: Call, model: Model) -> Value:
    if len(call.args) == 3 and call.nodes[0] is not None:
        name, value = call.args[1].const, call.args[2]
        if type(name) is str:
            assign(call.frame, (ir.ATTR, call.nodes[0], name, call.line), value)
        else:
            mutate(call.frame, call.nodes[0], lambda owner: containers.holding(owner, value))
    return NONE


def do_type(call: Call, model: Model) -> Value:
    classes = tuple(ref.cls for ref in first(call).refs if isinstance(ref, Instance))
    return Value(0, refs=classes) if classes else PLAIN


def do_copy(call: Call, model: Model) -> Value:
    return mapped(first(call), lambda part: part)


def do_enter(call: Call, model: Model) -> Value:
    """The modes last until the `with` statement of the stack ends."""
    call.frame.mode |= first(call).flags & f.REGION_MODES
    return OPAQUE


def do_exit(call: Call, model: Model) -> Value:
    call.frame.alive, call.frame.raised = False, ""
    return NONE


def do_reveal(call: Call, model: Model) -> Value:
    """`reveal_type(x)` lists the facets of `x` in the inventory, for tests of the inference."""
    value = first(call)
    words = describe(value) + ([] if value.const is NO_CONST else [repr(value.const)])
    call.frame.note("reveal", call.line, " ".join(words))
    return value


def do_call_first(call: Call, model: Model) -> Value:
    """Calls its first argument with the others."""
    if not call.args:
        return OPAQUE
    inner = call.shift()
    inner.callee_node = inner.receiver_node
    return call.frame.engine.semantics.invoke(inner, call.args[0])
