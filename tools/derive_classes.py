"""Writes each collint/libraries/NAME/derived.toml from that library's source, without running it.

    python tools/derive_classes.py FOLDER...

A FOLDER holds installed or unzipped wheels. A library that is in none of them is left as it is.
"""

from __future__ import annotations

import ast
import sys
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

LIBRARIES = Path(__file__).resolve().parents[1] / "collint" / "libraries"
BUFFERS = {"register_buffer", "Buffer", "_BatchNorm", "SyncBatchNorm"} | {
    f"BatchNorm{dimensions}d" for dimensions in "123"
}


@dataclass(frozen=True)
class Definition:
    """A class or function at the top of a module."""

    file: Path
    name: str
    is_class: bool
    bases: tuple[str, ...]
    decorators: frozenset[str]
    uses: frozenset[str]
    """The names that building or calling it always reaches."""
    may_use: frozenset[str]
    """Those that it reaches under any arguments."""
    chooses_norm: bool
    """It passes its own `norm_layer` down, so the defaults of its parts do not apply."""


class Package:
    """A name means the definition in the same file, or else the only one in the package."""

    def __init__(self, folder: Path) -> None:
        self.definitions = [
            definition
            for file in sorted(folder.rglob("*.py"))
            if not file.name.startswith("modular_")
            for definition in _definitions(file)
        ]
        self._named: dict[str, list[Definition]] = {}
        for definition in self.definitions:
            self._named.setdefault(definition.name, []).append(definition)

    def find(self, name: str, user: Definition) -> Definition | None:
        found = [each for each in self._named.get(name, ()) if each is not user]
        own = [each for each in found if each.file == user.file]
        return own[0] if own else found[0] if len(found) == 1 else None

    def reached(self, start: Definition, edges: Callable[[Definition], set[str]]) -> set[str]:
        names, seen, pending = {start.name}, {start}, [start]
        while pending:
            current = pending.pop()
            names |= edges(current)
            following = {self.find(name, current) for name in edges(current)}
            pending += [each for each in following - seen if each is not None]
            seen.update(pending)
        return names

    def subclasses(self, *bases: str) -> set[Definition]:
        return {
            each
            for each in self.definitions
            if each.is_class and self.reached(each, lambda it: set(it.bases)).intersection(bases)
        }

    def decorated(self, decorator: str) -> set[Definition]:
        return {each for each in self.definitions if decorator in each.decorators}

    def with_buffers(self, definitions: set[Definition]) -> set[Definition]:
        def parts(each: Definition) -> set[str]:
            return {*each.bases, *(each.uses & BUFFERS if each.chooses_norm else each.uses)}

        return {each for each in definitions if self.reached(each, parts) & BUFFERS}


def _definitions(file: Path) -> Iterator[Definition]:
    pending = list(ast.parse(file.read_bytes()).body)
    for node in pending:
        if isinstance(node, ast.If):
            pending += node.body + node.orelse
        elif isinstance(node, ast.ClassDef | ast.FunctionDef):
            bases = node.bases if isinstance(node, ast.ClassDef) else []
            builders = [each for each in node.body if getattr(each, "name", "") == "__init__"]
            code = builders if isinstance(node, ast.ClassDef) else [node]
            built = list(_always(code))
            yield Definition(
                file,
                node.name,
                isinstance(node, ast.ClassDef),
                tuple(map(_last_name, bases)),
                frozenset(map(_last_name, node.decorator_list)),
                frozenset(_last_name(n) for n in built if isinstance(n, ast.Name | ast.Attribute)),
                frozenset(_last_name(n) for each in code for n in ast.walk(each)),
                any(isinstance(n, ast.keyword) and n.arg == "norm_layer" for n in built),
            )


def _always(nodes: list[ast.stmt]) -> Iterator[ast.AST]:
    """The nodes that no test guards. `if x is None` only supplies a default."""
    pending: list[ast.AST] = list(nodes)
    for node in pending:
        yield node
        if isinstance(node, ast.If):
            pending += node.body if ast.unparse(node.test).endswith(" is None") else []
        elif not isinstance(node, ast.IfExp | ast.arg):
            pending += ast.iter_child_nodes(node)


def _last_name(node: ast.AST) -> str:
    if isinstance(node, ast.Call):
        return _last_name(node.func)
    if isinstance(node, ast.Subscript):
        return _last_name(node.value)
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", "")


Kinds = dict[str, set[Definition]]


def _models(package: Package, kind: str, models: set[Definition]) -> Kinds:
    buffered = package.with_buffers(models)
    return {kind: models - buffered, f"{kind}-with-buffers": buffered}


def _torch(package: Package) -> Kinds:
    norms = package.subclasses("_BatchNorm")
    modules = package.subclasses("Module") - norms
    holders = {"Parameter", "UninitializedParameter", *(each.name for each in modules)}
    weightless = {
        each
        for each in modules
        if each.file.stem not in ("module", "container", "transformer")
        and not any(
            (found := package.find(name, each) or each).may_use & holders - {found.name}
            for name in package.reached(each, lambda it: set(it.bases)) - {"Module"}
        )
    }
    return {"modules": modules - weightless, "weightless": weightless, "batch-norms": norms}


def _transformers(package: Package) -> Kinds:
    models = package.subclasses("PreTrainedModel")
    generators = models & package.subclasses("GenerationMixin")
    return (
        _models(package, "models", models - generators)
        | _models(package, "generators", generators)
        | {
            "tokenizers": package.subclasses("PreTrainedTokenizerBase", "ProcessorMixin"),
            "callbacks": package.subclasses("TrainerCallback"),
        }
    )


def _trl(package: Package) -> Kinds:
    return {
        "trainers": package.subclasses("Trainer"),
        "arguments": package.subclasses("TrainingArguments"),
        "callbacks": package.subclasses("TrainerCallback"),
    }


def _builders(package: Package) -> Kinds:
    return _models(package, "models", package.decorated("register_model"))


RECIPES: dict[str, tuple[str, Callable[[Package], Kinds]]] = {
    "diffusers": (
        "diffusers/models",
        lambda it: _models(it, "models", it.subclasses("ModelMixin")),
    ),
    "lhotse": ("lhotse/dataset/sampling", lambda it: {"samplers": it.subclasses("CutSampler")}),
    "lightning": (
        "lightning/pytorch/callbacks",
        lambda it: {"callbacks": it.subclasses("Callback")},
    ),
    "timm": ("timm", _builders),
    "torch": ("torch/nn/modules", _torch),
    "torchmetrics": ("torchmetrics", lambda it: {"metrics": it.subclasses("Metric")}),
    "torchvision": ("torchvision", _builders),
    "transformers": ("transformers", _transformers),
    "trl": ("trl", _trl),
}


def render(library: str, folder: Path) -> str:
    source, recipe = RECIPES[library]
    version = next(iter(metadata.distributions(name=library, path=[str(folder)]))).version
    lines = [f"# Written by tools/derive_classes.py from {library} {version.partition('+')[0]}."]
    for kind, definitions in recipe(Package(folder / source)).items():
        names = sorted({each.name for each in definitions if not each.name.startswith("_")})
        lines += [f'\n{kind} = """', *textwrap.wrap(" ".join(names), 400), '"""']
    return "\n".join(lines) + "\n"


def main(folders: list[Path]) -> None:
    for library, (source, _) in RECIPES.items():
        if folder := next((each for each in folders if (each / source).is_dir()), None):
            target = LIBRARIES / library / "derived.toml"
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_text(render(library, folder), encoding="utf-8")
            print(f"wrote {target}")


if __name__ == "__main__":
    main([Path(argument) for argument in sys.argv[1:]])
