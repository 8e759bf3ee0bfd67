"""Tells the user what was fixed, what was left and why, and what the fixed code now needs."""

from __future__ import annotations

from collections.abc import Iterator

from collint.fixes.imports import SHIM
from collint.fixes.names import BUILTINS
from collint.fixes.passes import Result
from collint.output.style import Style, counted, printable
from collint.report import Finding


def account(result: Result, runtime_module: str, style: Style, *, applied: bool) -> str:
    paragraphs = [
        _fixed(result, style, applied=applied),
        _left(result, style),
        _dependency(result, runtime_module, applied=applied),
        _closing(result, applied=applied),
    ]
    return "\n".join(filter(None, ("".join(f"{line}\n" for line in each) for each in paragraphs)))


def _fixed(result: Result, style: Style, *, applied: bool) -> Iterator[str]:
    if result.fixed:
        yield style.paint("strong", "Fixed:" if applied else "Would fix:")
    for finding in result.fixed:
        assert finding.fix is not None
        yield _entry(finding, finding.fix.description)
        if finding.fix.safety == "unsafe":
            yield f"    {style.paint('warning', 'unsafe:')} {_caveat(finding)}"


def _left(result: Result, style: Style) -> Iterator[str]:
    if result.left:
        yield style.paint("strong", "Left:")
    for finding in result.left:
        yield _entry(finding, finding.message)
        if finding in result.failed:
            yield f"    {style.paint('error', 'error:')} {printable(result.failed[finding])}"
        elif finding.fix is not None and finding.fix.safety == "unsafe":
            yield f"    {style.paint('warning', 'needs --unsafe-fixes:')} {_caveat(finding)}"
        else:
            advice = finding.help or f"see `collint explain {finding.code}`"
            yield f"    {style.paint('help', 'help:')} {printable(advice)}"


def _entry(finding: Finding, text: str) -> str:
    return printable(f"  {finding.path}:{finding.line}:{finding.column}: {finding.code} {text}")


def _caveat(finding: Finding) -> str:
    assert finding.fix is not None
    return printable(finding.fix.caveat or "it may change the results of a run")


def _dependency(result: Result, runtime_module: str, *, applied: bool) -> Iterator[str]:
    rewrites = (each for finding in result.fixed if finding.fix for each in finding.fix.rewrites)
    if not any(each.function and each.function not in BUILTINS for each in rewrites):
        return
    tense = "is now" if applied else "would become"
    yield f"`{printable(runtime_module)}` {tense} a run-time dependency of the fixed code."
    if runtime_module == SHIM:
        yield "Install collint where that code runs, or copy the shim in with `collint vendor DIR`."


def _closing(result: Result, *, applied: bool) -> Iterator[str]:
    if result.fixed:
        changed = counted(len({change.path for change in result.changes}), "file")
        done = f"{counted(len(result.fixed), 'finding')} in {changed}; {len(result.left):,} left."
        if applied:
            yield f"Fixed {done}"
        else:
            yield f"Would fix {done} Nothing was written: add --apply."
    elif result.left:
        yield f"Fixed nothing; {counted(len(result.left), 'finding')} left."
    else:
        seen = result.report.summary
        yield (
            f"Nothing to fix in {counted(seen.files, 'file')} "
            f"({counted(seen.sharded_models, 'sharded model')}, "
            f"{counted(seen.collectives, 'collective')})."
        )
