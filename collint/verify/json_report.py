"""The report for programs."""

import json
from collections.abc import Iterable
from dataclasses import asdict

from .explain import Explanation
from .outcome import Outcome, View
from .paths import shown_path
from .records import Call

VERSION = 1


def render_json(outcome: Outcome, explanation: Explanation | None) -> str:
    divergence = outcome.divergence
    report = {
        "version": VERSION,
        "verdict": outcome.verdict,
        "divergence": divergence
        and {
            "kind": divergence.kind,
            "message": divergence.message,
            "time": divergence.time,
            "last_agreed": _views(divergence.last_agreed),
            "next": _views(divergence.next),
        },
        "warnings": [
            {"kind": "line", "count": warning.count, "views": _views(warning.views)}
            for warning in outcome.warnings
        ],
        "failure": outcome.failure and asdict(outcome.failure),
        "positions": _views(outcome.positions),
        "findings": [asdict(cause) for cause in explanation.causes] if explanation else [],
        "check_error": explanation and explanation.problem,
        "summary": asdict(outcome.summary),
    }
    return json.dumps(report, indent=2) + "\n"


def _views(views: Iterable[View]) -> list[object]:
    return [
        {
            "ranks": view.ranks,
            "state": view.state,
            "call": view.call and _call(view.call),
            "via": view.site and view.site.via,
            "stack": [
                {**frame._asdict(), "path": shown_path(frame.path)}
                for frame in (view.site.stack if view.site else ())
            ],
        }
        for view in views
    ]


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
