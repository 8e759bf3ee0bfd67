"""Changes to a project that keep its meaning. Each takes and returns its texts by path."""

import ast
import re

from analysis.programs import HEADER

UNRELATED = """\
import time

import torch
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard


class Trainer(torch.nn.Module):
    def __init__(self, model, dataset):
        super().__init__()
        self.model, self.value, self.rank = model, time.time(), dist.get_rank()
        self.loader = self.own = dataset[self.rank :: dist.get_world_size()]

    def forward(self, x):
        return self.model(x)


def main(dataset):
    torch.manual_seed(dist.get_rank())
    trainer = Trainer(torch.nn.Linear(2, 2), dataset)
    fully_shard(trainer.model)
    trainer(torch.ones(2)).sum().backward()
"""


def with_unrelated_scripts(texts):
    return {"aaa/first.py": UNRELATED, **texts, "zzz_last.py": UNRELATED}


def with_modules_reversed(texts):
    return dict(reversed(texts.items()))


def with_definitions_reversed(texts):
    """Functions and methods change places. Their lines do not survive this, but their names do."""

    def reverse(text):
        tree = ast.parse(text)
        for owner in [tree, *(each for each in tree.body if isinstance(each, ast.ClassDef))]:
            owner.body = list(_runs_reversed(owner.body))
        return ast.unparse(tree)

    return {path: reverse(text) if path.endswith(".py") else text for path, text in texts.items()}


def _runs_reversed(body):
    run = []
    for node in body:
        if isinstance(node, ast.FunctionDef) and not node.decorator_list:
            run.append(node)
        else:
            yield from (*reversed(run), node)
            run = []
    yield from reversed(run)


def with_locals_renamed(texts):
    """The variables that a function assigns. Parameters stay, as callers may name them."""

    def rename(text):
        tree = ast.parse(text)
        for function in _outermost_functions(tree):
            nodes = list(ast.walk(function))
            names = [each for each in nodes if isinstance(each, ast.Name)]
            kept = {each.arg for each in nodes if isinstance(each, ast.arg)}
            for each in nodes:
                kept |= set(each.names) if isinstance(each, ast.Global | ast.Nonlocal) else set()
                kept.add(getattr(each, "name", None))
                kept.add(getattr(each, "attr", None))  # A nested class's field is read by its name.
            stored = {each.id for each in names if isinstance(each.ctx, ast.Store)} - kept
            fresh = {name: f"v{number}" for number, name in enumerate(sorted(stored, reverse=True))}
            for each in names:
                each.id = fresh.get(each.id, each.id)
        return ast.unparse(tree)

    return {path: rename(text) if path.endswith(".py") else text for path, text in texts.items()}


def _outermost_functions(owner):
    for node in owner.body:
        if isinstance(node, ast.ClassDef):
            yield from _outermost_functions(node)
        elif isinstance(node, ast.FunctionDef):
            yield node


# These are for generated programs.


def with_suggestive_names(texts):
    names = {"a": "loss", "b": "model", "own": "loader", "agree": "f", "Job": "Trainer"}
    names |= {"left": "val_loader", "whole": "fsdp", "run": "on_epoch_end"}
    return {"z.py": re.sub(r"\w+", lambda word: names.get(word[0], word[0]), texts["main.py"])}


def with_helpers_moved(texts):
    body = texts["main.py"].removeprefix(HEADER)
    body = body.replace("dist.get_rank()", "who()").replace("int(time.time())", "now()")
    helpers = "def who():\n    return dist.get_rank()\ndef now():\n    return int(time.time())\n"
    return {
        "main.py": "from tools import *\n" + body,
        "tools/__init__.py": "from .inner import *\n",
        "tools/inner.py": HEADER + helpers,
    }


def with_imports_aliased(texts):
    source = texts["main.py"].replace("import time", "from time import time as clock")
    source = source.replace("time.time()", "clock()").replace("dist.get_rank", "position")
    source = source.replace("import torch.distributed as dist", "from torch import distributed")
    source = source.replace("dist.", "distributed.")
    return {"main.py": "from torch.distributed import get_rank as position\n" + source}


def with_other_callers(texts):
    """Many more functions use the same helpers and classes, ahead of `main` and after it."""
    caller = """
def {name}(count: int):
    cell = Cell(count + {number})
    cell.put(agree(time.time() + {number}))
    build({number} % 2 == 0)(torch.ones(least(cell.get())))
"""
    callers = (
        caller.format(name=f"{letter}{number}", number=number)
        for letter in "az"
        for number in range(8)
    )
    return {"main.py": texts["main.py"] + "".join(callers)}
