"""Jobs that hang on three ranks, or four on a mesh. A comment marks the line where they part."""

import contextlib
import os
import signal
import sys
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel


def sharded():
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    for layer in model:
        fully_shard(layer)
    return fully_shard(model)


def share(count):
    return list(torch.ones(count, 1, 2)[dist.get_rank() :: dist.get_world_size()])


def train_step(model, batch):
    model(batch).sum().backward()


def uneven_then_barrier(rank):
    model = DistributedDataParallel(nn.Linear(2, 2))
    for batch in share(11):  # uneven_then_barrier
        train_step(model, batch)
    dist.barrier()


def uneven_then_exit(rank):
    model = DistributedDataParallel(nn.Linear(2, 2))
    for batch in share(11):  # uneven_then_exit
        train_step(model, batch)


def uneven_then_sleep(rank):
    model = DistributedDataParallel(nn.Linear(2, 2))
    for batch in share(11):  # uneven_then_sleep
        train_step(model, batch)
    time.sleep(600)


def uneven_evaluation_in_epochs(rank):
    """The short rank's next training pass pairs with the others' evaluation."""
    model = sharded()
    for _ in range(3):
        for batch in share(6):
            train_step(model, batch)
        with torch.no_grad():
            for batch in share(5):  # uneven_evaluation_in_epochs
                model(batch)


def uneven_equal_sums(rank):
    total = torch.zeros(1)
    for batch in share(7):  # uneven_equal_sums
        dist.all_reduce(batch.sum().reshape(1))
    dist.all_reduce(total)
    dist.barrier()


def uneven_comprehension(rank):
    model = sharded()
    with torch.no_grad():
        outputs = [model(batch) for batch in share(8)]  # uneven_comprehension
    dist.all_reduce(sum(outputs))


def agreed_batches(batches):
    for batch in batches:  # loop_in_a_generator
        dist.all_reduce(batch)
        yield batch


def loop_in_a_generator(rank):
    batches = agreed_batches(share(8))
    for batch in batches:
        print(batch)
    dist.barrier()


def early_slip(rank):
    """One extra sum pairs with the others' first step, and shows only after the last."""
    if rank == 1:  # early_slip
        dist.all_reduce(torch.ones(1))
    for _ in range(5):
        dist.all_reduce(torch.ones(1))
    dist.barrier()


def guard_after_idioms(rank):
    if rank != 0:
        dist.barrier()
    if rank == 0:
        dist.barrier()
    if rank == 0:
        dist.broadcast(torch.ones(2), 0)
    else:
        dist.broadcast(torch.zeros(2), 0)
    if rank == 1:  # guard_after_idioms
        dist.all_reduce(torch.ones(3))
    dist.barrier()


def log_metrics(values):
    if not values:  # early_return
        return
    dist.all_reduce(torch.tensor(values))


def early_return(rank):
    model = DistributedDataParallel(nn.Linear(2, 2))
    for step in range(6):
        train_step(model, torch.ones(1, 2))
        log_metrics([1.0] * (step + rank != 5))


def unseen_skip(rank):
    """The analysis cannot know what is in the environment."""
    model = DistributedDataParallel(nn.Linear(2, 2))
    for step in range(6):
        if os.environ.get(f"SKIP_{step}") == os.environ["SELF"]:  # unseen_skip
            continue
        train_step(model, torch.ones(1, 2))
    dist.barrier()


def early_break(rank):
    model = sharded()
    for step in range(6):
        train_step(model, torch.ones(1, 2))
        if step * rank > 3:  # early_break
            break
    dist.barrier()


def swallowed_exception(rank):
    model = DistributedDataParallel(nn.Linear(2, 2))
    for step in range(6):
        try:
            train_step(model, torch.ones(1, 2 + (step == 3 and rank == 1)))
        except RuntimeError:  # swallowed_exception
            print("skipped")
    dist.barrier()


def suppressed_exception(rank):
    with contextlib.suppress(ZeroDivisionError):  # suppressed_exception
        dist.all_reduce(torch.ones(1) * (1 / rank))
    dist.barrier()


def gather_with_buffers(rank):
    """The comprehension on the collective's line is no place to part."""
    for step in range(4):
        if os.environ.get(f"SKIP_{step}") == os.environ["SELF"]:  # gather_with_buffers
            dist.all_gather([torch.ones(1) for _ in range(dist.get_world_size())], torch.ones(1))
        dist.barrier()


def unseen_no_sync(rank):
    model = DistributedDataParallel(nn.Linear(2, 2))
    for step in range(6):
        is_last = step % 2 and os.environ.get(f"SKIP_{step}") != os.environ["SELF"]
        with contextlib.nullcontext() if is_last else model.no_sync():  # unseen_no_sync
            train_step(model, torch.ones(1, 2))
        dist.barrier()


def unseen_zero_loss(rank):
    model = DistributedDataParallel(nn.Linear(2, 2))
    for step in range(6):
        loss = model(torch.ones(1, 2)).sum()
        if os.environ.get(f"SKIP_{step}") == os.environ["SELF"]:  # unseen_zero_loss
            loss = torch.zeros((), requires_grad=True)
        loss.backward()
        dist.barrier()


def endless_loop(rank):
    model, batches = DistributedDataParallel(nn.Linear(2, 2)), iter(share(11))
    while True:  # endless_loop
        try:
            batch = next(batches)
        except StopIteration:
            break
        train_step(model, batch)
    dist.barrier()


def error_before_a_final_barrier(rank):
    model = DistributedDataParallel(nn.Linear(2, 2))
    try:  # error_before_a_final_barrier
        for step in range(6):
            train_step(model, torch.ones(1, 2 + (step == 3 and rank == 1)))
    finally:
        dist.barrier()


def waits_alone(rank):
    dist.barrier()
    if rank == 0:  # waits_alone
        dist.all_reduce(torch.ones(1))
    time.sleep(600)


def skip_on_a_mesh(rank):
    """Rank 3 joins the majority at the barrier, and leaves rank 1 alone."""
    mesh = init_device_mesh("cpu", (2, 2))
    for step in range(5):
        dist.all_reduce(torch.ones(2), group=mesh.get_group(1))
        if step == 3 and rank == 3:  # skip_on_a_mesh
            continue
        dist.all_reduce(torch.ones(2), group=mesh.get_group(0))
    dist.barrier()


def slow_on_a_mesh(rank):
    mesh = init_device_mesh("cpu", (2, 2))
    for step in range(5):
        if step == 3 and rank == 3:
            time.sleep(600)
        dist.all_reduce(torch.ones(2), group=mesh.get_group(1))
        dist.all_reduce(torch.ones(2), group=mesh.get_group(0))


def uneven_on_a_mesh(rank):
    """Rank 2 is held up in the forward pass, and ranks 0 and 1 in the backward pass."""
    model = fully_shard(
        nn.Linear(2, 2), mesh=init_device_mesh("cpu", (2, 2), mesh_dim_names=("a", "b"))
    )
    for batch in share(15):  # uneven_on_a_mesh
        loss = model(batch).sum()
        loss.backward()
    dist.barrier()


def generate(rank):
    from transformers import GPT2Config, GPT2LMHeadModel

    model = GPT2LMHeadModel(GPT2Config(vocab_size=8, n_embd=4, n_layer=1, n_head=1)).eval()
    fully_shard(model.transformer.h[0])
    fully_shard(model)
    options = {"max_new_tokens": 2 if rank == 1 else 4, "eos_token_id": None, "pad_token_id": 0}
    model.generate(torch.ones(1, 1).long(), synced_gpus=False, **options)  # generate
    dist.barrier()


def crossed_groups(rank):
    """The subgroup has never been used, so no dump says who is in it."""
    pair = dist.new_group([0, 1])
    dist.barrier()
    if rank == 1:  # crossed_groups
        dist.all_reduce(torch.ones(1), group=pair)
    dist.barrier()


def mismatch_in_a_subgroup(rank):
    pair = dist.new_group([1, 2])
    dist.barrier()
    if rank:
        dist.all_reduce(torch.ones(1), group=pair)
        if rank == 2:  # mismatch_in_a_subgroup
            dist.all_gather([torch.ones(1), torch.ones(1)], torch.ones(1), group=pair)
        dist.barrier(group=pair)
    dist.barrier()


def both_receive(rank):
    dist.barrier()
    if rank:
        dist.recv(torch.ones(1), 3 - rank)
    dist.barrier()


def slow_behind_a_subgroup(rank):
    low, high = dist.new_group([0, 1]), dist.new_group([1, 2])
    for step in range(4):
        if step == 2 and rank == 2:
            time.sleep(600)
        if rank > 0:
            dist.all_reduce(torch.ones(1), group=high)
        if rank < 2:
            dist.all_reduce(torch.ones(2), group=low)
        dist.barrier()


def slow_in_an_uneven_loop(rank):
    """The loop has a finding, which is not why this run hangs."""
    model = DistributedDataParallel(nn.Linear(2, 2))
    for step, batch in enumerate(share(13)):
        if step == 3 and rank == 1:
            time.sleep(600)
        train_step(model, batch)
    dist.barrier()


def killed(rank):
    for step in range(4):
        if step == 2 and rank == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        dist.all_reduce(torch.ones(1))


if __name__ == "__main__":
    dist.init_process_group("gloo")
    os.environ.update(SELF=str(dist.get_rank()), SKIP_3="1")
    globals()[sys.argv[1]](dist.get_rank())
