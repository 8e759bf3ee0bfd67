"""Runs a generated program once for each rank, against a simulated communicator."""

import builtins
from types import SimpleNamespace

RANKS = 3
CLOCKS = (7, 5, 9)


class Waiting(BaseException):
    """The rank has reached a reduction whose result is not known yet."""


class Box:
    def __init__(self, value):
        self.value = value

    def item(self):
        return self.value


class Rank:
    def __init__(self, number, sums):
        self.number, self.sums = number, iter(sums)
        self.issued, self.offer = [], None

    def __getattr__(self, name):
        return lambda: self.issued.append(name)

    def all_reduce(self, box):
        self.issued.append("all_reduce")
        self.offer, box.value = box.value, next(self.sums, None)
        if box.value is None:
            raise Waiting

    def run(self, code, arguments):
        distributed = SimpleNamespace(get_rank=lambda: self.number, all_reduce=self.all_reduce)
        modules = {
            "comm": self,
            "time": SimpleNamespace(time=lambda: CLOCKS[self.number]),
            "torch": SimpleNamespace(tensor=Box, distributed=distributed),
        }

        def load(name, *_):
            return modules[name.partition(".")[0]]

        scope = {"__builtins__": {**vars(builtins), "__import__": load}, "__name__": "program"}
        exec(code, scope)
        try:
            scope["main"](*arguments)
        except Waiting:
            return False
        return True


def diverges(source, arguments):
    """Replay all ranks, one reduction further each time, until they finish or disagree."""
    code, sums = compile(source, "program", "exec"), []
    while True:
        ranks = [Rank(number, sums) for number in range(RANKS)]
        finished = [rank.run(code, arguments) for rank in ranks]
        if any(rank.issued != ranks[0].issued for rank in ranks):
            return True
        if all(finished):
            return False
        sums.append(sum(rank.offer for rank in ranks))
