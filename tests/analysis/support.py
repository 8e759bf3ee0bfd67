"""Runs the analysis on source that is held in memory."""

from collint.analysis.run import analyze
from collint.analysis.settings import Settings
from collint.frontend.limits import run_with_deep_stack
from collint.frontend.parse import parse
from collint_rules import FixChoices, findings


def analysed(files, **settings):
    def work():
        modules = {path: parse(text.encode()) for path, text in files.items()}
        return analyze(modules, Settings(**settings))

    analysis = run_with_deep_stack(work)
    assert not analysis.faults
    return analysis


def reported(files, **settings):
    found = findings(analysed(files, **settings), FixChoices())
    return [finding for finding in found if not finding.pedantic]
