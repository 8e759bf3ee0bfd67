"""The errors that can strike one rank alone, and the work that is taken to cause them."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain import variation
from collint.domain.merging import Test
from collint.frontend import nodes as n
from collint.frontend.names import has_call, last_name, mentioned
from collint.interpret.frame import Frame, Pending

DATA, MEMORY = "<data>", "<memory>"
"""Stand for the errors that odd data, or too much of it, can cause on one rank."""
BROAD = frozenset({"Exception", "BaseException"})
CAUGHT_BY = {
    DATA: BROAD | {"RuntimeError", "ValueError", "IndexError", "KeyError", "OSError", "IOError"},
    MEMORY: BROAD | {"RuntimeError", "OutOfMemoryError", "MemoryError"},
}
_UNUSUAL = frozenset({"SystemExit", "KeyboardInterrupt"})


def catches(exceptions: tuple[str, ...], raised: frozenset[str]) -> bool:
    named = frozenset(exceptions or BROAD)
    if any(not named.isdisjoint(CAUGHT_BY[each]) for each in raised if each in CAUGHT_BY):
        return True
    return not named.isdisjoint(raised) or (not named.isdisjoint(BROAD) and not raised <= _UNUSUAL)


def is_by_data(failure: Pending) -> bool:
    return failure.test.variation.varies and not failure.exceptions.isdisjoint(CAUGHT_BY)


def may_fail_on_data(frame: Frame, statement: n.Statement, handlers: tuple[n.Handler, ...]) -> None:
    """Code that gives up a batch when some work on it fails has seen that work fail."""
    work = statement.value if isinstance(statement, n.Evaluate) else statement
    if not isinstance(work, n.Call | n.Assign | n.With | n.If | n.For):
        return
    words = mentioned(statement)
    held = (v.contents(frame.variables[name]) for name in sorted(words & frame.variables.keys()))
    local = variation.join_all(*(each for each in held if each.varies and each.cause == "data"))
    catching = [each for each in handlers if catches(each.exceptions, frozenset({DATA}))]
    if not (local.varies and catching and works(frame, (statement,))):
        return
    site = frame.site(work.at)
    own = variation.source(
        "data", site, "this works on a rank's own data", "it can fail", local.axes
    )
    may_await_the_end = "next" in words and len(handlers) == 1
    if may_await_the_end or not (_skips(catching[0]) or sets_a_flag(catching[0])):
        own = own.doubted(site, "this may fail on only some ranks' data")
    frame.may_raise(frozenset({DATA}), own.under(local.guard), site)


def _skips(handler: n.Handler) -> bool:
    return any(isinstance(each, n.Jump) and each.kind == "continue" for each in handler.body)


def sets_a_flag(handler: n.Handler) -> bool:
    """Whether it leaves word of the error for later code, instead of a stand-in."""
    assignments = (each for each in handler.body if isinstance(each, n.Assign))
    stored = (each.value for each in assignments if type(each.targets[0]) is not n.Attribute)
    return any(has_a_flag(each) or each == n.Name(handler.name or "") for each in stored)


def works(frame: Frame, block: n.Block) -> bool:
    """Whether it makes a call other than to print a message."""
    quiet = frame.machine.program.specs.listed["@printers"]
    return any(
        has_call(each) and not (isinstance(each, n.Evaluate) and last_name(each.value) in quiet)
        for each in block
    )


def has_a_flag(result: n.Expression | None) -> bool:
    parts = result.elements if isinstance(result, n.Display) else (result,)
    return any(isinstance(each, n.Const) and isinstance(each.value, bool | None) for each in parts)


def may_fail_alone(frame: Frame, test: Test) -> None:
    """Work that only some ranks do can fail on those alone."""
    site, split = test[:2]
    local = split.through(site, "only some ranks do this work", "data")
    frame.may_raise(frozenset({DATA}), local.assuming("it can fail"), site)
