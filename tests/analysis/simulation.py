"""Runs a generated program on each rank of a simulated job, with a mesh of two by two."""

import builtins
import random
from itertools import product
from types import SimpleNamespace
from zlib import crc32

RANKS = range(4)
WORLD = tuple(RANKS)


class Waiting(BaseException):
    """The rank has reached a reduction whose result is not known yet."""


class Box:
    def __init__(self, value, is_read=True):
        self.value, self.is_read = value, is_read

    def item(self):
        return self.value


class Net:
    def __init__(self, *sizes):
        self.gather = None

    def __call__(self, x):
        return self.gather and self.gather()


class Mesh:
    def __init__(self, rank, axis=None):
        self.rank, self.axis = rank, axis

    def __getitem__(self, axis):
        return Mesh(self.rank, axis)

    def get_group(self, axis):
        column, row = self.rank % 2, self.rank // 2 * 2
        return (column, column + 2) if axis == "dp" else (row, row + 1)

    def get_local_rank(self):
        return self.get_group(self.axis).index(self.rank)


class Options:
    """Any other setting is a small number, the same on every rank."""

    def __init__(self, on, off, seed):
        self.on, self.off, self.seed = on, off, seed

    def __getattr__(self, name):
        return crc32(name.encode() * (self.seed + 1)) % 1009 % 6


class Rank:
    """One run of one rank, as far as the results of reductions are known."""

    def __init__(self, number, results, seed):
        self.number, self.results = number, results
        self.clock = random.Random(seed * len(RANKS) + number)
        self.issued, self.offers, self.is_waiting = {}, {}, False

    def issue(self, kind, group=None):
        """Returns the group, and the place of the operation among the group's."""
        group = group or WORLD
        self.issued.setdefault(group, []).append(kind)
        return group, len(self.issued[group]) - 1

    def all_reduce(self, box, op=sum, group=None):
        place = self.issue("all_reduce", group)
        self.offers[place] = (op, box.value)
        if box.is_read and place not in self.results:
            raise Waiting
        box.value = self.results.get(place)

    def torch(self):
        def fully_shard(net, **options):
            net.gather = lambda: self.issue("all_gather")

        distributed = SimpleNamespace(
            ReduceOp=SimpleNamespace(MIN=min),
            all_reduce=self.all_reduce,
            barrier=lambda group=None: self.issue("barrier", group),
            broadcast=lambda box, source: self.issue("broadcast"),
            fully_shard=fully_shard,
            get_rank=lambda group=WORLD: group.index(self.number),
            get_world_size=lambda: len(RANKS),
            init_device_mesh=lambda *shape, **names: Mesh(self.number),
        )
        return SimpleNamespace(
            distributed=distributed,
            nn=SimpleNamespace(Linear=Net),
            ones=lambda size: Box(1, is_read=False),
            tensor=Box,
        )

    def run(self, code, arguments):
        torch, time = self.torch(), SimpleNamespace(time=lambda: self.clock.randrange(6))

        def load(name, globals, locals, members, level):
            return time if name == "time" else torch.distributed if members else torch

        scope = {"__builtins__": {**vars(builtins), "__import__": load}, "__name__": "program"}
        exec(code, scope)
        try:
            scope["main"](*arguments)
        except Waiting:
            self.is_waiting = True
        return self


def launches(count):
    """Arguments for `main`, each with a seed for the clocks."""
    chance = random.Random(0)
    switches = list(product((True, False), (False, True)))
    for seed in range(count):
        on, off = switches[seed % len(switches)]
        items, a, b = list(range(chance.randrange(3, 8))), chance.randrange(6), chance.randrange(6)
        yield (Options(on, off, seed), items, a, b), seed


def diverges(source, attempts=64):
    """Whether the members of some group issue different collectives, in one of several runs."""
    code = compile(source, "program", "exec")
    return any(_diverges(code, arguments, seed) for arguments, seed in launches(attempts))


def _diverges(code, arguments, seed):
    """Replay all ranks, some reductions further each time, until none can go on."""
    results = {}
    while True:
        ranks = [Rank(number, results, seed).run(code, arguments) for number in RANKS]
        places = {place for rank in ranks for place in rank.offers} - results.keys()
        ready = [place for place in places if all(place in ranks[n].offers for n in place[0])]
        for place in ready:
            offers = [ranks[number].offers[place] for number in place[0]]
            results[place] = offers[0][0](value for _, value in offers)
        if not any(rank.is_waiting for rank in ranks):
            return any(
                ranks[number].issued.get(group) != issued
                for rank in ranks
                for group, issued in rank.issued.items()
                for number in group
            )
        if not ready:
            return True
