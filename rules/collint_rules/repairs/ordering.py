"""`sorted(...)` round a collection whose order differs by rank."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from collint.report import Fix, Rewrite
from collint_rules.repairs.names import assignments, callee, calls, dotted
from collint_rules.repairs.regions import region_of
from collint_rules.repairs.scene import NoFix, Scene, fix_of
from collint_rules.repairs.source import Source, walk

_KEEP_ORDER = ("enumerate", "tqdm", "list", "tuple", "reversed", "sorted")
_IN_A_ROW = ("zip", "enumerate", "list", "tuple", "join")


def ordering(scene: Scene) -> Fix:
    source, region = scene.source, region_of(scene.source, scene.control)
    if region.test is None or isinstance(region.owner, ast.While | ast.AsyncFor):
        raise NoFix("the loop is not a plain `for`")
    if scene.is_by_address:
        raise NoFix("modules and tensors cannot be sorted; use `dict.fromkeys` in place of the set")
    items = _unordered(source, region.test)
    if callee(items) in ("zip", "values") or scene.collectives_in([items]):
        raise NoFix("the items have no name to sort by; loop over the sorted keys")
    if _keeps_positions(region.owner):
        for other in _other_passes(scene, items):
            raise NoFix(f"line {source.span(other)[0]} would still get the items in the old order")
    if _are_strings(source, items):
        key = []
    else:  # A set may also hold None or numbers, which do not compare with strings.
        key = ["key=lambda item: str(item[0])" if callee(items) == "items" else "key=str"]
    rewrite = Rewrite("call", source.span(items), "sorted", tuple(key))
    return fix_of("wrap the iterable in sorted(...)", [rewrite])


def _keeps_positions(loop: ast.AST) -> bool:
    """Whether the order of the passes shows in what the loop leaves."""
    is_listed = isinstance(loop, ast.ListComp | ast.GeneratorExp | ast.DictComp)
    stores = (each for each in walk([loop], ast.Subscript) if isinstance(each.ctx, ast.Store))
    return is_listed or bool(calls([loop], "append|extend|enumerate")) or any(stores)


def _other_passes(scene: Scene, items: ast.expr) -> Iterator[ast.AST]:
    """Where the same collection is put in a row, other than by a loop that gets its own fix."""
    source = scene.source
    name = dotted(items) or dotted(getattr(getattr(items, "func", None), "value", items))
    for node in ast.walk(source.scope(items)) if name else ():
        if dotted(node) != name or source.holds(items, source.span(node)):
            continue
        use = source.parents[node]
        if getattr(use, "attr", "") in ("keys", "values", "items"):
            use = source.parents[source.parents[use]]
        whole = source.parents[use] if isinstance(use, ast.comprehension) else use
        is_loop = isinstance(use, ast.For | ast.comprehension) and _keeps_positions(whole)
        if (is_loop or callee(use) in _IN_A_ROW) and not scene.collectives_in([whole]):
            yield node


def _unordered(source: Source, node: ast.expr) -> ast.expr:
    """Sort beneath whatever numbers the items, or puts some of them first on purpose."""
    if isinstance(node, ast.Call) and callee(node) in _KEEP_ORDER and node.args:
        return _unordered(source, node.args[0])
    last = _last_value(source, node)
    return _unordered(source, last) if last and callee(last) in _KEEP_ORDER else node


def _last_value(source: Source, node: ast.expr) -> ast.expr | None:
    """The value of a variable, if a statement of the same block has just set it."""
    statement = source.statement(node)
    block = source.block(statement)
    setters = assignments(source.scope(node), dotted(node))
    earlier = [each for each in setters if each.lineno < statement.lineno]
    is_plain = earlier and earlier[-1] in block and isinstance(earlier[-1], ast.Assign)
    return earlier[-1].value if is_plain else None


def _are_strings(source: Source, node: ast.expr | None) -> bool:
    if isinstance(node, ast.Call) and callee(node) in ("set", "frozenset") and node.args:
        return _are_strings(source, node.args[0])
    if isinstance(node, ast.Name):
        mentions = [each for each in source.parents if dotted(each) == node.id]
        value = _last_value(source, node) if len(mentions) == 2 else None
        return _are_strings(source, value)
    members = getattr(node, "elts", [None])
    return all(isinstance(getattr(each, "value", None), str) for each in members)
