"""Let ranks make different numbers of forwards through a sharded model."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch.distributed as dist
from torch import nn

from ._channel import NO, TALK, YES, Channel, Group, is_distributed
from ._encoder_decoder import generate_with_synced_gpus, shortest_call
from ._errors import OutOfStepError, name_ranks
from ._fillers import Filler
from ._modules import as_module
from ._sharding import channel_for
from ._standins import borrow
from ._transformers import (
    is_encoder_decoder,
    is_generator,
    other_inputs,
    overridden,
    stop_test,
    without_history,
)
from ._watch import Watch, entry_points, whole_models

# Blocks that vote in one group share a session, or one's votes would pair with another's.
_sessions: dict[tuple[dist.ProcessGroup, ...], _Session] = {}
# A call is named after its module, and then after any inputs for which a token cannot stand in.
_WITH = " with "


@contextlib.contextmanager
def lockstep(
    model: object, *, filler: Callable[[], object] | None = None, group: Group = None
) -> Iterator[None]:
    """Keep a rank that leaves the block running filler forwards until all ranks have left.

    Every rank must enter the block, and forwards without a backward must be its only collectives.
    `filler()` makes one forward through the same sharded modules as a real one. By default that
    is a single token for a transformers decoder, and a repeat of the last call for other modules.
    `group` defaults to the one that `model` is sharded over; if there is none, this does nothing.
    """
    if filler is not None and not callable(filler):
        raise TypeError(f"filler must be a function of no arguments, not {type(filler).__name__}")
    module = as_module(model) if is_distributed() else None
    if module is None:
        if is_distributed() and isinstance(model, str):
            raise TypeError("lockstep needs a torch.nn.Module, not str")
        yield
        return
    channel = channel_for(module, group)
    with contextlib.nullcontext() if channel is None else keep_in_step(module, channel, filler):
        yield


def in_lockstep(model: nn.Module, channel: Channel) -> bool:
    return _open_session(model, channel) is not None


@contextlib.contextmanager
def keep_in_step(
    model: nn.Module,
    channel: Channel,
    filler: Callable[[], object] | None = None,
    first: nn.Module | None = None,
    wait_after_decoding: bool = False,
) -> Iterator[None]:
    """Open a session, or join the enclosing one. `first` is the module likely to be called.

    With `wait_after_decoding`, ranks leave each of transformers' decoding loops together. That is
    for code round the loop that communicates, or that changes which parameters are gathered.
    """
    session = _open_session(model, channel)
    if session is not None:
        session.add(model, filler)
        yield
        return
    session = _sessions[channel.groups] = _Session(channel, wait_after_decoding)
    try:
        with session.cleanup:
            try:
                session.add(model, filler, first)
                yield
            except GeneratorExit:  # The block is in a generator whose consumer has had enough.
                session.finish()
                raise
            except Exception as error:
                session.report(error)
                raise
            session.finish()
    finally:
        del _sessions[channel.groups]


def _open_session(model: nn.Module, channel: Channel) -> _Session | None:
    watching = (session for session in _sessions.values() if model in session.names)
    return next(watching, _sessions.get(channel.groups))


class _Session:
    """Agrees, before each forward, on which module all ranks call next.

    All ranks expect the same module: the one that last followed the module just called. So a step
    usually costs one vote, YES to call it or NO for having finished. A rank that wants another
    module, or has no filler for this one, asks to TALK, and an exchange settles the step.
    """

    def __init__(self, channel: Channel, wait_after_decoding: bool) -> None:
        self.cleanup = contextlib.ExitStack()
        self.names: dict[nn.Module, str] = {}  # The same on every rank.
        self._channel = channel
        self._wait_after_decoding = wait_after_decoding
        self._watch = Watch(self._before_forward)
        self._fillers: dict[str, Filler] = {}
        self._previous = ""
        self._successors: dict[str, str] = {}
        self._failure: Exception | None = None

    def add(
        self, model: nn.Module, filler: Callable[[], object] | None, first: nn.Module | None = None
    ) -> None:
        """Watch `model` until the outermost block ends, as peers may call it until then."""
        entries = entry_points(model)
        if not entries:
            raise TypeError(f"{type(model).__name__} has no forward to keep in step")
        for module in entries:
            if module not in self.names:
                name = self.names[module] = f"{type(module).__name__} #{len(self.names)}"
                self._fillers[name] = Filler(module)
                self.cleanup.enter_context(self._watch.over(module))
                if is_generator(module):
                    go_on = functools.partial(self._go_on, module)
                    self.cleanup.enter_context(stop_test(module, go_on))
                    if is_encoder_decoder(module):
                        self._add_generate(module, f"{name}.generate")
        if filler is not None:
            for module in whole_models(model):
                self._fillers[self.names[module]].custom = filler
        self._successors.setdefault("", self.names[entries[0] if first is None else first])

    def _add_generate(self, generator: Any, name: str) -> None:
        """No forward can imitate an encoder-decoder's step, so a whole `generate` is one call."""
        together = functools.partial(
            generate_with_synced_gpus, generator.generate, generator, self._channel
        )
        self._fillers[name] = Filler(generator, together)

        def generate(*args: Any, **kwargs: Any) -> Any:
            is_outermost = not self._watch.in_a_call
            with self._watch.paused():
                if is_outermost:
                    self._fillers[name].observe(*shortest_call(args, kwargs))
                    self._fill_until(name)
                try:
                    return together(*args, **kwargs)
                except Exception as error:
                    self._failure = error  # The peers have heard of it.
                    raise

        self.cleanup.enter_context(overridden(generator, "generate", generate))

    def finish(self) -> None:
        while not self._wait(leaving=True):
            pass

    def report(self, error: Exception) -> None:
        if self._failure is None and not self._watch.interrupted:
            self._channel.report(error)

    def _before_forward(
        self, module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> None:
        name = self.names[module]
        filler = self._fillers[name]
        if filler.feeds_a_token and filler.custom is None and (inputs := other_inputs(kwargs)):
            name, kwargs = f"{name}{_WITH}{inputs}", without_history(kwargs)
        self._filler(name).observe(args, kwargs)
        self._fill_until(name)

    def _filler(self, name: str) -> Filler:
        if name not in self._fillers:
            module = self._fillers[name.partition(_WITH)[0]].module
            self._fillers[name] = Filler(module, module)
        return self._fillers[name]

    def _go_on(self, generator: nn.Module, finished: bool) -> bool:
        """Stand in for `synced_gpus`, whose all-reduce a rank running fillers would miss."""
        if is_encoder_decoder(generator):
            raise ValueError(
                "inside lockstep, an encoder-decoder must generate through `model.generate`, and "
                "not through a reference to that method from before the block"
            )
        # A forward may hold a whole decoding loop. All ranks are then in it, and leave together.
        inside_a_forward = self._watch.look_inside()
        if finished:
            if inside_a_forward or self._wait_after_decoding:
                self._wait(leaving=False)
            self._watch.stop_looking_inside()
        return not finished

    def _wait(self, *, leaving: bool) -> bool:
        """Serve the peers until none wants a forward. Return whether all leave the block."""
        with self._watch.paused():
            self._fill_until(None)
        if not self._wait_after_decoding:
            return leaving
        try:  # Some may only be between two decoding loops.
            return self._channel.count(leaving) == self._channel.size
        except Exception as error:
            self._failure = error
            raise

    def _fill_until(self, wanted: str | None) -> None:
        """Serve the peers until the next call is `wanted`; None waits for all to finish."""
        if self._failure is not None:  # The block caught it, but the peers have stopped voting.
            raise self._failure
        try:
            while (chosen := self._choose(wanted)) != wanted and chosen is not None:
                self._fillers[chosen].run()
        except Exception as error:
            self._failure = error
            raise

    def _choose(self, wanted: str | None) -> str | None:
        expected = self._successors.get(self._previous, self._previous)
        if wanted == expected:
            ballot = YES
        else:
            ballot = NO if wanted is None and self._fillers[expected].ready else TALK
        tally = self._channel.vote(ballot)
        chosen = self._negotiate(wanted) if tally.talk else expected if tally.yes else None
        if chosen is not None:
            self._successors[self._previous] = chosen
            self._previous = chosen
        return chosen

    def _negotiate(self, wanted: str | None) -> str | None:
        ready = {name: filler.ready for name, filler in self._fillers.items()}
        replies = self._channel.exchange((wanted, ready))
        if None in replies.values():
            raise OutOfStepError(
                "some ranks are in another vote; forwards must be the only collectives inside a "
                "lockstep block"
            )
        requests = [(rank, name) for rank, (name, _) in replies.items() if name is not None]
        if not requests:
            return None
        caller, chosen = requests[0]
        model = chosen.partition(_WITH)[0]
        strangers = [rank for rank, (_, known) in replies.items() if model not in known]
        if strangers:
            raise OutOfStepError(
                f"rank {caller} is calling a model ({model}) that {name_ranks(strangers)} never "
                "passed to lockstep; name each model up front: `with lockstep(a), lockstep(b):`"
            )
        if not all(known.get(chosen) for _, known in replies.values()):
            filler = self._filler(chosen)
            call = filler.last_call, filler.modes
            loan = borrow(self._channel, caller, call, wanted=not filler.ready)
            if loan is not None:
                filler.last_call, filler.modes = loan
        return chosen
