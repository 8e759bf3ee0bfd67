"""The report for programs."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict

from .explain import Explanation
from .outcome import Outcome, View
from .paths import shown_path
from .records import Call, Frame, framework_frame

VERSION = 1


def render_json(
    outcome: Outcome, explanation: Explanation | None, earlier: Iterable[Outcome]
) -> str:
    """`earlier` holds the runs with other numbers of ranks that came before this one."""
    divergence = outcome.divergence
    report = {
        "version": VERSION,
        "verdict": outcome.verdict,
        "divergence": divergence
        and {
            "kind": divergence.kind,
            "message": divergence.message,
            "time": divergence.time,
            "last_agreed": views_json(divergence.last_agreed),
            "next": views_json(divergence.next),
        },
        "warnings": [
            {"kind": "line", "count": warning.count, "views": views_json(warning.views)}
            for warning in outcome.warnings
        ],
        "failure": outcome.failure and asdict(outcome.failure),
        "positions": views_json(outcome.positions),
        "findings": [asdict(cause) for cause in explanation.causes] if explanation else [],
        "uncleared": [
            {**asdict(cause), "reached": reached}
            for cause, reached in (explanation.uncleared if explanation else ())
        ],
        "runs": [
            {"nproc": run.summary.ranks, "verdict": run.verdict} for run in (*earlier, outcome)
        ],
        "check_error": explanation and explanation.problem,
        "summary": asdict(outcome.summary),
    }
    return json.dumps(report, indent=2) + "\n"


def views_json(views: Sequence[View]) -> list[object]:
    sites = [view.site for view in views if view.site]
    return [
        {
            "ranks": view.ranks,
            "state": view.state,
            "call": view.call and _call(view.call),
            "via": view.site and view.site.via,
            "stack": [_frame(frame) for frame in (view.site.stack if view.site else ())],
            "framework": view.site and _frame(framework_frame(view.site, sites)),
        }
        for view in views
    ]


def _frame(frame: Frame | None) -> dict[str, object] | None:
    return frame and {**frame._asdict(), "path": shown_path(frame.path)}


def _call(call: Call) -> dict[str, object]:
    return {
        "op": call.op,
        "group": call.group and {"name": call.group.name, "size": len(call.group.ranks)},
        "dtype": call.dtype,
        "sizes": call.sizes,
        "reduction": call.reduction,
        "root": call.root,
        "peer": call.peer,
        "sends": call.sends,
        "receives": call.receives,
        "handling": call.handling,
    }
