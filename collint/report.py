"""What a check produces: findings, their evidence and fixes, and a summary."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

Severity = Literal["error", "warning"]
Safety = Literal["safe", "unsafe"]
RewriteKind = Literal[
    "call", "method", "replace", "with", "guard", "unguard", "above", "below", "remove", "comment"
]

Span = tuple[int, int, int, int]
"""Line, column, end line and end column. All start at 1, count code points, and the end column
is one past the last character."""


@dataclass(frozen=True)
class Evidence:
    """One link in the chain that shows why a finding is a hang."""

    path: str
    line: int
    note: str
    topic: str = ""
    """The claim that this link supports. Neighbouring links share one."""


@dataclass(frozen=True)
class Rewrite:
    """One change to the finding's file, described by what it does and not by its text.

    - `call`: the expression at `span` becomes `function(expression, *arguments)`.
    - `method`: the call `receiver.method(...)` at `span` becomes
      `function(receiver, ..., *arguments)`.
    - `replace`: the text at `span` becomes the one argument.
    - `with`: the statements at `span` move into `with function(*arguments):`.
    - `guard`: the statements at `span` move into an `if`, whose test is the one argument.
    - `unguard`: the body of the `if` at `span` takes its place.
    - `above`, `below`: the arguments become statements beside the one at `span`. A leading tab
      stands for one more level of indentation.
    - `remove`: the statement at `span` goes.
    - `comment`: the suppression at `span` loses the codes in `arguments`, or goes altogether.

    `function` is a name in the runtime shim, or the builtin `sorted`. `arguments` are source text,
    in which a call of `function` is spelt as the file imports it.
    """

    kind: RewriteKind
    span: Span
    function: str = ""
    arguments: tuple[str, ...] = ()


@dataclass(frozen=True)
class Fix:
    """A repair. docs/fixes.md says when one is safe."""

    safety: Safety
    description: str
    rewrites: tuple[Rewrite, ...] = field(default=(), repr=False)
    caveat: str = ""
    """Why an unsafe fix is unsafe."""


@dataclass(frozen=True)
class Finding:
    """One place where ranks can part ways, or a notice about a file or a comment."""

    code: str
    name: str
    severity: Severity
    message: str
    path: str
    line: int
    column: int
    end_line: int
    end_column: int
    evidence: tuple[Evidence, ...] = ()
    fix: Fix | None = None
    help: str = ""
    """What to do about it. Where `fix` is None, this also says why none is offered."""
    scope: str = ""
    """The dotted name of the enclosing function within its file; empty at module level."""
    pedantic: bool = False
    """A weak guess, which is only shown on request."""
    related: tuple[Evidence, ...] = ()
    """Other places that hang for the same cause."""


@dataclass(frozen=True)
class Summary:
    """How much the check saw, so that a blind run cannot pass for a clean one."""

    files: int
    sharded_models: int
    collectives: int
    unfinished: int = 0
    """Functions whose analysis ran out of budget and was treated as unknown."""


@dataclass(frozen=True)
class Report:
    """The result of a check. Findings are sorted by path, position and code."""

    findings: tuple[Finding, ...]
    summary: Summary
