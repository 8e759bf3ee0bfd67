"""Rule codes, and the ways in which a user names a set of them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from collint.api.text import did_you_mean
from collint.errors import CollintError

if TYPE_CHECKING:
    from collint_rules import Rule

UNREADABLE = "CLD001"
UNUSED_SUPPRESSION = "CLD002"

# Reading these from `collint_rules` would import the analysis. A test keeps the two equal.
NAMES = {
    UNREADABLE: "unreadable-file",
    UNUSED_SUPPRESSION: "unused-suppression",
    "CLD101": "uneven-loop",
    "CLD102": "local-exit",
    "CLD201": "unsynced-generate",
    "CLD202": "eos-exit",
    "CLD301": "rank-guard",
    "CLD302": "data-branch",
    "CLD303": "swallowed-error",
    "CLD304": "unordered-collectives",
    "CLD305": "local-graph",
    "CLD401": "mismatched-collective",
}


def expand(selectors: Iterable[str], where: str) -> frozenset[str]:
    """The codes that `selectors` stand for: each is a code, a prefix of codes, a name or ALL."""
    codes: set[str] = set()
    for selector in selectors:
        matched = matching(selector)
        if not matched:
            raise CollintError(f"{where}: {describe_unknown(selector)}")
        codes |= matched
    return frozenset(codes)


def matching(selector: str) -> set[str]:
    word = selector.strip().upper()
    prefix = "CLD" if word == "ALL" else word
    return {
        code
        for code, name in NAMES.items()
        if (prefix.startswith("CLD") and code.startswith(prefix)) or name.upper() == word
    }


def describe_unknown(selector: str) -> str:
    hint = did_you_mean(selector, NAMES.values()) or f"; the codes are {', '.join(NAMES)}"
    return f"unknown rule {selector!r}{hint}"


def rules() -> list[Rule]:
    """Every rule with its documentation, in the order of the codes."""
    import collint_rules

    return [collint_rules.RULES[code] for code in NAMES]
