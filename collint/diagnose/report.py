"""A diagnosis as text for people and as JSON for programs."""

import json
import os
from collections.abc import Iterator
from dataclasses import asdict

from ..output.style import counted, printable
from ..verify.json_report import views_json
from ..verify.paths import shown_path
from ..verify.table import render_table
from .candidates import Candidate, Suspicion
from .diagnosis import Diagnosis

VERSION = 1
_MAX_CANDIDATES = 5
_NOUNS = {"handler": "exception handler"}
_REMARKS = {
    Suspicion.UNPROVEN: "`collint check` could not tell whether the ranks agree here.",
    Suspicion.UNREMARKED: "`collint check` has no finding here.",
}
_REMEDIES = {
    "loop": "Give every rank the same number of passes, as `collint_runtime.synced_iter` does.",
    "branch": "Let all ranks decide alike, as with `collint_runtime.any_rank`.",
    "handler": "Let all ranks learn of the error and skip together, or let it end the job.",
    "test": "Let all ranks decide alike, as with `collint_runtime.any_rank`.",
    "call": "Pass the same shapes, dtypes and group on every rank.",
}


def render_text(diagnosis: Diagnosis) -> str:
    rows = [("last agreed", diagnosis.last_agreed)] if diagnosis.last_agreed else []
    rows.append(("next" if rows else "last seen", diagnosis.positions))
    blocks = [
        [printable(f"{diagnosis.verdict}: {diagnosis.message}")],
        render_table(rows, set(diagnosis.ranks)),
        list(map(printable, _places(diagnosis))),
        list(map(printable, diagnosis.notes)),
        ["To learn more, collect:", *(f"  - {each}" for each in diagnosis.advice)]
        if diagnosis.advice
        else [],
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"


def _places(diagnosis: Diagnosis) -> Iterator[str]:
    others = [each for each in diagnosis.candidates if each is not diagnosis.parting]
    if parting := diagnosis.parting:
        yield f"The ranks parted at {_name(parting)}"
        if finding := parting.finding:
            yield f"  {finding.code} ({finding.name}): {finding.message}"
            for link in finding.evidence:
                yield f"    {shown_path(os.path.abspath(link.path))}:{link.line}  {link.note}"
            yield from [f"  help: {finding.help}"] * bool(finding.help)
        else:
            yield f"  {_REMARKS[parting.suspicion]} The run shows that they differ."
            yield f"  help: {_REMEDIES[parting.kind]}"
    if others:
        yield "Less likely:" if parting else "They can have parted at:"
    for each in others[:_MAX_CANDIDATES]:
        yield f"  {_name(each)}" + (f"  ({each.finding.code})" if each.finding else "")
    if (hidden := len(others) - _MAX_CANDIDATES) > 0:
        yield f"  {counted(hidden, 'more place')}: see --output-format json"


def _name(candidate: Candidate) -> str:
    noun = _NOUNS.get(candidate.kind, candidate.kind)
    return f"the {noun} at {shown_path(candidate.path)}:{candidate.line}: {candidate.source}"


def render_json(diagnosis: Diagnosis, source: str) -> str:
    def place(candidate: Candidate) -> dict[str, object]:
        path = os.path.relpath(candidate.path, os.path.realpath(source)).replace(os.sep, "/")
        return {"path": path, "line": candidate.line}

    def described(candidate: Candidate) -> dict[str, object]:
        finding = candidate.finding and asdict(candidate.finding)
        if finding and finding["fix"]:
            del finding["fix"]["rewrites"]
        return {**place(candidate), "kind": candidate.kind, "finding": finding}

    report = {
        "version": VERSION,
        "verdict": diagnosis.verdict,
        "message": diagnosis.message,
        "ranks": diagnosis.ranks,
        "parting": diagnosis.parting and place(diagnosis.parting),
        "candidates": [described(each) for each in diagnosis.candidates],
        "last_agreed": views_json(diagnosis.last_agreed),
        "positions": views_json(diagnosis.positions),
        "notes": diagnosis.notes,
        "advice": diagnosis.advice,
    }
    return json.dumps(report, indent=2) + "\n"
