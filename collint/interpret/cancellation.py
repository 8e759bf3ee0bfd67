"""Sums in which a tensor cancels out, and stays only to carry its gradient."""

from __future__ import annotations

from collections.abc import Iterator

from collint.domain import values as v
from collint.domain.values import Value
from collint.frontend import nodes as n
from collint.frontend.names import access_path
from collint.interpret.frame import Frame


def without_cancelled_terms(frame: Frame, node: n.Binary, total: Value) -> Value:
    """`agreed + own - own.detach()` has the content of `agreed`, and the graph of `own`."""
    left = frame.shape_of(node, _terms_left)
    if left is None:
        return total
    values: list[Value] = []
    frame.capture(lambda: values.extend(map(frame.evaluate, left)))
    return total._replace(content=v.derived(values).content)


def _terms_left(_: Frame, node: n.Binary) -> list[n.Expression] | None:
    """None if nothing cancels."""
    terms = [(access_path(term), sign, term) for term, sign in _terms(node, 1)]
    paths = [path for path, _, _ in terms if path]
    gone = {each for each in paths if not sum(sign for path, sign, _ in terms if path == each)}
    return [term for path, _, term in terms if path not in gone] if gone else None


def _terms(node: n.Expression, sign: int) -> Iterator[tuple[n.Expression, int]]:
    match node:
        case n.Binary("+" | "-" as operator, left, right):
            yield from _terms(left, sign)
            yield from _terms(right, sign if operator == "+" else -sign)
        case n.Call(n.Attribute(inner, "detach" | "clone"), ()) | n.Attribute(inner, "data"):
            yield from _terms(inner, sign)
        case _:
            yield node, sign
