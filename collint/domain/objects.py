"""Object identity, and the other things that a value can refer to."""

from __future__ import annotations

import re

from collint.domain.budgets import MAX_PATH
from collint.domain.samples import arbitrary
from collint.domain.witness import Site

ELEMENT = "[]"
"""The name under which an unknown container holds all its items."""
_CONFIG = re.compile("cfg|conf|arg|opt|param")
_SURELY_CONFIG = re.compile(r"(\w*_)?(cfg|config|args|hparams)")


class Object:
    """One object, told from others by where it was made and by the calls that led there.

    An object whose origin is out of sight has children: the unknown objects at its attributes.
    Their access paths name the settings in guards. Fields are kept in the state, not here.
    """

    __slots__ = (
        "bit", "children", "cls", "depth", "has_buffers", "holder", "is_built", "is_open",
        "is_touched", "key", "name", "origin", "parent", "picks", "sample", "site",
    )  # fmt: skip

    def __init__(
        self, site: Site, name: str, cls: object = None, parent: Object | None = None
    ) -> None:
        self.site, self.name, self.parent = site, name, parent
        self.cls = cls
        """A class of the project, the name of a section of the specs, or None if unknown."""
        self.depth: int = 0 if parent is None else parent.depth + 1
        self.sample: int = arbitrary(parent.sample, name) if parent else arbitrary(site.node + 1)
        self.children: dict[tuple[str, object], Object] = {}
        self.picks: dict[object, Object] = {}
        """If it stands for all the items of a container, those that were picked by a key."""
        self.holder = parent
        """The first object that was seen to hold it, as a model holds a layer."""
        self.is_built = False
        """The analysis saw it being made, so that a field which was never set does not exist."""
        self.is_open = False
        """Fields with unknown names have been set, so that no default can be relied on."""
        self.has_buffers = False
        self.origin: object = None
        """The function of an unknown library that returned it."""
        self.key = ""
        """The strings given to the unknown call that returned it, as in `config.read("amp")`."""
        self.is_touched = False
        """It, or something in it, has been assigned to or wrapped."""
        self.bit = 0
        """Its bit in autograd graphs, once it has been called. `FOREIGN` if it has no weights."""

    def child(self, name: str, cls: object = None) -> Object:
        found = self.children.get((name, cls))
        if found is None:
            parent = self
            while parent.depth >= MAX_PATH and parent.parent is not None:
                parent = parent.parent
            found = parent.children.setdefault((name, cls), Object(self.site, name, cls, parent))
        return found

    def pick(self, key: object) -> Object:
        if key not in self.picks:
            one = self.picks[key] = Object(self.site, self.name, None, self.parent)
            one.holder, one.origin, one.key = self, self.origin, self.key
        return self.picks[key]

    @property
    def is_unknown(self) -> bool:
        """It was made out of sight, and not even its class is known."""
        return self.cls is None and not self.is_built

    @property
    def is_constructed(self) -> bool:
        """It was seen being made, if only by a call of an unknown library's class."""
        return self.is_built or (self.origin is not None and self.name[:1].isupper())

    @property
    def root(self) -> Object:
        return self if self.parent is None else self.parent.root

    def touch(self) -> None:
        for each in (self, *self.holders()):
            each.is_touched = True

    def holders(self) -> list[Object]:
        """What holds it, what holds that, and so on."""
        chain: list[Object] = []
        holder = self.holder
        while holder is not None and holder is not self and holder not in chain:
            chain.append(holder)
            holder = holder.holder
        return chain

    @property
    def setting(self) -> str:
        """Its name in a guard. A common word such as `enabled` needs the name before it."""
        if self.parent is None:
            return f"{self.name}{self.key}@{self.site.scope}"
        section = self.parent
        if "_" in self.name or section.parent is None:
            return self.name
        is_root = section.parent.name == "self" or _CONFIG.search(section.name)
        return self.name if self.depth == 2 and is_root else f"{section.name}.{self.name}"

    @property
    def is_configured(self) -> bool:
        """Whether it lies in a field of a config. An item of `*args` is no field."""
        if self.parent is None:
            return False
        is_field = self.name.isidentifier() and _SURELY_CONFIG.fullmatch(self.parent.name)
        return bool(is_field) or self.parent.is_configured

    def __repr__(self) -> str:
        return f"{self.parent!r}.{self.name}" if self.parent else f"<{self.name}>"
