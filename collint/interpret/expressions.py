"""The value of each kind of expression."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from collint.domain import values as v
from collint.domain.budgets import MAX_ITEMS
from collint.domain.constants import OTHER
from collint.domain.groups import Group
from collint.domain.guards import Condition
from collint.domain.join import join, join_all
from collint.domain.merging import Test
from collint.domain.splitting import merger
from collint.domain.values import Value
from collint.domain.variation import UNIFORM
from collint.domain.witness import Site
from collint.frontend import nodes as n
from collint.frontend.names import last_name
from collint.index.symbols import Class, External
from collint.interpret import containers, names, tables
from collint.interpret.aliases import mutate
from collint.interpret.arithmetic import binary, elementwise
from collint.interpret.branches import branch
from collint.interpret.calls import Call, call_method
from collint.interpret.cancellation import without_cancelled_terms
from collint.interpret.comparisons import compare
from collint.interpret.frame import BASE, Frame
from collint.interpret.generators import evaluate_yield
from collint.interpret.iteration import consume, has_method
from collint.interpret.loop_statements import evaluate_comprehension
from collint.interpret.narrowing import narrow
from collint.interpret.odd_batches import with_odd_samples, with_odd_sizes
from collint.interpret.outside import as_world_size, guessed, is_opaque
from collint.interpret.references import Closure
from collint.interpret.short_circuits import READERS, stop_early
from collint.interpret.special_methods import AS_TEXT, OPERATORS, ORDERS, special
from collint.interpret.subscripts import item_of, make_slice
from collint.interpret.texts import joined_text
from collint.interpret.truth import (
    combined,
    flag_of,
    right_of,
    shields_its_right,
    test_of,
    truth,
    truth_as,
)
from collint.interpret.worked_out import as_option

_ALIASES = frozenset({n.Name, n.Attribute, n.Subscript, n.Walrus})
_LOOK_UPS = ("getattr", "get")
_KINDS = {"tuple": v.TUPLE, "list": v.LIST, "set": v.LIST}


def held(frame: Frame, node: n.Expression) -> Value:
    """A value that is about to be stored. It is an alias only if the source names it.

    A tensor's methods that work in place, as `div_` does, return the tensor itself, and so does a
    look-up that is spelt as a call.
    """
    value = frame.evaluate(node)
    if type(node) in _ALIASES:
        return value
    if value.kind in v.TENSORS and ((name := last_name(node))[-1:] == "_" or name in _LOOK_UPS):
        return value
    return as_option(frame, node, value).fresh()


def evaluate_call(frame: Frame, node: n.Call, *, is_statement: bool = False) -> Value:
    site, function = frame.site(node.at), node.function
    if type(function) is n.Attribute:
        owner = frame.evaluate(function.value)
        callee, name = frame.attribute(owner, function.name, site, is_called=True), function.name
    else:
        callee, name = frame.evaluate(function), last_name(function) or "it"
    call = Call(frame, site, name, node=node, is_statement=is_statement)
    for argument in node.arguments:
        if type(argument) is n.Starred:
            _spread(call, consume(frame, frame.evaluate(argument.value), site))
        elif call.more_args is None:
            mark = len(frame.effects)
            call.args.append(held(frame, argument))
            if name in READERS and len(call.args) == 1:
                stop_early(frame, node, mark)
        else:
            call.more_args = join(call.more_args, frame.evaluate(argument))
    for keyword, argument in node.keywords:
        if keyword is None:
            spread_keywords(call, frame.evaluate(argument))
        else:
            call.keywords[keyword] = held(frame, argument)
    return call.run(callee) if frame.alive else v.PLAIN


def _spread(call: Call, value: Value) -> None:
    items = value.exact_items
    if items is not None and call.more_args is None:
        call.args += items
    else:
        call.more_args = join_all(filter(None, (call.more_args, containers.element(value))))
        call.more_count = value.extent.as_seen().length


def spread_keywords(call: Call, value: Value) -> None:
    call.keywords.update((str(name), item) for name, item in value.entries or ())
    if value.kind != v.DICT or value.elem is not None or value.entries is None:
        rest = value._replace(entries=None)
        call.more_keywords = join(call.more_keywords, rest) if call.more_keywords else rest


def _attribute(frame: Frame, node: n.Attribute) -> Value:
    whole = node.value
    owner = (
        _subscript(frame, whole, is_read=True)
        if type(whole) is n.Subscript
        else frame.evaluate(whole)
    )
    return frame.attribute(owner, node.name, frame.site(node.at))


def _subscript(frame: Frame, node: n.Subscript, *, is_read: bool = False) -> Value:
    """Code that only reads a field of an item expects it to be there, and no default to be made."""
    owner, key = frame.evaluate(node.value), frame.evaluate(node.key)
    owner = owner.without("defaulting") if is_read else owner
    if key.content.varies and key.kind <= v.TENSOR and owner.kind in (v.ANY, v.TENSOR):
        key = _perhaps_a_mask(frame, node.key, key)
    return get_item(frame, owner, key, frame.site(node.at))


def _perhaps_a_mask(frame: Frame, node: n.Expression, key: Value) -> Value:
    """An index that is spelt as a comparison, or is named like a mask."""
    if type(node) is n.Compare:
        return Value(key.content, v.MASK)
    name = last_name(node)
    if isinstance(node, n.Subscript) and isinstance(node.key, n.Const):
        name = str(node.key.value)
    if name.endswith(tuple(frame.machine.program.specs.listed["@mask-names"])):
        return Value(key.content.assuming(f"`{name}` is a mask"), v.MASK)
    return key


def get_item(frame: Frame, owner: Value, key: Value, site: Site) -> Value:
    for ref in owner.refs:
        if isinstance(ref, Class) or (isinstance(ref, External) and _is_generic(ref)):
            return owner
        if isinstance(ref, External | Group):
            return call_method(frame, owner, "__getitem__", site, key)
    known = [obj for obj in owner.objects if obj.cls is not None]
    if known and all(has_method(frame, obj, "__getitem__") for obj in known):
        return call_method(frame, owner._replace(refs=tuple(known)), "__getitem__", site, key)
    objects, name = owner.objects, key.constant
    owner = join_all(filter(None, (frame.load((obj, BASE)) for obj in known))) or owner
    is_field = isinstance(name, str) and owner.entry(name) is None and len(objects) == 1
    if is_field and (stored := frame.load((objects[0], str(name)))) is not None:
        return stored
    if "raw" in owner.notes:
        listed = frame.machine.program.specs.listed
        is_read = not owner.extent.inner.varies
        if name in listed["@progress-names"] and is_read and owner.entry(name) is None:
            doubt = "this may be a checkpoint's count of steps"
            return Value(v.contents(owner).doubted(site, doubt))
        if name in listed["@setting-names"]:
            return v.EXTERNAL.fresh()
    if "defaulting" in owner.notes and owner.elem and name is not OTHER:
        item = owner.entry(name)
        if item is None or "absent" in item.notes:  # To look a key up adds it.
            either = merger(Test(site, (item or v.PLAIN).choice))
            item = either.values(containers.present(item or owner.elem), owner.elem).fresh()
            mutate(frame, owner, tables.with_entry(owner, key, item, site))
        return item
    item = item_of(frame, owner, key, site)
    if "defaulting" in owner.notes and (name is OTHER or v.contents(key).varies):
        mutate(frame, owner, tables.with_key(owner, key, site))
    return guessed(frame, item, name, site) if isinstance(name, str) and is_opaque(item) else item


def _is_generic(symbol: External) -> bool:
    """A class, which takes type arguments."""
    return symbol.spec is not None and not symbol.spec.attribute and bool(symbol.spec.object)


def _slice(frame: Frame, node: n.Slice) -> Value:
    bounds = (node.start, node.stop, node.step)
    start, stop, step = (v.NONE if each is None else frame.evaluate(each) for each in bounds)
    return make_slice(start, stop, step)


def _binary(frame: Frame, node: n.Binary) -> Value:
    left, right = frame.evaluate(node.left), frame.evaluate(node.right)
    site = frame.site(node.at)
    if left.refs and (name := OPERATORS.get(node.operator)):
        return special(frame, left, (name,), site, right) or binary(
            node.operator, left, right, site
        )
    result = binary(node.operator, left, right, site)
    if result.graph.modules and node.operator in ("+", "-") and result.content.varies:
        return without_cancelled_terms(frame, node, result)
    return result


def _unary(frame: Frame, node: n.Unary) -> Value:
    operand = frame.evaluate(node.operand)
    if node.operator == "-" and operand.kind not in v.TENSORS:
        return binary("-", v.literal(0), operand, frame.site(0))
    return elementwise((operand,), v.MASK if node.operator == "~" else operand.kind)


def _not(frame: Frame, node: n.Not) -> Value:
    at = getattr(node.operand, "at", 0)
    return flag_of(test_of(frame, node.operand, frame.site(at)).negated())


def _bool_op(frame: Frame, node: n.BoolOp) -> Value:
    site, left = frame.site(node.at), frame.evaluate(node.left)
    test = truth_as(frame, node.left, left, site)
    if test.outcome is not None:
        return frame.evaluate(node.right) if test.outcome == node.is_and else left
    values = []
    right_of(frame, node, test, lambda: values.append(frame.evaluate(node.right)))
    right = values[0]
    is_flag = left.kind in (v.NUMBER, v.MASK) or isinstance(
        node.right, n.Compare | n.Not | n.BoolOp
    )
    has_default = not node.is_and and type(right.constant) is int  # As in `rank or 0`.
    if (
        not has_default
        and (is_flag or (node.is_and and right.kind == v.NUMBER))
        and right.kind < v.TUPLE
        and not (right.refs and not right.literals)
    ):
        other, shields = truth_as(frame, node.right, right, site), shields_its_right(node)
        return flag_of(combined(test, other, is_and=node.is_and, shields=shields))
    if node.is_and:
        return merger(test).values(right, left)
    literals = tuple(each for each in left.literals if each is not None)
    return merger(test).values(left._replace(literals=literals, choice=UNIFORM), right)


def _compare(frame: Frame, node: n.Compare) -> Value:
    left, right = frame.evaluate(node.left), frame.evaluate(node.right)
    site = frame.site(node.at)
    if node.operator[-2:] == "in" and (held := special(frame, right, ("contains",), site, left)):
        test = truth(frame, held, site)
        return flag_of(test if node.operator == "in" else test.negated())
    if left.refs and (name := ORDERS.get(node.operator)):
        own = special(frame, left, (name,), site, right)
        if own is not None:
            return own
    if right.constant in (1, 2):
        left = as_world_size(frame, left, last_name(node.left))
    elif right.is_none:
        left = with_odd_samples(frame, left, site)
    flag = compare(node.operator, left, right, site)
    is_of_the_last = type(node.right) is n.Subscript and node.right.key == n.Const(-1)
    if is_of_the_last and node.operator in ("is", "is not") and not flag.content.varies:
        return flag._replace(condition=Condition(final=node.operator == "is"))
    return with_odd_sizes(frame, node, right, flag)


def _conditional(frame: Frame, node: n.Conditional) -> Value:
    def arm(side: n.Expression, *, holds: bool) -> Value:
        narrow(frame, node.test, holds=holds)
        return frame.evaluate(side)

    test = test_of(frame, node.test, frame.site(node.at))
    return (
        branch(
            frame, test, lambda: arm(node.body, holds=True), lambda: arm(node.orelse, holds=False)
        )
        or v.PLAIN
    )


def _display(frame: Frame, node: n.Display) -> Value:
    site, kind = frame.site(node.at), _KINDS[node.kind]
    if any(type(each) is n.Starred for each in node.elements):
        result = v.sequence((), kind)
        for each in node.elements:
            if type(each) is n.Starred:
                part = containers.as_list(consume(frame, frame.evaluate(each.value), site))
            else:
                part = v.sequence([held(frame, each)])
            result = containers.concatenated(result, part, site)
    else:
        result = v.sequence([held(frame, each) for each in node.elements], kind)
    if len(result.items or ()) > MAX_ITEMS:
        result = containers.loosened(result)
    if node.kind != "set":
        return result
    members = tables.as_set(result, site)
    return members._replace(extent=members.extent._replace(sample=result.extent.sample))


def _dict_display(frame: Frame, node: n.DictDisplay) -> Value:
    result, site = v.mapping(()), frame.site(node.at)
    for key, value in node.pairs:
        if key is None:
            result = tables.overlaid(result, frame.evaluate(value), site)
        else:
            result = tables.with_entry(result, frame.evaluate(key), held(frame, value), site)
    return result._replace(extent=result.extent._replace(additions=0))


def _lambda(frame: Frame, node: n.Lambda) -> Value:
    return v.reference(Closure(frame.module.functions[node.function], frame.scope or frame.closure))


def _walrus(frame: Frame, node: n.Walrus) -> Value:
    value = held(frame, node.value)
    names.store(frame, node.name, value)
    return value


def _text(frame: Frame, node: n.Text) -> Value:
    values = map(frame.evaluate, node.parts)
    parts = tuple(special(frame, each, AS_TEXT, frame.site(0)) or each for each in values)
    return joined_text(parts) if parts else v.PLAIN


EVALUATORS: dict[type, Callable[[Frame, Any], Value]] = {
    n.Const: lambda frame, node: v.literal(node.value),
    n.Name: lambda frame, node: names.load(frame, node.name),
    n.Attribute: _attribute,
    n.Subscript: _subscript,
    n.Slice: _slice,
    n.Starred: lambda frame, node: frame.evaluate(node.value),
    n.Call: evaluate_call,
    n.Binary: _binary,
    n.Unary: _unary,
    n.Not: _not,
    n.BoolOp: _bool_op,
    n.Compare: _compare,
    n.Conditional: _conditional,
    n.Display: _display,
    n.DictDisplay: _dict_display,
    n.Comprehension: evaluate_comprehension,
    n.Lambda: _lambda,
    n.Walrus: _walrus,
    n.Yield: evaluate_yield,
    n.Text: _text,
}
