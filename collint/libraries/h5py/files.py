"""An HDF5 file is a table of arrays."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain.values import Value
from collint.interpret.calls import Call
from collint.libraries.python.system import do_open
from collint.libraries.registry import handler


@handler
def do_hdf5_file(call: Call) -> Value:
    """The arrays in a rank's own file have their own lengths."""
    file = do_open(call)
    if not file.content.varies:
        return file
    return Value(kind=v.DICT, elem=file.without("file"), key=v.STRING)
