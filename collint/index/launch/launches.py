"""Answers questions about how a script is launched. A file is parsed when an answer needs it."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Literal

from collint.index.launch.commands import Command, read_commands
from collint.index.launch.composition import Tree, resolve
from collint.index.launch.documents import Config, Document, Malformed, parse
from collint.index.launch.files import find, holds_commands, home, is_config, is_within, join
from collint.index.launch.pins import Pin, pin_below
from collint.index.launch.wrappings import SELECTS_WRAPPING, Wrapping, read_wrappings


class Launches:
    """Every path is given from the project's root. Each answer depends on `files` alone."""

    def __init__(self, files: Mapping[str, str]) -> None:
        self._files = files
        self._document = cache(lambda path: parse(path, files[path]))
        self._commands = cache(lambda path: read_commands(path, files[path]))
        self._selected_by = cache(self._read_config)
        self._is_claimed = cache(self._find_claim)
        self._governing = cache(self._find_wrappings)
        self._pin = cache(partial(pin_below, files))

    def wrappings(
        self, script: str, mentioned: frozenset[str] = frozenset(), *, imported: bool = False
    ) -> tuple[Wrapping, ...]:
        """The launches that govern a Python file, those tied to it first.

        `mentioned` holds its literals that look like configs, and its Hydra `config_path`.
        A config that is tied to another script governs this file only if it is `imported`.
        """
        return self._governing(script, mentioned, imported)

    def _find_wrappings(
        self, script: str, mentioned: frozenset[str], imported: bool
    ) -> tuple[Wrapping, ...]:
        tied = [found for path in self._mentioned(script, mentioned) for found in self._at(path)]
        module = posixpath.splitext(script.removesuffix("/__main__.py"))[0]
        for command in self._commands_with(posixpath.basename(module)):
            if command.runs(script):
                tied += self._launched_by(command)
        near = [
            found
            for path in self._configs
            if is_within(script, home(path))
            for found in self._at(path)
            if imported or not self._is_claimed(found.path)
        ]
        places = {(found.path, found.line) for found in tied}
        near = [found for found in near if (found.path, found.line) not in places]
        every = dict.fromkeys([*(replace(found, tied=True) for found in tied), *near])
        return tuple(
            replace(each, strategy=self.trainer_fsdp(script)) if each.by_version else each
            for each in every
        )

    def trainer_fsdp(self, script: str) -> Literal["fsdp1", "fsdp2"]:
        """What the script's transformers takes `fsdp` to mean, where no version is given."""
        return "fsdp1" if self.is_pinned_below(script, "transformers", "5.10") else "fsdp2"

    def named(self, script: str, literal: str) -> Wrapping | None:
        """What the config that a string in the script names selects."""
        path = find(literal, script, self._configs)
        return next((replace(found, tied=True) for found in self._at(path)), None)

    def is_pinned_below(self, script: str, package: str, version: str) -> Pin | None:
        """The requirement that keeps the script's `package` older than `version`."""
        return self._pin(posixpath.join(posixpath.dirname(script), "_"), package, version)

    def mentions(self, word: str) -> bool:
        return any(word in text for text in self._files.values())

    def hydra(self, script: str, config_path: str | None, config_name: str | None) -> Config:
        """What `@hydra.main` passes to its function, or None if the config is not there.

        Where the folder is computed, or given on the command line, the config's name may tell it.
        """
        root = join(posixpath.dirname(script), config_path or "")
        if not config_path and config_name:
            name = config_name if is_config(config_name) else f"{config_name}.yaml"
            root = (find(name, script, self._configs) or join(root, name)).removesuffix(name)
            root = root.rstrip("/")
        return Tree(root, self._files, self._document).compose(config_name)

    def load(self, script: str, literal: str) -> Config:
        """What `OmegaConf.load` returns, or None if the config is not there."""
        document = self._open(literal, script)
        return resolve(document.data) if document else None

    def malformed(self) -> tuple[Malformed, ...]:
        """The configs that seem to select a wrapping, but do not parse."""
        paths = [path for path in self._configs if SELECTS_WRAPPING.search(self._files[path])]
        return tuple(error for path in paths if (error := self._document(path).error))

    @cached_property
    def _configs(self) -> list[str]:
        return sorted(filter(is_config, self._files))

    def _open(self, word: str, origin: str) -> Document | None:
        path = find(word, origin, self._configs) if is_config(word) else None
        return self._document(path) if path else None

    def _at(self, path: str | None) -> tuple[Wrapping, ...]:
        return self._selected_by(path) if path else ()

    def _read_config(self, path: str) -> tuple[Wrapping, ...]:
        if not SELECTS_WRAPPING.search(self._files[path]):
            return ()
        return tuple(read_wrappings(self._document(path), self._open))

    def _mentioned(self, script: str, literals: frozenset[str]) -> Iterator[str | None]:
        for literal in sorted(literals):
            if is_config(literal):
                yield find(literal, script, self._configs)
            else:
                folder = join(posixpath.dirname(script), literal)
                yield from (path for path in self._configs if is_within(path, folder))

    def _commands_with(self, word: str) -> Iterator[Command]:
        for path in sorted(filter(holds_commands, self._files)):
            if word in self._files[path]:
                yield from self._commands(path)

    def _launched_by(self, command: Command) -> list[Wrapping]:
        """A flag overrides a config of the same framework, and any sharding overrides DDP."""
        flags = list(read_wrappings(command.options(), self._open))
        files = [found for path in self._named_by(command) for found in self._at(path)]
        files += [found for each in command.written for found in read_wrappings(each, self._open)]
        overridden = {found.framework for found in flags}
        found = flags + [each for each in files if each.framework not in overridden]
        return [each for each in found if each.strategy != "ddp"] or found

    def _named_by(self, command: Command) -> list[str | None]:
        origin = join(posixpath.dirname(command.path), join(command.folder or "", "_"))
        return [find(word, origin, self._configs) for word in command.configs()]

    def _find_claim(self, config: str) -> bool:
        """Whether a command hands this config to a script, itself or through another config."""
        name = posixpath.basename(config)
        holders = [config, *(path for path in self._configs if name in self._files[path])]
        return any(
            command.scripts() and holder in self._named_by(command)
            for holder in holders
            if any(found.path == config for found in self._at(holder))
            for command in self._commands_with(posixpath.basename(holder))
        )
