"""Calls of the project's functions. A summary is reused while what it read is unchanged."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial

from collint.domain import values as v
from collint.domain import variation
from collint.domain.budgets import MAX_CALL_DEPTH, MAX_CONTEXTS, MAX_RECURSION
from collint.domain.effects import (
    UNSEEN,
    Exit,
    ExitKind,
    Invoke,
    Operation,
    broadcasts,
    communicates,
    is_seen_to_communicate,
)
from collint.domain.groups import WORLD
from collint.domain.leaves import mapped
from collint.domain.merging import Test
from collint.domain.nesting import nested
from collint.domain.objects import Object
from collint.domain.values import Value
from collint.domain.witness import Returned
from collint.frontend import nodes as n
from collint.index.symbols import Class, Function
from collint.interpret import generators, names
from collint.interpret.aliases import handed_back, write_back
from collint.interpret.allowances import allowance
from collint.interpret.binding import Arguments, bind
from collint.interpret.branches import rejoin, returned
from collint.interpret.calls import Call
from collint.interpret.doubts import (
    doubt_aliases,
    doubt_arguments,
    doubt_storage,
    doubt_stores,
    is_named_like_an_exchange,
)
from collint.interpret.frame import ARGUMENTS, YIELDED, Cell, Frame, Machine, Pending
from collint.interpret.outside import is_opaque, typed
from collint.interpret.references import Closure, Member, objects_in
from collint.interpret.refusals import refused
from collint.interpret.summaries import Key, Summary, is_cheap, recall, remember
from collint.interpret.switches import AGREED_SWITCH, forget_switch
from collint.interpret.wrapping import FITTING_ALONE

_CACHES = frozenset({"cache", "lru_cache", "cached_property"})


def call_function(call: Call, closure: Closure) -> Value:
    frame, function = call.frame, closure.function
    machine = frame.machine
    if machine.is_registering and _only_inspects(call, closure):
        return v.PLAIN
    arguments = bind(call, function, closure.receiver)
    key = Key(function, closure.scope, frame.modes, machine.script, arguments)
    context = machine.context(frame.context, call.site, function)
    summary, is_whole = recall(frame, key, context, call.site), True
    if summary is None:
        if machine.running.count(_identity(closure)) > MAX_RECURSION:
            return _recursive(call)
        is_common = machine.context_counts[function] >= MAX_CONTEXTS
        if (
            (is_common and not is_cheap(frame, function))
            or machine.is_spent
            or frame.depth >= MAX_CALL_DEPTH
        ):
            return _not_followed(call, closure)
        summary, is_whole = _within_budget(frame, closure, key, context)
    is_called_in_full = is_whole and machine.is_judged and function is not machine.entry
    if is_called_in_full and not _is_lone_process(call, key) and not _stands_in(call, closure):
        machine.reached.setdefault(function, machine.entry)
        for obj in closure.receiver.objects if closure.receiver else ():
            if obj.cls is not function.owner and isinstance(obj.cls, Class):
                machine.inherited.add((obj.cls, function))
    return _apply(call, closure, summary, arguments)


def _within_budget(frame: Frame, closure: Closure, key: Key, context: int) -> tuple[Summary, bool]:
    """A new summary, and whether it had the fuel that the function would get as an entry point."""
    machine, function = frame.machine, closure.function
    fuel, reserve, queued = machine.fuel, machine.reserve, len(machine.callbacks)
    machine.context_counts[function] += 1
    machine.reserve = max(reserve, fuel - allowance(frame, closure))
    summary = _summarise(frame, closure, key.arguments, context)
    machine.costs[function] += fuel - machine.fuel
    is_cut = machine.is_spent and machine.reserve > reserve
    if not machine.is_spent:
        remember(frame, key, summary)
    machine.reserve = reserve
    if is_cut:
        del machine.callbacks[queued:]
        _give_up(machine, function)
    return summary, not is_cut


def _only_inspects(call: Call, closure: Closure) -> bool:
    """A helper of a class's decorator cannot register the class unless it names a global."""
    function = closure.function
    if closure.scope or closure.receiver or function.code.captured or call.frame.depth == 0:
        return False
    bindings = function.module.tree.bindings
    return not any(
        name in bindings and bindings[name] is None for name in function.outline.mentions
    )


def _is_lone_process(call: Call, key: Key) -> bool:
    """A launcher's fallback passes 0 as the rank. That says nothing of a distributed run."""
    guesses = call.frame.machine.program.specs.guesses
    given = zip(key.function.code.parameters, key.arguments, strict=True)
    return any(value and value.constant == 0 and each.name in guesses for each, value in given)


def _stands_in(call: Call, closure: Closure) -> bool:
    """An override that runs in place of an abstract method has none of its class's other ones."""
    owner, program = closure.function.owner, call.frame.machine.program
    if owner is None or closure.receiver is None:
        return False
    classes = (obj.cls for obj in closure.receiver.objects if obj.cls is not owner)
    return any(each in program.lineage(owner) for each in classes)


def _identity(closure: Closure) -> object:
    """A decorator's wrapper or a base's method may be running for another function or class.

    An `__iter__` may be running for another stage of a pipeline, too.
    """
    receivers = closure.receiver.objects if closure.receiver else ()
    is_a_stage = closure.function.name == "__iter__"
    owners = tuple(obj if is_a_stage and obj.is_built else obj.cls for obj in receivers)
    return (closure.function, closure.scope, owners)


def _uncut(leaf: Value) -> Value:
    """What is computed without gradients gives none to any layer, whichever way its tests go."""
    return leaf._replace(graph=leaf.graph._replace(cuts=())) if leaf.graph.cuts else leaf


def _recursive(call: Call) -> Value:
    """It may do anything that the call in progress does."""
    call.frame.effects.append(Operation(UNSEEN, WORLD, call.site, call.name))
    doubt_arguments(call)
    result = v.derived(call.operands)
    return result._replace(content=result.content.doubted(call.site, "this call is recursive"))


def _give_up(machine: Machine, function: Function) -> None:
    machine.give_up(function.site, f"{function.key} was not followed from every caller")


def _not_followed(call: Call, closure: Closure) -> Value:
    machine, function = call.frame.machine, closure.function
    if not (machine.is_spent and machine.reserve):  # The call that is cut short stands for it.
        _give_up(machine, function)
    doubt_arguments(call, closure.receiver)
    call.frame.effects.append(Operation(UNSEEN, WORLD, call.site, call.name))
    missing = variation.unknown(call.site, f"{call.name} could not be followed within the budget")
    if closure.receiver is not None:
        doubt_stores(call.frame, closure.receiver, function.outline.stores, missing)
    is_local = v.derived(call.operands).content.level >= variation.UNKNOWN
    return v.opaque(
        call.frame.new_object(call.site, call.name), missing if is_local else variation.OUTSIDE
    )


def _summarise(caller: Frame, closure: Closure, arguments: Arguments, context: int) -> Summary:
    machine, function = caller.machine, closure.function
    frame = Frame(machine, function, caller, context)
    given = _enter(frame, function, closure.scope, arguments)
    machine.running.append(_identity(closure))
    try:
        frame.run(function.code.body)
    finally:
        machine.running.pop()
    ending = _ending(frame, function)
    result = v.EXTERNAL if _is_left_to_heirs(closure) else _finish(frame)
    effects = tuple(frame.effects)
    machine.excluded.update(refused(effects))
    if broadcasts(effects) or _receives_by_hand(frame, function):
        result = mapped(result, partial(_perhaps_received, function))
    if "no-grad" in caller.modes:
        result = mapped(result, _uncut)
    if function.code.is_generator:
        result, effects = generators.result_of(frame, function, effects, caller.modes), ()
    after = frame.variables.get(ARGUMENTS, given).items or ()
    changes = tuple(
        (index, old, new)
        for index, (old, new) in enumerate(zip(given.items or (), after, strict=False))
        if (new is not old and new.content != old.content) or (new.kind >= v.TUPLE and new != old)
    )
    is_fresh = (
        is_opaque(result) and result.refs[0] in frame.made and not result.objects[0].is_touched
    )
    writes, built = _lasting(frame, [result, *(new for _, _, new in changes)])
    effects = nested(effects, "return") if communicates(effects) else ()
    raises = _distinct(each for each in frame.pending if each.kind == "raise")
    frame.modes -= {FITTING_ALONE} - caller.modes
    is_kept = function.code.is_generator or frame.modes == caller.modes
    modes = None if is_kept else frame.modes
    is_quiet = not is_seen_to_communicate(effects)
    return Summary(
        frame.reads,
        writes,
        result,
        effects,
        raises,
        given.items or (),
        changes,
        built,
        context,
        is_fresh,
        is_quiet,
        modes,
        ending,
    )


def _is_left_to_heirs(closure: Closure) -> bool:
    """An empty method, on an object whose exact class is not known. Its None says nothing."""
    receivers = closure.receiver.objects if closure.receiver else ()
    return not closure.function.code.body and not all(obj.is_built for obj in receivers)


def _ending(frame: Frame, function: Function) -> ExitKind | None:
    """How a function ends whose last statement raises or exits, and which has no other way out.

    One that stops sooner may have been misunderstood, and a stub stands for its overrides.
    """
    match frame.effects[-1:], function.code.body[-1:]:
        case _, (n.Raise(exception="NotImplementedError" | "NotImplemented"),):
            return None
        case [Exit(kind, site)], (n.Raise(at=at) | n.Evaluate(n.Call(at=at)),) if site.node == at:
            returns = function.code.is_generator or any(e.kind == "return" for e in frame.pending)
            return None if returns else kind
    return None


def _may_end_with(call: Call) -> bool:
    """A job that always fails has been misunderstood, so that what follows must still be seen."""
    function = call.frame.function
    last = function.code.body[-1] if function else None
    is_guarded = call.frame.arms > 0 or any(each.state for each in call.frame.pending)
    return is_guarded or (type(last) is n.Evaluate and last.value is call.node)


def _receives_by_hand(frame: Frame, function: Function) -> bool:
    """Whether it is named like an exchange and takes a message, as from a socket or a store."""
    calls = frame.machine.program.specs.listed["@receivers"]
    takes_one = not calls.keys().isdisjoint(function.outline.mentions)
    return takes_one and is_named_like_an_exchange(frame, function.name)


def _perhaps_received(function: Function, leaf: Value) -> Value:
    """What a function returns after a broadcast is not assumed to be this rank's own.

    Nor does it differ because the sender comes by it in another way than the rest.
    """
    content = leaf.content
    is_assumed = content.level == variation.ASSUMED and not content.traits & variation.OUTPUT
    if not is_assumed and not (content.cause == "rank" and content.traits & variation.IMPLIED):
        return leaf
    missing = f"{function.name} may have received it from another rank"
    return leaf._replace(content=leaf.content.doubted(function.site, missing))


def _enter(frame: Frame, function: Function, scope: Object | None, arguments: Arguments) -> Value:
    code, declared = function.code, frame.machine.program.declared
    frame.closure = scope
    values = []
    for parameter, value in zip(code.parameters, arguments, strict=True):
        if value is None:
            value = frame.evaluate(parameter.default) if parameter.default else v.PLAIN
        if declared and (spec := declared.get((function, parameter.name))):
            member = v.reference(Member(spec, value, parameter.name))
            value = Call(frame, function.site, parameter.name).run(member)
        values.append(value._replace(base=None))
    frame.plain = code.local_names - code.captured
    if code.captured:
        frame.scope = frame.new_object(function.site, "<scope>", function)
        frame.scope.is_built, frame.scope.holder = True, scope
    for parameter, value in zip(code.parameters, values, strict=True):
        names.store(frame, parameter.name, value)
    given = frame.variables[ARGUMENTS] = v.sequence(values, v.TUPLE)
    if code.is_generator:
        frame.variables[YIELDED] = v.sequence(())
    return given


def _finish(frame: Frame) -> Value:
    """Merge all the ways out. A function that never returns gives something unknown."""
    returns = [each for each in frame.pending if each.kind == "return"]
    if frame.alive:
        result = returned(returns, v.NONE)
    else:
        result = returned(returns[:-1], returns[-1].value) if returns else v.EXTERNAL
    state = rejoin(frame, returns, frame.take())
    if state is not None:
        frame.restore(state)
    return result


def _lasting(frame: Frame, roots: list[Value]) -> tuple[dict[Cell, Value], frozenset[Object]]:
    """The writes that a caller can see, and the objects made here that it can reach."""
    made = frame.made
    if not made:
        return frame.cells, frozenset()
    own: dict[Object, list[Cell]] = {}
    writes = {}
    for cell, value in frame.cells.items():
        owner = cell[0].root if isinstance(cell[0], Object) else None
        if owner in made:
            own.setdefault(owner, []).append(cell)
        else:
            writes[cell] = value
    stack = [obj.root for value in (*roots, *writes.values()) for obj in objects_in(value)]
    if frame.scope and frame.scope in frame.machine.class_scopes.values():
        stack.append(frame.scope)  # The methods of a class that is defined here can read it.
    reached: set[Object] = set()
    while stack:
        obj = stack.pop()
        if obj in made and obj not in reached:
            reached.add(obj)
            stack += [obj.holder] if obj.name == "<scope>" and obj.holder else []
            for cell in own.get(obj, ()):
                writes[cell] = frame.cells[cell]
                stack += (each.root for each in objects_in(writes[cell]))
    return writes, frozenset(obj for obj in reached if obj.is_built or obj in own)


def _distinct(raises: Iterable[Pending]) -> tuple[Pending, ...]:
    best: dict[frozenset[str], Pending] = {}
    for each in raises:
        known = best.setdefault(each.exceptions, each)
        if each.test.variation.level > known.test.variation.level:
            best[each.exceptions] = each
    return tuple(each._replace(test=Test(*each.test[:2])) for each in best.values())


def _is_cached(frame: Frame, closure: Closure) -> bool:
    """Whether a function without arguments that keeps its result has been called before."""
    function, receivers = closure.function, closure.receiver.objects if closure.receiver else []
    if _CACHES.isdisjoint(function.outline.decorators):
        return False
    if len(function.code.parameters) != len(receivers):
        return False
    cell = (receivers[0] if receivers else function.module, f"<?called {function.key}>")
    called = frame.read(cell)
    frame.write(cell, v.TRUE)
    return called is not None and called.constant is True


def _apply(call: Call, closure: Closure, summary: Summary, actual: Arguments) -> Value:
    frame, function = call.frame, closure.function
    frame.made |= summary.built
    frame.modes = frame.modes if summary.modes is None else summary.modes
    for cell, value in summary.writes.items():
        if value.kind == v.TENSOR and value.content.traits & variation.SYNCED:
            doubt_aliases(frame, frame.cells.get(cell), call.site)
        frame.write(cell, value)
        if cell[0] is AGREED_SWITCH:
            forget_switch(frame, cell[1])
    for index, before, after in summary.changes:
        if (argument := actual[index]) is not None:
            if after.content.traits & variation.SYNCED:
                doubt_storage(frame, argument, call.site)
            write_back(frame, argument, before, after)
    if summary.assumption and summary.effects:
        doubt_arguments(call)
    frame.pending += summary.raises
    if summary.effects and not _is_cached(frame, closure):
        invoke = Invoke(
            call.site,
            function.name,
            summary.effects,
            assumption=closure.assumption or summary.assumption,
            is_seen=not summary.is_quiet,
        )
        frame.effects.append(invoke)
    if summary.ending and call.is_statement and _may_end_with(call):
        frame.leave(summary.ending, call.site)
    result = handed_back(summary.result, summary.given, actual)
    if summary.is_fresh:
        made = result.objects[0]
        own = frame.new_object(
            call.site, made.name if made.is_constructed else call.name, key=made.key
        )
        own.origin = made.origin
        result = result._replace(refs=(own,))
    if result.content.varies:
        content = result.content
        if not content.traits & variation.OUTPUT:
            content = content.through(call.site, f"{call.name}() returns it", kind=Returned)
        content = content.assuming(closure.assumption) if closure.assumption else content
        result = result._replace(content=content)
    if result.pull and isinstance(pull := result.pull[0], Invoke) and pull.site == function.site:
        result = result._replace(pull=(Invoke(call.site, pull.name, pull.body, "pull"),))
    return typed(frame, result, function.code.returns, function.module, call.site)
