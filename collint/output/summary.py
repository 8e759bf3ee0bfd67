"""The closing line of a check, and the table that `--statistics` asks for."""

from __future__ import annotations

from collections import Counter

from collint.api import Outcome
from collint.output.style import Style, counted
from collint.report import Report, Summary


def closing(outcome: Outcome, style: Style) -> str:
    report = outcome.report
    severities = Counter(finding.severity for finding in report.findings)
    found = [style.paint(kind, counted(severities[kind], kind)) for kind in sorted(severities)]
    verdict = f"Found {' and '.join(found)}" if found else "No findings"
    fixable = sum(f.fix is not None and f.fix.safety == "safe" for f in report.findings)
    asides = [f"{fixable:,} fixable with `collint fix`"] if fixable else []
    asides += [f"{outcome.baselined:,} in the baseline"] if outcome.baselined else []
    verdict += f" ({', '.join(asides)})" if asides else ""
    return f"{_cautions(report.summary)}{verdict}. {seen(report.summary)}{_open(outcome)}\n"


def _open(outcome: Outcome) -> str:
    if not any(outcome.unsettled.values()):
        return ""
    loops = counted(outcome.unsettled["unknown-loop"], "unproven loop")
    branches = counted(outcome.unsettled["unknown-branch"], "unproven branch", "unproven branches")
    spots = counted(outcome.unsettled["blind-spot"], "blind spot")
    return f" `collint inspect` lists {loops}, {branches} and {spots}."


def seen(summary: Summary) -> str:
    return (
        f"Checked {counted(summary.files, 'file')}; "
        f"saw {counted(summary.sharded_models, 'sharded model')} "
        f"and {counted(summary.collectives, 'collective')} in the project."
    )


def _cautions(summary: Summary) -> str:
    text = ""
    if not summary.sharded_models and not summary.collectives:
        text += (
            "note: nothing here was seen to communicate. If it does, declare how under "
            "[tool.collint]; `collint inspect` lists what is recognised.\n"
        )
    if summary.unfinished:
        functions = counted(summary.unfinished, "function")
        text += f"note: the analysis of {functions} ran out of budget, so it may miss findings.\n"
    return text


def statistics(report: Report, style: Style) -> str:
    counts = Counter((finding.code, finding.name) for finding in report.findings)
    digits = len(str(max(counts.values(), default=0)))
    return "".join(
        f"{count:>{digits}}  {style.paint('strong', code)}  {name}\n"
        for (code, name), count in sorted(counts.items(), key=lambda row: (-row[1], row[0]))
    )
