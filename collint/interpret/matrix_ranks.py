"""Tells the rank of a matrix or an adapter from that of a process, which can be 0."""

from __future__ import annotations

from collint.domain.witness import Site
from collint.frontend import nodes as n
from collint.frontend.names import last_name, walk
from collint.interpret.frame import Frame

RANK = "rank"
"""The one name for a process that also means something else."""


def is_of_a_matrix(frame: Frame, site: Site) -> bool:
    """By how the function at that place, or its class's constructor, uses the name."""
    program = frame.machine.program
    function = program.modules[site.path].functions.get(site.scope)
    constructor = function and function.owner and program.method(function.owner, "__init__")
    return any(
        frame.shape_of(each.code, _needs_it_positive) for each in (function, constructor) if each
    )


def _needs_it_positive(frame: Frame, code: n.Function) -> bool:
    """Whether it has a positive default, is a divisor, or is the size of a tensor or a layer."""
    defaults = (each.default for each in code.parameters if each.name == RANK)
    if any(
        type(each) is n.Const and type(each.value) is int and each.value > 0 for each in defaults
    ):
        return True
    sized = frame.machine.program.specs.listed["@sized-by-arguments"]
    for node in walk(code.body):
        operands: tuple[n.Expression, ...] = ()
        if isinstance(node, n.Binary) and node.operator == "/":
            operands = (node.right,)
        elif isinstance(node, n.Call) and last_name(node) in sized:
            operands = node.arguments
        if any(isinstance(e, n.Name | n.Attribute) and e.name == RANK for e in operands):
            return True
    return False
