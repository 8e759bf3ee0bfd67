"""`any`, `all` and `next` read a generator expression only until they have their answer."""

from __future__ import annotations

from collint.domain.effects import is_seen_to_communicate
from collint.frontend import nodes as n
from collint.interpret.frame import Frame
from collint.interpret.loop_statements import evaluate_comprehension

READERS = ("any", "all", "next")


def stop_early(frame: Frame, node: n.Call, mark: int) -> None:
    """The effects since `mark` are those of reading to the end. Put the real ones there."""
    if not is_seen_to_communicate(tuple(frame.effects[mark:])):
        return
    if (lazy := frame.shape_of(node, _as_it_is_read)) is not None:
        frame.effects[mark:] = frame.capture(lambda: evaluate_comprehension(frame, lazy))


def _as_it_is_read(_: Frame, node: n.Call) -> n.Comprehension | None:
    match node.function, node.arguments:
        case n.Name(reader), (n.Comprehension("generator") as items, *_rest):
            return items._replace(loop=_with_break(items.loop, reader, node.at))
    return None


def _with_break(loop: n.For, reader: str, at: int) -> n.For:
    body = _stopping(loop.body[0], reader, at)
    return loop._replace(body=body, info=loop.info._replace(has_jump=True))


def _stopping(step: n.Statement, reader: str, at: int) -> n.Block:
    if isinstance(step, n.For):
        return (_with_break(step, reader, at),)
    if isinstance(step, n.If):
        return (step._replace(body=_stopping(step.body[0], reader, at)),)
    assert isinstance(step, n.Collect)
    stop = n.Jump("break", at)
    if reader == "next":
        return (step, stop)
    return (n.If(step.value if reader == "any" else n.Not(step.value), (stop,), (), step.at),)
