"""Generation for encoder-decoders, whose steps no filler can imitate.

They project the encoder's output on the first step only, so a finished rank must go on with its
own cache. transformers does that under `synced_gpus`; this moves its vote to the model's group.
"""

import contextlib
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from ._channel import Channel
from ._transformers import stop_test
from ._watch import Watch, entry_points


def shortest_call(
    args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The inputs of a call to `generate`, without its options. The peers decide when it ends."""
    inputs = {name: each for name, each in kwargs.items() if isinstance(each, torch.Tensor | dict)}
    return args[:1], {**inputs, "max_new_tokens": 1}


def generate_with_synced_gpus(
    generate: Callable[..., Any],
    generator: nn.Module,
    channel: Channel,
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    decoding = False
    peers_will_vote = True

    def vote(working: bool) -> bool:
        nonlocal peers_will_vote
        peers_will_vote = False  # Stays so if the vote raises.
        peers_will_vote = channel.count(working) > 0
        return peers_will_vote

    def before_forward(*_: object) -> None:
        # The encoder and the first step come before the decoding loop. These votes are where
        # the peers hear of a rank whose arguments were rejected.
        if not decoding:
            vote(True)

    def go_on(finished: bool) -> bool:
        nonlocal decoding
        decoding = vote(not finished)
        return decoding

    watch = Watch(before_forward)
    with contextlib.ExitStack() as cleanup:
        cleanup.enter_context(stop_test(generator, go_on))
        for module in entry_points(generator):
            cleanup.enter_context(watch.over(module))
        try:
            return generate(*args, **{**kwargs, "synced_gpus": True})
        except Exception as error:
            if peers_will_vote and not watch.interrupted:
                channel.report(error)
            raise
