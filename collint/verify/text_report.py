"""The report for people: rank beside rank."""

import itertools
import textwrap
import unicodedata
from collections import defaultdict
from collections.abc import Sequence

from .explain import Explanation
from .outcome import Outcome, Summary, View, name_ranks
from .paths import shown_path
from .records import Call

_MAX_COLUMNS = 6
_MAX_FRAMES = 6
_MAX_WARNINGS = 3
_MAX_CAUSES = 3
_MIN_COLUMN = 32
_LABEL = len("last agreed")
_GAP = " | "
_STATES = {
    "exited": "exited",
    "closed": "destroyed the process group",
    "failed": "failed",
    "running": "no exit recorded",
    "missing": "no trace",
}


def printable(text: str) -> str:
    """Spell out control characters, so that nothing from a script can act on the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def render_outcome(outcome: Outcome, width: int) -> str:
    blocks = []
    for warning in outcome.warnings[:_MAX_WARNINGS]:
        times = "once" if warning.count == 1 else f"{warning.count} times"
        blocks += [
            [f"warning: equal collectives from different lines were paired, {times}"],
            _table([("issued", warning.views)], width),
        ]
    if (hidden := len(outcome.warnings) - _MAX_WARNINGS) > 0:
        blocks.append([f"{_count(hidden, 'more warning')}: see --output-format json"])
    if divergence := outcome.divergence:
        rows = [("last agreed", divergence.last_agreed), ("next", divergence.next)]
        blocks += [[f"divergence: {divergence.message}"], _table(rows, width)]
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
        blocks.append([headline[outcome.verdict]])
        if outcome.positions:
            blocks.append(_table([("last seen", outcome.positions)], width))
    return "".join("\n".join(block) + "\n\n" for block in blocks)


def render_closing(outcome: Outcome, explanation: Explanation | None) -> str:
    lines = _explanation(explanation) if explanation else []
    return "\n".join([*lines, _summary(outcome.summary, outcome.verdict == "agreed")]) + "\n"


def _explanation(explanation: Explanation) -> list[str]:
    if explanation.problem:
        return [f"The source was not checked: {printable(explanation.problem)}"]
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
    if finished and not (summary.collectives or summary.transfers or summary.unchecked):
        return (
            f"{_count(summary.ranks, 'rank')} finished, but no collective was recorded. "
            "Processes that the script starts itself are not recorded."
        )
    text = (
        f"{_count(summary.ranks, 'rank')} {'finished and agreed' if finished else 'had agreed'} "
        f"on {_count(summary.collectives, 'collective')} in {_count(summary.groups, 'group')}"
    )
    if summary.transfers:
        text += f" and {_count(summary.transfers, 'send/recv pair')}"
    if summary.unchecked:
        text += f"; {_count(summary.unchecked, 'operation')} could not be paired"
    return text + "."


def _table(rows: Sequence[tuple[str, Sequence[View]]], width: int) -> list[str]:
    """One column for each set of ranks that is alike in every row."""
    places: defaultdict[int, list[int | None]] = defaultdict(lambda: [None] * len(rows))
    for row, (_, views) in enumerate(rows):
        for index, view in enumerate(views):
            for rank in view.ranks:
                places[rank][row] = index
    alike = defaultdict(list)
    for rank in sorted(places):
        alike[tuple(places[rank])].append(rank)
    # The odd ones out are what matters, so they are the last to be dropped.
    columns = sorted(alike.items(), key=lambda column: len(column[1]))
    if len(columns) > _MAX_COLUMNS:
        columns = [*columns[: _MAX_COLUMNS - 1], columns[-1]]
    columns.sort(key=lambda column: column[1])

    room = width - 2 - _LABEL
    abreast = min(len(columns), max(2, room // (_MIN_COLUMN + len(_GAP))))
    limit = max(_MIN_COLUMN, room // abreast - len(_GAP))
    lines: list[str] = []
    for start in range(0, len(columns), abreast):
        band = columns[start : start + abreast]
        grid = [("", [[name_ranks(ranks)] for _, ranks in band])]
        for row, (label, views) in enumerate(rows):
            indices = [place[row] for place, _ in band]
            cells = [["none"] if i is None else _cell(views[i], limit) for i in indices]
            grid.append((label, cells))
        lines += [""] * bool(lines) + _layout(grid)
    if hidden := len(alike) - len(columns):
        lines.append(f"  {_count(hidden, 'more column')}: see --output-format json")
    return lines


def _layout(grid: Sequence[tuple[str, list[list[str]]]]) -> list[str]:
    by_column = zip(*(cells for _, cells in grid), strict=True)
    widths = [max(_width(line) for cell in column for line in cell) for column in by_column]
    lines: list[str] = []
    for label, cells in grid:
        if lines:
            lines.append("  " + "-+-".join("-" * each for each in (_LABEL, *widths)))
        for i, parts in enumerate(itertools.zip_longest(*cells, fillvalue="")):
            padded = [p + " " * (w - _width(p)) for p, w in zip(parts, widths, strict=True)]
            lines.append(f"  {_GAP.join([('' if i else label).ljust(_LABEL), *padded])}".rstrip())
    return lines


def _cell(view: View, limit: int) -> list[str]:
    if view.call:
        text = ("waits in " if view.state == "waiting" else "") + _describe(view.call)
    else:
        text = _STATES[view.state]
    lines = textwrap.wrap(printable(text), limit, break_long_words=False, break_on_hyphens=False)
    if view.call and view.call.group:
        group = view.call.group
        lines.append(printable(f"group {group.name[:8]} ({name_ranks(group.ranks)})"))
    if view.call and view.call.handling:
        lines.append(printable(f"while handling {view.call.handling}"))
    if view.site is None:
        return lines
    if view.site.via:
        public = [part for part in view.site.via.split(".")[:-1] if not part.startswith("_")]
        lines.append(_clip(printable(f"via {'.'.join(public[:3])}"), limit))
    for frame in view.site.stack[:_MAX_FRAMES]:
        lines.append(printable(f"{shown_path(frame.path)}:{frame.line}"))
        if frame.source:
            lines.append(_clip(f"  {printable(frame.source)}", limit))
    if (hidden := len(view.site.stack) - _MAX_FRAMES) > 0:
        lines.append(f"({_count(hidden, 'more frame')})")
    return lines


def _describe(call: Call) -> str:
    words = [f"{call.op}({call.reduction})" if call.reduction else call.op]
    if call.dtype:
        words.append(call.dtype + (_numbers(call.sizes) if call.sizes else ""))
    if call.sends:
        words.append(f"sends {_numbers(call.sends)} expects {_numbers(call.receives)}")
    if call.root is not None:
        words.append(f"root {call.root}")
    if call.peer is not None:
        words.append(f"{'to' if call.op == 'send' else 'from'} rank {call.peer}")
    if call.tag:
        words.append(f"tag {call.tag}")
    return " ".join(words)


def _numbers(values: Sequence[int]) -> str:
    return f"[{', '.join(map(str, values[:8]))}{', ...' if len(values) > 8 else ''}]"


def _clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 3] + "..."


def _width(text: str) -> int:
    return sum(
        0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1
        for c in text
    )


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
