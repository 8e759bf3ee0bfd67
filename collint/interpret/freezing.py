"""Which layers have been frozen. No wrapper waits for their gradients."""

from __future__ import annotations

from collint.domain import values as v
from collint.domain.objects import Object
from collint.domain.values import Value
from collint.interpret.frame import Frame

_FROZEN = "<?frozen>"


def set_trainable(frame: Frame, subject: Value, flag: Value) -> None:
    """`subject` is a module, or a parameter that stands for all those of its module."""
    owners = subject.key if subject.kind == v.TENSOR else subject
    for obj in owners.objects if owners else ():
        obj.touch()
        frame.machine.assigned_names.add(_FROZEN)
        frame.write((obj, _FROZEN), v.TRUE if flag.constant is False else v.FALSE)


def is_frozen(frame: Frame, layer: Object) -> bool:
    """The word on the layer itself goes before that on what holds it."""
    if _FROZEN not in frame.machine.assigned_names:
        return False
    flags = (frame.read((obj, _FROZEN)) for obj in (layer, *layer.holders()) if obj.is_touched)
    return next(filter(None, flags), v.FALSE).constant is True
