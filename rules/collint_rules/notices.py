"""CLD001 and CLD002, which are about files and comments. The API raises them."""

from collint_rules.rule import Rule

RULES = (
    Rule(
        "CLD001",
        "unreadable-file",
        "A file could not be analysed.",
        """\
The file does not parse, cannot be decoded or read, or is over the size or nesting limit. The
message names the cause. The rest of the project is still checked, but without what this file
defines, so a hang that involves it is missed.

Repair the file, or exclude it.
""",
    ),
    Rule(
        "CLD002",
        "unused-suppression",
        "An ignore comment hides nothing.",
        """\
A `# collint: ignore[...]` or `# noqa: CLD...` comment names a code that is not reported there.
Left in place, it would hide the next real finding on that line.

`collint fix` removes it.
""",
    ),
)
