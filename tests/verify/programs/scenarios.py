"""Small jobs, right and wrong. The first argument names the one to run."""

import atexit
import os
import signal
import sys
import threading
import time
from pathlib import Path

import torch
import torch.distributed as dist


def every_operation(rank, size):
    x = torch.ones(size)
    dist.all_reduce(x)
    dist.broadcast(x, 1)
    dist.reduce(x, 1)
    dist.all_gather([torch.empty(size) for _ in range(size)], x)
    dist.all_gather_into_tensor(torch.empty(size * size), x)
    dist.reduce_scatter_tensor(torch.empty(1), x)
    dist.gather(x, [torch.empty(size) for _ in range(size)] if rank == 0 else None)
    dist.scatter(x, [torch.ones(size)] * size if rank == 0 else None)
    dist.all_to_all_single(torch.empty(size), x)
    dist.monitored_barrier()
    dist.barrier()
    total = torch.tensor([rank + 1])
    with torch.inference_mode():
        thread = threading.Thread(target=dist.all_reduce, args=(total,))
        thread.start()
        thread.join()
        dist.all_reduce(total, async_op=True).wait()
    print(total.item())


def uneven_but_right(rank, size):
    dist.all_gather_object([None] * size, "x" * 100 * rank)
    dist.gather_object("x" * 100 * rank, [None] * size if rank == 0 else None)
    dist.broadcast_object_list(["x" * 100 if rank == 0 else None])
    sends, receives = [rank + 1] * size, [peer + 1 for peer in range(size)]
    dist.all_to_all_single(torch.empty(sum(receives)), torch.ones(sum(sends)), receives, sends)
    dist.all_reduce(torch.ones((2, 3) if rank else (3, 2)))


def subgroups_and_messages(rank, size):
    low, high = dist.new_group([0, 1]), dist.new_group([1, 2])
    x = torch.ones(2)
    for group, members, times in (low, (0, 1), 3), (high, (1, 2), 1):
        for _ in range(times if rank in members else 0):
            dist.broadcast(x, 1, group=group)
    if rank:
        dist.recv(x, rank - 1, group=high if rank == 2 else None)
    if rank < 2:
        dist.send(x, rank + 1, group=high if rank == 1 else None)
    ring = [
        dist.P2POp(dist.isend, x, (rank + 1) % size),
        dist.P2POp(dist.irecv, torch.empty(2), (rank - 1) % size),
    ]
    for work in dist.batch_isend_irecv(ring):
        work.wait()
    dist.barrier()


def initialised_twice(rank, size):
    dist.barrier()
    dist.destroy_process_group()
    dist.init_process_group("gloo", f"file://{Path('store').resolve()}", rank=rank, world_size=size)
    dist.barrier()


def forks_a_worker(rank, size):
    if not (child := os.fork()):
        os._exit(0)
    os.waitpid(child, 0)
    dist.barrier()


def compiled(rank, size):
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.BatchNorm1d(2))
    step = torch.compile(model, backend="eager")
    for _ in range(3):
        step(torch.ones(2, 2)).sum().backward()
    print(*{code().co_filename for code in torch._dynamo.convert_frame.input_codes.seen if code()})


def different_sizes(rank, size):
    dist.all_reduce(torch.ones(1000 * rank + 2))


def different_dtypes(rank, size):
    dist.all_reduce(torch.ones(2, dtype=torch.int32 if rank else torch.float32))


def different_groups(rank, size):
    clone = dist.new_group()
    dist.all_reduce(torch.ones(2), group=clone if rank else None)


def crossed_waits(rank, size):
    clone = dist.new_group()
    dist.all_reduce(torch.ones(2), group=clone if rank else None, async_op=True).wait()


def new_group_on_one_rank(rank, size):
    if rank == 0:
        dist.new_group([0])
    dist.barrier()


def new_group_of_other_members(rank, size):
    dist.new_group([rank])


def receive_beside_another_wait(rank, size):
    pending = dist.irecv(torch.zeros(1), 1 - rank)
    unrelated = torch.futures.Future()
    threading.Timer(2, unrelated.set_result, [None]).start()
    unrelated.wait()
    dist.send(torch.ones(1), 1 - rank)
    pending.wait()


def both_receive_first(rank, size):
    dist.recv(torch.zeros(1), 1 - rank)


def uneven_on_three(rank, size):
    for _ in range(4)[rank::size]:
        dist.all_reduce(torch.ones(1))
    dist.barrier()


def lockstep_round_an_uneven_loop(rank, size):
    from torch.distributed.fsdp import fully_shard

    from collint_runtime import lockstep

    model = torch.nn.Sequential(torch.nn.Linear(2, 2))
    fully_shard(model[0])
    fully_shard(model)
    with torch.no_grad(), lockstep(model):
        for _ in range(1 + 2 * rank):
            model(torch.ones(1, 2))


def killed(rank, size):
    dist.barrier()
    if rank == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    dist.barrier()


def raises(rank, size):
    try:
        dist.barrier()
        if rank == 1:
            raise KeyError("label")
        dist.barrier()
    finally:
        dist.destroy_process_group()


def slow_rank(rank, size):
    """Rank 0 waits on one group while rank 1 dawdles with a collective open on another."""
    clone = dist.new_group()
    works = []
    for group in (clone, None) if rank else (None, clone):
        works.append(dist.all_reduce(torch.ones(2), group=group, async_op=True))
        if len(works) == 1:
            time.sleep(3) if rank else works[0].wait()
    for work in works:
        work.wait()
    print(sys.argv[2:], file=sys.stderr if rank else sys.stdout)


def never_ends(rank, size):
    if not os.fork():  # As a data loader's worker would be, but harder to end.
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        time.sleep(600)
    dist.barrier()
    if rank == 0:
        print("started", flush=True)
        time.sleep(600)
    dist.barrier()


def clean_up():
    if dist.is_initialized():
        dist.destroy_process_group()


def main():
    dist.init_process_group("gloo")
    atexit.register(clean_up)
    globals()[sys.argv[1]](dist.get_rank(), dist.get_world_size())


if __name__ == "__main__":
    main()
