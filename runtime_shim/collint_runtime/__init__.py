"""Keep ranks in step where their data would send them different ways.

`collint fix` inserts these calls. They need only torch, and without a process group they behave
like the code that they replace.
"""

from ._errors import DroppedDataWarning, EmptyRankWarning, OutOfStepError, PeerFailedError
from ._flags import all_ranks, any_rank, main_rank
from ._generate import synced_generate, synced_model
from ._iteration import padded_iter, synced_iter, synced_next
from ._lockstep import lockstep
from ._loss import zero_loss
from ._padding import pad_after_eos

__all__ = [
    "DroppedDataWarning",
    "EmptyRankWarning",
    "OutOfStepError",
    "PeerFailedError",
    "all_ranks",
    "any_rank",
    "lockstep",
    "main_rank",
    "pad_after_eos",
    "padded_iter",
    "synced_generate",
    "synced_iter",
    "synced_model",
    "synced_next",
    "zero_loss",
]
