"""A small project with one hang, and ways to run collint on it."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from collint.cli import main

REPOSITORY = Path(__file__).resolve().parents[2]

UNEVEN_DATA = """\
import torch.distributed as dist
from torch.utils.data import IterableDataset


class Records(IterableDataset):
    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        for position, row in enumerate(self.rows):
            if position % dist.get_world_size() == dist.get_rank():
                yield row
"""
EVEN_DATA = UNEVEN_DATA.replace("dist.get_rank()", "0")

LOOP = "    for batch in loader:"
TRAIN = f"""\
import torch
import torch.distributed as dist
from torch.distributed.fsdp import fully_shard
from torch.utils.data import DataLoader

from data import Records


def main():
    dist.init_process_group("gloo")
    model = torch.nn.Linear(4, 4)
    fully_shard(model)
    loader = DataLoader(Records(torch.randn(13, 4)))
{LOOP}
        model(batch).sum().backward()
    dist.barrier()


main()
"""
HANG = ("train.py", 14, "CLD101")
HANGING = {"data.py": UNEVEN_DATA, "train.py": TRAIN}

RANK_GUARD = """\
import torch.distributed as dist


def save():
    if dist.get_rank() == 0:
        dist.barrier()
"""
UNUSED = "x = 1  # collint: ignore[CLD101]\n"
BROKEN = "def f(:\n"


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


class Workspace:
    """A folder that is the working directory, in which collint runs in this process."""

    def __init__(self, root: Path, capsys: pytest.CaptureFixture[str]) -> None:
        self.root = root
        self._capsys = capsys

    def write(self, files: dict[str, str | bytes]) -> None:
        write(self.root, files)

    def run(self, *arguments: str) -> Result:
        try:
            status = main(arguments)
        except SystemExit as stop:
            status = stop.code
        return Result(status, *self._capsys.readouterr())

    def report(self, *arguments: str):
        result = self.run("check", "--output-format", "json", *arguments)
        assert result.status in (0, 1), result.err
        assert result.status == bool(result.json["findings"])
        return result.json

    def found(self, *arguments: str) -> list[tuple[str, int, str]]:
        return places(self.report(*arguments))

    def error(self, *arguments: str) -> str:
        """The message of a run that must fail as the user's mistake."""
        result = self.run(*arguments)
        assert (result.status, result.out) == (2, "")
        assert "internal error" not in result.err
        return result.err


def write(root: Path, files: dict[str, str | bytes]) -> None:
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def under(folder: str, files: dict[str, str]) -> dict[str, str]:
    return {f"{folder}/{name}": text for name, text in files.items()}


def places(report) -> list[tuple[str, int, str]]:
    return [(each["path"], each["line"], each["code"]) for each in report["findings"]]


def collint_command(*arguments: str) -> list[str]:
    return [sys.executable, "-P", "-m", "collint", *arguments]


def execute(*command, cwd=None, env=None, check=True) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=env,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert not (check and done.returncode), done.stdout + done.stderr
    return done


def git(*arguments, cwd, env=None, check=True) -> subprocess.CompletedProcess[str]:
    """Run git with none of the user's own settings."""
    env = {key: value for key, value in (env or os.environ).items() if not key.startswith("GIT_")}
    env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    return execute("git", *identity, *arguments, cwd=cwd, env=env, check=check)
