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
    is_even = call.flag("even_divisible")
    part = v.many(
        containers.element(call.get("data") or v.PLAIN), SOME if is_even is False else EVEN
    )
    return v.many(part.noted("share") if is_even is False else part)
