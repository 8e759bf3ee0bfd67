"""Places where ranks take different paths, and whether those issue different collectives.

A split collects the collectives of both paths until they rejoin, which for an exit is the end of
the loop or function. It then goes on collecting what follows, for the evidence.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from collint.analysis.domain import effects
from collint.analysis.domain import facets as f
from collint.analysis.domain.containers import element
from collint.analysis.domain.divergence import Divergence, Kind, LoopFacts
from collint.analysis.domain.effects import Certainty, Op
from collint.analysis.domain.values import Value, Why
from collint.analysis.interpreter import weights
from collint.analysis.interpreter.frame import Env, Exit, Frame
from collint.analysis.program import syntax
from collint.analysis.program.facts import Premise, compatible, facts_of
from collint.frontend import ir
from collint.frontend.ir import Node
from collint.report import Span

# How far a path goes before it meets the other again.
FALLS_THROUGH, CONTINUE, BREAK, RETURN = range(4)
MAPPED = "<mapped>"
"""What the loop that stands for a call of `map` runs over."""
_EXITS = ("", "continue", "break", "return")


class LoopState:
    def __init__(self, frame: Frame, node: Node, extent: Value) -> None:
        self.node, self.extent = node, extent
        self.reached_by_all = not frame.is_guarded
        self.uneven = bool(extent.flags & f.LENGTH) and not extent.flags & f.ENDLESS
        self.breaks: list[Exit] = []
        self.continues: list[Exit] = []
        self.ops: Sequence[Op] = ()
        self.pulled: Sequence[Op] = ()
        """What its generator issues to produce each item."""
        self.start = 0
        """Where the collectives of a pass begin in `Frame.ops`."""
        self.head: Env = {}
        self.local_exits = 0
        self.tests_length = False
        self.has_agreed_exit = False
        self.is_capped = False
        """It stops at a count that the ranks have agreed on."""

    def visits(self, subject: str) -> bool:
        """Whether an expression stands for another object in each pass."""
        return self.node[0] == ir.FOR and subject.partition(".")[0] in syntax.names(self.node[2])

    def facts(self) -> LoopFacts:
        loop, is_while = ir.Loop(*self.node[-1]), self.node[0] == ir.WHILE
        body = self.node[3] if is_while else self.node[4]
        parts = [part for node in syntax.expressions(body) for part in syntax.walk(node)]
        item = element(self.extent)
        key = item.items[0] if item.items else item
        return LoopFacts(
            loop.header,
            loop.statement,
            tuple(effects.known([*self.pulled, *self.ops])),
            loop.is_async,
            is_while,
            not self.uneven,
            self.local_exits,
            self.tests_length,
            bool(self.extent.flags & f.MICRO),
            loop.assigned,
            any(part[0] == ir.YIELD for part in parts),
            bool(key.flags & f.TEXT) and not key.flags & f.NUMBER,
            self.reached_by_all,
            bool(item.flags & f.DATA) and not item.flags & f.OUTPUT,
            self.node[3] == (ir.NAME, MAPPED),
        )


class Split:
    def __init__(self, frame: Frame, kind: Kind, span: Span, cause: int, why: Why | None) -> None:
        self.kind, self.span, self.cause, self.why = kind, span, cause, why
        self.test: Node | None = None
        self.premises: tuple[Premise, ...] = frame.premises
        self.floor = Certainty.ASSUMED if cause & f.GUESS else Certainty.VISIBLE
        self.has_escape = False
        self.catches_all = False
        self.parent = frame.control
        self.loops = tuple(frame.loops)
        self.loop = frame.loops[-1] if frame.loops else None
        self.reached_by_all = not frame.is_guarded
        self.is_first = self.loop is None or not effects.known(frame.ops[self.loop.start :])
        """No collective comes before it in the pass."""
        self.reach = FALLS_THROUGH
        self.side = 0
        """The polarity of the ranks that take the first path."""
        self.before: Env = {}
        self.taken: list[Op] = []
        self.rest: list[Op] = []
        self.after: list[Op] = []
        self.is_swapped = False
        """The first path is the one on which the test is false."""
        self.position = 0
        self.open = False
        self.ended = False
        self.excused = False
        """The paths differ, but the code makes up for it."""
        self.verdict: tuple[Op, Certainty, bool] | None = None

    @property
    def taints(self) -> bool:
        """Whether what the paths assign differs afterwards. One cause gives one finding."""
        if self.excused or (self.cause & f.MEMBER and self.loop is not None):
            return False  # In a loop over groups, every rank finds itself in one.
        if f.is_staged(self.cause) or weights.is_far_fetched(self.cause):
            return False
        return self.verdict is None or self.verdict[1] is Certainty.WEAK

    def witness(self, frame: Frame, note: str) -> Why:
        return frame.why(self.span[0], note, self.why)

    def doubt(self) -> None:
        """Make its finding a pedantic one."""
        if self.verdict is not None:
            self.verdict = (self.verdict[0], Certainty.WEAK, self.verdict[2])

    def judge(self) -> None:
        self.open = False
        if not self.taken and not self.rest:
            return
        facts = facts_of(self.premises)
        taken = [op for op in self.taken if compatible(op, facts)]
        rest = [op for op in self.rest if compatible(op, facts)]
        self.verdict = effects.mismatch(taken, rest, partial(weights.weigh, self))
        if self.side and (weights.serves(taken, rest) or weights.serves(rest, taken)):
            self.doubt()


def collect(frame: Frame, first: int) -> None:
    """Hand the collectives since each split to it. Call this before cutting `frame.ops`."""
    for split in frame.splits[first:]:
        if not split.ended:
            (split.rest if split.open else split.after).extend(frame.ops[split.position :])
            split.position = len(frame.ops)


def resume(frame: Frame, first: int) -> None:
    for split in frame.splits[first:]:
        split.position = len(frame.ops)


def close_function(frame: Frame) -> None:
    collect(frame, 0)
    for split in frame.splits:
        if split.open:
            split.judge()
        if split.verdict and weights.is_last_resort(split, split.verdict[0]):
            split.doubt()
    _prefer_loops([split for split in frame.splits if split.verdict])
    frame.divergences += [
        _divergence(frame, split) for split in frame.splits if split.verdict and _stands(split)
    ]


def _prefer_loops(judged: list[Split]) -> None:
    """A test for having no items is part of the same mistake as the uneven loop that it guards."""
    looped = {op.trail for split in judged if split.kind is Kind.LENGTH for op in split.rest}
    for split in judged:
        assert split.verdict is not None
        is_test = split.kind in (Kind.BRANCH, Kind.EXIT) and split.loop is None
        if is_test and split.cause & f.COUNT and split.verdict[0].trail in looped:
            split.verdict = None


def _stands(split: Split) -> bool:
    assert split.verdict is not None
    outer = split.parent
    while outer is not None:
        if outer.verdict is not None and outer.verdict[1] <= max(
            split.verdict[1], Certainty.ASSUMED
        ):
            return False
        outer = outer.parent
    if split.verdict[0].kind == effects.SWITCH and any(
        op.kind != effects.SWITCH for op in effects.known(split.after)
    ):
        return False  # The ranks go on to agree on the flag.
    return not split.excused and not _votes_on_leaving(split)


def _votes_on_leaving(split: Split) -> bool:
    """Whether a rank that leaves a loop still joins the vote that each pass begins with."""
    if split.loop is None or (split.kind is not Kind.LENGTH and split.reach < BREAK):
        return False
    staying = effects.known(split.rest)
    leaving = effects.known([*split.taken, *split.after])
    if not staying or not leaving or staying[0].how or staying[0].kind != leaving[0].kind:
        return False
    if split.loop.has_agreed_exit:
        return split.kind is Kind.LENGTH or bool(split.taken) or not split.cause & f.EXHAUSTED
    kinds = {op.kind for op in staying}
    return len(kinds) > 1 and kinds <= {op.kind for op in leaving if op.maybe}


def _divergence(frame: Frame, split: Split) -> Divergence:
    assert split.verdict is not None
    op, certainty, is_taken = split.verdict
    others = effects.known([*(split.rest if is_taken else split.taken), *split.after])
    side = split.side if is_taken or not split.side else split.side ^ f.POLARITY
    loop = split.loop
    if split.reach == RETURN and split.kind is Kind.EXIT:  # It leaves the outer loops too.
        loop = next((each for each in reversed(split.loops) if effects.known(each.ops)), loop)
    return Divergence(
        split.kind,
        frame.path,
        split.span,
        frame.function.code.qualname,
        split.cause,
        split.why,
        op,
        certainty,
        others[0] if others else None,
        _EXITS[split.reach],
        loop.facts() if loop else None,
        syntax.names(split.test),
        side,
        split.reached_by_all and loop is split.loop,
        any(other.group == effects.WORLD and not other.maybe for other in split.after),
        stays_if_true=split.is_swapped,
        is_handler=split.test is None,
        polarity=(is_taken != split.is_swapped) != syntax.is_negative(split.test),
        depends_on_keys=bool(loop and loop.extent.flags & (f.KEYED | f.DICT | f.SET)),
    )
