"""The constructors and methods of lists, dicts and sets."""

from __future__ import annotations

from collections.abc import Callable

from collint.analysis.domain import containers
from collint.analysis.domain import facets as f
from collint.analysis.domain.containers import any_key, any_value, element, sequence
from collint.analysis.domain.merging import settle
from collint.analysis.domain.values import NO_CONST, NONE, PLAIN, Value, derived
from collint.analysis.interpreter.call import Call
from collint.analysis.interpreter.calls import unmodelled
from collint.analysis.interpreter.places import as_set, mutate, set_item
from collint.analysis.interpreter.subscripts import indexed
from collint.analysis.library.builtins import callback, first, in_order, source
from collint.analysis.program.models import Model


def _receiver(call: Call) -> Value:
    return call.receiver or PLAIN


def _change(call: Call, change: Callable[[Value], Value]) -> Value:
    mutate(call.frame, call.receiver_node, change)
    return NONE


def do_set(call: Call, model: Model) -> Value:
    return as_set(call.frame, source(call), call.line) if call.args else Value(f.SET)


def do_dict(call: Call, model: Model) -> Value:
    return _updated(call, Value(f.DICT, entries={}))


def _updated(call: Call, owner: Value) -> Value:
    for value in call.args[:1]:
        if value.flags & (f.LIST | f.STREAM):
            pair = element(value)
            key, item = containers.item(pair, 0).without_const(), containers.item(pair, 1)
            owner = set_item(call.frame, owner, key, item, call.line)
            owner = owner.plus(value.flags & (f.LENGTH | f.ORDER), owner.why or value.why)
        else:
            owner = containers.merged(owner, value)
    if call.more_keywords is not None:
        owner = containers.merged(owner, call.more_keywords)
    return containers.merged(owner, Value(f.DICT, entries=call.keywords))


def do_defaultdict(call: Call, model: Model) -> Value:
    elem = callback(call, first(call)).without_const() if call.args else None
    return Value(f.DICT | f.DEFAULTING, elem=elem, entries={})


def do_counter(call: Call, model: Model) -> Value:
    empty = Value(f.DICT | f.DEFAULTING, entries={})
    if not call.args:
        return empty
    items = source(call)
    return set_item(call.frame, empty, element(items), containers.count(items), call.line)


def do_namespace(call: Call, model: Model) -> Value:
    entries = {f".{name}": value.without_const() for name, value in call.keywords.items()}
    return Value(0, entries=entries)


def do_append(call: Call, model: Model) -> Value:
    item = call.args[-1] if call.args else None
    return _change(call, lambda owner: containers.inserted(owner, item))


def do_add(call: Call, model: Model) -> Value:
    if not _receiver(call).flags & f.SET:
        return unmodelled(call, call.receiver, is_pure=True)
    return _change(call, lambda owner: _grown_set(call, containers.inserted(owner, first(call))))


def _grown_set(call: Call, members: Value) -> Value:
    result = as_set(call.frame, members, call.line).copy()
    result.grown = members.grown
    return result


def do_extend(call: Call, model: Model) -> Value:
    more = source(call)
    return _change(call, lambda owner: containers.extended(owner, more))


def do_update(call: Call, model: Model) -> Value:
    flags = _receiver(call).flags
    if flags & f.SET:
        more = source(call)
        return _change(call, lambda owner: _grown_set(call, containers.extended(owner, more)))
    return _change(call, lambda owner: _updated(call, owner)) if flags & f.DICT else NONE


def do_union(call: Call, model: Model) -> Value:
    if not _receiver(call).flags & f.SET:
        return unmodelled(call, call.receiver, is_pure=True)
    return _grown_set(call, containers.extended(_receiver(call), source(call)))


def do_sort(call: Call, model: Model) -> Value:
    if not _receiver(call).flags & f.LIST:
        return unmodelled(call, call.receiver, is_pure=True)
    return _change(call, lambda owner: in_order(call, owner))


def do_clear(call: Call, model: Model) -> Value:
    return _change(call, lambda owner: owner.minus(f.LENGTH))


def do_items(call: Call, model: Model) -> Value:
    owner = _receiver(call)
    key, value = any_key(owner), any_value(owner)
    item = {"keys": key, "values": value}.get(call.name) or Value(f.LIST, items=(key, value))
    extent = owner if owner.flags & f.DICT else owner.minus(f.EXTENT)
    return sequence(f.LIST | f.KEYED, extent, item)


def do_get(call: Call, model: Model) -> Value:
    """`get`, `pop` and `setdefault`."""
    owner = _receiver(call)
    if not call.args or owner.flags & f.LIST:
        return any_value(owner)
    key = call.args[0]
    default = call.args[1] if len(call.args) > 1 else call.keywords.get("default")
    if call.name == "setdefault" and default is not None and owner.entry(key.const) is None:
        _change(call, lambda old: set_item(call.frame, old, key, default, call.line))
    found = indexed(call.frame, owner, key, call.line)
    entry = owner.entry(key.const)
    if default is None and call.name == "pop":
        return found
    if entry is not None and not entry.flags & f.ABSENT:
        return found
    is_complete = owner.elem is None and owner.flags & (f.DICT | f.UNKNOWN) == f.DICT
    if entry is None and is_complete and key.const is not NO_CONST and default is not None:
        return default.without_const().plus(f.NULLABLE)
    found = settle(found.without_const(), default or NONE)
    if entry is None and not (owner.flags & f.RAW and type(key.const) is str):
        return found
    why = entry.why if entry else call.why("only some samples have this key", owner.why)
    if default is None or default.const is None:
        return found.plus(f.NONE, why)
    cause = containers.structure_cause(entry or owner)
    return found.plus(cause, why) if found.flags & f.SCALAR else found


def do_text(call: Call, model: Model) -> Value:
    """A string method, whose result is as varied as the strings that go in."""
    parts = [part for part in (call.receiver, *call.values()) if part is not None]
    if any(part.flags & f.MAYBE_KEY for part in parts):
        return Value(model.facets)
    result = derived(*parts, kind=model.facets).minus(f.GRAD)
    if call.name in ("startswith", "endswith") and result.flags & f.VARYING == f.RANK:
        return Value(model.facets)  # A path has the rank in its middle, not as scheme or suffix.
    return result


def do_replace(call: Call, model: Model) -> Value:
    result = first(call)
    for name, value in call.keywords.items():
        result = result.with_entry(f".{name}", value.without_const())
    return result


def do_fromkeys(call: Call, model: Model) -> Value:
    keys, value = source(call), call.args[1] if len(call.args) > 1 else PLAIN
    owner = sequence(f.DICT, keys, None)
    return set_item(call.frame, owner, element(keys).without_const(), value, call.line)


def do_groupby(call: Call, model: Model) -> Value:
    items = source(call)
    item = element(items)
    groups = sequence(f.STREAM, items, Value(f.LIST, items=(derived(item), items)))
    if not item.flags & f.DATA or groups.flags & (f.LENGTH | f.ENDLESS):
        return groups
    why = call.why("this rank's own data decides how many groups there are", item.why)
    return groups.minus(f.EVEN).plus(f.LENGTH, why)
