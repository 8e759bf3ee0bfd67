"""From a file's text and its rewrites to the new text. Nothing here touches the file system."""

from __future__ import annotations

import re
import warnings
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

import libcst as cst

from collint.fixes import blocks
from collint.fixes.calls import reroute_method, wrap_in_call
from collint.fixes.comments import drop_codes
from collint.fixes.errors import FixError
from collint.fixes.imports import SHIM, add_imports
from collint.fixes.names import choose_names
from collint.fixes.text import BOM, TextEdit, apply_edits, difference
from collint.fixes.tree import Tree, parse, tree_of
from collint.frontend.limits import run_with_deep_stack
from collint.report import Rewrite

_MOVED = "the code to change is not where the finding says"
_REPEATED = "the code already uses {}; if that is a vendored copy, set `runtime-module`"
_OF_STATEMENTS = {"above": 2, "below": 2, "remove": 3, "guard": 4, "with": 4, "unguard": 4}
"""The kinds that change statements, and the order in which they take turns."""


class _Step(NamedTuple):
    """A rewrite, and the offsets of its target in the text as it now stands."""

    rewrite: Rewrite
    start: int
    end: int


def text_edits(
    text: str,
    rewrites: Iterable[Rewrite],
    runtime_module: str = SHIM,
    first_party: Collection[str] = (),
) -> list[TextEdit]:
    """What `rewritten` would change, as edits to `text` that are in order and do not overlap."""
    return difference(text, rewritten(text, rewrites, runtime_module, first_party))


def rewritten(
    text: str,
    rewrites: Iterable[Rewrite],
    runtime_module: str = SHIM,
    first_party: Collection[str] = (),
) -> str:
    """The text after the rewrites and with the imports that they need, or a `FixError`.

    `first_party` names the project's own top-level modules, which helps to place the import.
    """
    unique = list(dict.fromkeys(rewrites))
    if not unique:
        return text
    try:
        return run_with_deep_stack(lambda: _rewrite(text, unique, runtime_module, first_party))
    except RecursionError:
        raise FixError("the code is nested too deeply to rewrite") from None


def _rewrite(
    original: str, rewrites: list[Rewrite], runtime_module: str, first_party: Collection[str]
) -> str:
    _refuse_rivals(rewrites)
    tree = tree_of(original)
    steps = sorted((_locate(tree, rewrite) for rewrite in rewrites), key=_inside_out)
    calls = [step for step in steps if step.rewrite.function]
    use = min((step.start for step in calls), default=0)
    names = choose_names(tree, (step.rewrite.function for step in calls), runtime_module, use)
    # Rewrites that share a line take turns, so that each sees the layout left by the one before.
    while True:
        edits, steps = _round(tree, steps, names.spelling)
        if not steps:
            break
        steps = [_follow(step, edits) for step in steps]
        use = _shifted(use, edits, inclusive=False)
        tree = _checked_tree(apply_edits(tree.text, edits))
    imports = add_imports(tree, names.missing, use, first_party)
    result = apply_edits(tree.text, [*imports, *edits])
    _check(original, result)
    return result


def _refuse_rivals(rewrites: list[Rewrite]) -> None:
    """Two versions of one change to one place would nest, and the ranks would vote twice."""
    seen = set()
    for rewrite in rewrites:
        key = (rewrite.kind, rewrite.span, rewrite.function)
        if key in seen and rewrite.kind not in ("comment", "above", "below"):
            raise FixError("another fix changes the same code in a different way", rewrite)
        seen.add(key)


def _locate(tree: Tree, rewrite: Rewrite) -> _Step:
    line, column, end_line, end_column = rewrite.span
    end = tree.offset(end_line, max(end_column - 2, 0)) + 1
    return _Step(rewrite, tree.offset(line, column - 1), end)


def _inside_out(step: _Step) -> tuple[int, ...]:
    kind = step.rewrite.kind
    if kind == "comment":
        return (0, -step.start)
    if kind in _OF_STATEMENTS:
        return (_OF_STATEMENTS[kind], -step.start, step.end)
    # On one expression, sorting has to come before anything that iterates.
    return (1, step.end - step.start, kind != "method", step.rewrite.function != "sorted")


def _round(
    tree: Tree, steps: list[_Step], spelling: Mapping[str, str]
) -> tuple[list[TextEdit], list[_Step]]:
    """The edits of the steps that can be made together, and the steps that have to wait."""
    edits: list[TextEdit] = []
    waiting = []
    claimed: set[int] = set()
    for step in steps:
        lines = _lines(tree, [step.start, step.end])
        if claimed.isdisjoint(lines):
            try:
                own = _edits(tree, step, spelling.get(step.rewrite.function, ""))
            except FixError as error:
                raise FixError(str(error), step.rewrite) from None
            lines = _lines(tree, [step.start, step.end, *(at for edit in own for at in edit[:2])])
        if claimed.isdisjoint(lines):
            edits += own
        else:
            waiting.append(step)
        claimed.update(lines)
    return edits, waiting


def _lines(tree: Tree, offsets: list[int]) -> range:
    return range(tree.lines.number(min(offsets)), tree.lines.number(max(offsets)) + 1)


def _edits(tree: Tree, step: _Step, function: str) -> list[TextEdit]:
    kind, arguments = step.rewrite.kind, list(step.rewrite.arguments)
    if kind == "comment":
        return drop_codes(tree, step.start, arguments)
    if function and kind in ("replace", "above", "below"):
        call = re.compile(rf"(?<![\w.]){step.rewrite.function}(?=\()")
        arguments = [call.sub(function, text) for text in arguments]
    if kind == "replace":
        newline = tree.lines.newline(tree.lines.number(step.start))
        return [TextEdit(step.start, step.end, arguments[0].replace("\n", newline))]
    if kind in _OF_STATEMENTS:
        return _statement_edits(tree, step, function, arguments)
    node = _expression(tree, step)
    if kind == "method":
        return reroute_method(tree, node, function, arguments)
    if isinstance(node, cst.Call) and tree.source(node.func) in (function, step.rewrite.function):
        raise FixError(_REPEATED.format(step.rewrite.function))
    return wrap_in_call(tree, node, function, arguments)


def _statement_edits(
    tree: Tree, step: _Step, function: str, arguments: list[str]
) -> list[TextEdit]:
    run = blocks.statements_between(tree, step.start, step.end)
    match step.rewrite.kind, run:
        case "with", [first, *_]:
            manager = f"{function}({', '.join(arguments)})"
            if blocks.is_managed_by(tree, first, manager):
                raise FixError(_REPEATED.format(manager))
            return blocks.wrap_in_with(tree, run, manager)
        case "guard", [_, *_]:
            return blocks.guard(tree, run, arguments[0])
        case "unguard", [cst.If(body=cst.IndentedBlock()) as branch]:
            return blocks.unguard(tree, branch)
        case "above", [first, *_]:
            return blocks.add_above(tree, first, arguments)
        case "below", [*_, last]:
            return blocks.add_below(tree, last, arguments)
        case "remove", [only]:
            return blocks.remove(tree, only)
    raise FixError(_MOVED)


def _expression(tree: Tree, step: _Step) -> cst.BaseExpression:
    # An earlier rewrite of the same expression may have put a space in front of it.
    wanted = (step.start + tree.text.startswith(" ", step.start), step.end)
    first, last = tree.lines.number(step.start), tree.lines.number(step.end)
    for node in tree.nodes(cst.BaseExpression):
        near = first <= tree.first_line(node) <= last
        if near and wanted in (tree.extent(node), (tree.start(node), tree.end(node))):
            return node
    raise FixError(_MOVED)


def _follow(step: _Step, edits: list[TextEdit]) -> _Step:
    """The step after edits to other places and to its own inside."""
    # An expression takes in what is added at its ends. Statements leave new neighbours out.
    grows = step.rewrite.kind not in _OF_STATEMENTS
    start = _shifted(step.start, edits, inclusive=not grows)
    return _Step(step.rewrite, start, _shifted(step.end, edits, inclusive=grows))


def _shifted(offset: int, edits: list[TextEdit], *, inclusive: bool) -> int:
    """Where an offset ends up. `inclusive` puts it after the text inserted exactly there."""
    return offset + sum(
        len(edit.text) - (edit.end - edit.start)
        for edit in edits
        if edit.end <= offset and (inclusive or edit.start < offset)
    )


def _checked_tree(text: str) -> Tree:
    try:
        return Tree(text)
    except FixError as error:
        raise FixError(f"the result would not parse: {error}") from None


def _check(original: str, result: str) -> None:
    """Python is stricter than LibCST, but cannot judge syntax that is newer than itself."""
    problem = _compile_error(result)
    if problem is not None and _compile_error(original) is None:
        raise FixError(f"the result would not parse: {problem}")
    if problem is not None:
        try:
            parse(result)
        except FixError as error:
            raise FixError(f"the result would not parse: {error}") from None


def _compile_error(text: str) -> str | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(text.removeprefix(BOM), "<fix>", "exec", dont_inherit=True)
    except SyntaxError as error:
        return error.msg
    except (ValueError, RecursionError, MemoryError) as error:
        return str(error)
    return None
