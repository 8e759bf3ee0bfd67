"""Reads a YAML or JSON config into plain data, with the line of each key."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

from collint.domain.budgets import MAX_CONFIG_VALUES
from collint.index.launch.files import YAML

if TYPE_CHECKING:
    import yaml


@dataclass(frozen=True)
class Target:
    """The value of a `_target_` key: the dotted name of a class or function."""

    name: str
    path: str
    line: int


@dataclass(frozen=True)
class OneOf:
    """The options of a Hydra config group, with the default first."""

    options: tuple[Config, ...]


@dataclass(frozen=True)
class Unresolved:
    """A value that only a run supplies."""


Config: TypeAlias = (
    "dict[str, Config] | list[Config] | Target | OneOf | Unresolved | str | float | bool | None"
)
Keys: TypeAlias = tuple[str, ...]


@dataclass(frozen=True)
class Malformed:
    """Why a config does not parse."""

    path: str
    line: int
    reason: str


@dataclass(frozen=True)
class Document:
    path: str
    data: dict[str, Config]
    lines: Mapping[Keys, int]
    error: Malformed | None = None

    def get(self, *keys: str) -> Config:
        value: Config = self.data
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def line(self, *keys: str) -> int:
        """The line of this key, or else of the nearest key around it."""
        while keys and keys not in self.lines:
            keys = keys[:-1]
        return self.lines.get(keys, 1)

    def sections(self, keys: Keys = ()) -> Iterator[Keys]:
        """The keys of the document itself and of each mapping nested in it."""
        section = self.get(*keys)
        if isinstance(section, dict):
            yield keys
            for key in section:
                yield from self.sections((*keys, key))


def parse(path: str, text: str) -> Document:
    """A file that is not a mapping, or that its own framework could not parse, sets nothing."""
    return (_parse_yaml if path.endswith(YAML) else parse_json)(path, text)


def parse_json(path: str, text: str, first_line: int = 1) -> Document:
    """DeepSpeed reads its configs as Hjson, which allows comments and bare words."""
    import hjson

    lines: dict[Keys, int] = {}
    # The parser gives no positions, but it keeps the order of keys.
    written = (
        (match[1], number)
        for number, line in enumerate(text.split("\n"), first_line)
        if not line.lstrip().startswith(("#", "//"))
        for match in re.finditer(r"""(\w+)["']?\s*:""", line)
    )

    def convert(value: object, keys: Keys) -> Config:
        if isinstance(value, list):
            return [convert(item, (*keys, str(index))) for index, item in enumerate(value)]
        if not isinstance(value, dict):
            return _scalar(value, keys, path, lines)
        section = {}
        for key, item in value.items():
            if key.isidentifier():
                lines[*keys, key] = next((at for word, at in written if word == key), first_line)
            section[key] = convert(item, (*keys, key))
        return section

    try:
        data = convert(hjson.loads(text), ())
    except (ValueError, IndexError, OverflowError, RecursionError) as error:
        reason = getattr(error, "msg", str(error))
        return Document(path, {}, {}, Malformed(path, getattr(error, "lineno", 1), reason))
    return Document(path, data if isinstance(data, dict) else {}, lines)


def _parse_yaml(path: str, text: str) -> Document:
    import yaml

    lines: dict[Keys, int] = {}
    budget = iter(range(MAX_CONFIG_VALUES))

    def convert(node: yaml.Node | None, keys: Keys) -> Config:
        if next(budget, None) is None:
            raise ValueError("too many values")
        if isinstance(node, yaml.SequenceNode):
            return [convert(item, (*keys, str(index))) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            loader.flatten_mapping(node)
            section = {}
            for key, item in node.value:
                lines[*keys, str(key.value)] = key.start_mark.line + 1
                section[str(key.value)] = convert(item, (*keys, str(key.value)))
            return section
        if node is None or node.tag.rpartition(":")[2] not in _YAML_SCALARS:
            return Unresolved()
        return _scalar(loader.construct_object(node), keys, path, lines)

    try:
        loader = yaml.SafeLoader(text)
        data = convert(loader.get_node() if loader.check_node() else None, ())
    except (yaml.YAMLError, ValueError, KeyError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        reason = getattr(error, "problem", None) or str(error).partition("\n")[0]
        return Document(path, {}, {}, Malformed(path, mark.line + 1 if mark else 1, reason))
    return Document(path, data if isinstance(data, dict) else {}, lines)


_YAML_SCALARS = ("str", "int", "float", "bool", "null")


def _scalar(value: object, keys: Keys, path: str, lines: Mapping[Keys, int]) -> Config:
    if isinstance(value, str) and keys[-1:] == ("_target_",) and "$" not in value:
        return Target(value, path, lines[keys])
    return value if isinstance(value, str | int | float | None) else Unresolved()
