"""Builds rewrites from source text in which «...» marks each target."""

from textwrap import dedent

from collint.fixes.rewrite import rewritten, text_edits
from collint.fixes.text import apply_edits
from collint.report import Rewrite

ITER = ("call", "synced_iter")
ANY = ("call", "any_rank")
SORTED = ("call", "sorted")
GENERATE = ("method", "synced_generate")
PADDED = ("method", "synced_generate", 'strategy="pad"')
LOCKSTEP = ("with", "lockstep", "model")


def unmark(marked, *changes):
    """The plain text, and one rewrite for each mark, in the order in which the marks open."""
    spans, open_marks = [], []
    line = column = 1
    for character in marked.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"):
        if character == "«":
            spans.append([line, column])
            open_marks.append(spans[-1])
        elif character == "»":
            open_marks.pop().extend([line, column])
        else:
            line, column = (line + 1, 1) if character == "\n" else (line, column + 1)
    rewrites = [
        Rewrite(kind, tuple(span), function, tuple(arguments))
        for span, (kind, function, *arguments) in zip(spans, changes, strict=True)
    ]
    return marked.replace("«", "").replace("»", ""), rewrites


def fixed(marked, *changes, **options):
    text, rewrites = unmark(marked, *changes)
    result = apply_edits(text, text_edits(text, rewrites, **options))
    assert result == rewritten(text, rewrites[::-1], **options)
    return result


def body(marked, *changes):
    """The result for an indented snippet, less the import."""
    head, _, rest = fixed("import torch\n\n" + dedent(marked), *changes).partition("\n\n")
    assert head.startswith(("import torch", "from builtins"))
    return rest
