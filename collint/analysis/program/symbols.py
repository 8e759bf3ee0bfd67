"""The things that a value can refer to. Each exists once, so they compare by identity."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from collint.analysis.domain.values import Value
from collint.frontend import ir

if TYPE_CHECKING:
    from collint.analysis.program.models import Model


class Ref:
    """The base of everything in `Value.refs`."""

    def __init__(self, flags: int = 0) -> None:
        self.value = Value(flags, refs=(self,))


class External(Ref):
    """A module, class or function that is defined outside the project, or modelled."""

    def __init__(self, name: str, model: Model | None) -> None:
        super().__init__()
        self.name, self.model = name, model


class Object(Ref):
    """An instance of a library class."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name


class Module(Ref):
    """A file of the project, or a folder without an `__init__.py`."""

    def __init__(self, path: str, name: str, folder: str | None, tree: ir.Module) -> None:
        super().__init__()
        self.path, self.name, self.tree = path, name, tree
        self.folder = folder
        """Where its submodules are, if it is a package."""
        self.is_packaged = folder is not None or "." in name
        self.functions = [Function(self, ir.Function(*row)) for row in tree.functions]
        self.classes = [Class(self, ir.Class(*row)) for row in tree.classes]
        self.resolved: dict[str, Any] = {}
        self.values: dict[str, Value] = {}
        """The top-level names whose values are fixed: imports, functions and classes."""


class Function:
    """A function's code. The values that refer to it are `Closure`s."""

    def __init__(self, module: Module, code: ir.Function) -> None:
        self.module, self.code = module, code
        self.closures: dict[Any, Closure] = {}
        self.model: Model | None = None
        self.reached = False
        self.traits: Any = None
        """What its decorators and annotations say, once worked out."""
        self.declared: dict[str, Model] = {}
        """What the user has declared about its parameters and variables."""

    @property
    def owner(self) -> Class | None:
        return self.module.classes[self.code.owner] if self.code.owner >= 0 else None

    @property
    def parent(self) -> Function:
        return self.module.functions[max(self.code.parent, 0)]

    def closure(self, scope: Any = None) -> Closure:
        """The function as created by the context `scope`; None stands for the top level."""
        found = self.closures.get(scope)
        if found is None:
            found = self.closures[scope] = Closure(self, scope)
        return found


class Closure(Ref):
    def __init__(self, function: Function, scope: Any) -> None:
        super().__init__()
        self.function, self.scope = function, scope
        self.contexts: dict[Any, list[Any]] = {}
        self.bound: dict[Ref, Method] = {}
        self.undecorated: Closure | None = None
        """The function as its decorators receive it. That one's `undecorated` is itself."""

    def bind(self, owner: Ref) -> Method:
        found = self.bound.get(owner)
        if found is None:
            found = self.bound[owner] = Method(self, owner)
        return found


class Method(Ref):
    """A function bound to an instance or class."""

    def __init__(self, closure: Closure, owner: Ref) -> None:
        super().__init__()
        self.closure, self.owner = closure, owner


class Class(Ref):
    def __init__(self, module: Module, code: ir.Class) -> None:
        super().__init__()
        self.module, self.code = module, code
        self.scope: Any = None
        """The context that ran the class statement, if that is inside a function."""
        self.library_name: str | None = None
        """The name under which a library model describes this very class."""
        self.model: Model | None = None
        self.lineage: tuple[Class | External, ...] | None = None
        self.subclasses: list[Class] = []
        self.members: dict[Any, Any] = {}
        self.declared: dict[str, Model] = {}
        self.instances: dict[Any, dict[Any, Instance]] = {}
        self.generic = Instance(self, 0, is_generic=True)
        self.constructed = False
        self.is_common = False
        """Many functions take or make one, so its objects have little to do with each other."""


class Instance(Ref):
    """The objects made at one site from like arguments, or any object of a class if generic."""

    def __init__(self, cls: Class, depth: int, *, is_generic: bool = False) -> None:
        super().__init__()
        self.cls, self.depth, self.is_generic = cls, depth, is_generic


class Partial(Ref):
    """Marks a `functools.partial`: `items` are the function and arguments, `entries` keywords."""


PARTIAL = Partial()
