"""The versions of a package that a project's requirement files allow."""

from __future__ import annotations

import ast
import configparser
import posixpath
import re
import tomllib
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from collint.index.launch.documents import parse
from collint.index.launch.files import LOCKS, YAML, ancestors, holds_requirements

if TYPE_CHECKING:
    from packaging.specifiers import SpecifierSet


@dataclass(frozen=True)
class Pin:
    path: str
    line: int
    versions: str
    """The specifier, as in `>=4.30,<4.45`."""


def pin_below(files: Mapping[str, str], script: str, package: str, version: str) -> Pin | None:
    """The nearest folder that limits the package decides, and all of its files have a say."""
    name = re.compile("[-_.]".join(map(re.escape, re.split("[-_.]", package))), re.IGNORECASE)
    paths = sorted(path for path in files if holds_requirements(path))
    for folder in ancestors(script):
        limits = [
            limit
            for path in paths
            if _tree(path) == folder and name.search(files[path])
            for limit in _limits(path, files[path], name)
        ]
        if limits:
            return _decide(limits, version)
    return None


def _tree(path: str) -> str:
    """The folder that a file of requirements holds for."""
    folder = posixpath.dirname(path)
    is_collection = posixpath.basename(folder) in ("requirements", "constraints", "env", "envs")
    return posixpath.dirname(folder) if is_collection else folder


def _decide(limits: list[tuple[Pin, SpecifierSet]], version: str) -> Pin | None:
    from packaging.version import Version

    found = None
    for pin, specifiers in limits:
        for specifier in specifiers:
            if specifier.operator in ("!=", "==="):
                continue
            bound = Version(specifier.version.removesuffix(".*"))
            if bound >= Version(version) and not specifier.operator.startswith("<"):
                return None
            if bound <= Version(version) and version not in specifier and specifier.operator != ">":
                found = found or pin
    return found


def _limits(path: str, text: str, name: re.Pattern[str]) -> Iterator[tuple[Pin, SpecifierSet]]:
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        candidates = [each for each in _requirements(path, text, name) if name.match(each)]
    except (ValueError, SyntaxError, RecursionError, configparser.Error):
        return
    for candidate in candidates:
        try:
            requirement = Requirement(candidate)
        except InvalidRequirement:
            continue
        if name.fullmatch(requirement.name) and requirement.specifier:
            line = _line(path, text, name, candidate)
            yield Pin(path, line, str(requirement.specifier)), requirement.specifier


def _requirements(path: str, text: str, name: re.Pattern[str]) -> Iterator[str]:
    """Every string in the file that may be a requirement, in pip's spelling."""
    file = posixpath.basename(path)
    if file in LOCKS:
        # A lock is too long to parse whole, and each package's table starts with its version.
        for table in re.split(r"^\[\[packages?\]\]", text, flags=re.MULTILINE)[1:]:
            head = "\n".join(table.splitlines()[:3])
            if name.search(head):
                locked = tomllib.loads(head)
                yield f"{locked.get('name')}=={locked.get('version')}"
    elif file in ("pyproject.toml", "Pipfile"):
        yield from _in_tables(tomllib.loads(text), name)
    elif file == "setup.py":
        with warnings.catch_warnings(action="ignore"):
            nodes = ast.walk(ast.parse(text))
        yield from (str(node.value).strip() for node in nodes if isinstance(node, ast.Constant))
    elif file == "setup.cfg":
        parser = configparser.ConfigParser(interpolation=None)
        parser.read_string(text)
        for section in parser.values():
            yield from _in_lines("\n".join(section.values()))
    elif file.endswith(YAML):
        for each in _in_tables(parse(path, text).get("dependencies"), name):
            yield re.sub(r"^([\w.-]+)[= ]\s*(\d[\d.]*?)(\.?\*|=.*)?$", r"\1==\2.*", each)
    else:
        yield from _in_lines(text)


def _in_lines(text: str) -> Iterator[str]:
    """pip allows a comment, or options such as `--hash`, after a requirement."""
    return (re.split(r"\s(?:#|--|\\)", line)[0].strip() for line in text.splitlines())


def _in_tables(value: object, name: re.Pattern[str]) -> Iterator[str]:
    if isinstance(value, str):
        yield value.rpartition("::")[2]
    elif isinstance(value, list):
        for item in value:
            yield from _in_tables(item, name)
    elif isinstance(value, dict):
        for key, item in value.items():
            for each in item if isinstance(item, list) else [item]:
                versions = each.get("version") if isinstance(each, dict) else each
                if name.fullmatch(key) and isinstance(versions, str):
                    yield key + ",".join(map(_from_poetry, versions.split(",")))
            yield from _in_tables(item, name)


def _from_poetry(constraint: str) -> str:
    match = re.fullmatch(r"\s*([\^~=]?)\s*(\d+)(?:\.(\d+))?([\w.*]*)\s*", constraint)
    if match is None:
        return constraint
    operator, major, minor = match[1], int(match[2]), match[3]
    version = constraint.strip("^~= ")
    if operator in ("", "="):
        return f"=={version}"
    if minor is None or (operator == "^" and major):
        return f">={version},<{major + 1}"
    return f">={version},<{major}.{int(minor) + 1}"


def _line(path: str, text: str, name: re.Pattern[str], requirement: str) -> int:
    """No parser of these formats gives positions, so the requirement is looked up."""
    mention = re.compile(rf"^[^#]*(?<![\w-]){name.pattern}(?![\w-])", re.IGNORECASE)
    if posixpath.basename(path) in LOCKS:
        mention = re.compile(rf'^name = "{name.pattern}"', re.IGNORECASE)
    lines = [pair for pair in enumerate(text.split("\n"), 1) if mention.search(pair[1])]
    exact = [number for number, line in lines if requirement in line]
    numbered = [number for number, line in lines if re.search(r"\d", line)]
    return [*exact, *numbered, *(number for number, _ in lines), 1][0]
