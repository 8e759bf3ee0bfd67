"""Tests of whether a file exists. Ranks share the files, but each looks at its own moment."""

from __future__ import annotations

from collections.abc import Container

from collint.domain import variation
from collint.domain.effects import Choice
from collint.frontend import nodes as n
from collint.frontend.names import access_path, last_name, walk
from collint.interpret.frame import Frame

_PATHS = (n.Name, n.Attribute, n.Subscript)
_FOLDER_MAKERS = frozenset({"makedirs", "mkdir"})
_FOLDER_WRITERS = _FOLDER_MAKERS | {"copytree", "rmtree", "save_pretrained", "save_to_disk"}
_PLAIN_FILE_TESTS = ("isfile", "is_file")
_LISTERS = ("listdir", "scandir", "iterdir", "glob", "iglob", "rglob")


def with_race(frame: Frame, node: n.If, choice: Choice) -> Choice:
    """For a test on which the ranks agree as long as nobody changes the files."""
    paths, write = frame.shape_of(node, _probed)
    if not paths:
        return choice
    missing = "one rank may write this file before another has looked for it"
    return choice._replace(
        variation=variation.unknown(choice.site, missing),
        write=None if write is None else frame.site(write),
    )


def _probed(frame: Frame, node: n.If) -> tuple[frozenset[str], int | None]:
    """The paths that a test looks for, and the function's next call that changes one."""
    listed = frame.machine.program.specs.listed
    calls = (each for each in walk(node.test) if isinstance(each, n.Call))
    tests = [each for each in calls if last_name(each) in listed["@file-tests"]]
    paths = frozenset(map(_path_in, tests))
    if not paths or frame.function is None:
        return paths, None
    loops = (each for each in walk(node.test) if isinstance(each, n.Comprehension))
    if not paths.isdisjoint(name for each in loops for name in each.names):
        return paths, None  # The name means something else outside the test.
    writers = set(listed["@file-writers"])
    inner = (each for each in walk((node,)) if isinstance(each, n.Call))
    if any(_looks_inside(each, paths, listed["@file-tests"]) for each in inner):
        writers -= _FOLDER_MAKERS  # What is asked is what it holds, and a new one holds nothing.
    if is_plain_file := all(last_name(each) in _PLAIN_FILE_TESTS for each in tests):
        writers -= _FOLDER_WRITERS  # A folder is not a file, before or after.
    writes = (
        each.at
        for each in walk(frame.function.code.body)
        if isinstance(each, n.Call) and each.at > node.at and _writes(each, writers)
        if _mentions(each, paths, is_whole=is_plain_file)
    )
    return paths, min(writes, default=None)


def _mentions(call: n.Call, paths: Container[str], *, is_whole: bool = False) -> bool:
    """With `is_whole`, not as the folder that a longer path starts with."""
    named = [part for part in walk(call) if isinstance(part, _PATHS) and access_path(part) in paths]
    return len(named) > (sum(_folder_in(part) in paths for part in walk(call)) if is_whole else 0)


def _folder_in(node: object) -> str | None:
    """`p` for `join(p, name)` and `p / name`."""
    if isinstance(node, n.Call) and last_name(node) == "join" and len(node.arguments) > 1:
        return access_path(node.arguments[0])
    return access_path(node.left) if isinstance(node, n.Binary) and node.operator == "/" else None


def _looks_inside(call: n.Call, paths: Container[str], tests: Container[str]) -> bool:
    is_of_a_member = last_name(call) in tests and _path_in(call) not in paths
    return (is_of_a_member or last_name(call) in _LISTERS) and _mentions(call, paths)


def _path_in(test: n.Call) -> str:
    """`p` for `exists(p)`, `p.exists()` and `Path(p).exists()`."""
    path = test.arguments[0] if test.arguments else getattr(test.function, "value", None)
    if isinstance(path, n.Call) and len(path.arguments) == 1:
        path = path.arguments[0]
    return access_path(path) or "?"


def _writes(call: n.Call, writers: Container[str]) -> bool:
    if last_name(call) != "open":
        return last_name(call) in writers
    modes = (each.value for each in walk(call) if isinstance(each, n.Const))
    return any(mode in ("w", "wb", "wt", "a", "x") for mode in modes)
