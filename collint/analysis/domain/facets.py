"""The facets of a value, one bit each.

A facet that is absent is uniform across ranks, unless `UNKNOWN` is set. Joining two values joins
their facets, so each one reads "may". Library models refer to them by their lower-case names.
"""

from __future__ import annotations

from itertools import count

_bit = (1 << position for position in count()).__next__

# Content.
RANK = _bit()  # computed from the rank
DATA = _bit()  # computed from this rank's own data or random draws
CLOCK = _bit()  # read from a clock, a signal or the machine's state
UNKNOWN = _bit()  # neither known to vary nor known to be uniform
# These qualify a variation.
TOKEN = _bit()  # chosen from a model's output
COUNT = _bit()  # measures an uneven length
EXHAUSTED = _bit()  # tells that an uneven iterator has ended
FAILED = _bit()  # tells that a local error was caught
AXIS = _bit()  # the rank within one subgroup or mesh axis
STAGE = _bit()  # the rank along a pipeline, tensor, context or expert axis
MEMBER = _bit()  # tells whether the rank is in some list of ranks
IMPLIED = _bit()  # differs only because of the path that each rank took
FILED = _bit()  # has been stored in a field
GUESS = _bit()  # rests on a name and not on a resolved definition
# Structure.
LENGTH = _bit()  # the length, first dimension or set of keys varies
ORDER = _bit()  # the order of the items varies
NONE = _bit()  # being None varies
ABSENT = _bit()  # being present in its dict varies
CHOSEN = _bit()  # one object or function on the main rank, and another on the rest
BY_RANK = _bit()  # the structure varies because of a rank test
RAW = _bit()  # an uncollated sample: the lengths of its parts vary
WIDTH = _bit()  # padded to its own longest row, so that the second dimension varies
ENDLESS = _bit()
# Agreement.
AGREED = _bit()  # the result of a collective that gives all ranks the same value
LIMIT = _bit()  # involves an uneven count that the ranks have agreed on
EVEN = _bit()  # made equally long on all ranks on purpose
SIZE = _bit()  # the size of a process group
WORLD = _bit()  # the size of the whole job, taken to be more than one
REMAINDER = _bit()  # something modulo a group size
SHARE = _bit()  # something divided by a group size
RAGGED = _bit()  # a share that is rounded so that the last part comes out shorter
FITTED = _bit()  # a multiple of a group size, or of such a length
GAP = _bit()  # what an uneven length lacks of a uniform one
IS_MAIN = _bit()  # true only on the main rank
NOT_MAIN = _bit()  # false only on the main rank
INDEX = _bit()  # the rank itself
INSTANT = _bit()  # a reading of the clock itself
# Kind.
SCALAR = _bit()  # a number, flag or string: a test of it is a test of its content
NUMBER = _bit()
TEXT = _bit()
NULLABLE = _bit()
MASK = _bit()  # a boolean tensor
LIST = _bit()
DICT = _bit()
DEFAULTING = _bit()  # a dict that adds a key when it is read
SET = _bit()
STREAM = _bit()  # an iterator or loader
LAZY = _bit()  # an unknown object that wraps a loader
SHAPE = _bit()
MAYBE_KEY = _bit()  # an item of something that could be a dict
INPUTS = _bit()  # a tokenizer's output
KEYED = _bit()  # drawn from the keys of a dict or the members of a set
MICRO = _bit()  # the parts of one batch
GENERATOR = _bit()  # made by a generator function, so perhaps a context manager
SUBGROUP = _bit()
DATA_GROUP = _bit()  # a subgroup whose members hold different data
RNG = _bit()  # a random generator of its own
# Models.
MODULE = _bit()
BUFFERS = _bit()
DECODER = _bit()  # a decoder-only transformers model
DDP = _bit()  # gradients are reduced in backward: DDP, ZeRO-1 and ZeRO-2
FSDP1 = _bit()
FSDP2 = _bit()
ZERO3 = _bit()
TENSOR_PARALLEL = _bit()
CHILDREN = _bit()  # submodules are sharded
RESHARDS = _bit()  # gathers in every forward, whatever its structure
KEEPS = _bit()  # keeps its parameters gathered between forwards
MESH = _bit()  # sharded over something other than the whole job
ASSUMED = _bit()  # the sharding depends on the launch
AUTO_SYNC = _bit()  # transformers knows that it is under ZeRO-3
ENGINE = _bit()  # the `.module` of what may be a DeepSpeed engine
GRAD = _bit()  # its backward pass communicates
OUTPUT = _bit()  # computed from a forward pass
# Modes hold for a stretch of execution. A value that has one is a context manager that sets it.
JOINED = _bit()  # inside DDP's join()
GATHERED = _bit()  # sharded parameters are whole
LOCKSTEP = _bit()  # ranks that finish early keep running forwards
NO_SYNC = _bit()
NO_GRAD = _bit()
ALONE = _bit()  # only the main rank gets here
OTHERS = _bit()  # the main rank does not get here
STAGGERED = _bit()  # the main rank runs this first, between two barriers
IN_SIGNAL = _bit()
ZERO3_CONFIG = _bit()  # an HfDeepSpeedConfig is alive
ZERO3_CONFIG_KEPT = _bit()  # ... and will outlive this function
TORCH_LOCAL = _bit()  # the global generator of that library is seeded by rank
NUMPY_LOCAL = _bit()
PYTHON_LOCAL = _bit()
SEEDED = _bit()  # some global generator has been seeded

VARYING = RANK | DATA | CLOCK
QUALIFIERS = TOKEN | COUNT | EXHAUSTED | FAILED | AXIS | STAGE | MEMBER | IMPLIED | FILED | GUESS
CAUSE = VARYING | QUALIFIERS
CONTENT = CAUSE | UNKNOWN | LIMIT | GRAD | OUTPUT
STRUCTURE = LENGTH | ORDER | NONE | ABSENT
VARIES = VARYING | STRUCTURE
ARITHMETIC = SIZE | WORLD | REMAINDER | SHARE | RAGGED | FITTED
POLARITY = IS_MAIN | NOT_MAIN
CONTAINER = LIST | DICT | SET | STREAM
EXTENT = LENGTH | BY_RANK | FILED | ORDER | ENDLESS | EVEN | FITTED | MICRO | LIMIT | KEYED
GATHERING = FSDP1 | FSDP2 | ZERO3
SHARDED = GATHERING | TENSOR_PARALLEL | CHILDREN
WRAPPED = SHARDED | DDP
WRAPPING = WRAPPED | RESHARDS | KEEPS | MESH | ASSUMED | AUTO_SYNC
DESCRIPTIVE = UNKNOWN | SCALAR | NUMBER | TEXT | NULLABLE | MASK | CONTAINER | SHAPE | KEYED | MICRO
REGION_MODES = JOINED | GATHERED | LOCKSTEP | NO_SYNC | NO_GRAD
SIDES = ALONE | OTHERS
LOCAL_RNG = TORCH_LOCAL | NUMPY_LOCAL | PYTHON_LOCAL
LASTING_MODES = LOCAL_RNG | SEEDED | ZERO3_CONFIG_KEPT


def is_staged(flags: int) -> bool:
    """Ranks along a model-parallel axis differ by design, and the framework allows for that."""
    return flags & (STAGE | DATA | CLOCK) == STAGE


BY_NAME = {
    name.lower().replace("_", "-"): bits
    for name, bits in list(globals().items())
    if name.isupper() and isinstance(bits, int)
}
