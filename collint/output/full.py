"""Each finding with its source line, its chain of evidence and what to do about it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from collint.api import Outcome
from collint.api.text import source_lines
from collint.output.concise import label, place
from collint.output.style import Style, pad, printable, width
from collint.report import Evidence, Finding

_LONGEST_LINE = 160
_LEAD_IN = 40


def render(outcome: Outcome, style: Style) -> str:
    lines = {path: source_lines(data) for path, data in outcome.sources.items()}
    return "".join(
        "\n".join(_block(finding, lines[finding.path], style)) + "\n\n"
        for finding in outcome.report.findings
    )


def advice(finding: Finding) -> list[str]:
    """What to do about a finding, as a line that needs no context, if there is anything."""
    return [f"help: {finding.help}"] if finding.help else []


def links_of(finding: Finding) -> list[Evidence]:
    """The evidence, and then the other places that hang for the same cause."""
    related = (replace(link, topic=link.topic or "also") for link in finding.related)
    return [*finding.evidence, *related]


def explanation(finding: Finding) -> str:
    """The message, evidence and advice as plain lines, for formats with a single text field."""
    links = [
        f"{link.topic + ': ' if link.topic else ''}{link.path}:{link.line} {link.note}"
        for link in links_of(finding)
    ]
    return "\n".join([finding.message, *links, *advice(finding)])


def _block(finding: Finding, lines: Sequence[str], style: Style) -> Iterator[str]:
    margin = " " * len(str(finding.line))
    yield f"{label(finding, style)} {style.paint('strong', printable(finding.message))}"
    yield f"{margin}{style.paint('frame', '-->')} {place(finding)}"
    if finding.line <= len(lines) and lines[finding.line - 1].strip():
        before, marked, after = _split(lines[finding.line - 1], finding)
        carets = style.paint(finding.severity, "^" * max(width(marked), 1))
        yield f"{style.paint('frame', f'{finding.line} |')} {before}{marked}{after}"
        yield f"{margin} {style.paint('frame', '|')} {' ' * width(before)}{carets}"
    yield from _evidence(links_of(finding), style)
    if finding.help:
        yield f"  {style.paint('help', 'help:')} {printable(finding.help)}"


def _split(line: str, finding: Finding) -> list[str]:
    """The line before, in and after the finding's span, shortened if it is very long."""
    line = line.rstrip()
    start = finding.column - 1
    end = finding.end_column - 1 if finding.end_line == finding.line else len(line)
    first, last = 0, len(line)
    if last > _LONGEST_LINE:
        first = max(start - _LEAD_IN, 0)
        last = first + _LONGEST_LINE
    parts = (
        "..." * (first > 0) + line[first:start],
        line[start : min(end, last)],
        line[end:last] + "..." * (last < len(line)),
    )
    return [printable(part.replace("\t", "    ")) for part in parts]


def _evidence(evidence: Sequence[Evidence], style: Style) -> Iterator[str]:
    topics = [printable(link.topic) for link in evidence]
    places = [f"{printable(link.path)}:{link.line}" for link in evidence]
    topic_width, place_width = (max(map(width, each), default=0) for each in (topics, places))
    previous = None
    for link, topic, where in zip(evidence, topics, places, strict=True):
        heading = pad("" if topic == previous else topic, topic_width and topic_width + 2)
        yield f"  {style.paint('strong', heading)}{pad(where, place_width)}  {printable(link.note)}"
        previous = topic
