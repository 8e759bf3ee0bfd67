"""Arrays that are kept in files."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain.values import Value
from collint.interpret.calls import Call
from collint.libraries.python.system import of_file
from collint.libraries.registry import handler


@handler
def do_memmap(call: Call) -> Value:
    """It is as long as its file, unless it is given a shape."""
    file = of_file(call, call.get("filename") or v.PLAIN)
    return file if file.content.varies and not call.given("shape") else v.derived(call.operands)
