"""Units are reused, and shared between processes, without any change to the result."""

import json
import pickle
import random

import pytest

import collint_rules
from collint.api import Session, crew
from collint.frontend import codec
from collint.solve import packing, runner

from .support import EVEN_DATA, RANK_GUARD, UNEVEN_DATA, collint_command, execute

UTIL = """\
import torch.distributed as dist


def is_main():
    return dist.get_rank() == 0


def sync():
    dist.barrier()


def describe(value):
    return str(value)
"""
BASE = """\
from app import sync


class Base:
    def finish(self):
        sync()

    def close(self):
        pass
"""
TRAINER = """\
from app.base import Base
from app.util import *


class Trainer(Base):
    def __init__(self, model, loader):
        self.model = model
        self.loader = loader

    def fit(self):
        for batch in self.loader:
            self.model(batch).sum().backward()
        if is_main():
            self.finish()

    def probe(self, batch):
        if is_main():
            self.model(batch).sum().backward()
"""
MAIN = """\
import torch
from torch.distributed.fsdp import fully_shard
from torch.utils.data import DataLoader

from app.trainer import Trainer
from data import Records


def main():
    model = torch.nn.Linear(4, 4)
    fully_shard(model)
    Trainer(model, DataLoader(Records(torch.randn(13, 4)))).fit()


main()
"""
SKIP = """\
import random
import torch.distributed as dist
from app.util import describe


def step():
    describe(1)
    if random.random() < 0.5:
        dist.barrier()
"""
SAMPLE = """\
import deepspeed


def sample(model, prompt, args):
    engine, *_ = deepspeed.initialize(model=model, args=args)
    return engine.module.generate(prompt)
"""
# The versions of each file, of which the first is the start. None deletes it.
VERSIONS = {
    "app/__init__.py": ["from app.util import sync\n", "def sync(): ...\n", "", None],
    "app/util.py": [
        UTIL,
        UTIL.replace("dist.get_rank() == 0", "True"),
        UTIL.replace("dist.barrier()", "print()"),
        UTIL.replace("def sync()", "def sync(group=None)").replace("barrier()", "barrier(group)"),
        UTIL.replace("str(value)", "set_seed(value)"),
        UTIL.replace("import torch.distributed as dist", "import comm as dist"),
    ],
    "app/base.py": [BASE, BASE.replace("def finish", "def end"), BASE.replace("pass", "sync()")],
    "app/trainer.py": [
        TRAINER,
        TRAINER.replace("(Base)", ""),
        TRAINER.replace("self.finish", "self.close"),
        TRAINER.replace("model, loader)", "loader, model)"),
    ],
    "app/skip.py": [SKIP, SKIP.replace("0.5", "0.7"), None],
    "app/extra.py": [None, "import random\ndef start():\n    random.seed(0)\n", "def start(): ..."],
    "comm.py": [None, "from torch.distributed import barrier, get_rank\n"],
    "data.py": [UNEVEN_DATA, EVEN_DATA, None],
    "data/__init__.py": [None, EVEN_DATA],
    "main.py": [MAIN, MAIN.replace("    fully_shard(model)\n", ""), MAIN.replace(".fit()", "")],
    "sample.py": [SAMPLE, None],
    "ds.json": [*(json.dumps({"zero_optimization": {"stage": n}}) for n in (3, 2)), None],
    "tests/test_save.py": [RANK_GUARD, None],
    "collint.toml": ["", "", 'collectives = ["app.util.describe"]'],
}


@pytest.fixture
def app(empty):
    empty.write({name: texts[0] for name, texts in VERSIONS.items() if texts[0] is not None})
    return empty


@pytest.fixture
def interpreted(monkeypatch):
    """The path of each unit that this process interprets."""
    paths = []

    def run_unit(program, semantics, unit, table, original=runner.run_unit):
        paths.append(unit.path)
        return original(program, semantics, unit, table)

    monkeypatch.setattr(runner, "run_unit", run_unit)
    return paths


def edit(project, rng):
    name = rng.choice(sorted(VERSIONS))
    text = rng.choice(VERSIONS[name])
    if text is None:
        (project.root / name).unlink(missing_ok=True)
        return
    lines = text.splitlines(keepends=True)
    inner = [index for index, line in enumerate(lines) if line.startswith(" ")]
    if inner and rng.random() < 0.5:
        line = lines[index := rng.choice(inner)]
        margin = line[: -len(line.lstrip())]
        lines.insert(index, margin + rng.choice(["print(1)", "# A comment.", "return"]) + "\n")
    project.write({name: "".join(lines)})


@pytest.mark.parametrize("seed", range(3))
def test_each_result_of_a_run_of_edits_equals_a_cold_one(app, seed):
    rng, lasting, reports = random.Random(seed), Session(cache=False), set()
    for _ in range(20):
        cold = Session(cache=False).run(inventory=True)
        assert Session().run(inventory=True) == cold
        assert lasting.run(inventory=True) == cold
        reports.add(cold.report)
        edit(app, rng)
    assert len(reports) > 3


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("app/util.py", "# A comment.\n" + UTIL, set()),
        ("other.py", "def unrelated(): ...\n", set()),
        ("app/util.py", UTIL.replace("str(value)", "repr(value)"), {"app/skip.py"}),
        ("data.py", EVEN_DATA, {"main.py"}),
    ],
)
def test_an_edit_reruns_only_the_units_that_read_it(app, interpreted, name, text, expected):
    app.report()
    interpreted.clear()
    app.write({name: text})
    app.report()
    assert set(interpreted) - {name} == expected


@pytest.mark.parametrize(
    ("name", "line", "is_asked"),
    [
        ("app/__init__.py", "# A comment.\n", False),
        ("other.py", "def unrelated(): ...\n", False),
        ("app/trainer.py", "# This moves a finding.\n", True),
        ("data.py", "# This moves its evidence.\n", True),
        ("collint.toml", 'uneven-data = "finish"\n', True),
    ],
)
def test_the_rules_are_asked_again_only_if_what_they_read_has_changed(
    app, monkeypatch, name, line, is_asked
):
    Session().run()
    app.write({name: line + VERSIONS.get(name, [""])[0]})
    cold, asked, findings = Session(cache=False).run(), [], collint_rules.findings
    monkeypatch.setattr(
        collint_rules, "findings", lambda *given: asked.append(1) or findings(*given)
    )
    assert Session().run() == cold and bool(asked) == is_asked


def test_a_cancelled_check_keeps_what_it_had_done(app, interpreted):
    def cancel(stage, done, total):
        if "main.py" in interpreted:
            raise TimeoutError

    session = Session(cache=False)
    with pytest.raises(TimeoutError):
        session.run(progress=cancel)
    resumed, count = session.run(), len(interpreted)
    assert resumed == Session(cache=False).run() and len(interpreted) == 2 * count


def test_the_hash_seed_changes_nothing(app, monkeypatch):
    reports = set()
    for seed in "123":
        monkeypatch.setenv("PYTHONHASHSEED", seed)
        app.write({"app/skip.py": f"{SKIP}    return {seed}\n"})
        reports.add(execute(*collint_command("check"), check=False).stdout)
    assert reports == {app.run("check", "--no-cache").out}


@pytest.mark.parametrize("child", ["works", "dies"])
def test_children_change_nothing(app, interpreted, monkeypatch, child):
    serial, count = Session(jobs=1, cache=False).run(), len(interpreted)
    interpreted.clear()
    take, threads = crew._take, crew.threading
    monkeypatch.setattr(crew, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(crew, "_FEWEST_UNITS", 1)
    if child == "works":  # The parent leaves the units to the child, however slowly that starts.
        is_parent = lambda: threads.current_thread().name == "collint"  # noqa: E731
        monkeypatch.setattr(crew, "_take", lambda units: None if is_parent() else take(units))
    else:
        monkeypatch.setattr(crew, "serve", json.load)
    assert Session(jobs=2).run() == serial
    assert (len(interpreted) < count) == (child == "works")


@pytest.mark.parametrize("load", [packing.unpack, codec.unpack_node])
@pytest.mark.parametrize("name", ["os\nsystem", "builtins\neval", "collint.solve.packing\npickle"])
def test_a_cache_cannot_name_code_to_run(load, name):
    with pytest.raises(pickle.UnpicklingError):
        load(f"c{name}\n.".encode())


def test_a_body_that_starts_to_extend_the_path_is_noticed(empty):
    train = """\
import sys
import torch.distributed as dist

def set_up():
    {}

def save():
    from helpers import sync
    if dist.get_rank() == 0:
        sync()
"""
    empty.write({"shared/helpers.py": UTIL, "jobs/train.py": train.format("pass")})
    assert not Session().run().report.findings
    empty.write({"jobs/train.py": train.format("sys.path.insert(0, 'shared')")})
    cold = Session(cache=False).run()
    assert cold.report.findings and Session().run() == cold


def test_a_body_that_starts_to_name_a_model_class_is_noticed(empty):
    networks = """\
from torch import nn

def width():
    return 8

def default():
    return {}

class Captioner(nn.Module):
    def forward(self, text, pixel_values=None):
        if pixel_values is not None:
            text = text + self.visual(pixel_values)
        return text
"""
    train = """\
from torch.distributed.fsdp import fully_shard
from networks import width

def shard(model):
    for block in model.blocks:
        fully_shard(block)
"""
    empty.write({"train.py": train, "networks.py": networks.format("None")})
    assert not Session().run().report.findings
    empty.write({"networks.py": networks.format("Captioner")})
    cold = Session(cache=False).run()
    assert [each.code for each in cold.report.findings] == ["CLD302"]
    assert Session().run() == cold
