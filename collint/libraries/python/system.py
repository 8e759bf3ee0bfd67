"""The process and its machine: environment, files, signals, threads and logging."""

from __future__ import annotations

import re

from collint.domain import values as v
from collint.domain import variation
from collint.domain.constants import OTHER
from collint.domain.effects import Effect
from collint.domain.extent import Extent
from collint.domain.groups import MESH, WORLD
from collint.domain.merging import Test
from collint.domain.values import Value
from collint.domain.variation import FITTED, UNIFORM
from collint.frontend import nodes
from collint.frontend.names import last_name, walk
from collint.index.symbols import Class
from collint.interpret import containers
from collint.interpret.branches import branch
from collint.interpret.calls import Call, call_method
from collint.interpret.expressions import spread_keywords
from collint.interpret.facets import rank_in, size_of_group
from collint.interpret.frame import PROCESS, Frame
from collint.interpret.names import stand_in_for
from collint.interpret.unknown_calls import call_unknown
from collint.libraries.registry import handler

_RANKS = (
    "RANK", "LOCAL_RANK", "NODE_RANK", "GROUP_RANK", "ROLE_RANK",
    "SLURM_PROCID", "SLURM_LOCALID", "SLURM_NODEID",
    "PMI_RANK", "PMI_LOCAL_RANK", "PMIX_RANK", "MPI_LOCALRANKID", "MV2_COMM_WORLD_RANK",
    "PALS_RANKID", "PALS_LOCAL_RANKID", "FLUX_TASK_RANK", "JSM_NAMESPACE_RANK", "HOROVOD_RANK",
)  # fmt: skip
_SCHEDULER = re.compile(r"(scontrol requeue|requeue$|scancel|qdel|bkill|brequeue)")
_FUTURE = "concurrent.futures.Future"
_SIZES = ("WORLD_SIZE", "SLURM_NTASKS", "PMI_SIZE")


@handler
def do_environment(call: Call) -> Value:
    """A loop may try the variable of each launcher in turn."""
    key = call.get("key") or v.PLAIN
    names = {str(each).removeprefix("OMPI_COMM_WORLD_") for each in key.literals}
    if ranks := [each for each in _RANKS if each in names and names.isdisjoint(_SIZES)]:
        return rank_in(call.frame, WORLD, call.site, f"{ranks[0]} differs by rank").noted("text")
    if names and names <= {*_SIZES}:
        return size_of_group(WORLD)
    name = call.constant("key")
    return v.opaque(stand_in_for(call.frame, call.frame.machine.home, f"${name}"))


@handler
def do_exit(call: Call) -> Value:
    """A failure ends the job. A rank that leaves with success lets the others wait."""
    status = call.get("code", 0) or call.get("status") or v.NONE
    is_success = call.spec.member.lower() != "abort" and status.constant in (0, None)
    function = call.frame.function
    is_alone = is_success and not (function and call.frame.shape_of(function.code, _asks_scheduler))
    call.frame.leave("exit" if is_alone else "raise", call.site)
    return v.NONE


def _asks_scheduler(_: Frame, function: nodes.Function) -> bool:
    """Whether it has the scheduler requeue or cancel the job, which stops every rank."""
    words = (each.value for each in walk(function.body) if isinstance(each, nodes.Const))
    return any(isinstance(each, str) and _SCHEDULER.match(each) for each in words)


@handler
def do_kill(call: Call) -> Value:
    """A process that kills itself has failed, and so ends the job."""
    target = call.written("pid")
    if target and last_name(target) in ("getpid", "getppid") and call.at(1).constant != 0:
        call.frame.leave("raise", call.site)
    return v.NONE


def of_file(call: Call, path: Value) -> Value:
    """Ranks share a file system, so what they read differs only if the name does."""
    name, weights = v.contents(path), call.frame.machine.program.specs.listed["@weight-axes"]
    if name.varies and all(axis.removeprefix(MESH) in weights for axis in name.axes):
        name = name.doubted(call.site, "the shards of a checkpoint agree on all but the weights")
    if not name.varies:
        unknown = name if name.level == variation.UNKNOWN else UNIFORM
        return v.opaque(call.frame.new_object(call.site, call.name), unknown)
    own = name.through(call.site, "each rank reads its own file", "data").minus(FITTED)
    own = own.assuming("the ranks' files differ")
    return Value(own, extent=Extent(own), notes=frozenset({"file"}))


@handler
def do_exists(call: Call) -> Value:
    """Ranks see the same files. Those that are named by rank are mostly written together."""
    name = v.contents(call.subject)
    if name.cause != "data":
        return v.FLAG
    own = name.through(call.site, "each rank looks for its own file")
    return Value(own.assuming("only some of these files exist"), v.NUMBER)


@handler
def do_open(call: Call) -> Value:
    return of_file(call, call.at(0))


@handler
def do_folder_of_samples(call: Call) -> Value:
    folder = of_file(call, call.get("root", 0) or v.PLAIN)
    return v.many(None, folder.extent if folder.content.varies else Extent())


@handler
def do_read(call: Call) -> Value:
    source = call.subject
    if "file" in source.notes or source.content.cause in ("rank", "clock"):
        return of_file(call, source)
    content = v.contents(source)
    if content.varies:
        items = content.assuming("the files differ in length").plus(variation.RAGGED)
        extent = Extent(
            items if call.name == "load" or call.spec.name.startswith("pandas") else UNIFORM
        )
        return Value(content, extent=extent, notes=frozenset({"raw"}))
    return v.opaque(call.frame.new_object(call.site, call.name), content).noted("stored")


@handler
def do_lines(call: Call) -> Value:
    source = call.subject
    return v.many(
        Value(source.content, v.TEXT),
        Extent(source.extent.length if "file" in source.notes else UNIFORM),
    )


@handler
def do_listing(call: Call) -> Value:
    folder = v.derived(call.operands).content
    if not folder.varies or folder.cause == "clock":  # One that is named by the time is new.
        return v.many(v.STRING)
    own = folder.through(call.site, "each rank lists its own files", "data").minus(FITTED)
    return v.many(
        Value(own, v.TEXT), Extent(own.assuming("the ranks have different numbers of files"))
    )


@handler
def do_signal(call: Call) -> Value:
    """From here on, what the handler stores is so on only the ranks that got the signal."""
    note = "a signal reaches each process at its own time, or not at all"
    test = Test(call.site, variation.source("clock", call.site, note))
    callee = call.get("handler") or v.PLAIN
    call.frame.capture(
        lambda: branch(call.frame, test, lambda: call.invoke(callee, v.FLAG, v.PLAIN))
    )
    return v.PLAIN


@handler
def do_event(call: Call) -> Value:
    return call.new("threading.Event", {"<set>": v.FLAG})


@handler
def do_set_event(call: Call) -> Value:
    for obj in call.subject.objects:
        call.frame.write((obj, "<set>"), v.literal(call.name == "set"))
    return v.NONE


@handler
def do_is_set(call: Call) -> Value:
    return Value((call.field("<set>") or v.FLAG).content, v.NUMBER)


@handler
def do_thread(call: Call) -> Value:
    """Its collectives are the rank's own, so it counts as a call."""
    if (target := call.given("target") or call.given("function")) is not None:
        call_with(call, target, call.get("args"), call.get("kwargs"))
    return call.new("threading.Thread")


@handler
def do_timer(call: Call) -> Value:
    """Every rank runs the function in the end, but what it stores shows at different steps."""
    frame, note = call.frame, "each rank's timer goes off at its own time"
    effects: list[Effect] = []
    test = Test(call.site, variation.source("clock", call.site, note))
    branch(frame, test, lambda: effects.extend(frame.capture(lambda: do_thread(call))))
    frame.effects += effects
    return call.new("threading.Thread")


@handler
def do_start_thread(call: Call) -> Value:
    program, thread = call.frame.machine.program, call.subject
    if any(isinstance(o.cls, Class) and program.method(o.cls, "run") for o in thread.objects):
        call_method(call.frame, thread, "run", call.site)
    return v.NONE


@handler
def do_is_alive(call: Call) -> Value:
    """It is mostly asked while the thread's items are drained, which the timing does not change."""
    return Value(variation.unknown(call.site, "each rank's thread ends at its own time"), v.NUMBER)


@handler
def do_run_in_executor(call: Call) -> Value:
    return call.with_args(call.args[2:]).run(call.at(1))


def call_with(
    call: Call, target: Value, args: Value | None, kwargs: Value | None, *first: Value
) -> Value:
    """Call `target(*first, *args, **kwargs)`. The caller goes on, whether it returns or not."""
    known = args.exact_items if args else ()
    inner = Call(call.frame, call.site, call.name, [*first, *(known or ())])
    if args is not None and known is None:
        inner.more_args = containers.element(args)
    if kwargs is not None:
        spread_keywords(inner, kwargs)
    return inner.run(target)


@handler
def do_submit(call: Call) -> Value:
    return call.new(_FUTURE, {"<result>": call.with_args(call.args[1:]).run(call.at(0))})


@handler
def do_as_completed(call: Call) -> Value:
    futures = containers.loosened(containers.as_list(call.subject))
    order = variation.source("order", call.site, "each rank's tasks end in their own order")
    return futures._replace(extent=futures.extent._replace(order=order))


@handler
def do_outcome(call: Call) -> Value:
    return call.field("<result>") or call_unknown(call.with_args(call.args), call.subject)


@handler
def do_log_level(call: Call) -> Value:
    level = call.get("level") or v.PLAIN
    call.frame.write((PROCESS, "<?log level>"), Value(v.contents(level), v.NUMBER))
    return v.NONE


@handler
def do_is_logged(call: Call) -> Value:
    level = call.frame.read((PROCESS, "<?log level>")) or v.FLAG
    return Value(level.content.through(call.site, "so the ranks log at different levels"), v.NUMBER)


@handler
def do_queue(call: Call) -> Value:
    return call.new("queue.Queue", {"<items>": v.many(None)})


@handler
def do_enqueue(call: Call) -> Value:
    queued = containers.appended(call.field("<items>") or v.many(None), call.at(0))
    for obj in call.subject.objects:
        if obj.is_built:  # One from out of sight has writers that are out of sight too.
            obj.touch()
            call.frame.write((obj, "<items>"), queued)
    return v.NONE


@handler
def do_dequeue(call: Call) -> Value:
    """What has been seen going in comes out, and its end marker comes after as many items."""
    queued = call.field("<items>")
    if queued is None or queued.elem is None:
        return v.opaque(call.frame.new_object(call.site, call.name), variation.OUTSIDE)
    item, count = containers.element(queued), queued.extent.length
    ended = count.plus(variation.EXHAUSTED) if count.level >= variation.UNKNOWN else UNIFORM
    return item._replace(choice=ended, literals=(OTHER, None))


@handler
def do_queue_state(call: Call) -> Value:
    return Value(
        variation.unknown(call.site, "each rank's queue may fill at its own pace"), v.NUMBER
    )
