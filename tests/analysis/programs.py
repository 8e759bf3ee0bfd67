"""A seeded generator of small programs for a job on a mesh. It knows nothing of the analysis.

They have several objects of one class, two mesh axes, lists that differ in length, and three kinds
of collective that recur. Each call of `time.time()` gives each rank a new number.
"""

import random

HEADER = """\
import time

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard


def agree(value, group=None):
    box = torch.tensor(value)
    dist.all_reduce(box, group=group)
    return box.item()


def least(count):
    box = torch.tensor(count)
    dist.all_reduce(box, op=dist.ReduceOp.MIN)
    return box.item()


def build(is_sharded):
    net = torch.nn.Linear(2, 2)
    if is_sharded:
        fully_shard(net, reshard_after_forward=True)
    return net


class Cell:
    def __init__(self, value):
        self.value = value

    def put(self, value):
        self.value = value

    def get(self):
        return self.value
"""
INITIALISER = """\
def __init__(self, options, items):
    self.options, self.items, self.own = options, items, items
    self.left, self.right = Cell(options.first), Cell(options.second)
    self.whole, self.sharded = build(False), build(True)
    self.mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp"))
    self.dp, self.tp = self.mesh.get_group("dp"), self.mesh.get_group("tp")"""
START = """\
def main(options, items, a: int, b: int):
    Job(options, items).run(a, b)
"""
CLOCK = "int(time.time())"
RANKS = ("dist.get_rank()", "dist.get_rank(self.dp)", "self.mesh['tp'].get_local_rank()")
VARIABLES = ("a", "b", "self.left.get()", "self.right.value")


class Builder:
    def __init__(self, seed, is_agreed):
        self.chance = random.Random(seed)
        self.is_agreed = is_agreed
        """Local values reach a test or a bound only through a reduction over all ranks."""
        self.helpers, self.settings = [], 0

    def pick(self, *options):
        return self.chance.choice(options)

    def value(self):
        kind = self.pick("variable", "variable", "variable", "local", "agreed", "setting")
        if kind == "local" and not self.is_agreed:
            return self.pick(CLOCK, CLOCK, *RANKS)
        if kind == "agreed":
            group = "" if self.is_agreed else self.pick("", "", ", self.dp", ", self.tp")
            return f"agree({self.pick(*VARIABLES)} + {CLOCK}{group})"
        return self.setting() if kind == "setting" else self.pick(*VARIABLES)

    def setting(self):
        self.settings += 1
        return f"self.options.number{self.settings}"

    def operand(self):
        """Each test adds a setting of its own, so that arithmetic makes no path impossible."""
        value = self.value()
        return f"({value} + {self.setting()})" if value in VARIABLES else value

    def test(self):
        test = f"{self.operand()} % 2 {self.pick('==', '!=')} {self.pick(0, 1)}"
        shapes = ("{}", "{}", "{}", "not {}", "{} and self.options.on", "{} or self.options.off")
        return self.pick(*shapes).format(test)

    def items(self):
        dealt = "self.items[dist.get_rank() :: dist.get_world_size()]"
        even = ("self.items", "self.items[1:]", f"{dealt}[: least(len({dealt}))]")
        uneven = (dealt, f"[x for x in self.items if {CLOCK} % 2]", "list(self.own)")
        return self.pick("self.own", *even, *(() if self.is_agreed else uneven))

    def collective(self):
        group = self.pick("", "", "group=self.dp", "group=self.tp")
        return self.pick(
            f"dist.barrier({group})",
            f"dist.barrier({group})",
            f"dist.all_reduce(torch.ones(1), {group})",
            "dist.broadcast(torch.ones(1), 0)",
            "self.sharded(torch.ones(2))",
            "self.whole(torch.ones(2))",
        )

    def assignment(self):
        if self.chance.random() < 0.2:
            return f"self.own = {self.items()}"
        shapes = ("a = {}", "b = {}", "self.right.put({})", "self.left.value = {}")
        return self.pick(*shapes).format(self.value())

    def block(self, depth, in_loop):
        count = self.pick(1, 1, 2, 3)
        return [f"    {line}" for _ in range(count) for line in self.statement(depth, in_loop)]

    def statement(self, depth, in_loop):
        nested = ("if", "else", "for", "range", "while", "exit", "helper") if depth else ()
        kind = self.pick("collective", "collective", "assign", "assign", *nested)
        if kind == "assign":
            return [self.assignment()]
        if kind == "exit":
            leave = self.pick("return b", *(("break", "continue") if in_loop else ()))
            return [f"if {self.test()}:", f"    {leave}"]
        if kind in ("if", "else"):
            lines = [f"if {self.test()}:", *self.block(depth - 1, in_loop)]
            return lines if kind == "if" else [*lines, "else:", *self.block(depth - 1, in_loop)]
        if kind in ("for", "range"):
            source = self.items() if kind == "for" else f"range({self.operand()} % 3)"
            return [f"for _ in {source}:", *self.block(depth - 1, True)]
        if kind == "while":
            counter = f"n{depth}"
            head = [f"{counter} = {self.operand()} % 3", f"while {counter} > 0:"]
            return [*head, f"    {counter} -= 1", *self.block(depth - 1, True)]
        if kind == "helper":
            body = self.block(depth - 1, False)
            name = f"helper{len(self.helpers)}"
            self.helpers.append([f"def {name}(self, a, b):", *body, "    return a"])
            return [f"a = self.{name}({self.value()}, b)"]
        return [self.collective()]


def program(seed, *, is_agreed=False):
    builder = Builder(seed, is_agreed)
    body = builder.block(1, False) + builder.block(2, False)
    methods = [INITIALISER.splitlines(), *builder.helpers, ["def run(self, a, b):", *body]]
    lines = "\n".join(f"    {line}" for method in methods for line in method)
    return f"{HEADER}\n\nclass Job:\n{lines}\n\n\n{START}"
