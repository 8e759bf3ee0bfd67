"""Checks the open documents. It knows nothing of the protocol, and runs off the message loop."""

from __future__ import annotations

import ast
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from collint.api import Session
from collint.api.codes import UNUSED_SUPPRESSION
from collint.api.paths import absolute
from collint.api.roots import group_by_root
from collint.api.text import encode_source
from collint.errors import CollintError
from collint.frontend.limits import UnreadableSource, refuse_if_too_large, run_with_deep_stack
from collint.frontend.parse import parse
from collint.report import Finding

PREVIEW_FROM_BYTES = 300_000
"""A smaller project is checked whole about as quickly as a preview could be shown."""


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
    starts: tuple[str, ...] = ()
    """The files that a preview needs to reach these findings. Empty in a small project."""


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
        self._estimates: Mapping[str, Checked] = {}
        self._misled: set[str] = set()
        """The documents whose latest estimate the whole check contradicted."""

    def preview(
        self, documents: Sequence[Document], checkpoint: Callable[[], None]
    ) -> Results | None:
        """The last results, with an estimate for the edited documents, if one can be trusted."""
        known, self._estimates = self._previous.by_uri, {}
        if known.keys() != {each.uri for each in documents}:
            return None
        edited = [each for each in documents if each != known[each.uri].document]
        if len(group_by_root(each.path for each in edited)) != 1:
            return None
        if not all(known[each.uri].starts for each in edited):
            return None
        (members,) = (each for each in self._projects(documents) if edited[0] in each)
        results = Results()
        starts = [path for each in edited for path in known[each.uri].starts]
        try:
            self._check_project(members, results, checkpoint, starts)
        except CollintError:
            return None
        self._estimates = {each.uri: results.by_uri[each.uri] for each in edited}
        if self._misled & self._estimates.keys():
            return None
        shown = {uri: _cautious(each, known[uri]) for uri, each in self._estimates.items()}
        return replace(self._previous, by_uri=known | shown)

    def check(self, documents: Sequence[Document], checkpoint: Callable[[], None]) -> Results:
        """`checkpoint` is called now and then, and may raise to cancel the check."""
        results = Results()
        # One run for each project, so that a fault in the configuration of one spares the others.
        for members in self._projects(documents):
            try:
                self._check_project(members, results, checkpoint)
            except CollintError as error:
                results.errors.append(str(error))
                for each, text in members.items():
                    kept = self._previous.by_uri.get(each.uri) or Checked(each, text)
                    results.by_uri[each.uri] = replace(kept, document=each)
        self._previous = results
        self._judge_estimates(results.by_uri)
        return results

    def _judge_estimates(self, exact: Mapping[str, Checked]) -> None:
        self._misled &= exact.keys()
        for uri, estimate in self._estimates.items():
            if uri in exact and exact[uri].document == estimate.document:
                if _marks(estimate) == _marks(exact[uri]):
                    self._misled.discard(uri)
                else:
                    self._misled.add(uri)

    def _projects(self, documents: Sequence[Document]) -> list[dict[Document, str]]:
        """The documents of each project, with the text to check for each."""
        self._last_good = {
            document.uri: text
            for document in documents
            if (text := self._parseable(document)) is not None
        }
        texts = {each: self._last_good.get(each.uri, each.text) for each in documents}
        return [
            {each: text for each, text in texts.items() if each.path in paths}
            for paths in group_by_root(each.path for each in documents).values()
        ]

    def _parseable(self, document: Document) -> str | None:
        """The text, or while that has a syntax error, the last one that had none."""
        good = self._last_good.get(document.uri)
        if good == document.text or run_with_deep_stack(lambda: _parses(document.text)):
            return document.text
        return good

    def _check_project(
        self,
        texts: Mapping[Document, str],
        results: Results,
        checkpoint: Callable[[], None],
        starts: Sequence[str] | None = None,
    ) -> None:
        checkpoint()
        overlays = {document.path: text for document, text in texts.items()}
        outcome = self._session.run(
            list(overlays),
            overlays=overlays,
            force_exclude=True,
            progress=lambda *_: checkpoint(),
            starts=starts,
        )
        results.warnings += outcome.warnings
        runtime_module = self._session.runtime_module(next(iter(overlays)))
        findings = [self._anchored(finding) for finding in outcome.report.findings]
        cwd = self._session.cwd
        origins = {absolute(path, cwd): found for path, found in outcome.origins.items()}
        for document, text in texts.items():
            own = tuple(finding for finding in findings if finding.path == document.path)
            callers = (absolute(path, cwd) for path in origins.get(document.path, ()))
            needed = (document.path, *callers) if outcome.size >= PREVIEW_FROM_BYTES else ()
            results.by_uri[document.uri] = Checked(document, text, own, runtime_module, needed)

    def _anchored(self, finding: Finding) -> Finding:
        cwd = self._session.cwd
        evidence = tuple(replace(link, path=absolute(link.path, cwd)) for link in finding.evidence)
        return replace(finding, path=absolute(finding.path, cwd), evidence=evidence)


def _marks(checked: Checked) -> list[tuple[str, int, int]]:
    return [(each.code, each.line, each.column) for each in checked.findings]


def _cautious(estimate: Checked, before: Checked) -> Checked:
    """Only the whole check can tell that an ignore comment has stopped being needed."""
    if any(each.code == UNUSED_SUPPRESSION for each in before.findings):
        return estimate
    kept = tuple(each for each in estimate.findings if each.code != UNUSED_SUPPRESSION)
    return replace(estimate, findings=kept)


def _parses(text: str) -> bool:
    """Python's own parser is several times faster than LibCST, which knows newer syntax."""
    data = encode_source(text)
    try:
        refuse_if_too_large(data)
        try:
            with warnings.catch_warnings(action="ignore"):
                ast.parse(data)
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            parse(data)
    except UnreadableSource:
        return False
    return True
