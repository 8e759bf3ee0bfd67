"""Splits code that only some ranks run into what all must run, and what stays guarded."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from collint.report import Rewrite
from collint_rules.repairs.names import callee, calls, depends, dotted, reads, root, writes
from collint_rules.repairs.regions import Loop, exits_of, own_lines
from collint_rules.repairs.scene import NoFix
from collint_rules.repairs.source import Comprehension, Source, walk

RANK = re.compile(r"rank|is_main|main_process|master|is_\w*zero|is_leader|primary", re.IGNORECASE)
_OUTPUT = re.compile(
    r"\w*(print|save|write|dump|upload|push_to_hub)\w*|open|log|log_\w+|add_(scalars?|text|images?)"
    r"|debug|info|warning|mkdir|makedirs|rmtree|remove|unlink|rename|symlink\w*|copy(file|tree|2)"
    r"|to_(csv|json|parquet)",
)
# These do nothing on the other ranks by themselves.
_SELF_GUARDED = re.compile(r"(accelerator|fabric)\.(print|log\w*|save)$|rank_?(zero|0)|on_master")
_ASKS_THE_DISK = "exists|is_?(file|dir|symlink|link)|listdir|r?glob"


def outputs(source: Source, nodes: Sequence[ast.AST]) -> list[ast.Call]:
    """The calls that print, log or change files, unless a test of the rank already guards them."""

    def is_guarded(call: ast.Call) -> bool:
        tests = [each.test for each in source.ancestors(call) if each in inner]  # type: ignore[attr-defined]
        return bool(_SELF_GUARDED.search(dotted(call.func)) or any(map(RANK.search, reads(tests))))

    inner: set[ast.AST] = set(walk(nodes, ast.If))
    found = (call for call in walk(nodes, ast.Call) if _OUTPUT.fullmatch(callee(call)))
    return [call for call in found if dotted(call.func) != "torch.log" and not is_guarded(call)]


class Lift:
    """Rewrites `block` so that all ranks reach `shared`, and `guard` keeps them from the rest."""

    def __init__(
        self, source: Source, block: Sequence[ast.stmt], shared: Sequence[ast.AST], guard: str
    ) -> None:
        self._source, self._block, self._guard = source, block, guard
        inner = {node for each in shared for node in ast.walk(each) if node is not each}
        self._shared = [each for each in dict.fromkeys(shared) if each not in inner]
        self._needed: set[ast.stmt] = set()
        self._hoisted: dict[ast.stmt, list[ast.AST]] = {}
        self._names: list[str] = []
        self._inside = list(walk(block, ast.stmt))
        self._select()

    def rewrites(self) -> list[Rewrite]:
        return list(self._rewrites(self._block))

    def is_guarded(self, statement: ast.stmt) -> bool:
        return statement not in self._needed

    def _select(self) -> None:
        source = self._source
        for node in self._shared:
            statement = source.statement(node)
            if hasattr(statement, "body") or self._moves_whole(statement, node):
                self._need(statement)
            else:
                self._hoisted.setdefault(statement, []).append(self._hoistable(node))
                self._need(source.parents[statement])
        end = max(source.span(each)[2:] for each in self._shared)
        in_loops = set(walk([each for each in self._needed if isinstance(each, Loop)], ast.stmt))
        earlier = [s for s in self._inside if source.span(s)[:2] < end or s in in_loops]
        if any(each in earlier and not isinstance(each, ast.Raise) for each in self._exits()):
            raise NoFix("the guarded code can leave before the collective")
        count = 0
        while count != (count := len(self._needed)):
            wanted = reads(self._common())
            for statement in self._inside:
                if self._prepares(statement, wanted, statement in earlier):
                    self._need(statement)
        self._check()

    def _exits(self) -> Iterator[ast.stmt]:
        yield from exits_of(self._block)
        for loop in self._needed:
            yield from exits_of(loop.body) if isinstance(loop, Loop) else ()

    def _moves_whole(self, statement: ast.stmt, node: ast.AST) -> bool:
        if isinstance(statement, ast.Expr):
            return statement.value is node
        if not isinstance(statement, ast.Assign | ast.AnnAssign):
            return False
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        scope = self._source.scope(statement)
        outside = [s for s in walk(ast.iter_child_nodes(scope), ast.stmt) if s not in self._inside]
        # Elsewhere, a variable that only the main rank has set may serve as a guard of its own.
        elsewhere = writes(each for each in outside if not hasattr(each, "body"))
        is_plain = not any(walk(targets, ast.Subscript | ast.Attribute))
        return is_plain and not writes(targets) & elsewhere and not self._outputs([statement])

    def _hoistable(self, node: ast.AST) -> ast.AST:
        for parent in self._source.ancestors(node):
            if isinstance(parent, ast.ListComp | ast.SetComp | ast.DictComp):
                node = parent
            elif isinstance(parent, ast.IfExp | ast.BoolOp | ast.Lambda | Comprehension):
                raise NoFix("the collective is only sometimes evaluated")
        return node

    def _need(self, node: ast.AST) -> None:
        around = (node, *self._source.ancestors(node))
        self._needed.update(each for each in around if each in self._inside)  # type: ignore[misc]

    def _common(self) -> list[ast.AST]:
        """The code that every rank will run."""
        parts = [part for each in self._needed for part in _header(each)]
        return parts + [node for nodes in self._hoisted.values() for node in nodes]

    def _prepares(self, statement: ast.stmt, wanted: list[str], is_earlier: bool) -> bool:
        changed = writes(_header(statement))
        for node in walk(_header(statement), ast.Subscript):
            changed |= {dotted(node.value)} if isinstance(node.ctx, ast.Store) else set()
        if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call):
            receiver, _, method = dotted(statement.value.func).rpartition(".")
            if method in ("eval", "train"):
                return any(depends(n, [receiver]) or depends(receiver, [n]) for n in wanted)
            is_local = receiver in writes(self._block) and not self._outputs([statement])
            changed |= {receiver} if is_local or method.endswith("_") else set()
        return is_earlier and any(depends(name, changed) for name in wanted)

    def _outputs(self, nodes: Sequence[ast.AST]) -> list[ast.Call]:
        return [call for call in outputs(self._source, nodes) if call not in self._shared]

    def _check(self) -> None:
        common = self._common()
        if any(isinstance(each, ast.Try | ast.Match) for each in self._needed):
            raise NoFix("the collective is inside a `try` or `match`")
        if self._outputs(common) or calls(common, _ASKS_THE_DISK):
            raise NoFix("the collective depends on files or output that only one rank should touch")
        if any(
            depends(name, writes(self._block)) for name in reads([ast.parse(f"({self._guard})")])
        ):
            raise NoFix("the guarded code changes its own test")
        for name in lacking(self._source, reads(common), self._needed):
            raise NoFix(f"the other ranks may not have `{name}`")

    def _rewrites(self, block: Sequence[ast.stmt]) -> Iterator[Rewrite]:
        source = self._source
        yield from own_lines(source, [each for each in block if not source.is_elif(each)])
        runs: list[list[ast.stmt]] = []
        for is_needed, group in groupby(block, self._needed.__contains__):
            for position, statement in enumerate(group):
                if is_needed:
                    for name in ("body", "orelse"):
                        yield from self._rewrites(getattr(statement, name, []))
                elif source.is_elif(statement):
                    raise NoFix("the collective is in one arm of an `elif` chain")
                elif position == 0 or statement in self._hoisted:
                    runs.append([statement])
                else:
                    runs[-1].append(statement)
                yield from self._hoist(statement) if not is_needed else ()
        for run in runs:
            yield Rewrite("guard", source.span(run[0], run[-1]), arguments=(self._guard,))

    def _hoist(self, statement: ast.stmt) -> Iterator[Rewrite]:
        source, lines = self._source, []
        for node in sorted(set(self._hoisted.get(statement, ())), key=source.span):
            wanted = "state_dict" if "state_dict" in callee(node) else "gathered"
            self._names.append(source.free_name(wanted, node, self._names))
            lines.append(f"{self._names[-1]} = {source.text(node)}")
            yield Rewrite("replace", source.span(node), arguments=(self._names[-1],))
        if lines:
            yield Rewrite("above", source.span(statement), arguments=tuple(lines))


def _header(statement: ast.stmt) -> list[ast.AST]:
    """A simple statement, or the part of a compound one that comes before its body."""
    if not hasattr(statement, "body"):
        return [statement]
    return [
        each
        for each in ast.iter_child_nodes(statement)
        if isinstance(each, ast.expr | ast.withitem)
    ]


def lacking(source: Source, names: Sequence[str], lifted: set[ast.stmt]) -> Iterator[str]:
    """Those of `names` that the file sets under a test of the rank, and not on the other arm."""
    for branch in source.parents:
        if isinstance(branch, ast.If) and any(map(RANK.search, reads([branch.test]))):
            arms = [_set_in(arm, lifted) for arm in (branch.body, branch.orelse)]
            one_sided = arms[0] ^ arms[1]
        elif isinstance(branch, ast.Assign) and isinstance(branch.value, ast.IfExp):
            tests_rank = any(map(RANK.search, reads([branch.value.test])))
            is_none = "None" in map(ast.unparse, (branch.value.body, branch.value.orelse))
            one_sided = writes([branch]) if tests_rank and is_none else set()
        else:
            continue
        scope = source.scope(branch)
        is_near = scope is source.tree or any(source.holds(scope, source.span(s)) for s in lifted)
        visible = [name for name in one_sided if is_near or root(name) != name]
        yield from (name for name in names if depends(name, visible))


def _set_in(arm: Sequence[ast.stmt], lifted: set[ast.stmt]) -> set[str]:
    assignments = walk(arm, ast.Assign | ast.AnnAssign)
    return writes(s for s in assignments if s not in lifted and ast.unparse(s.value or s) != "None")
