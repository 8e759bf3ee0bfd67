"""Checks the open documents of one project. It knows nothing of the protocol."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from collint.api import Session
from collint.api.paths import absolute
from collint.api.progress import Progress
from collint.api.text import encode_source
from collint.errors import CollintError
from collint.frontend.limits import UnreadableSource, refuse_if_too_large, run_with_deep_stack
from collint.report import Finding


class Document(NamedTuple):
    """One version of an open file."""

    uri: str
    path: str
    """Absolute and free of symlinks."""
    version: int | None
    text: str


@dataclass(frozen=True)
class Checked:
    """What was found in one document. Every path in the findings is absolute."""

    document: Document
    analysed: str
    """The text that the findings describe: the last one that parsed."""
    findings: tuple[Finding, ...] = ()
    runtime_module: str = ""


@dataclass
class Results:
    by_uri: dict[str, Checked] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


class Checker:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._last_good: dict[str, str] = {}
        self._previous = Results()

    def check(self, documents: Sequence[Document], progress: Progress) -> Results:
        """`progress` may raise to cancel the check."""
        self._last_good = {
            document.uri: text
            for document in documents
            if (text := self._parseable(document)) is not None
        }
        texts = {each: self._last_good.get(each.uri, each.text) for each in documents}
        try:
            results = self._run(texts, progress)
        except CollintError as error:
            results = Results(errors=[str(error)])
            for each, text in texts.items():
                kept = self._previous.by_uri.get(each.uri) or Checked(each, text)
                results.by_uri[each.uri] = replace(kept, document=each)
        self._previous = results
        return results

    def _parseable(self, document: Document) -> str | None:
        """The text, or while that has a syntax error, the last one that had none."""
        good = self._last_good.get(document.uri)
        if good == document.text or run_with_deep_stack(lambda: _parses(document.text)):
            return document.text
        return good

    def _run(self, texts: Mapping[Document, str], progress: Progress) -> Results:
        overlays = {document.path: text for document, text in texts.items()}
        outcome = self._session.run(
            list(overlays), overlays=overlays, force_exclude=True, progress=progress
        )
        results = Results(warnings=list(outcome.warnings))
        runtime_module = self._session.runtime_module(next(iter(overlays)))
        findings = [self._anchored(finding) for finding in outcome.report.findings]
        for document, text in texts.items():
            own = tuple(finding for finding in findings if finding.path == document.path)
            results.by_uri[document.uri] = Checked(document, text, own, runtime_module)
        return results

    def _anchored(self, finding: Finding) -> Finding:
        cwd = self._session.cwd
        evidence = tuple(replace(link, path=absolute(link.path, cwd)) for link in finding.evidence)
        related = tuple(replace(link, path=absolute(link.path, cwd)) for link in finding.related)
        return replace(
            finding, path=absolute(finding.path, cwd), evidence=evidence, related=related
        )


def _parses(text: str) -> bool:
    """Python's own parser is several times faster than LibCST, which knows newer syntax."""
    data = encode_source(text)
    try:
        refuse_if_too_large(data)
        try:
            with warnings.catch_warnings(action="ignore"):
                ast.parse(data)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            from collint.frontend.syntax import parse_cst

            parse_cst(data)
    except UnreadableSource:
        return False
    return True
