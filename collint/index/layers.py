"""Finds the project's plain layers: modules that only compute, and so need not be followed.

Most of a model's source is of this kind, and following it from each script would take most of the
time. A layer is plain if neither it nor what it names can communicate, or act on a tensor's values.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import NamedTuple

from collint.index.program import Program, Service
from collint.index.symbols import Class, External, Function, Variable

_READS_CONTENT = frozenset(
    {"any", "all", "item", "tolist", "numel", "nonzero", "unique", "isnan", "isfinite", "isinf"}
)
_COMMUNICATES = frozenset({"distributed", "generate", "backward", "SyncBatchNorm"})
_WEIGHTED = ("module", "module_list", "parameter")
_LOCAL_LIBRARIES = ("numpy", "timm", "torchvision", "transformers", "diffusers")


class Traits(NamedTuple):
    is_plain: bool = False
    only_holds: bool = False
    """Its own methods are plain, whatever the layers and functions that they name may do."""
    has_buffers: bool = False
    has_weights: bool = True


class Layers(Service):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        specs = program.specs
        names = (specs.guesses, specs.distinctive, specs.listed["@optional-inputs"])
        self._notable = _READS_CONTENT.union(_COMMUNICATES, *names)
        self._traits: dict[Class, Traits] = {}

    def traits(self, cls: Class) -> Traits:
        if cls not in self._traits:
            self._traits[cls] = self._find(cls)
        return self._traits[cls]

    def parts(self, cls: Class) -> set[Function | Class]:
        """The class, its methods, and the definitions that those name, however indirectly."""
        seen: set[Function | Class] = {cls}
        stack: list[Function | Class] = [cls]
        while stack:
            fresh = [each for each in self._named_by(stack.pop()) if each not in seen]
            found = [each for each in fresh if isinstance(each, Function | Class)]
            seen.update(found)
            stack += found
        return seen

    def _find(self, cls: Class) -> Traits:
        program = self._program
        if program.has_unknown_base(cls) or not program.is_module(cls):
            return Traits()
        parts = self.parts(cls)
        notable = [each for each in parts if self._is_more_than_plain(each)]
        owners = {each.owner if isinstance(each, Function) else each for each in notable}
        names = {n for each in parts if isinstance(each, Function) for n in each.outline.mentions}
        has_buffers = any(name == "register_buffer" or "BatchNorm" in name for name in names)
        layers = (program.specs.find(f"torch.nn.{name}") for name in names - {"Module"})
        has_weights = any(each and each.does in _WEIGHTED for each in layers)
        is_holder = owners.isdisjoint(program.lineage(cls))
        return Traits(not notable, is_holder, has_buffers, has_weights or bool(notable))

    def _is_more_than_plain(self, symbol: Function | Class) -> bool:
        if self._program.spec_of(symbol) or any(map(self._is_notable, self._named_by(symbol))):
            return True
        if not isinstance(symbol, Function):
            return False
        mentions = symbol.outline.mentions
        counts = symbol.name != "__init__" and {"len", "max"} <= mentions
        return counts or not self._notable.isdisjoint(mentions)

    def _named_by(self, symbol: Function | Class) -> Iterator[object]:
        if isinstance(symbol, Class):
            yield from symbol.methods.values()
            yield from self._program.lineage(symbol)[1:]
        else:
            yield from (
                self._program.lookup(symbol.module, name) for name in symbol.outline.mentions
            )

    def _is_notable(self, symbol: object) -> bool:
        """A library that can communicate, or a project module, whose members are not known."""
        if not isinstance(symbol, External):
            return symbol is not None and not isinstance(symbol, Function | Class | Variable)
        root = symbol.name.partition(".")[0]
        if root == "torch":
            return symbol.name.startswith(("torch.distributed", "torch.nn.parallel"))
        return (
            root in self._program.specs.roots
            and root not in _LOCAL_LIBRARIES
            and root not in sys.stdlib_module_names
        )
