"""The shim in one process: no process group, bad arguments, and what it imports."""

import ast
import sys
from collections import UserDict, namedtuple
from pathlib import Path

import pytest
import torch

import collint_runtime
from collint_runtime import (
    all_ranks,
    any_rank,
    lockstep,
    pad_after_eos,
    padded_iter,
    synced_generate,
    synced_iter,
)
from collint_runtime._devices import vote_device
from collint_runtime._errors import listing
from collint_runtime._standins import snapshot


class Echo(torch.nn.Identity):
    def generate(self, *args, **kwargs):
        return args, kwargs


def test_everything_passes_through_without_a_process_group():
    assert list(synced_iter("ab")) == ["a", "b"]
    assert list(padded_iter("ab")) == [("a", True), ("b", True)]
    assert any_rank(torch.tensor([1])) is True
    assert all_ranks(0) is False
    model = Echo()
    with lockstep(model):
        assert model(3) == 3
    with lockstep(abs):
        assert abs(-3) == 3
    assert synced_generate(model, 1, strategy="pad", model=2) == ((1,), {"model": 2})


def test_a_break_leaves_the_callers_generator_open():
    stream = (number for number in range(3))
    for _ in synced_iter(stream):
        break
    assert list(stream) == [1, 2]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: synced_generate(Echo(), strategy="fast"), ValueError, "not 'fast'"),
        (lambda: synced_generate(torch.nn.Identity()), TypeError, "Identity has no generate"),
        (lambda: lockstep(Echo(), filler=3).__enter__(), TypeError, "filler must be a function"),
        (lambda: pad_after_eos([[1]], 0, 2, 0), TypeError, "not list"),
        (lambda: pad_after_eos(torch.tensor(1), 0, 2, 0), ValueError, "scalar"),
        (lambda: pad_after_eos(torch.ones(1, 2), 3, 2, 0), ValueError, "has 2 tokens"),
        (lambda: pad_after_eos(torch.ones(1, 2), -1, 2, 0), ValueError, "is -1"),
    ],
)
def test_bad_arguments_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(
    ("tokens", "prompt_length", "eos", "pad", "expected"),
    [
        ([[5, 2, 6, 2], [5, 6, 7, 8]], 1, 2, 0, [[5, 2, 0, 0], [5, 6, 7, 8]]),
        ([[2, 5, 2, 6]], 1, 2, 0, [[2, 5, 2, 0]]),
        ([[5, 3, 2, 6]], 1, [2, 3], 0, [[5, 3, 0, 0]]),
        ([[5, 3, 6, 7]], 0, torch.tensor([2, 3]), None, [[5, 3, 2, 2]]),
        ([5, 2, 6], 1, 2, 2, [5, 2, 2]),
        ([[5, 0, 6]], 0, 0, 9, [[5, 0, 9]]),
        ([[5, 2, 6]], 0, None, 0, [[5, 2, 6]]),
        ([[5, 2, 6]], 3, 2, 0, [[5, 2, 6]]),
    ],
)
def test_pad_after_eos(tokens, prompt_length, eos, pad, expected):
    sequences = torch.tensor(tokens)
    assert pad_after_eos(sequences, prompt_length, eos, pad).tolist() == expected
    assert sequences.tolist() == tokens


@pytest.mark.parametrize(
    ("backend", "known", "device"),
    [
        ("gloo", ["cuda:1"], "cpu"),
        ("cuda:nccl,cpu:gloo", ["cuda:1"], "cpu"),
        ("nccl", ["cuda:3", "cuda:1"], "cuda:3"),
        ("nccl", [None, "cpu", "cuda", "cuda:1"], "cuda:1"),
        ("xccl", ["cuda:1", "xpu:2"], "xpu:2"),
    ],
)
def test_votes_go_on_a_known_device_that_the_backend_serves(backend, known, device):
    config = str(torch.distributed.BackendConfig(backend))
    assert vote_device(config, [d and torch.device(d) for d in known]) == torch.device(device)


@pytest.mark.parametrize(("count", "current", "index"), [(8, 0, 5), (8, 2, 2), (1, 0, 0)])
def test_a_vote_never_goes_on_a_bare_cuda(monkeypatch, count, current, index):
    monkeypatch.setenv("LOCAL_RANK", "5")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: count)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: current)
    assert vote_device("cuda:nccl") == torch.device("cuda", index)


def test_messages_stay_short_on_a_large_job():
    assert listing(range(1024)) == "0, 1, 2, 3, 4, 5, 6, 7 and 1016 more"


def test_the_shim_can_be_copied_under_another_name():
    """It imports torch, the standard library, and its own modules by relative name."""
    modules = list(Path(collint_runtime.__file__).parent.glob("_*.py"))
    assert len(modules) > 1
    for module in modules:
        for node in ast.walk(ast.parse(module.read_text(), feature_version=(3, 10))):
            if isinstance(node, ast.ImportFrom) and node.level:
                assert node.module.startswith("_"), module
            elif isinstance(node, ast.Import | ast.ImportFrom):
                names = [node.module] if hasattr(node, "module") else [a.name for a in node.names]
                roots = {name.partition(".")[0] for name in names}
                assert roots <= {"torch", *sys.stdlib_module_names}, module


def test_a_snapshot_copies_containers_and_shares_tensors():
    tensor, pair = torch.ones(1), namedtuple("pair", "left right")
    batch = UserDict(inputs={"ids": tensor}, rows=[pair([1], tensor)], size=tensor.shape)
    batch["cycle"] = batch
    copied = snapshot(batch)
    assert batch["inputs"].pop("ids") is copied["inputs"]["ids"] is copied["rows"][0].right
    batch["rows"][0].left.clear()
    assert copied["rows"][0].left == [1]
    assert type(copied["size"]) is torch.Size
