"""The script behind `run_function`: join the process group and make one pickled call."""

import importlib
import inspect
import pickle
import sys

import torch
import torch.distributed as dist

if __name__ == "__main__":
    module, name, args, kwargs = pickle.loads(bytes.fromhex(sys.argv[1]))
    function = inspect.unwrap(getattr(importlib.import_module(module), name))
    dist.init_process_group("gloo")
    function(*args, **kwargs)
    # A vote left over on one rank would pair with this sum and spoil it.
    total = torch.tensor([1_000_003])
    dist.all_reduce(total)
    assert total.item() == 1_000_003 * dist.get_world_size(), "the ranks ended out of step"
