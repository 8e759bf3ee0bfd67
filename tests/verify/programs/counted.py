"""Run a program, and print how many operations torch itself counted on its process groups."""

import runpy
import sys

import torch.distributed as dist

destroy = dist.destroy_process_group


def count_and_destroy():
    groups = dist.distributed_c10d._world.pg_map
    print(sum(group._get_sequence_number_for_group() for group in groups))
    destroy()


dist.destroy_process_group = count_and_destroy
runpy.run_path(sys.argv.pop(), run_name="__main__")
