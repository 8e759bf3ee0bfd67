"""MONAI's way to deal a list of samples out."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain.extent import EVEN, SOME
from collint.domain.values import Value
from collint.interpret import containers
from collint.interpret.calls import Call
from collint.libraries.registry import handler


@handler
def do_partition_dataset(call: Call) -> Value:
    """Only with `even_divisible` are the parts as long as each other."""
    is_uneven = call.flag("even_divisible") is False
    item = containers.element(call.get("data") or v.PLAIN)
    return v.many(v.many(item, SOME).noted("share") if is_uneven else v.many(item, EVEN))
