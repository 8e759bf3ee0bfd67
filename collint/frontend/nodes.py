"""The intermediate representation: typed nodes without positions.

`at` numbers a node within its function, so an edit elsewhere in the file leaves it as it was. A
`Layout` turns those numbers into spans when a finding needs them.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Literal, NamedTuple, TypeAlias

from collint.frontend.records import RecursiveTuple
from collint.report import Span

TOP_LEVEL = "<module>"
"""The key of the function that stands for a module's own statements."""

Constant: TypeAlias = str | int | float | bool | None


class Const(RecursiveTuple):
    value: Constant


class Name(RecursiveTuple):
    name: str


class Attribute(RecursiveTuple):
    value: Expression
    name: str
    at: int


class Subscript(RecursiveTuple):
    value: Expression
    key: Expression
    at: int


class Slice(RecursiveTuple):
    start: Expression | None
    stop: Expression | None
    step: Expression | None


class Starred(RecursiveTuple):
    value: Expression


class Keyword(NamedTuple):
    """A keyword argument, or `**value` if it has no name."""

    name: str | None
    value: Expression


class Call(RecursiveTuple):
    function: Expression
    arguments: tuple[Expression, ...]
    keywords: tuple[Keyword, ...]
    at: int


class Binary(RecursiveTuple):
    operator: str
    left: Expression
    right: Expression
    at: int


class Unary(RecursiveTuple):
    operator: str
    operand: Expression


class Not(RecursiveTuple):
    operand: Expression
    at: int = 0
    """Set where it stands for an `if` statement."""


class BoolOp(RecursiveTuple):
    is_and: bool
    left: Expression
    right: Expression
    at: int


class Compare(RecursiveTuple):
    operator: str
    left: Expression
    right: Expression
    at: int


class Conditional(RecursiveTuple):
    test: Expression
    body: Expression
    orelse: Expression
    at: int


class Display(RecursiveTuple):
    kind: Literal["tuple", "list", "set"]
    elements: tuple[Expression, ...]
    at: int


class Pair(NamedTuple):
    """An entry of a dict display, or `**value` if it has no key."""

    key: Expression | None
    value: Expression


class DictDisplay(RecursiveTuple):
    pairs: tuple[Pair, ...]
    at: int


class Comprehension(RecursiveTuple):
    """The loops and tests that a comprehension abbreviates. The innermost step is a `Collect`."""

    kind: Literal["list", "set", "dict", "generator"]
    loop: For
    names: tuple[str, ...]


class Lambda(RecursiveTuple):
    function: str


class Walrus(RecursiveTuple):
    name: str
    value: Expression


class Yield(RecursiveTuple):
    value: Expression | None
    is_from: bool
    at: int


class Text(RecursiveTuple):
    """A formatted string. With no parts it is a value that the analysis need not know."""

    parts: tuple[Expression, ...]


Expression: TypeAlias = (
    Const | Name | Attribute | Subscript | Slice | Starred | Call | Binary | Unary | Not | BoolOp
    | Compare | Conditional | Display | DictDisplay | Comprehension | Lambda | Walrus | Yield | Text
)  # fmt: skip


class Evaluate(RecursiveTuple):
    value: Expression


class Assign(RecursiveTuple):
    targets: tuple[Expression, ...]
    value: Expression
    annotation: Expression | None
    at: int


class Augment(RecursiveTuple):
    target: Expression
    operator: str
    value: Expression
    at: int


class Return(RecursiveTuple):
    value: Expression | None
    at: int


class Raise(RecursiveTuple):
    exception: str
    """The last name of the exception, or nothing for a bare `raise`."""
    at: int
    is_success: bool = False
    """It is a `SystemExit` with no status, or with 0."""


class Assert(RecursiveTuple):
    test: Expression
    at: int


class Jump(RecursiveTuple):
    kind: Literal["break", "continue"]
    at: int


class If(RecursiveTuple):
    test: Expression
    body: Block
    orelse: Block
    at: int


class LoopInfo(RecursiveTuple):
    header: int | None
    """From the keyword to the colon. A comprehension has none."""
    assigned: tuple[str, ...]
    has_jump: bool
    is_async: bool


class While(RecursiveTuple):
    test: Expression
    body: Block
    orelse: Block
    info: LoopInfo
    at: int


class For(RecursiveTuple):
    target: Expression
    iterable: Expression
    body: Block
    orelse: Block
    info: LoopInfo
    at: int


class With(RecursiveTuple):
    """One manager. Several become nested statements."""

    manager: Expression
    target: Expression | None
    body: Block
    at: int


class Handler(RecursiveTuple):
    exceptions: tuple[str, ...]
    name: str | None
    body: Block
    at: int


class Try(RecursiveTuple):
    body: Block
    handlers: tuple[Handler, ...]
    orelse: Block
    final: Block


class Define(RecursiveTuple):
    """A `def` or `class` statement, and the binding that it makes."""

    name: str
    key: str
    is_class: bool


class Import(RecursiveTuple):
    """One name that an import statement binds, and that binding."""

    name: str
    level: int
    module: str
    member: str | None


class Collect(RecursiveTuple):
    key: Expression | None
    value: Expression
    at: int


Statement: TypeAlias = (
    Evaluate | Assign | Augment | Return | Raise | Assert | Jump | If | While | For | With | Try
    | Define | Import | Collect
)  # fmt: skip
Block: TypeAlias = tuple[Statement, ...]


class Parameter(RecursiveTuple):
    name: str
    kind: Literal["positional", "keyword", "*", "**"]
    default: Expression | None
    annotation: Expression | None


class Function(RecursiveTuple):
    """The code of a `def`, a lambda or a module's top level. Its node 0 is its name."""

    parameters: tuple[Parameter, ...]
    body: Block
    decorators: tuple[Expression, ...]
    returns: Expression | None
    is_generator: bool
    local_names: frozenset[str]
    captured: frozenset[str]
    """Local names that nested functions mention."""


class Outline(RecursiveTuple):
    """What other code can know of a function without loading its body."""

    name: str
    parent: str
    """The key of the enclosing function."""
    owner: str
    """The key of the class that it is a method of, or nothing."""
    decorators: tuple[str, ...]
    """The last name of each."""
    mentions: frozenset[str]
    """Every identifier and attribute name in it, those of nested functions included."""
    stores: frozenset[str]
    """The attribute names that it assigns."""
    flags: tuple[str, ...] = ()
    """Those that it sets to True on something other than `self`."""


class Field(RecursiveTuple):
    value: Expression | None
    annotation: Expression | None


class Class(RecursiveTuple):
    """A class statement. Its node 0 is its name."""

    name: str
    parent: str
    bases: tuple[Expression, ...]
    decorators: tuple[Expression, ...]
    members: dict[str, Define]
    fields: dict[str, Field]


class Module(RecursiveTuple):
    """One file. A key is a qualified name, numbered from its second use on."""

    outlines: dict[str, Outline]
    """The cache sees only what a unit reads of these through `Function.outline`."""
    functions: Mapping[str, Function]
    classes: dict[str, Class]
    bindings: dict[str, Define | Import | None]
    """How each top-level name is bound. None means that only running the module can tell."""
    rebound: frozenset[str]
    """Top-level names that functions assign."""
    imports: tuple[Import, ...]
    """Every import in the file. A star import binds the name `*`."""
    registers: frozenset[str]
    """The first name of each top-level decorator, call statement and item assignment."""
    file_names: frozenset[str]
    """String literals that look like the path of a config file."""
    extends_path: bool
    """It may add to `sys.path`, so that its imports can be anywhere."""


class Layout(RecursiveTuple):
    """Where things are in one file."""

    spans: dict[str, tuple[Span, ...]]
    """For each function and class, by node number."""
    comments: tuple[tuple[int, int, str], ...]
    """Line, column and text of each comment that mentions `collint` or `noqa`."""
    extents: tuple[tuple[int, int], ...]
    """First and last line of each simple statement or header that covers several lines."""
