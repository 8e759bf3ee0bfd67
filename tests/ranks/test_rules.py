"""What the rules report really fails on ranks, and the stated excuses really work."""

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.fsdp import FullyShardedDataParallel

from collint_runtime import zero_loss
from ranks.harness import STUCK, assert_fails, run_function
from ranks.models import mine, shard


class TwoHeads(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Linear(4, 1), nn.Linear(4, 8)

    def forward(self, x, skip, restore):
        loss = self.first(x).sum()
        if skip:
            return loss + zero_loss(self.second) if restore else loss
        return loss + self.second(x).sum()


def train(how, fault, restore=False):
    if how == "find_unused":
        model = nn.parallel.DistributedDataParallel(TwoHeads(), find_unused_parameters=True)
    else:
        model = shard(TwoHeads(), how)
    for _ in range(2):
        loss = model(torch.ones(1, 4), fault == "head" and mine(True, False), restore)
        if fault == "zero" and mine(True, False):
            loss = zero_loss(loss) if restore else torch.zeros((), requires_grad=True)
        loss.backward()


@pytest.mark.parametrize(
    ("how", "fault"),
    [
        ("ddp", "head"),
        ("fsdp2", "head"),
        ("ddp", "zero"),
        ("find_unused", "zero"),
        ("fsdp2", "zero"),
    ],
)
def test_a_local_graph_fails_until_a_zero_term_restores_it(how, fault):
    assert_fails(train, how, fault)
    restored = run_function(train, how, fault, True)
    assert restored.finished, str(restored)


def test_finding_unused_parameters_excuses_a_skipped_head():
    result = run_function(train, "find_unused", "head")
    assert result.finished, str(result)


def mismatch(what):
    box = torch.ones(2)
    if what == "shape":
        dist.all_gather([torch.ones(mine(2, 3))] * 2, torch.ones(mine(2, 3)))
    elif what == "dtype":
        dist.broadcast(box.to(mine(torch.int64, torch.int32)), src=0)
    elif what == "root":
        dist.broadcast(box, src=mine(1, 0))
    elif what == "members":
        dist.all_reduce(box, group=dist.new_group(mine([0, 3], [1, 2], [1, 2], [0, 3])))
    else:
        box = torch.tensor([mine(1, 2)] * 2)
        dist.all_reduce(box, mine(dist.ReduceOp.SUM, dist.ReduceOp.MAX))
        print(box.tolist())


@pytest.mark.parametrize("what", ["shape", "dtype", "root"])
def test_a_mismatched_collective_fails(what):
    assert_fails(mismatch, what)


def test_groups_that_each_rank_makes_for_itself_fail():
    # The pairs race for the same keys in the store, and now and then each finds its own.
    results = (run_function(mismatch, "members", nproc=4, timeout=4) for _ in range(6))
    assert any(each.timed_out or STUCK.search(str(each)) for each in results)


def test_mismatched_reductions_give_some_rank_what_it_did_not_ask_for():
    result = run_function(mismatch, "reduction")
    assert result.finished and result.stdout != ["[3, 3]\n", "[2, 2]\n"], str(result)


def fail_alone(waits):
    if mine(False, True):
        if waits:
            dist.barrier()
        raise ArithmeticError
    dist.all_reduce(torch.ones(2))


def test_a_rank_that_communicates_on_its_way_to_an_error_never_raises_it():
    at_once, waiting = (
        run_function(fail_alone, waits, collective_timeout=2) for waits in (False, True)
    )
    assert "ArithmeticError" in at_once.stderr[1], str(at_once)
    assert "ArithmeticError" not in waiting.stderr[1], str(waiting)
    assert STUCK.search(waiting.stderr[1]), str(waiting)


def fit_by_quasi_newton(reduces):
    torch.manual_seed(0)
    model = nn.parallel.DistributedDataParallel(nn.Linear(4, 1))
    optimizer = torch.optim.LBFGS(model.parameters(), max_iter=5, tolerance_change=1e-6)
    inputs = torch.eye(4) * mine(0.0, 1.0)

    def closure():
        optimizer.zero_grad()
        loss = (model(inputs) - torch.arange(4.0)[:, None]).pow(4).mean() * mine(0.0, 1.0)
        loss.backward()
        if reduces:
            dist.all_reduce(loss := loss.detach())
        return loss

    optimizer.step(closure)
    dist.barrier()


def test_lbfgs_stops_at_other_steps_unless_the_loss_is_reduced():
    assert_fails(fit_by_quasi_newton, False)
    reduced = run_function(fit_by_quasi_newton, True)
    assert reduced.finished, str(reduced)


def switch_reduction(how, is_agreed):
    model = shard(nn.Linear(4, 1), how)
    for is_on in (is_agreed or mine(True, False), True):
        if how == "ddp":
            model.require_backward_grad_sync = is_on
        else:
            model.set_requires_gradient_sync(is_on)
        model(torch.ones(1, 4)).sum().backward()
    dist.barrier()


@pytest.mark.parametrize("how", ["ddp", "fsdp2"])
def test_a_switch_for_gradient_sync_fails_unless_the_ranks_agree(how):
    assert_fails(switch_reduction, how, False)
    agreed = run_function(switch_reduction, how, True)
    assert agreed.finished, str(agreed)


def train_one_of_two():
    small, large = (shard(nn.Linear(4, width), "ddp") for width in (1, 8))
    mine(small, large)(torch.ones(1, 4)).sum().backward()


def test_a_pass_of_one_model_does_not_pair_with_that_of_another():
    assert_fails(train_one_of_two)


def print_pieces(are_originals):
    model = FullyShardedDataParallel(
        nn.Linear(4, 4), use_orig_params=are_originals, device_id=torch.device("cpu")
    )
    print([each.numel() for each in model.parameters()])


def test_only_the_original_parameters_of_fsdp_differ_in_size():
    assert run_function(print_pieces, True).stdout == ["[10, 0]\n", "[6, 4]\n"]
    assert run_function(print_pieces, False).stdout == ["[10]\n", "[10]\n"]


def read_gradients(how):
    model = shard(nn.Linear(4, 2), "fsdp2")
    (model(torch.ones(1, 4)) * torch.tensor([1.0, 2.0])).sum().backward()
    if how == "item":
        print(model.weight.grad.max().item())
    elif mine(True, False):
        nn.utils.get_total_norm([each.grad for each in model.parameters()]).item()
    dist.barrier()


def test_a_gradient_of_fsdp2_is_local_to_item_and_reduced_for_its_total_norm():
    assert run_function(read_gradients, "item").stdout == ["1.0\n", "2.0\n"]
    assert_fails(read_gradients, "norm")


def train_unevenly(how, is_for_the_trained):
    trained, other = (shard(nn.Linear(4, width), "ddp") for width in (1, 8))
    with getattr(trained if is_for_the_trained else other, how)():
        for _ in range(mine(1, 2)):
            trained(torch.ones(1, 4)).sum().backward()
    dist.barrier()


@pytest.mark.parametrize("how", ["no_sync", "join"])
def test_a_manager_excuses_only_its_own_model(how):
    assert_fails(train_unevenly, how, False)
    own = run_function(train_unevenly, how, True)
    assert own.finished, str(own)
