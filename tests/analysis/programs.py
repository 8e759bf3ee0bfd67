"""A generator of small multi-rank programs. It knows nothing of the analysis.

Each collective has a name of its own, `comm.op0()` and so on, so that two ranks agree only if they
pass the same places in the same order. `agree(x)` is a real all-reduce.
"""

from dataclasses import dataclass, field

from hypothesis import strategies as st

OPERATIONS = 64
VARIABLES = ("a", "b", "self.kept")
HEADER = """\
import time

import comm
import torch
import torch.distributed as dist


def agree(value):
    box = torch.tensor(value)
    dist.all_reduce(box)
    return box.item()
"""


@dataclass
class Builder:
    draw: object
    agreed_only: bool
    """Local values reach a test or a bound only through `agree`."""
    operations: int = 0
    helpers: list = field(default_factory=list)

    def pick(self, *options):
        return self.draw(st.sampled_from(options))

    def local(self):
        return self.pick("dist.get_rank()", "int(time.time())")

    def value(self, targets=VARIABLES):
        kind = self.pick("variable", "variable", "local", "sum", "constant", "agreed")
        if kind == "local" and not self.agreed_only:
            return self.local()
        if kind == "agreed":
            return f"agree({self.pick(*targets)} + {self.local()})"
        if kind == "sum":
            return f"({self.pick(*targets)} + {self.value(targets)})"
        return self.pick("0", "1", "2") if kind == "constant" else self.pick(*targets)

    def test(self):
        test = f"{self.value()} % 3 {self.pick('==', '<', '!=')} {self.pick(1, 2)}"
        return self.pick("{}", "{}", "not {}", "{} and self.on", "{} or self.off").format(test)

    def block(self, depth, in_loop):
        lines = []
        for _ in range(self.draw(st.integers(1, 3))):
            lines += self.statement(depth, in_loop)
        return [f"    {line}" for line in lines]

    def statement(self, depth, in_loop):
        nested = ("if", "else", "for", "while", "exit", "helper") if depth else ()
        kind = self.pick("collective", "assign", *nested, "collective")
        if kind == "assign":
            return [f"{self.pick(*VARIABLES)} = {self.value()}"]
        if kind == "exit":
            leave = self.pick("return b", *(("break", "continue") if in_loop else ()))
            return [f"if {self.test()}:", f"    {leave}"]
        if kind in ("if", "else"):
            lines = [f"if {self.test()}:", *self.block(depth - 1, in_loop)]
            return lines if kind == "if" else [*lines, "else:", *self.block(depth - 1, in_loop)]
        if kind == "for":
            return [f"for _ in range({self.value()} % 3):", *self.block(depth - 1, True)]
        if kind == "while":
            counter = f"n{depth}"
            head = [f"{counter} = {self.value()} % 3", f"while {counter} > 0:"]
            return [*head, f"    {counter} -= 1", *self.block(depth - 1, True)]
        if kind == "helper":
            body = self.block(depth - 1, False)
            name = f"helper{len(self.helpers)}"
            self.helpers.append([f"def {name}(self, a, b):", *body, "    return a"])
            return [f"a = self.{name}({self.value()}, b)"]
        self.operations += 1
        return [f"comm.op{self.operations % OPERATIONS}()"]


@st.composite
def programs(draw, *, agreed_only=False):
    builder = Builder(draw, agreed_only)
    body = builder.block(3, False) + builder.block(2, False)
    methods = [
        ["def __init__(self, on, off):", "    self.on, self.off, self.kept = on, off, 0"],
        *builder.helpers,
        ["def run(self, a, b):", *body],
    ]
    lines = "\n".join(f"    {line}" for method in methods for line in method)
    start = "def main(on, off, a: int, b: int):\n    Job(on, off).run(a, b)\n"
    return f"{HEADER}\n\nclass Job:\n{lines}\n\n\n{start}"
