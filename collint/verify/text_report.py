"""The report for people."""

from collections.abc import Sequence

from ..output.style import counted, printable
from .explain import Explanation, Uncleared
from .outcome import Outcome, Summary
from .table import render_table

_MAX_WARNINGS = 3
_MAX_CAUSES = 3


def render_outcome(outcome: Outcome) -> str:
    blocks = []
    for warning in outcome.warnings[:_MAX_WARNINGS]:
        times = "once" if warning.count == 1 else f"{warning.count} times"
        blocks += [
            [f"warning: equal collectives from different lines were paired, {times}"],
            render_table([("issued", warning.views)]),
        ]
    if (hidden := len(outcome.warnings) - _MAX_WARNINGS) > 0:
        blocks.append([f"{counted(hidden, 'more warning')}: see --output-format json"])
    if divergence := outcome.divergence:
        rows = [("last agreed", divergence.last_agreed), ("next", divergence.next)]
        blocks += [[f"divergence: {divergence.message}"], render_table(rows)]
    elif failure := outcome.failure:
        blocks.append([f"error: {printable(failure.message)}"])
        if failure.traceback:
            lines = failure.traceback.rstrip("\n").split("\n")
            blocks.append([f"  {printable(line)}" for line in lines])
    elif outcome.verdict != "agreed":
        headline = {
            "timeout": "error: the timeout passed with no divergence found",
            "interrupted": "interrupted with no divergence found",
            "unfinished": "no divergence so far; the job is still running or was killed",
        }
        if outcome.is_empty:
            headline["unfinished"] = "error: no collective has been recorded yet"
        blocks.append([headline[outcome.verdict]])
        if outcome.positions:
            blocks.append(render_table([("last seen", outcome.positions)]))
    return "".join("\n".join(block) + "\n\n" for block in blocks)


def render_closing(outcome: Outcome, explanation: Explanation | None) -> str:
    lines = []
    if explanation and explanation.problem:
        lines.append(f"The source was not checked: {printable(explanation.problem)}")
    elif explanation:
        lines += _causes(explanation) if outcome.divergence or outcome.warnings else []
        lines += _uncleared(explanation.uncleared, outcome.summary.ranks)
    return "\n".join([*lines, _summary(outcome.summary, outcome.verdict == "agreed")]) + "\n"


def _uncleared(findings: Sequence[Uncleared], ranks: int) -> list[str]:
    lines = []
    for cause, reached in findings:
        if not reached:
            luck = "No collective was recorded there. Use options and data that reach it."
        elif cause.code.startswith("CLD1"):
            luck = (
                "The loop happened to be even. Try data that does not divide evenly among the "
                f"ranks, or --nproc {ranks + 1},{ranks + 2}."
            )
        elif cause.code.startswith("CLD2"):
            luck = "The ranks happened to stop together. Try inputs that end at different steps."
        else:
            luck = "The ranks happened to agree. Try data or options on which they differ here."
        place = f"{cause.code} ({cause.name}) at {cause.path}:{cause.line}"
        lines += [printable(f"Not cleared: {place}: {cause.message}"), f"  {luck}"]
    return lines


def _causes(explanation: Explanation) -> list[str]:
    if not explanation.causes:
        return ["No static finding explains this."]
    return [
        printable(
            f"{'Also related:' if i else 'Explained by'} {cause.code} ({cause.name}) "
            f"at {cause.path}:{cause.line}: {cause.message}"
        )
        for i, cause in enumerate(explanation.causes[:_MAX_CAUSES])
    ]


def _summary(summary: Summary, finished: bool) -> str:
    if not summary.ranks:
        return "No rank was recorded."
    text = (
        f"{counted(summary.ranks, 'rank')} {'finished and agreed' if finished else 'had agreed'} "
        f"on {counted(summary.collectives, 'collective')} in {counted(summary.groups, 'group')}"
    )
    if summary.transfers:
        text += f" and {counted(summary.transfers, 'send/recv pair')}"
    if summary.unchecked:
        text += f"; {counted(summary.unchecked, 'operation')} could not be paired"
    return text + "."
