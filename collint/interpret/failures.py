"""The errors that can strike one rank alone, and the work that is taken to cause them."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain import variation
from collint.domain.merging import Test
from collint.domain.objects import ELEMENT
from collint.domain.values import Value
from collint.domain.variation import GIVEN, PROVEN, UNIFORM, Variation
from collint.domain.witness import Site
from collint.frontend import nodes as n
from collint.frontend.names import has_call, last_name, mentioned, walk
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
    site, given = frame.site(work.at), frame.shape_of(statement, _handed_to_calls)
    held = (frame.variables[name] for name in sorted(given & frame.variables.keys()))
    local = variation.join_all(*(_own_data(frame, each, site) for each in held))
    catching = [each for each in handlers if catches(each.exceptions, frozenset({DATA}))]
    if not (local.varies and catching and works(frame, (statement,))):
        return
    if {*catching[0].exceptions} == {"KeyError"}:
        return  # It asks for a key, which all batches have or none.
    may_await_the_end = "next" in mentioned(statement) and len(handlers) == 1
    is_given_up = _skips(catching[0]) or sets_a_flag(catching[0])
    if local.level == PROVEN and is_given_up and not may_await_the_end:
        failure = local.through(site, "this works on the rank's own data").assuming("it can fail")
    else:
        failure = local.doubted(site, "this may fail on only some ranks' data")
    frame.may_raise(frozenset({DATA}), failure._replace(traits=0), site)


def _handed_to_calls(_: Frame, statement: n.Statement) -> frozenset[str]:
    """A batch's own methods, such as `cuda`, do no work that its content can upset."""
    calls = [each for each in walk(statement) if isinstance(each, n.Call)]
    return mentioned(tuple((each.arguments, each.keywords) for each in calls))


def _own_data(frame: Frame, value: Value, site: Site) -> Variation:
    """An item of something unknown that is named like a loader is a batch too."""
    content, words = v.contents(value), tuple(frame.machine.program.specs.listed["@loader-names"])
    if content.varies:
        return content if content.cause == "data" else UNIFORM
    items = (each for obj in value.objects for each in (obj, obj.parent) if each)
    sources = (each.parent for each in items if each.name == ELEMENT and each.parent)
    is_batch = content.level == GIVEN and any(e.name.lower().endswith(words) for e in sources)
    return variation.source("data", site, "each rank has its own batch") if is_batch else UNIFORM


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
