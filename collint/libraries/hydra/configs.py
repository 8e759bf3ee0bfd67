"""A config is an unknown object, since the command line can override any value in it.

Only its shape is taken from the files: an access path from its root leads to a node of the YAML.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from collint.domain import values as v
from collint.domain.constants import OTHER
from collint.domain.objects import ELEMENT, Object
from collint.domain.values import Value
from collint.frontend import nodes
from collint.frontend.names import walk
from collint.index.launch import Config, OneOf
from collint.interpret.calls import Call
from collint.interpret.frame import PROCESS, Machine
from collint.interpret.references import Manager, Partial
from collint.interpret.unknown_calls import call_unknown
from collint.libraries.registry import handler

_CONFIG, _SEARCH_PATH = "<config>", (PROCESS, "<hydra search path>")


@dataclass(frozen=True, eq=False)
class _Contents:
    config: Config


def as_value(machine: Machine, obj: Object, config: Config) -> Value:
    """Tie an object to what the files say it holds."""
    if config is not None:
        machine.constants[_CONFIG, obj] = v.reference(_Contents(config))
    return v.opaque(obj)


def options(config: Config) -> tuple[Config, ...]:
    return config.options if isinstance(config, OneOf) else (config,)


def contents_of(machine: Machine, obj: Object) -> list[Config]:
    """All that the files may put at this object's place."""
    if (known := machine.constants.get((_CONFIG, obj))) is not None:
        found = [ref.config for ref in known.refs if isinstance(ref, _Contents)]
    elif obj.parent is None:
        return []
    else:
        outer = contents_of(machine, obj.parent)
        found = [each for config in outer for each in _inside(config, obj.name)]
    return [option for each in found for option in options(each)]


def _inside(config: Config, key: str) -> Iterator[Config]:
    if not key:  # The same object, as an annotation describes it.
        yield config
    elif key == ELEMENT and isinstance(config, dict | list):
        yield from config.values() if isinstance(config, dict) else config
    elif isinstance(config, dict) and key in config:
        yield config[key]


def _strings(call: Call, name: str) -> list[str]:
    """What an argument is or, if it is computed as paths are, the literals in the call."""
    constant = call.constant(name)
    if constant is not OTHER:
        return [constant] if isinstance(constant, str) else []
    node = call.node
    if node is None:
        return []
    named = [each.value for each in node.keywords if each.name == name]
    position = call.spec.params.index(name)
    parts = walk(tuple(named) or node.arguments[position : position + 1])
    return [each.value for each in parts if type(each) is nodes.Const and type(each.value) is str]


def _composed(call: Call, folder: str) -> Value:
    machine, name = call.frame.machine, call.constant("config_name")
    config = machine.program.launches.hydra(
        call.frame.module.path, folder, name if isinstance(name, str) else None
    )
    return as_value(machine, call.frame.new_object(call.site, "cfg"), config)


@handler
def do_hydra_main(call: Call) -> Value:
    config = _composed(call, "/".join(_strings(call, "config_path")))
    return call.new("hydra.Decorator", {_CONFIG: config})


@handler
def do_hydra_task(call: Call) -> Value:
    return v.reference(Partial(call.at(0), (call.field(_CONFIG) or v.PLAIN,)))


@handler
def do_hydra_initialize(call: Call) -> Value:
    call.frame.write(_SEARCH_PATH, v.literal("/".join(_strings(call, "config_path"))))
    return v.reference(Manager())


@handler
def do_hydra_compose(call: Call) -> Value:
    folder = (call.frame.read(_SEARCH_PATH) or v.PLAIN).constant
    return _composed(call, folder if isinstance(folder, str) else "")


@handler
def do_load_config(call: Call) -> Value:
    machine, path = call.frame.machine, "/".join(_strings(call, "file_"))
    config = machine.program.launches.load(call.frame.module.path, path)
    return as_value(machine, call.frame.new_object(call.site, "cfg"), config)


@handler
def do_merge_configs(call: Call) -> Value:
    machine = call.frame.machine
    found = [c for each in call.args for obj in each.objects for c in contents_of(machine, obj)]
    if not found:
        return call_unknown(call, None)
    merged = OneOf(tuple(reversed(found)))
    return as_value(machine, call.frame.new_object(call.site, "cfg"), merged)


@handler
def do_same_config(call: Call) -> Value:
    """A literal is no constant once it is a config, which anything may be merged into."""
    given = call.subject
    return given.fresh() if given.objects else call_unknown(call, None)
