"""Executes a generated script once for each rank, with a stand-in for torch and for the shim.

A rank runs until it needs the result of a collective that is not known yet. All ranks are then
compared, and run again one result further.
"""

import builtins
import contextlib
from types import SimpleNamespace

RANKS = 3


class Waiting(BaseException):
    pass


class Tensor:
    def __init__(self, value, model=None):
        self.value, self.model = value, model

    def item(self):
        return self.value

    def sum(self):
        return self

    def __mul__(self, weight):
        return Tensor(self.value * weight, self.model)

    def backward(self):
        if self.model.wrapping:
            self.model.rank.issued.append("reduce gradients")


class Model:
    def __init__(self, rank):
        self.rank, self.wrapping, self.in_lockstep = rank, None, False

    def __call__(self, batch):
        if self.in_lockstep:
            self.rank.count("lockstep", True)
        if self.wrapping == "fsdp":
            self.rank.issued.append("gather parameters")
        return Tensor(batch.item(), self)

    def parameters(self):
        return []


class Rank:
    def __init__(self, number, sums):
        self.number, self.sums = number, iter(sums)
        self.issued, self.offer, self.is_waiting = [], None, False

    def count(self, name, offer):
        self.issued.append(name)
        self.offer, answer = offer, next(self.sums, None)
        if answer is None:
            raise Waiting
        return answer

    def all_reduce(self, box):
        box.value = self.count("all_reduce", box.value)

    def vote(self, flag, model=None, forward_only=False):
        """How many ranks hold the flag. A model that does not communicate leaves each alone."""
        is_alone = model and (model.wrapping != "fsdp" if forward_only else not model.wrapping)
        return bool(flag) * RANKS if is_alone else self.count("vote", bool(flag))

    def synced_iter(self, iterable, **voters):
        items = iter(iterable)
        while self.vote((item := next(items, self)) is not self, **voters) == RANKS:
            yield item

    def synced_next(self, items, *default, **voters):
        return next(self.synced_iter(items, **voters), *default)

    def padded_iter(self, iterable, **voters):
        items, last = iter(iterable), Tensor(1)
        while self.vote((item := next(items, self)) is not self, **voters):
            last = last if item is self else item
            yield last, item is not self

    @contextlib.contextmanager
    def lockstep(self, model):
        if model.wrapping != "fsdp" or model.in_lockstep:
            yield
            return
        model.in_lockstep = True
        yield
        model.in_lockstep = False
        while self.count("lockstep", False):
            self.issued.append("gather parameters")

    def modules(self):
        def wrap(model, wrapping):
            model.wrapping = wrapping
            return model

        return SimpleNamespace(
            get_rank=lambda: self.number,
            get_world_size=lambda: RANKS,
            all_reduce=self.all_reduce,
            barrier=lambda: self.issued.append("barrier"),
            tensor=Tensor,
            no_grad=contextlib.nullcontext,
            Linear=lambda *sizes: Model(self),
            SGD=lambda parameters: SimpleNamespace(step=lambda: None),
            fully_shard=lambda model, **options: wrap(model, "fsdp"),
            DistributedDataParallel=lambda model: wrap(model, "ddp"),
            any_rank=lambda flag, **voters: self.vote(flag, **voters) > 0,
            all_ranks=lambda flag, **voters: self.vote(flag, **voters) == RANKS,
            synced_iter=self.synced_iter,
            synced_next=self.synced_next,
            padded_iter=self.padded_iter,
            lockstep=self.lockstep,
        )

    def run(self, code, arguments):
        everything = self.modules()
        scope = {"__builtins__": {**vars(builtins), "__import__": lambda *_: everything}}
        exec(code, scope)
        try:
            return scope["main"](*arguments)
        except Waiting:
            self.is_waiting = True


def results(source, arguments):
    """What `main` returns on each rank, or None if the ranks diverge."""
    code, sums = compile(source, "program", "exec"), []
    while True:
        ranks = [Rank(number, sums) for number in range(RANKS)]
        returned = [rank.run(code, arguments) for rank in ranks]
        if any(rank.issued != ranks[0].issued for rank in ranks):
            return None
        if not ranks[0].is_waiting:
            return returned
        sums.append(sum(rank.offer for rank in ranks))
