"""The intermediate representation: nested tuples whose first item is an opcode.

Plain tuples load from the cache an order of magnitude faster than objects do. The comment on each
opcode gives the remaining items. `span` is a `collint.report.Span`.
"""

from __future__ import annotations

from typing import Any, NamedTuple

Node = tuple[Any, ...]
Block = tuple[Node, ...]

# Expressions.
CONST = 0  # value
NAME = 1  # identifier
ATTR = 2  # object, name, line
INDEX = 3  # object, index, line
SLICE = 4  # start, stop, step (each may be None)
CALL = 5  # function, arguments, ((keyword or None, value), ...), span
STAR = 6  # value
BINARY = 7  # operator, left, right, line
UNARY = 8  # operator, operand
NOT = 9  # operand
BOOL = 10  # is `and`, operands, span
COMPARE = 11  # operator, left, right
CHOICE = 12  # test, if true, if false, span of the test
SEQUENCE = 13  # "tuple" | "list" | "set", elements, line
DICT = 14  # ((key or None, value), ...)
COMPREHENSION = 15  # "list" | "set" | "dict" | "generator", FOR statement, bound names, line
LAMBDA = 16  # index into Module.functions
WALRUS = 17  # name, value
YIELD = 18  # value or None, is `yield from`, line
TEXT = 19  # the expressions inside a formatted string

# Statements. The item after the opcode is always the line.
EXPR = 0  # value
ASSIGN = 1  # targets, value, annotation or None
AUGMENT = 2  # target, operator, value
RETURN = 3  # value or None, span of the value or None
RAISE = 4  # the last name of the exception, or "" for a bare `raise`
ASSERT = 5  # test
BREAK = 6  # (nothing)
CONTINUE = 7  # (nothing)
IF = 8  # test, body, else, span of the test
WHILE = 9  # test, body, else, Loop
FOR = 10  # target, iterable, body, else, Loop
WITH = 11  # ((manager, target or None), ...), body
TRY = 12  # body, ((exception names, bound name or None, body, span), ...), else, finally
DEF = 13  # name, index into Module.functions
CLASS = 14  # name, index into Module.classes
IMPORT = 15  # ((bound name, level, module, member or None), ...)
COLLECT = 16  # key or None, value: the innermost step of a comprehension

# The ways in which a module binds a top-level name.
BOUND_BY_IMPORT = 0  # level, module, member or None
BOUND_BY_DEF = 1  # index into Module.functions
BOUND_BY_CLASS = 2  # index into Module.classes
BOUND_BY_ASSIGNMENT = 3  # (nothing)

# Parameter kinds.
POSITIONAL, KEYWORD_ONLY, STAR_ARGS, STAR_KWARGS = range(4)


class Loop(NamedTuple):
    """The last item of a FOR or WHILE statement."""

    header: tuple[int, int, int, int]
    """The span of the iterable or the test."""
    statement: tuple[int, int, int, int] | None
    """From the keyword to the end of the header; None in a comprehension."""
    assigned: tuple[str, ...]
    is_async: bool


class Function(NamedTuple):
    """A `def`, a lambda, or the top level of a module."""

    name: str
    qualname: str
    line: int
    parameters: tuple[tuple[str, int, Node | None, Node | None], ...]
    """Name, kind, default and annotation."""
    body: Block
    decorators: tuple[Node, ...]
    returns: Node | None
    is_generator: bool
    local_names: frozenset[str]
    captured: frozenset[str]
    """Local names that nested functions mention."""
    shared: frozenset[str]
    """Local names that nested functions rebind with `nonlocal` or `global`."""
    mentions: frozenset[str]
    """Every identifier and attribute name in it, those of nested functions included."""
    parent: int
    """The index of the enclosing function; 0 is the module."""
    owner: int
    """The index of the class that it is a method of, or -1."""


class Class(NamedTuple):
    """A class statement."""

    name: str
    qualname: str
    line: int
    bases: tuple[Node, ...]
    methods: dict[str, int]
    attributes: dict[str, tuple[Node | None, Node | None]]
    """Value and annotation of each name that the body assigns or declares, in order."""
    parent: int


class Module(NamedTuple):
    """One file. Its tables hold plain tuples in the layouts of `Function` and `Class`."""

    functions: tuple[Node, ...]
    """The first is the top level."""
    classes: tuple[Node, ...]
    bindings: dict[str, Node]
    star_imports: tuple[tuple[int, str], ...]
    imports: frozenset[str]
    """The modules and members that it imports by absolute name, anywhere in the file."""
    mutated: frozenset[str]
    """Attribute names that are assigned outside a constructor."""
    comments: tuple[tuple[int, int, str], ...]
    """Line, column and text of each comment that mentions `collint` or `noqa`."""
    extents: tuple[tuple[int, int], ...]
    """First and last line of each simple statement or header that covers several lines."""
