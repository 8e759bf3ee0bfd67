"""The fields in which a generator counts, as its reader sees them from one item to the next.

A count of uneven epochs rises at other steps on each rank, though within the generator all count
the same. With a count of items it is the other way round.
"""

from __future__ import annotations

from collint.domain import variation
from collint.domain.values import Value
from collint.frontend import nodes as n
from collint.frontend.names import walk
from collint.index.symbols import Function
from collint.interpret.frame import YIELDED, Frame

_EPOCHS = "<epochs {}>"


def note_addition(frame: Frame, node: n.Augment) -> None:
    so_far, function = frame.variables.get(YIELDED), frame.function
    if not (so_far and function and so_far.extent.length.varies):
        return
    is_per_epoch = node.at in frame.shape_of(function.code, _once_an_epoch)
    if is_per_epoch and isinstance(node.target, n.Attribute):
        note = "each rank counts this when its own items run out"
        ended = so_far.extent.length.through(frame.site(node.at), note, "data")
        frame.variables[_EPOCHS.format(node.target.name)] = Value(ended.plus(variation.COUNT))


def show_to_reader(frame: Frame, function: Function) -> None:
    """Call it once the generator has run."""
    for cell, count in list(frame.cells.items()):
        content = count.content
        if (ended := frame.variables.get(_EPOCHS.format(cell[1]))) is not None:
            content = variation.join(content, ended.content)
        elif content.varies and cell[1] in frame.shape_of(function.code, _once_an_item):
            content = content.doubted(function.site, "the ranks may have read as many items")
        if content is not count.content:
            frame.write(cell, count._replace(content=content, sample=None))


def _once_an_epoch(_: Frame, code: n.Function) -> frozenset[int]:
    """The additions in a loop whose every pass yields a whole series of items."""
    loops = (each for each in walk(code.body) if isinstance(each, n.For | n.While))
    epochs = (loop for loop in loops if any(map(_yields_a_series, loop.body)))
    return frozenset(each.at for loop in epochs for each in loop.body if type(each) is n.Augment)


def _yields_a_series(statement: n.Statement) -> bool:
    is_loop = isinstance(statement, n.For | n.While)
    return any(type(each) is n.Yield and (is_loop or each.is_from) for each in walk(statement))


def _once_an_item(_: Frame, code: n.Function) -> frozenset[str]:
    """The fields to which a literal is added beside a `yield`."""
    blocks = (each.body for each in walk(code.body) if isinstance(each, n.For | n.While | n.If))
    return frozenset(
        each.target.name
        for block in blocks
        if any(map(_yields_an_item, block))
        for each in block
        if isinstance(each, n.Augment) and isinstance(each.value, n.Const)
        if isinstance(each.target, n.Attribute)
    )


def _yields_an_item(statement: n.Statement) -> bool:
    value = statement.value if isinstance(statement, n.Evaluate) else None
    return isinstance(value, n.Yield) and not value.is_from
