"""A vote on the end of decoding, and what keeps the tokens after a rank's own end out of sight."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from collint.report import Fix, Rewrite
from collint_rules.repairs.names import (
    assignments,
    callee,
    dotted,
    is_bound_before,
    parameters,
    reads,
    root,
    writes,
)
from collint_rules.repairs.regions import Loop, Region, exits_of, loops_round, own_lines
from collint_rules.repairs.scene import NoFix, Scene, fix_of
from collint_rules.repairs.source import Source, walk

_EOS = re.compile(r"eos|eot|stop|end", re.IGNORECASE)
_END_TOKEN = re.compile(r"(?<![a-z])(eos|eot|(stop|end)_(token|id))", re.IGNORECASE)
_PAD = re.compile(r"pad(_token)?(_id|_idx)?$", re.IGNORECASE)


def tests_for_the_end(source: Source, test: ast.expr) -> bool:
    """Whether a test, or a variable in it, compares something with an end token."""
    scope = source.scope(test)
    setters = [each for name in reads([test]) for each in assignments(scope, root(name))]
    return any(map(_END_TOKEN.search, reads([test, *setters])))


def end_of_sequence(scene: Scene, region: Region, stays: bool, arguments: tuple[str, ...]) -> Fix:
    source, test = scene.source, region.test
    assert test is not None
    if any(walk(region.nodes, ast.Yield)):
        raise NoFix("a rank that has finished would go on yielding tokens")
    function = "any_rank" if stays else "all_ranks"
    description = f"wrap the test in {function}(...)"
    vote = Rewrite("call", source.span(test), function, arguments)
    untrimmed = "ranks that have finished go on decoding, so trim their result with pad_after_eos"
    owner = region.owner
    loop = owner if isinstance(owner, Loop) else next(iter(loops_round(source, owner)), None)
    if loop is None:
        return fix_of(description, [vote], [untrimmed])

    token, eos = next(_comparisons(source, loop), ("", ""))
    for name in () if _masks(loop, token) else _totals(source, loop, token, test):
        raise NoFix(f"`{name}` would go on counting after this rank's end token")
    appends = [each for each in walk(loop.body, ast.Expr) if _appends(each.value, token)]
    rewrites = [*own_lines(source, [loop, *appends]), vote]
    if appends or not _is_sticky(loop, test):
        # Ranks end at different steps, so each must remember that it has.
        flag = source.free_name("decoding" if stays else "ended", loop)
        text = source.text(test)
        text = f"({text})" if isinstance(test, ast.BoolOp | ast.IfExp | ast.NamedExpr) else text
        latch = f"{flag} := {flag} {'and' if stays else 'or'} {text}"
        call = f"{function}({', '.join([latch, *arguments])})"
        rewrites[-1] = Rewrite("replace", source.span(test), function, (call,))
        rewrites.append(Rewrite("above", source.span(loop), arguments=(f"{flag} = {stays}",)))
        alive = (flag if stays else f"not {flag}",)
        rewrites += [Rewrite("guard", source.span(each), arguments=alive) for each in appends]
    padding = list(_padding(source, loop, token, eos))
    if padding:
        description += ", and pad the result after each first EOS"
    handled = padding or appends or _masks(loop, token)
    caveat = "ranks that have finished go on decoding until all have" if handled else untrimmed
    return fix_of(description, [*rewrites, *padding], [caveat])


def _comparisons(source: Source, loop: Loop) -> Iterator[tuple[str, str]]:
    """The variable that holds a new token, and the text of the end token that it is tested for."""
    changing = writes([loop])
    for node in walk([loop], ast.Compare | ast.Call):
        if isinstance(node, ast.Compare):
            is_test = isinstance(node.ops[0], ast.Eq | ast.NotEq | ast.In | ast.NotIn)
            sides = [node.left, *node.comparators] * is_test
        elif isinstance(node, ast.Call) and callee(node) in ("eq", "ne", "isin"):
            sides = [getattr(node.func, "value", node), *node.args][-2:]
        else:
            continue
        for token, end in (sides, sides[::-1]) if len(sides) == 2 else ():
            names = [root(name) for name in reads([token]) if root(name) in changing]
            is_fixed = not any(root(name) in changing for name in reads([end]))
            if names and is_fixed and _EOS.search(dotted(end)):
                yield names[0], source.text(end)


def _appends(node: ast.expr, token: str) -> bool:
    return callee(node) == "append" and token in map(root, reads(getattr(node, "args", [])))


def _totals(source: Source, loop: Loop, token: str, test: ast.expr) -> list[str]:
    """The lengths and scores that each pass adds to, and that are read after the loop."""
    totals = {dotted(each.target) for each in walk(loop.body, ast.AugAssign)}
    totals |= writes([loop.target]) if isinstance(loop, ast.For) else set()
    for each in walk(loop.body, ast.Assign):
        if isinstance(each.value, ast.BinOp):
            totals |= writes([each]) & set(reads([each.value]))
    statements = walk(ast.iter_child_nodes(source.scope(loop)), ast.stmt)
    after = (each for each in statements if each.lineno > (loop.end_lineno or 0))
    later = reads([*after, *walk(loop.body, ast.Return)])
    kept = {token, *reads([test])}
    return [name for name in later if name in totals - kept]


def _is_sticky(loop: Loop, test: ast.expr) -> bool:
    """Whether the test reads flags that build on their last value, as in `done |= ...`."""
    names = {root(name) for name in reads([test])} & writes([loop])
    updates = [(name, each) for name in names for each in assignments(loop, name)]
    compares = any(_EOS.search(name) and root(name) not in names for name in reads([test]))
    builds = all(name in map(root, reads([each])) for name, each in updates)
    return bool(updates) and builds and not compares


def _masks(loop: Loop, token: str) -> bool:
    """Whether the loop already replaces the tokens of rows that have ended."""
    flags = {name for each in walk([loop], ast.stmt) if _tests(each) for name in writes([each])}
    return any(flags & set(map(root, reads([each]))) - {token} for each in assignments(loop, token))


def _tests(statement: ast.stmt) -> bool:
    is_assignment = isinstance(statement, ast.Assign | ast.AugAssign)
    return is_assignment and any(map(_EOS.search, reads([statement])))


def _padding(source: Source, loop: Loop, token: str, eos: str) -> Iterator[Rewrite]:
    results = [name for each in walk(loop.body, ast.Assign) if (name := _extended(each, token))]
    if len(results) != 1 or _masks(loop, token) or not is_bound_before(source, loop, results[0]):
        return
    (result,) = results
    scope = source.scope(loop)
    known = [*parameters(scope), *reads(ast.iter_child_nodes(scope))]
    pads = (name for name in known if _PAD.search(name) and not name.startswith(("F.", "torch.")))
    pad = next((name for name in pads if is_bound_before(source, loop, root(name))), "None")
    start = source.free_name("prompt_length", loop)
    line = (f"{result} = pad_after_eos({result}, {start}, {eos}, {pad})",)
    yield Rewrite("above", source.span(loop), arguments=(f"{start} = {result}.shape[-1]",))
    returns = [each for each in exits_of(loop.body) if isinstance(each, ast.Return)]
    yield from own_lines(source, returns)
    yield from (Rewrite("above", source.span(each), "pad_after_eos", line) for each in returns)
    yield Rewrite("below", source.span(loop), "pad_after_eos", line)


def _extended(assignment: ast.Assign, token: str) -> str:
    """The `x` of `x = torch.cat([x, token], -1)`."""
    call = assignment.value
    if not isinstance(call, ast.Call) or callee(call) not in ("cat", "concat", "hstack"):
        return ""
    dimensions = [ast.unparse(each) for each in (*call.args[1:], *(k.value for k in call.keywords))]
    parts = getattr(call.args[0], "elts", []) if call.args else []
    name = dotted(assignment.targets[0])
    extends = len(parts) == 2 and dotted(parts[0]) == name and token in map(root, reads(parts[1:]))
    is_plain = dotted(parts[1]) or not any(walk(parts[1:], ast.Compare)) if extends else False
    return name if is_plain and dimensions in ([], ["1"], ["-1"]) else ""
