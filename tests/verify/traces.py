"""Write traces from the documented format, with no help from the recorder."""

import itertools
import json


class Job:
    def __init__(self, folder, size):
        folder.mkdir(exist_ok=True)
        self.folder = folder
        clock = itertools.count(1_800_000_000)
        self.ranks = [Rank(folder, rank, size, clock) for rank in range(size)]

    def __getitem__(self, rank):
        return self.ranks[rank]

    def issue(self, *args, **kwargs):
        for rank in self.ranks:
            rank.issue(*args, **kwargs)
        return self

    def exit(self):
        for rank in self.ranks:
            rank.exit()
        return self


class Rank:
    backend = "gloo"

    def __init__(self, folder, rank, size, clock):
        self.path = folder / f"rank-{rank}.jsonl"
        self._rank, self._size, self._clock = rank, size, clock
        self._ids = {}
        self.write("start", format="collint-trace", version=1, rank=rank, world_size=size, pid=1)

    def write(self, kind, **fields):
        return self.append(json.dumps({"type": kind, **fields}).encode() + b"\n")

    def append(self, data):
        with self.path.open("ab") as file:
            file.write(data)
        return self

    def issue(self, op="all_reduce", *, group="0", members=None, at=(("train.py", 1),), **fields):
        """`members` is a range of ranks, and `at` holds (path, line[, function]) frames."""
        fields = {"op": op, "dtype": "float32", "sizes": [4], **fields}
        site = self._site(at, fields.pop("framework", ()))
        call = self._define("call", group=self._group(group, members), site=site, **fields)
        return self.write("issue", call=call, time=next(self._clock))

    def pause(self, *, waiting, at=(("train.py", 2),), **fields):
        site = self._site(at)
        return self.write("pause", site=site, waiting=waiting, time=next(self._clock), **fields)

    def close(self, group="0", members=None):
        return self.write("close", group=self._group(group, members), time=next(self._clock))

    def exit(self, status=0, traceback=None):
        return self.write("exit", status=status, traceback=traceback, time=next(self._clock))

    def _group(self, name, members):
        ranks = members or range(self._size)
        runs = [[ranks.start, ranks.stop, ranks.step]]
        fields = {"generation": 0, "own_rank": self._rank, "backend": self.backend}
        return self._define("group", name=name, ranks=runs, **fields)

    def _site(self, at, framework=()):
        def frame(path, line, function="main"):
            source = f"step_{line}()"
            return {"path": str(path), "line": line, "function": function, "source": source}

        stack, framework = ([frame(*each) for each in frames] for frames in (at, framework))
        return self._define("site", stack=stack, framework=framework)

    def _define(self, kind, **fields):
        key = kind, json.dumps(fields)
        if key not in self._ids:
            self._ids[key] = len(self._ids)
            self.write(kind, id=self._ids[key], **fields)
        return self._ids[key]
