"""A generator of small training and evaluation scripts. It knows nothing of the repairs."""

from textwrap import indent

HEADER = """\
import torch
from torch.distributed import all_reduce, barrier, get_rank, get_world_size
from torch.distributed.fsdp import fully_shard
from torch.nn import Linear
from torch.nn.parallel import DistributedDataParallel
from torch.optim import SGD
"""
FSDP = "fully_shard(model, reshard_after_forward=True)"
DDP = "model = DistributedDataParallel(model)"
WRAPPINGS = [FSDP, DDP, f"if flag:\n    {FSDP}\nelse:\n    {DDP}", f"if flag:\n    {FSDP}"]
HEADS = [
    "for x in mine:",
    "for x in mine:",
    "for x in mine[1:]:",
    "for x in [each for each in mine if each.item() % 4]:",
    "for index, x in enumerate(mine):",
    "for index in range(len(mine)):\n    x = mine[index]",
    "for x in data:",
    "stream = iter(mine)\nwhile True:\n    x = next(stream, None)\n"
    "    if x is None:\n        break",
    "stream = iter(mine)\nfor _ in range(3):\n    try:\n        x = next(stream)\n"
    "    except StopIteration:\n        break",
]
EVALUATE = "log.append(model(x).item())"
TRAIN = "loss = model(x).sum()\nloss.backward()\noptimizer.step()\nlog.append(loss.item())"
REDUCE = "box = torch.tensor(len(log))\nall_reduce(box)\nlog.append(box.item())"
EXTRAS = [
    "if x.item() % 5 == 4:\n    continue",
    "if x.item() == 7:\n    break",
    "if x.item() == 8:\n    return steps",
    "if flag:\n    continue",
    "if steps % 3 == 2:\n    barrier()",
    "if steps >= 5:\n    break",
    "log.append(len(mine))",
    REDUCE,
]
GUARDS = ["flag", "steps % 2 == 0", "x.item() % 3 != 1", "get_rank() == 0"]
BETWEEN = ["barrier()", REDUCE, "log.append(steps / (1 + len(mine)))", "pass"]
NAMES = "model, optimizer, data, mine, flag, log, steps"


def under(head, body):
    return f"{head}\n{indent(body, '    ')}"


def loop(chance, work):
    if chance.random() < 0.15:
        work = under(f"if {chance.choice(GUARDS)}:", work)
    elif chance.random() < 0.1:
        work = under("for _ in range(x.item() % 3):", work)
    body = [work, "steps += 1"]
    for extra in chance.sample(EXTRAS, chance.choice([0, 0, 1, 1, 2])):
        body.insert(chance.randrange(3), extra)
    return under(chance.choice(HEADS), "\n".join(body))


def phase(chance, helpers):
    if chance.random() < 0.5:
        text = under("with torch.no_grad():", loop(chance, EVALUATE))
    else:
        text = loop(chance, TRAIN)
    if chance.random() < 0.3:
        name = f"phase{len(helpers)}"
        helpers.append(under(f"def {name}({NAMES}):", f"{text}\nreturn steps"))
        text = f"steps = {name}({NAMES})"
    if chance.random() < 0.6:
        text += f"\n{chance.choice(BETWEEN)}"
    return under("for epoch in range(2):", text) if chance.random() < 0.25 else text


def script(chance):
    """`main(size, flag)` returns a log of whatever it has computed."""
    helpers = []
    steps = [
        "model = Linear(4, 4)",
        chance.choice(WRAPPINGS),
        "optimizer, steps = SGD(model.parameters()), 0",
        "data = [torch.tensor(i) for i in range(size)]",
        "mine = data[get_rank() :: get_world_size()]",
        *(phase(chance, helpers) for _ in range(chance.choice([1, 1, 2]))),
    ]
    work = under("def work(size, flag, log):", "\n".join(steps))
    main = "def main(size: int, flag: bool):\n    log = []\n    work(size, flag, log)\n"
    return "\n\n\n".join([HEADER.strip(), *helpers, work, f"{main}    barrier()\n    return log\n"])
