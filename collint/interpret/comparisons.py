"""Comparisons, and what they tell about ranks and about the configuration."""

from __future__ import annotations

import re

from collint.domain import samples, variation
from collint.domain import values as v
from collint.domain.constants import OTHER, closed
from collint.domain.guards import NO_CONDITION, Condition, condition_on
from collint.domain.patterns import may_spell
from collint.domain.samples import RANKS
from collint.domain.values import Value
from collint.domain.variation import (
    COUNT,
    GIVEN,
    IMPLIED,
    LEAST,
    MOST,
    MULTIPLE,
    OUTPUT,
    PASS,
    PLURAL,
    RAGGED,
    SIZED,
    SYNCED,
    TOKEN,
    UNIFORM,
    Variation,
)
from collint.domain.witness import Site
from collint.frontend.normal_form import MIRRORED
from collint.index.symbols import Class, External, Function
from collint.interpret import containers
from collint.interpret.arithmetic import elementwise, gap_of, is_a_count, sample_of

_OPPOSITE = {"!=": "==", "is not": "is", "not in": "in"}
_OF_NOTHING = {("==", 0), ("<=", 0), ("<", 1)}
_ENDS = ("length", "last-index")


def boolean(outcome: bool, traits: int = 0) -> Value:
    """Of the `traits` of what settles it, it keeps only whether that is the number of ranks."""
    flag = v.TRUE if outcome else v.FALSE
    return flag._replace(content=UNIFORM.plus(PLURAL)) if traits & PLURAL else flag


def negated(flag: Value) -> Value:
    if flag.constant is not OTHER:
        return boolean(not flag.constant, flag.content.traits)
    sample = samples.apply(lambda each: int(not each), flag.sample)
    return flag._replace(sample=sample, condition=flag.condition.negated())


def setting_of(value: Value) -> str:
    """The name of the option that a value is, if it is one."""
    if (external := foreign_setting(value)) is not None:
        return external.name
    objects = value.objects
    if not objects or objects[0].is_built or value.content.varies:
        return ""
    name = objects[0].setting
    for other in objects[1:]:  # One of a default config stands beside that of the given one.
        if other.is_built or other.setting != name:
            return ""
    return name


def foreign_setting(value: Value) -> External | None:
    """A library's name that no spec describes can hold anything, as `FLAGS.resume` does."""
    ref = value.refs[0] if len(value.refs) == 1 and not value.literals else None
    return ref if type(ref) is External and ref.spec is None and "." in ref.name else None


def compare(symbol: str, a: Value, b: Value, site: Site) -> Value:
    if symbol in _OPPOSITE:
        return negated(compare(_OPPOSITE[symbol], a, b, site))
    if symbol == "in":
        return of_a_word(_among_members(a, _contains(b, a, site)), b, "contains", a)
    if b.is_none or a.is_none:
        return _is_none(a if b.is_none else b)
    if symbol == "==" and b.kind >= v.TUPLE and b.extent.sample == 0 and a.kind == b.kind:
        return compare(symbol, containers.length_of(a), v.literal(0), site)
    if (
        symbol == "is"
        and b.refs
        and (a.choice.level >= variation.UNKNOWN or a.content.cause == "data")
    ):
        return Value(a.choice, v.NUMBER)  # A sentinel is told from an item whatever that holds.
    if symbol == "is" and all(each.content.varies or each.kind in v.TENSORS for each in (a, b)):
        return v.FLAG  # Whether two names stand for one tensor is up to the caller.
    symbol = "==" if symbol == "is" else symbol
    if (
        a.constant is not OTHER
        or ("size" in a.notes and b.constant is OTHER)
        or ("rank" in b.notes and "rank" not in a.notes)
    ):
        symbol, a, b = MIRRORED[symbol], b, a
    if "size" in a.notes and b.constant is OTHER and "rank" in b.notes:
        symbol, a, b = MIRRORED[symbol], b, a
    if (outcome := _decided(symbol, a, b)) is not None:
        return boolean(outcome, PLURAL if "world" in a.notes and b.constant in (1, 2) else 0)
    is_output = a.content.traits & (OUTPUT | TOKEN | IMPLIED) == OUTPUT and a.kind != v.TEXT
    if is_output and isinstance(b.constant, str):
        missing = "this may be the name of one of a model's outputs"
        return Value(a.content.doubted(site, missing), v.NUMBER)
    if symbol == "==" and _holds_data(a) and b.content.traits & PASS:
        a = a._replace(content=a.content.plus(variation.MATCHED))
    if a.kind in v.TENSORS or b.kind in v.TENSORS:
        return _balancing(elementwise((a, b), v.MASK), a, b, site)
    if symbol == ">" and "rank" in a.notes and a.content.assumption and b.constant == 0:
        return v.FLAG  # Only the name says that it is a process's rank, and not an adapter's.
    if _holds_for_any_rank(symbol, a, b) or _spells_no_rank(a, b.constant):
        return v.FLAG
    if "instant" in a.notes and b.constant in (0, -1):
        return v.FLAG  # This asks whether the clock has been read, or has moved.
    content = variation.join(v.contents(a), v.contents(b))
    if "length" in a.notes and b.constant == 0 and content.varies:
        content = content.minus(variation.FITTED)  # Whether any are left evens nothing out.
    if "greatest" in b.notes and a.content.traits & PASS and not content.varies:
        content = content.minus(SYNCED)  # The shorter shares end before they get there.
    if "leader" in b.notes and "rank" in a.notes and b.content.axes:
        content = content._replace(axes=b.content.axes)  # Each group has a leader of its own.
    if "rank" in a.notes and symbol == "<" and b.sample == 0 and b.content.traits & SIZED:
        content = content.doubted(site, "there may be no remainder to hand out")
    if _asks_for_no_rank(symbol, a, b):
        content = content.doubted(site, "it may only ask whether there is a rank at all")
    if symbol == "==" and (_may_move_together(a, b) or _may_move_together(b, a)):
        content = content.doubted(site, "both sides may change together")
    if content.traits & RAGGED and b.constant == 1:
        content = content.doubted(site, "a length of one may mark a mode, such as decoding")
    if content.traits & variation.NAMED and isinstance(b.constant, str):
        can_match = re.search(r"\d", b.constant) or closed(a.literals)
        content = content.minus(variation.NAMED) if can_match else UNIFORM
    is_number = v.ANY not in (a.kind, b.kind) or v.TEXT in (a.kind, b.kind)
    flag = Value(content, v.NUMBER if is_number else v.MASK, condition=_condition(symbol, a, b))
    if content.varies:
        flag = flag._replace(sample=_table(symbol, a, b), extent=a.extent._replace(additions=0))
    return _balancing(flag, a, b, site)


def of_a_word(flag: Value, subject: Value, test: str, word: Value) -> Value:
    """A test of an option for a literal word tells something about that option."""
    is_open = flag.constant is OTHER and flag.content.level <= GIVEN
    if not (is_open and isinstance(word.constant, str) and (name := setting_of(subject))):
        return flag
    return flag._replace(condition=condition_on(name, f"{test} {word.constant!r}"))


def _holds_data(value: Value) -> bool:
    return (
        value.kind != v.NUMBER and value.content.cause == "data" and not value.content.is_positional
    )


def _holds_for_any_rank(symbol: str, a: Value, b: Value) -> bool:
    """Whether a number made from the rank is only held against a bound that no rank passes."""
    for local, bound in ((a, b), (b, a)):
        is_floor = isinstance(bound.constant, int | float) and bound.constant <= 0
        is_last = bound.sample == RANKS - 1 and bound.content.traits & SIZED
        is_ceiling = "world" in bound.notes or is_last
        if isinstance(local.sample, tuple) and (is_floor or is_ceiling):
            outcome = samples.apply(samples.OPERATORS[symbol], a.sample, b.sample)
            is_plain = not local.content.traits & variation.FOLDED and symbol != "=="
            return is_plain and local.content.cause == "rank" and isinstance(outcome, int)
    return False


def _spells_no_rank(value: Value, word: object) -> bool:
    """Whether the rank is held against a default, such as `"-1"` or `"cpu"`."""
    return "rank" in value.notes and isinstance(word, str) and not word.isdigit()


def _asks_for_no_rank(symbol: str, a: Value, b: Value) -> bool:
    """Whether a number made from the rank is tested for a negative value that none is seen with."""
    bound = b.constant
    if a.content.cause != "rank" or a.content.traits & IMPLIED or type(bound) is not int:
        return False
    return (bound < 0 or (bound == 0 and symbol in ("<", ">="))) and not _table(symbol, a, b)


def _may_move_together(a: Value, b: Value) -> bool:
    if not a.content.varies:
        return False
    if b.content.varies:
        return bool(a.content.traits & b.content.traits & COUNT) or a.kind == b.kind == v.TEXT
    return v.TEXT in (a.kind, b.kind) and b.content.level == variation.UNKNOWN


def _balancing(flag: Value, a: Value, b: Value, site: Site) -> Value:
    """A local count that is held against an agreed one is being brought into line with it."""
    for local, agreed in ((a, b), (b, a)):
        is_agreed = not agreed.content.varies and ~agreed.content.traits & (SYNCED | SIZED) == 0
        is_agreed = is_agreed or _is_fair_share(agreed.content, local)
        if is_agreed and local.content.varies and is_a_count(local):
            return flag._replace(content=gap_of(local.content, site), sample=None)
    return flag


def _is_fair_share(bound: Variation, count: Value) -> bool:
    """Whether something that is divided among the ranks stands beside a share as it was dealt."""
    is_divided = not bound.varies and bound.traits & (SIZED | MULTIPLE | PASS) == SIZED
    is_rounded = bound.traits & (MOST | LEAST) and "length" in count.notes
    return is_divided and bool(is_rounded or not count.content.traits & (IMPLIED | RAGGED | PASS))


def _decided(symbol: str, a: Value, b: Value) -> bool | None:
    function, bound = samples.OPERATORS[symbol], b.constant
    ours, theirs = closed(a.literals), closed(b.literals)
    if ours and theirs and not a.refs and not b.refs:
        try:
            outcomes = {bool(function(x, y)) for x in ours for y in theirs}
        except TypeError:
            return None
        return outcomes.pop() if len(outcomes) == 1 else None
    if symbol == "==" and len(a.refs) == len(b.refs) == 1 and not a.literals and not b.literals:
        if all(isinstance(each.refs[0], Class | Function) for each in (a, b)):
            return a.refs == b.refs
        return True if a.refs == b.refs and isinstance(a.refs[0], External) else None
    if symbol == "==" and not may_spell(a, bound):
        return False
    if "rank" in a.notes and "size" in b.notes:
        return symbol in ("<", "<=")
    if "fraction" in a.notes and isinstance(bound, int | float) and not 0 < bound < 1:
        return bool(function(0.5, bound))
    if not isinstance(bound, int):
        return None
    # The least that the number can be, and something far larger, must give the same answer.
    for note, least in (("world", 2), ("positive", 1), ("size", 1), ("rank", 0)):
        if note in a.notes and OTHER in a.literals:
            is_below = bound < least or (bound == least and symbol in ("<", ">="))
            return bool(function(least, bound)) if is_below else None
    return None


def _table(symbol: str, a: Value, b: Value) -> samples.Sample | None:
    x, y = sample_of(a), sample_of(b)
    if symbol == "==" and "rank" in a.notes and not b.content.varies and samples.is_arbitrary(y):
        y = 0  # Some one rank.
    table = samples.apply(samples.OPERATORS[symbol], x, y)
    return table if isinstance(table, tuple) else None


def _condition(symbol: str, a: Value, b: Value) -> Condition:
    for index, bound in ((a, b), (b, a)):
        is_last = bool(index.sample) and index.sample == sample_of(bound)  # Quotients are often 0.
        is_last = is_last or (symbol == "==" and bound.content.traits & COUNT != 0)
        is_last = is_last or (symbol in ("<", ">=") and _is_last_of_a_local_count(index, bound))
        if is_last and index.content.traits & PASS and not bound.content.traits & PASS:
            return Condition(final=symbol in ("==", ">=", "<="))
    if symbol == "==" and b.constant in (True, False) and a.condition is not NO_CONDITION:
        return a.condition if b.constant else a.condition.negated()
    if a.content.cause == "data" and (symbol, b.constant) in _OF_NOTHING:
        return NO_CONDITION.negated()
    if setting_of(b) and not foreign_setting(b) and (foreign_setting(a) or not setting_of(a)):
        symbol, a, b = MIRRORED[symbol], b, a
    subject, other = setting_of(a), _spelling(b)
    if not subject or not other:
        return NO_CONDITION
    if symbol in ("<=", "<"):
        return condition_on(subject, f"{'>' if symbol == '<=' else '>='} {other}").negated()
    if symbol == "==" and other == "1" and subject.endswith(("size", "degree")):
        return condition_on(subject, "> 1").negated()
    return condition_on(subject, f"{symbol} {other}")


def _is_last_of_a_local_count(index: Value, bound: Value) -> bool:
    """A length that differs has no sample, so the pass is held against the length's own name."""
    last = samples.SOME_LENGTH - ("last-index" in bound.notes)
    is_counted = bound.content.traits & COUNT and not bound.notes.isdisjoint(_ENDS)
    return bool(is_counted) and index.sample == last


def _spelling(value: Value) -> str:
    if value.constant is not OTHER:
        return repr(value.constant)
    if len(value.refs) == 1 and isinstance(value.refs[0], External):
        return repr(value.refs[0].name.rpartition(".")[2])
    return ""


def _is_none(value: Value) -> Value:
    if value.is_none:
        return v.TRUE
    is_open = (OTHER in value.literals and value.kind == v.ANY) or foreign_setting(value)
    if None not in value.literals and not is_open:
        return v.FALSE
    subject = setting_of(value)
    condition = value.condition
    if condition is NO_CONDITION and subject:
        condition = condition_on(subject)
    table = value.sample if value.choice.varies and isinstance(value.sample, tuple) else None
    return negated(Value(value.choice, v.NUMBER, sample=table, condition=condition))


def _contains(container: Value, item: Value, site: Site) -> Value:
    name = item.constant
    if isinstance(name, str) and isinstance(container.constant, str):
        return boolean(name in container.constant)
    if item.is_none and container.kind != v.DICT:
        return _holds_none(container, site)
    is_lookup = name is not OTHER and container.kind != v.TEXT and not container.items
    if is_lookup and (found := _has_key(container, name, site)):
        return found
    members = [each.constant for each in container.exact_items or ()]
    if container.kind == v.SET and container.elem and container.extent.sample is not None:
        members = list(container.elem.literals)
    if members and all(_spells_no_rank(item, each) for each in members):
        return v.FLAG
    if members and OTHER not in members:
        if not any(may_spell(item, each) for each in members):
            return v.FALSE
        if names := closed(item.literals):
            outcomes = {each in members for each in names}
            if len(outcomes) == 1 and not item.refs:
                return boolean(outcomes.pop())
        table = samples.apply(lambda each: int(each in members), item.sample)
        subject, spelt = setting_of(item), sorted(map(repr, members))
        condition = condition_on(subject, f"in {spelt}") if subject else NO_CONDITION
        if subject:
            ruled_out = (condition_on(subject, f"== {each}").if_false for each in spelt)
            condition = condition._replace(if_false=condition.if_false.union(*ruled_out))
        sample = table if isinstance(table, tuple) else None
        return Value(v.contents(item), v.NUMBER, sample=sample, condition=condition)
    spellings = [_spelling(each) for each in container.exact_items or ()]
    if spellings and all(spellings) and (subject := setting_of(item)):
        none = [condition_on(subject, f"== {each}").if_false for each in spellings]
        condition = NO_CONDITION._replace(if_false=none[0].union(*none))
        return Value(v.contents(item), v.NUMBER, condition=condition)
    if "rank" in item.notes and container.extent.sample == RANKS and container.kind == v.STREAM:
        return v.TRUE
    if container.kind == v.DICT:
        held = variation.join(container.extent.length, v.contents(containers.any_key(container)))
    else:
        held = v.contents(container)
    if item.kind == v.TEXT and container.kind == v.ANY and not item.content.varies:
        held = UNIFORM if held.level != GIVEN else held
    is_key = item.kind == container.kind == v.ANY and not item.content.varies
    if is_key and held.cause == "data" and not held.traits & TOKEN:
        held = held.doubted(site, "this may look for a key that every batch or output has")
    sought = v.contents(item)
    if item.kind in (v.ANY, v.TEXT) and sought.traits & (OUTPUT | TOKEN) == OUTPUT:
        sought = sought.doubted(site, "this may be the name of one of a model's outputs")
    both = variation.join(sought, held)
    if sought.cause == "rank" and held.varies and container.kind == v.DICT:
        both = both.doubted(site, "each rank may have stored its own key at the same moment")
    return Value(both, v.NUMBER)


def _among_members(item: Value, found: Value) -> Value:
    """Several ranks that are in a list may be all the members of a group."""
    if "rank" not in item.notes or not found.content.varies:
        return found
    is_alone = isinstance(found.sample, tuple) and sum(map(bool, found.sample)) <= 1
    return found if is_alone else found._replace(content=found.content.plus(variation.FOLDED))


def _holds_none(container: Value, site: Site) -> Value:
    """It asks whether an item is missing, whatever the others hold."""
    parts = list(container.parts())
    if container.exact_items and any(each.is_none for each in parts):
        return v.TRUE
    missing = variation.join_all(*(each.choice for each in parts))
    unsure = v.contents(container).doubted(site, "an item may be None on only some ranks")
    return Value(missing if missing.varies or container.exact_items else unsure, v.NUMBER)


def _has_key(container: Value, name: object, site: Site) -> Value | None:
    entry = next((item for key, item in container.entries or () if key == name), None)
    if entry is not None:
        return Value(entry.choice, v.NUMBER) if "absent" in entry.notes else v.TRUE
    if "raw" in container.notes and isinstance(name, str):
        return Value(may_lack(container, site), v.NUMBER)
    if container.kind == v.DICT and container.elem is None:
        # Code that was not followed may have added it, though hardly to a call's keywords.
        return v.FALSE if "keywords" in container.notes else v.FLAG
    if isinstance(name, str) and container.kind in (v.ANY, v.DICT):
        length = container.extent.length
        return Value(length if length.traits & variation.KEYS else UNIFORM, v.NUMBER)
    return None


def may_lack(sample: Value, site: Site) -> variation.Variation:
    """Whether a sample has a key that is not known to be in all of them."""
    local = v.contents(sample).through(site, "each rank looks in its own sample")
    if "stacked" in sample.notes:
        return local.doubted(site, "the samples that are stacked into a batch have the same keys")
    return local.assuming("only some samples have this key")
