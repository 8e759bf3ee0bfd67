"""Every public function of torch.distributed, accelerate and Fabric that communicates has a spec.

Their sources are read, and calls are followed by name.
"""

import ast
import importlib.util
from pathlib import Path

import pytest

from collint.index.specs import Specs

SPECS = Specs({})
C10D = """
allreduce allreduce_coalesced allgather allgather_coalesced _allgather_base all_gather_single
alltoall alltoall_base all_to_all_single barrier monitored_barrier broadcast gather reduce scatter
reduce_scatter _reduce_scatter_base reduce_scatter_single
"""
"""The methods of a process group that every member must call."""
WRAPPED = "all_reduce all_gather all_gather_object all_gather_into_tensor broadcast_object_list"
SEEDS = {*C10D.split(), *WRAPPED.split()}
LOCAL = {"recursive_getattr", "verify_operation"}
"""The first calls another `reduce`, and the second is a decorator."""
LIBRARIES = {
    "torch": {"distributed/distributed_c10d.py": {"": "torch.distributed"}},
    "accelerate": {
        "accelerator.py": {"Accelerator": "accelerate.Accelerator"},
        "state.py": {"PartialState": "accelerate.PartialState"},
        "utils/operations.py": {"": "accelerate.utils"},
        "utils/other.py": {"": "accelerate.utils"},
        "utils/random.py": {"": "accelerate.utils"},
        "utils/fsdp_utils.py": {"": "accelerate.utils"},
    },
    "lightning": {"fabric/fabric.py": {"Fabric": "lightning.Fabric"}},
}
"""By file, the section for its functions and for each of its classes."""


def definitions(package):
    folder = Path(importlib.util.find_spec(package).origin).parent
    for path, sections in LIBRARIES[package].items():
        tree = ast.parse((folder / path).read_text("utf-8"))
        classes = [node for node in tree.body if isinstance(node, ast.ClassDef)]
        for owner, body in [("", tree.body), *((each.name, each.body) for each in classes)]:
            for node in body:
                if isinstance(node, ast.FunctionDef) and owner in sections:
                    yield sections[owner], node


def names_used(function):
    """Functions that it calls, or hands to a helper that applies them."""
    for node in ast.walk(function):
        if isinstance(node, ast.Call):
            yield getattr(node.func, "attr", None) or getattr(node.func, "id", None)
            yield from (each.id for each in node.args[:1] if isinstance(each, ast.Name))
            yield from (each.attr for each in node.args if isinstance(each, ast.Attribute))


def communicating(package):
    found = [(section, node.name, set(names_used(node))) for section, node in definitions(package)]
    reaching = set(SEEDS)
    while more := {name for _, name, used in found if used & reaching} - reaching:
        reaching |= more
    return [(section, name) for section, name, used in found if used & reaching and name[0] != "_"]


@pytest.mark.parametrize("package", LIBRARIES)
def test_public_collectives_have_a_spec(package):
    found = communicating(package)
    assert len(found) > 5
    unspecified = [(section, name) for section, name in found if not SPECS.member(section, name)]
    assert [f"{section}.{name}" for section, name in unspecified if name not in LOCAL] == []
