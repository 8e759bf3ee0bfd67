"""`instantiate` calls what a config names under `_target_`."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain.budgets import MAX_OVERRIDES
from collint.domain.join import join_all
from collint.domain.merging import Test
from collint.domain.objects import Object
from collint.domain.values import Value
from collint.index.launch import Config, OneOf, Target
from collint.interpret import names
from collint.interpret.branches import alternatives
from collint.interpret.calls import Call
from collint.interpret.references import Partial
from collint.interpret.unknown_calls import call_unknown
from collint.libraries.hydra.configs import contents_of, options
from collint.libraries.registry import handler

_OWN_KEYS = ("_target_", "_args_", "_partial_", "_recursive_", "_convert_")


def _has_targets(config: Config) -> bool:
    if isinstance(config, dict):
        return any(map(_has_targets, config.values()))
    if isinstance(config, list | OneOf):
        return any(map(_has_targets, config.options if isinstance(config, OneOf) else config))
    return isinstance(config, Target)


def _named(call: Call, dotted: str) -> Value:
    symbol = call.frame.machine.program.dotted(dotted, call.frame.module)
    if symbol is None:
        call.frame.note("blind-spot", call.site, f"the _target_ {dotted} is not in the project")
        return v.reference(call.frame.machine.program.external(dotted))
    return names.of_symbol(call.frame, symbol, call.site)


def _built(call: Call, place: Object, found: list[Config], given: Call | None = None) -> Value:
    """One of the options of a config group. `given` has the arguments that the code adds."""
    choices = [each for each in found if _has_targets(each)][:MAX_OVERRIDES]
    if not choices:
        return v.opaque(place)
    return alternatives(
        call.frame, Test(call.site), choices, lambda each: _node(call, place, each, given)
    )


def _part(call: Call, place: Object, key: str, config: Config) -> Value:
    return _built(call, place.child(key), list(options(config)))


def _node(call: Call, place: Object, config: Config, given: Call | None) -> Value:
    if isinstance(config, list):
        return v.sequence(_part(call, place, str(i), each) for i, each in enumerate(config))
    if not isinstance(config, dict):
        return v.opaque(place)
    target, passed = config.get("_target_"), given.keywords if given else {}

    def setting(name: str, *, default: bool) -> bool:
        return bool(passed[name].constant if name in passed else config.get(name, default))

    def argument(key: str) -> Value:
        if setting("_recursive_", default=True) and _has_targets(config[key]):
            return _part(call, place, key, config[key])
        return v.opaque(place.child(key))

    keywords = {key: argument(key) for key in config if key not in (*_OWN_KEYS, *passed)}
    if not isinstance(target, Target):
        return v.mapping(keywords.items())
    keywords |= {key: value for key, value in passed.items() if key not in _OWN_KEYS}
    listed = config.get("_args_")
    args = (given and given.args) or [
        _part(call, place, str(i), each)
        for i, each in enumerate(listed if isinstance(listed, list) else ())
    ]
    callee = _named(call, target.name)
    if setting("_partial_", default=False):
        return v.reference(Partial(callee, tuple(args), tuple(keywords.items())))
    inner = Call(call.frame, call.site, target.name.rpartition(".")[2], list(args), keywords)
    inner.more_keywords = given.more_keywords if given else None
    return inner.run(callee)


@handler
def do_instantiate(call: Call) -> Value:
    machine, config = call.frame.machine, call.get("config") or v.PLAIN
    given = call.with_args(call.args[1:])
    given.keywords = {key: value for key, value in call.keywords.items() if key != "config"}
    for obj in config.objects:
        if any(map(_has_targets, found := contents_of(machine, obj))):
            return _built(call, obj, found, given)
    return call_unknown(call, None)


@handler
def do_locate_target(call: Call) -> Value:
    path = call.get("path") or v.PLAIN
    found = [each for obj in path.objects for each in contents_of(call.frame.machine, obj)]
    spelt = [each.name if isinstance(each, Target) else each for each in (*path.literals, *found)]
    dotted = [each for each in spelt if isinstance(each, str)][:MAX_OVERRIDES]
    return join_all(_named(call, each) for each in dotted) or call_unknown(call, None)
