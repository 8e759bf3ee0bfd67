"""SARIF 2.1.0, with each finding's evidence as a code flow."""

from __future__ import annotations

import os
from dataclasses import asdict
from urllib.parse import quote

from collint.api import Outcome
from collint.api.codes import NAMES, rules
from collint.output.fingerprints import fingerprinted
from collint.output.full import advice
from collint.output.json import dump
from collint.output.style import Style
from collint.report import Evidence, Finding
from collint.version import __version__

_SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
# In a message, brackets make a link and braces a placeholder.
_ESCAPES = str.maketrans({"\\": "\\\\", "[": "\\[", "]": "\\]", "{": "{{", "}": "}}"})

Json = dict[str, object]


def render(outcome: Outcome, style: Style) -> str:
    descriptions = [
        {
            "id": rule.code,
            "name": rule.name,
            "shortDescription": {"text": rule.summary},
            "fullDescription": {"text": rule.summary},
            "help": {"text": rule.explanation, "markdown": rule.explanation},
        }
        for rule in rules()
    ]
    notices = [{"level": "warning", "message": _message(text)} for text in outcome.warnings]
    run = {
        "tool": {"driver": {"name": "collint", "version": __version__, "rules": descriptions}},
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notices}],
        "columnKind": "unicodeCodePoints",
        "results": [_result(*pair) for pair in fingerprinted(outcome)],
        "properties": {"summary": asdict(outcome.report.summary)},
    }
    return dump({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]})


def _result(finding: Finding, fingerprint: str) -> Json:
    region = {
        "startLine": finding.line,
        "startColumn": finding.column,
        "endLine": finding.end_line,
        "endColumn": finding.end_column,
    }
    result: Json = {
        "ruleId": finding.code,
        "ruleIndex": list(NAMES).index(finding.code),
        "level": finding.severity,
        "message": _message("\n".join([finding.message, *advice(finding)])),
        "locations": [_location(finding.path, region)],
        "partialFingerprints": {"collint/v1": fingerprint},
    }
    if finding.evidence:
        steps = [{"location": _step(link)} for link in finding.evidence]
        result["codeFlows"] = [{"threadFlows": [{"locations": steps}]}]
    if finding.related:
        result["relatedLocations"] = [
            {"id": number, **_step(link)} for number, link in enumerate(finding.related, 1)
        ]
    return result


def _step(link: Evidence) -> Json:
    note = f"{link.topic}: {link.note}" if link.topic else link.note
    return {**_location(link.path, {"startLine": link.line}), "message": _message(note)}


def _location(path: str, region: dict[str, int]) -> Json:
    artifact = {"uri": quote(os.fsencode(path))}
    return {"physicalLocation": {"artifactLocation": artifact, "region": region}}


def _message(text: str) -> Json:
    return {"text": text.translate(_ESCAPES)}
