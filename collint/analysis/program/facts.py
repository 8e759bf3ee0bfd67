"""Recognises when two tests of the configuration contradict each other.

Tests are compared by the last names in them, so `args.use_fsdp` matches `self.use_fsdp`. A wrong
match can only hide a finding.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from collint.analysis.domain.effects import BACKWARD, Op
from collint.analysis.domain.values import Facts
from collint.frontend import ir
from collint.frontend.ir import Node

Premise = tuple[Node, bool]

_NEGATIONS = {"!=": "==", "is not": "is", "not in": "in", "<": ">=", "<=": ">"}
_MEANS_SHARDED = re.compile(
    r"zero_?3|stage_?3|z3|stage\w*\W*(==|>=)\W*3|stage\w*\W*>2|fsdp|deepspeed|synced_gpus"
    r"|^(is_|use_)?shard(ed|ing)?$",
    re.IGNORECASE,
)
_OTHER_STAGE = re.compile(r"stage\w*\W*(==|>=|>)\W*[01]\b|stage\w*\W*==\W*2|_config|_path", re.I)


def facts_of(premises: Iterable[Premise]) -> Facts:
    found = set()
    for node, holds in premises:
        if node[0] == ir.COMPARE:
            symbol = _NEGATIONS.get(node[1], node[1])
            holds = holds == (symbol == node[1])
            left, right = _text(node[2]), _text(node[3])
            if right == "None" and symbol in ("is", "=="):
                text, holds = left, not holds
            else:
                text = left and right and f"{left}{symbol}{right}"
        else:
            text = _text(node)
        if text:
            found.add((text, holds))
    return frozenset(found)


def renamed(facts: Facts, parameters: Sequence[Node], arguments: Sequence[Node | None]) -> Facts:
    """A callee's tests of its parameters, under the names of what the caller passes."""
    passed = {
        parameter[0]: _text(node)
        for parameter, node in zip(parameters, arguments, strict=True)
        if node is not None and node[0] in (ir.NAME, ir.ATTR)
    }
    return frozenset((passed.get(text, text), holds) for text, holds in facts)


def _text(node: Node) -> str:
    kind = node[0]
    if kind in (ir.NAME, ir.CONST):
        return str(node[1])
    if kind == ir.ATTR:
        return str(node[2])
    if kind == ir.INDEX:
        return _text(node[2]) if node[2][0] == ir.CONST else ""
    if kind == ir.CALL:
        name = _text(node[1])
        if name in ("get", "getenv", "getattr"):
            return next((str(arg[1]) for arg in node[2] if arg[0] == ir.CONST), "")
        return f"{name}({','.join(map(_text, node[2]))})" if node[2] else name
    return ""


def rules_out_sharding(facts: Facts) -> bool:
    """Whether the tests say, in so many words, that the model is not sharded."""
    denied = {text for text, holds in facts if not holds and _means_sharded(text)}
    denied |= {text for text, holds in facts if holds and text.lower().endswith("==ddp")}
    return bool(denied) and not any(holds and _means_sharded(text) for text, holds in facts)


def _means_sharded(text: str) -> bool:
    return bool(_MEANS_SHARDED.search(text)) and not _OTHER_STAGE.search(text)


def compatible(op: Op, facts: Facts) -> bool:
    """Whether a collective can be issued while `facts` hold."""
    if not facts:
        return True
    if any((text, not holds) in facts for text, holds in op.facts):
        return False
    return op.how is None or op.kind == BACKWARD or not rules_out_sharding(facts)
