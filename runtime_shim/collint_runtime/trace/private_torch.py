"""Every use of private torch API, and nothing else.

DDP issues its collectives from C++, so patching `torch.distributed` misses them. They all pass
through the dispatcher's `c10d::*` operators, though, and the `BackendSelect` key of those is free
to take a kernel that looks at the arguments and passes the call on.
"""

import contextlib
import functools
import inspect
from collections.abc import Callable, Collection, Sequence
from types import CodeType
from typing import Any

import torch
import torch.distributed as dist

from .errors import RecorderError

Observer = Callable[[Sequence[Any]], None]

_NEEDED = (
    "_C._current_graph_task_id",
    "_C._dispatch_get_all_op_names",
    "_C._dispatch_keyset_full_after",
    "_C.DispatchKey.BackendSelect",
    "_ops.OpOverload.redispatch",
    "distributed.ProcessGroup.unbox",
    "distributed.ProcessGroup.group_name",
    "distributed.Work.wait",
)
_torch: Any = torch  # The stubs leave out most of what is used here.
_libraries: list[object] = []  # Kernels are unregistered when their library is collected.


def intercept(
    operators: Collection[str], observer_for: Callable[[str, Sequence[str]], Observer]
) -> None:
    """Show the arguments of each of these `c10d` operators to an observer before it runs.

    `observer_for` gets an operator's name and the names of its arguments. The dispatcher leaves
    out trailing arguments that have their default value.
    """
    for path in _NEEDED:
        try:
            functools.reduce(getattr, path.split("."), torch)
        except AttributeError:
            raise _unsupported(f"it has no torch.{path}") from None
    registered = set(_torch._C._dispatch_get_all_op_names())
    present = [name for name in operators if f"c10d::{name}" in registered]
    if not present:
        raise _unsupported("it has no c10d operators")
    try:
        library = _torch.library.Library("c10d", "IMPL")
        _libraries.append(library)
        for name in present:
            operator = getattr(_torch.ops.c10d, name).default
            observer = observer_for(name, [each.name for each in operator._schema.arguments])
            library.impl(name, _kernel(operator, observer), "BackendSelect", with_keyset=True)
    except (AttributeError, RuntimeError, TypeError, ValueError) as error:
        raise _unsupported(f"its c10d operators cannot be intercepted ({error})") from error


def before_shutdown(callback: Callable[[dist.ProcessGroup], None]) -> None:
    """Call back for each group that `destroy_process_group` is about to close."""
    shutdown = getattr(_torch.distributed.ProcessGroup, "shutdown", None)
    if shutdown is None:  # As in torch 2.6. A rank that leaves is then noticed when it exits.
        return

    def announced(group: dist.ProcessGroup) -> None:
        callback(group)
        shutdown(group)

    _torch.distributed.ProcessGroup.shutdown = announced


def before_new_group(callback: Callable[[Sequence[int] | None], None]) -> None:
    """Call back with the members of each group that all ranks must create together."""
    c10d = _torch.distributed.distributed_c10d
    create = getattr(c10d, "_new_group_with_tag", None)
    if create is None:
        return
    signature = inspect.signature(create)

    def announced(*args: object, **kwargs: object) -> object:
        given = signature.bind(*args, **kwargs).arguments
        if dist.is_initialized() and not given.get("use_local_synchronization"):
            callback(given.get("ranks"))
        return create(*args, **kwargs)

    c10d._new_group_with_tag = announced


def reveal_waits() -> CodeType:
    """Give the native `Work.wait` a Python frame, and return the code by which to know it."""
    native = _torch.distributed.Work.wait

    def wait(work: object, *args: object, **kwargs: object) -> object:
        return native(work, *args, **kwargs)

    _never_compile(wait)
    _torch.distributed.Work.wait = wait
    return wait.__code__


def unbox_group(boxed: object) -> dist.ProcessGroup:
    """The group behind an operator's `process_group` argument."""
    group: dist.ProcessGroup = _torch.distributed.ProcessGroup.unbox(boxed)
    return group


def group_name(group: dist.ProcessGroup) -> str:
    """A name that is the same on every member."""
    return str(group.group_name)


def reduction_code(boxed: Any) -> int | None:
    """The `ReduceOp.RedOpType` value behind a `reduce_op` argument, which torch 2.6 hides."""
    read = getattr(boxed, "op", None)
    return int(read()) if read else None


def in_backward() -> bool:
    """Whether this thread is working for the autograd engine."""
    return bool(_torch._C._current_graph_task_id() != -1)


def _kernel(operator: Any, observer: Observer) -> Callable[..., object]:
    below = _torch._C._dispatch_keyset_full_after(_torch._C.DispatchKey.BackendSelect)
    redispatch = operator.redispatch

    def kernel(keys: Any, *arguments: object) -> object:
        observer(arguments)
        return redispatch(keys & below, *arguments)

    _never_compile(kernel)
    return kernel


def _never_compile(function: Callable[..., object]) -> None:
    """Keep `torch.compile` out of this function and its callees, without importing Dynamo."""
    with contextlib.suppress(AttributeError):  # torch 2.6 has no such switch.
        frames = _torch._C._dynamo.eval_frame
        skip = frames._FrameAction.SKIP
        frames.set_code_exec_strategy(function.__code__, frames._FrameExecStrategy(skip, skip))


def _unsupported(reason: str) -> RecorderError:
    return RecorderError(
        f"cannot record on torch {torch.__version__}: {reason}. "
        "The recorder rests on private torch API and is tested with torch 2.13."
    )
