"""Lists, dicts and sets: their constructors and methods."""

from __future__ import annotations

from collections.abc import Callable

from collint.domain import samples, variation
from collint.domain import values as v
from collint.domain.constants import OTHER
from collint.domain.extent import EMPTY, SOME, Extent
from collint.domain.join import join
from collint.domain.leaves import doubted
from collint.domain.merging import Test
from collint.domain.splitting import Split
from collint.domain.values import Value
from collint.domain.variation import UNIFORM, UNKNOWN
from collint.frontend import nodes as n
from collint.interpret import containers, tables
from collint.interpret.aliases import mutate
from collint.interpret.assignments import hold, set_attribute
from collint.interpret.calls import Call
from collint.interpret.comparisons import may_lack
from collint.interpret.doubts import doubt_fields
from collint.interpret.expressions import get_item
from collint.interpret.iteration import consume
from collint.interpret.outside import is_opaque, optional_input
from collint.interpret.overrides import override_fields, override_globals
from collint.interpret.references import Record
from collint.interpret.subscripts import picked
from collint.interpret.unknown_calls import call_unknown, feed
from collint.libraries.python.iterators import in_order
from collint.libraries.python.running_out import has_ended
from collint.libraries.registry import handler


def _change(call: Call, new: Value) -> Value:
    mutate(call.frame, call.subject, new)
    for obj in call.subject.objects:
        hold(obj, new._replace(refs=()))
    return v.NONE


def _is_unknown_object(value: Value) -> bool:
    return value.kind == v.ANY and bool(value.refs)


@handler
def do_append(call: Call) -> Value:
    owner = call.subject
    if _is_unknown_object(owner) and owner.elem is None:
        owner = owner._replace(elem=containers.part_of(owner))

    def grow(old: Value) -> Value:
        grown = containers.appended(old, call.args[-1] if call.args else v.PLAIN)
        return containers.loosened(grown) if call.name != "append" else grown

    _change_some_entry(call, grow)
    return _change(call, grow(owner))


def _change_some_entry(call: Call, change: Callable[[Value], Value]) -> None:
    """The list in `table[key].append(x)` may stand for several, none of which is known to be it."""
    match call.node:
        case n.Call(n.Attribute(n.Subscript(n.Name() | n.Attribute(n.Name()) as source, key))):
            if call.subject.kind != v.LIST or isinstance(key, n.Const):
                return
        case _:
            return
    frame, found, length = call.frame, [], call.subject.extent.length
    frame.capture(lambda: found.append(frame.evaluate(source)))
    table = found[0]
    if length.varies:  # Local data picks the bin, so it decides how full each one gets.
        if length.cause == "data" and table.elem and table.elem.kind == v.LIST:
            bins = containers.loosened(change(call.subject))
            mutate(frame, table, table._replace(elem=bins._replace(extent=Extent(length))))
        return
    if table.kind != v.DICT or not table.entries or any(x is call.subject for x in table.parts()):
        return

    def perhaps(old: Value) -> Value:
        new = doubted(change(old), call.site, "which key this adds to is not known")
        return join(old, new) if old.kind == v.LIST else old

    entries = tuple((name, perhaps(each)) for name, each in table.entries)
    mutate(frame, table, table._replace(entries=entries, elem=table.elem and perhaps(table.elem)))


@handler
def do_add(call: Call) -> Value:
    owner = call.subject
    if owner.kind != v.SET:
        return v.derived(call.operands, owner.kind if owner.kind in v.TENSORS else v.ANY)
    return _change(call, _with_members(call, owner, v.sequence([call.at(0)])))


def _with_members(call: Call, owner: Value, more: Value) -> Value:
    members = tables.united(owner, more, call.site)
    return members._replace(extent=members.extent._replace(additions=owner.extent.additions + 1))


@handler
def do_extend(call: Call) -> Value:
    more = containers.as_list(consume(call.frame, call.at(0), call.site))

    def grow(old: Value) -> Value:
        grown = containers.concatenated(old, more, call.site)
        return grown._replace(refs=old.refs, literals=old.literals)

    _change_some_entry(call, grow)
    return _change(call, grow(call.subject))


@handler
def do_update(call: Call) -> Value:
    owner = call.subject
    if owner.kind == v.SET:
        return _change(call, _with_members(call, owner, call.at(0)))
    if "counting" in owner.notes and call.at(0).kind in (*v.SEQUENCES, v.SET):
        return _change(call, _counted(call, owner))
    if owner.kind == v.DICT:
        return _change(call, tables.overlaid(owner, _dict_of(call), call.site))
    override_fields(call.frame, owner)
    for obj in owner.objects:
        if obj.name == "globals" and obj.parent is None:
            override_globals(call.frame)
        elif obj.name == "__dict__" and obj.parent is not None:
            _set_fields(call, v.reference(obj.parent), _dict_of(call))
    feed(call, owner)
    return v.NONE


def _set_fields(call: Call, owner: Value, fields: Value) -> None:
    """Literals are left out: an object that is filled in bulk can be filled again out of sight."""
    if fields.elem is not None and fields.elem.content.traits & variation.SYNCED:
        doubt_fields(call.frame, owner, call.site)
    for name, value in fields.entries or ():
        is_telling = value.content.varies or value.extent.length.varies or value.sharding
        if isinstance(name, str) and (is_telling or (value.refs and not value.literals)):
            set_attribute(call.frame, owner, name, value)


@handler
def do_union(call: Call) -> Value:
    result = call.subject
    for other in (*call.args, *filter(None, [call.more_args])):
        result = _with_members(call, result, other)
    return result


@handler
def do_position(call: Call) -> Value:
    """A rank's place among the members of its group is also that of a rank in each other group."""
    content = v.derived(call.operands).content
    if content.varies and call.at(0).content.cause == "rank":
        content = content._replace(shared=content.shared | {"group:across"})
    return Value(content, v.NUMBER)


@handler
def do_sort(call: Call) -> Value:
    if call.subject.kind != v.LIST:
        return v.derived(call.operands)
    return _change(call, in_order(call, call.subject))


@handler
def do_clear(call: Call) -> Value:
    owner = call.subject
    if owner.kind < v.LIST:
        return v.NONE
    empty = v.mapping(()) if owner.kind == v.DICT else v.sequence((), owner.kind)
    return _change(
        call,
        empty._replace(elem=owner.elem if "defaulting" in owner.notes else None, notes=owner.notes),
    )


@handler
def do_remove(call: Call) -> Value:
    owner = call.subject
    if owner.kind < v.LIST:
        return v.NONE
    extent = owner.extent.grown(None)._replace(has_items=False)
    return _change(call, containers.loosened(owner)._replace(extent=extent))


@handler
def do_items(call: Call) -> Value:
    owner = call.subject
    if owner.kind != v.DICT and owner.content.varies:
        owner = owner._replace(extent=SOME)  # A batch has the same keys on every rank.
    pairs = containers.pairs_of(owner)
    if owner.kind != v.DICT and owner.refs:
        pairs = pairs._replace(refs=owner.refs, kind=v.STREAM)
    if call.name == "items":
        return pairs

    def pick(pair: Value) -> Value:
        assert pair.items is not None
        part = pair.items[call.name == "values"]
        return part._replace(choice=pair.choice).noted("absent") if "absent" in pair.notes else part

    if pairs.items is not None:
        return pairs._replace(items=tuple(map(pick, pairs.items)))
    return pairs._replace(elem=pick(containers.element(pairs)))


@handler
def do_get(call: Call) -> Value:
    """`get`, `pop` and `setdefault`."""
    owner = call.subject
    if call.name == "pop" and call.is_statement and not call.args and is_opaque(owner):
        listed = containers.as_list(owner)._replace(refs=owner.refs)
        return _change(call, listed._replace(extent=listed.extent.grown(None)))
    if owner.kind in v.SEQUENCES or owner.kind == v.SET or not call.args:
        if call.name == "get" or owner.kind < v.TUPLE:
            return call_unknown(call.with_args(call.args), owner)
        if owner.extent.length.varies:
            call.frame.may_raise(frozenset({"IndexError"}), has_ended(call, owner), call.site)
        do_remove(call)
        return containers.element(owner)
    key, default = call.args[0], call.get("default", 1) or v.NONE
    found = _look_up(call, owner, key, default)
    if call.name == "setdefault" and default.extent.sample == 0 and key.content.cause == "data":
        found = picked(default, owner, key, call.site)  # It is a bin, as a defaultdict's is.
    if call.name == "setdefault" and owner.kind == v.DICT:
        _change(call, tables.with_entry(owner, key, found, call.site))
    elif call.name == "pop" and owner.entry(key.constant) is not None:  # type: ignore[arg-type]
        entries = tuple(each for each in owner.entries or () if each[0] != key.constant)
        extent = owner.extent._replace(sample=None, has_items=False)
        if owner.elem is None and not any("absent" in item.notes for _, item in entries):
            extent = extent._replace(length=extent.length.doubted(call.site, "this evens it out"))
        _change(call, owner._replace(entries=entries, extent=extent))
    return found


def _look_up(call: Call, owner: Value, key: Value, default: Value) -> Value:
    name = key.constant
    entry = None if name is OTHER else owner.entry(name)
    if entry is not None and "absent" not in entry.notes:
        return entry
    owner = owner.without("defaulting")  # `get` adds no key.
    is_closed = owner.kind == v.DICT and owner.elem is None and owner.entries is not None
    is_closed = is_closed and "raw" not in owner.notes and not owner.may_be_unseen
    if entry is None and is_closed and (name is not OTHER or not owner.entries):
        return default
    item = get_item(call.frame, owner, key, call.site)
    if entry is None and call.name == "get" and isinstance(name, str) and item.kind == v.TENSOR:
        item = item._replace(kind=v.ANY)  # That the others are tensors says little of this one.
    presence = UNIFORM
    if entry is not None:
        presence = entry.choice
    elif is_closed:
        presence = key.content
    elif "raw" in owner.notes and isinstance(name, str) and default.is_none:
        presence = may_lack(owner, call.site)
    elif (
        isinstance(name, str)
        and name in call.frame.machine.program.specs.listed["@optional-inputs"]
    ):
        return optional_input(call.frame, item, name, call.site)
    elif isinstance(name, str) and default.is_none and owner.extent.length.varies:
        presence = owner.extent.length.doubted(call.site, "only some ranks may have this key")
    if presence.level >= UNKNOWN:
        keys = dict(owner.entries or ())
        ranks = samples.true_ranks(samples.apply(lambda each: each in keys, key.sample))
        return Split(Test(call.site, presence, ranks=ranks)).values(item, default)
    if is_opaque(item) and default.kind < v.TUPLE and not default.content.varies:
        return item
    if isinstance(name, str) and entry is None and item.content.varies and not default.is_none:
        item = item._replace(content=item.content.doubted(call.site, "the key may not be there"))
    return join(item, default)


@handler
def do_set(call: Call) -> Value:
    if not call.args:
        return v.many(None, EMPTY, v.SET)
    return tables.as_set(consume(call.frame, call.args[0], call.site), call.site)


@handler
def do_dict(call: Call) -> Value:
    return _dict_of(call)


def _dict_of(call: Call) -> Value:
    result = v.mapping(())
    if call.args:
        source = consume(call.frame, call.args[0], call.site)
        is_pairs = source.kind >= v.TUPLE and source.kind != v.DICT
        result = _from_pairs(call, source) if is_pairs else tables.updated(result, source)
    if call.more_keywords is not None:
        result = tables.overlaid(result, call.more_keywords, call.site)
    return tables.updated(result, v.mapping(call.keywords.items()))


def _from_pairs(call: Call, source: Value) -> Value:
    result, exact = v.mapping(()), source.exact_items
    for pair in exact or [containers.element(source)]:
        key, item = (
            pair.items if pair.items and len(pair.items) == 2 else (containers.element(pair),) * 2
        )
        result = tables.with_entry(result, key, item, call.site)
    if exact is not None:
        return result
    length = variation.join(result.extent.length, containers.keyed(source.extent.length))
    return result._replace(extent=Extent(length, order=source.extent.order))


@handler
def do_fromkeys(call: Call) -> Value:
    keys = containers.as_list(consume(call.frame, call.at(0), call.site))
    item = call.get("value", 1) or v.NONE
    pairs = tuple(v.sequence((key, item)) for key in keys.exact_items or [containers.element(keys)])
    return _from_pairs(
        call, keys._replace(items=pairs) if keys.exact_items else v.many(pairs[0], keys.extent)
    )


@handler
def do_defaultdict(call: Call) -> Value:
    item = call.invoke(call.args[0]) if call.args else v.PLAIN
    return v.mapping(())._replace(elem=item.fresh(), extent=SOME).noted("defaulting")


@handler
def do_counter(call: Call) -> Value:
    empty = v.mapping(())._replace(elem=v.FLAG, extent=SOME).noted("defaulting").noted("counting")
    return _counted(call, empty) if call.args else empty


def _counted(call: Call, counter: Value) -> Value:
    key = containers.element(consume(call.frame, call.args[0], call.site))
    return tables.with_entry(counter, key, Value(v.contents(key), v.NUMBER), call.site)


@handler
def do_namedtuple(call: Call) -> Value:
    spelt = call.get("field_names", 1) or v.PLAIN
    words = [str((each.items or [each])[0].constant) for each in spelt.items or [spelt]]
    return v.reference(Record(tuple(" ".join(words).replace(",", " ").split())))


@handler
def do_make_record(call: Call) -> Value:
    items = call.at(0).exact_items
    return call.invoke(call.subject, *items) if items else v.derived(call.args)


@handler
def do_record_entries(call: Call) -> Value:
    record = call.subject
    for ref in record.refs:
        if isinstance(ref, Record) and record.items:
            return v.mapping(zip(ref.names, record.items, strict=False))
    return call_unknown(call.with_args(()), record)
