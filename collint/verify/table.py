"""Lay out what the ranks did, rank beside rank."""

import itertools
import shutil
import textwrap
from collections import defaultdict
from collections.abc import Collection, Sequence

from ..output.style import counted, pad, printable
from ..output.style import width as text_width
from .outcome import View, name_ranks
from .paths import installed_path, shown_path
from .records import Call, Frame, framework_frame

_MAX_COLUMNS = 6
_MAX_FRAMES = 6
_MIN_COLUMN = 32
_LABEL = len("last agreed")
_GAP = " | "
_STATES = {
    "exited": "exited",
    "closed": "destroyed the process group",
    "failed": "failed",
    "running": "no exit recorded",
    "missing": "no record",
    "waiting": "waits",
    "busy": "is at",
    "idle": "idle after",
}


def render_table(
    rows: Sequence[tuple[str, Sequence[View]]], suspects: Collection[int] = ()
) -> list[str]:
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
    columns = sorted(
        alike.items(), key=lambda column: (column[1][0] not in suspects, len(column[1]))
    )
    if len(columns) > _MAX_COLUMNS:
        columns = [*columns[: _MAX_COLUMNS - 1], columns[-1]]
    columns.sort(key=lambda column: column[1])

    room = shutil.get_terminal_size((120, 24)).columns - 2 - _LABEL
    abreast = min(len(columns), max(2, room // (_MIN_COLUMN + len(_GAP))))
    limit = max(_MIN_COLUMN, room // abreast - len(_GAP))
    lines: list[str] = []
    for start in range(0, len(columns), abreast):
        band = columns[start : start + abreast]
        grid = [("", [[name_ranks(ranks)] for _, ranks in band])]
        for row, (label, views) in enumerate(rows):
            indices = [place[row] for place, _ in band]
            cells = [["none"] if i is None else _cell(views[i], views, limit) for i in indices]
            grid.append((label, cells))
        lines += [""] * bool(lines) + _layout(grid)
    if hidden := len(alike) - len(columns):
        lines.append(f"  {counted(hidden, 'more column')}: see --output-format json")
    return lines


def _layout(grid: Sequence[tuple[str, list[list[str]]]]) -> list[str]:
    by_column = zip(*(cells for _, cells in grid), strict=True)
    widths = [max(text_width(line) for cell in column for line in cell) for column in by_column]
    lines: list[str] = []
    for label, cells in grid:
        if lines:
            lines.append("  " + "-+-".join("-" * each for each in (_LABEL, *widths)))
        for i, parts in enumerate(itertools.zip_longest(*cells, fillvalue="")):
            padded = [pad(p, w) for p, w in zip(parts, widths, strict=True)]
            lines.append(f"  {_GAP.join([('' if i else label).ljust(_LABEL), *padded])}".rstrip())
    return lines


def _cell(view: View, row: Sequence[View], limit: int) -> list[str]:
    if view.call:
        text = ("waits in " if view.state == "waiting" else "") + _describe(view.call)
    else:
        text = "idle" if view.state == "idle" and not view.site else _STATES[view.state]
    lines = textwrap.wrap(printable(text), limit, break_long_words=False, break_on_hyphens=False)
    if view.call and view.call.group:
        group = view.call.group
        members = f" ({name_ranks(group.ranks)})" if group.ranks else ""
        lines.append(printable(f"group {group.name[:8]}{members}"))
    if view.call and view.call.handling:
        lines.append(printable(f"while handling {view.call.handling}"))
    if view.site is None:
        return lines
    if view.site.via:
        public = [part for part in view.site.via.split(".")[:-1] if not part.startswith("_")]
        lines.append(_clip(printable(f"via {'.'.join(public[:3])}"), limit))
    if frame := framework_frame(view.site, [each.site for each in row if each.site]):
        lines += _frame(f"in {installed_path(frame.path)}", frame, limit)
    for frame in view.site.stack[:_MAX_FRAMES]:
        lines += _frame(shown_path(frame.path), frame, limit)
    if (hidden := len(view.site.stack) - _MAX_FRAMES) > 0:
        lines.append(f"({counted(hidden, 'more frame')})")
    return lines


def _frame(label: str, frame: Frame, limit: int) -> list[str]:
    place = printable(f"{label}:{frame.line}")
    return [place, _clip(f"  {printable(frame.source)}", limit)] if frame.source else [place]


def _describe(call: Call) -> str:
    words = [f"{call.op}({call.reduction})" if call.reduction else call.op]
    if call.dtype or call.sizes:
        words.append((call.dtype or "") + (_numbers(call.sizes) if call.sizes else ""))
    if call.members:
        words.append(f"of {_numbers([*itertools.islice(itertools.chain(*call.members), 9)])}")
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
