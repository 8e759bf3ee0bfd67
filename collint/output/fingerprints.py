"""Identities by which a code host follows a finding from one commit to the next."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterator

from collint.api import Outcome
from collint.api.text import excerpt, source_lines, without_layout
from collint.report import Finding


def fingerprinted(outcome: Outcome) -> Iterator[tuple[Finding, str]]:
    """Each finding with a hash that is unique in the report and holds no line number."""
    lines = {path: source_lines(data) for path, data in outcome.sources.items()}
    seen = Counter[tuple[str, ...]]()
    for finding in outcome.report.findings:
        code = without_layout(excerpt(lines[finding.path], finding))
        identity = (finding.path, finding.scope, finding.code, code)
        seen[identity] += 1
        text = "\0".join((*identity, str(seen[identity])))
        yield finding, hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]
