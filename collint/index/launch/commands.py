"""Finds the commands in a shell script, a Makefile or a page of documentation."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from collint.domain.budgets import MAX_SHELL_EXPANSION
from collint.index.launch.documents import Document, Keys, parse_json
from collint.index.launch.files import PROSE, ancestors, home, is_config, join

_UNKNOWN = "\0"
"""Stands for the part of a word that only a run can expand."""
_ASSIGNMENT = re.compile(r"(\w+)(\+?)=(.*)", re.DOTALL)
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?:\[[@*]\])?(?::?[-=]([^{}]*))?\}|\((\w+)\))")
_SUBSTITUTION = re.compile(r"\$\((?!\w+\))(?:[^()]|\([^()]*\))*\)|`[^`]*`")
_HEREDOC = re.compile(r"""<<-?\s*["']?(\w+)""")
_MAKE_VARIABLE = re.compile(r"^(\w+)\s*[:?]?=\s*([^\"'\n]*)$")
_OPENS_ARRAY = re.compile(r"\w\+?=\((?![^#]*\))")
_PREFIXES = frozenset({"export", "local", "readonly", "declare", "then", "else", "do", "{", "$"})
_PRINTS = frozenset({"echo", "printf", "cat", "cp", "mv", "rm", "wget", "curl", "git", "sed"})


@dataclass(frozen=True)
class Command:
    path: str
    words: tuple[tuple[str, int], ...]
    """Each word after expansion, with its line."""
    folder: str | None
    """Where the last `cd` went."""
    written: tuple[Document, ...]
    """The JSON that here-documents wrote before it."""

    def scripts(self) -> list[str]:
        """The Python files that it may run. One that starts with a slash is only an ending."""
        found = []
        previous = ""
        for word, _ in self.words:
            if previous in ("-m", "--module") and re.fullmatch(r"\w[\w.]*", word):
                stem = "/" + word.replace(".", "/")
                found += [f"{stem}.py", f"{stem}/__main__.py"]
            elif word.endswith(".py") and "=" not in word:
                return found + self._places(word)
            previous = word
        return found

    def runs(self, script: str) -> bool:
        return any(
            script == each or (each.startswith("/") and f"/{script}".endswith(each))
            for each in self.scripts()
        )

    def configs(self) -> list[str]:
        values = (word.rpartition("=")[2] for word, _ in self.words)
        return [known_part(value) for value in values if is_config(value)]

    def options(self) -> Document:
        """The flags and overrides, as the config that says the same."""
        data: dict[str, Any] = {}
        lines: dict[Keys, int] = {}
        following = [word for word, _ in self.words[1:]]
        for (word, line), after in zip(self.words, [*following, "-"], strict=True):
            name, equals, value = word.partition("=")
            if not equals and not word.startswith("--"):
                continue
            if not equals:
                value = "true" if after.startswith("-") or after.endswith(".py") else after
            keys = tuple(name.lstrip("-+").replace("-", "_").lower().split("."))
            section = data
            for key in keys[:-1]:
                if not isinstance(section.get(key), dict):
                    section[key] = {}
                section = section[key]
            section[keys[-1]] = known_part(value) if is_config(value) else value
            lines[keys] = line
        return Document(self.path, data, lines)

    def _places(self, word: str) -> list[str]:
        path = known_part(word)
        if self.folder is not None:
            return [join(folder, join(self.folder, path)) for folder in ancestors(self.path)]
        if "/" in posixpath.normpath(path):
            return [join(folder, path) for folder in ancestors(self.path)]
        return [join(posixpath.dirname(self.path), path), join(home(self.path), path)]


def known_part(path: str) -> str:
    return path.rpartition(_UNKNOWN)[2].lstrip("/")


def read_commands(path: str, text: str) -> tuple[Command, ...]:
    commands = []
    variables: dict[str, str] = {}
    folder = None
    written: tuple[Document, ...] = ()
    lines = _code(path, text)
    for first, statement in _statements(lines):
        if heredoc := _HEREDOC.search(statement):
            body = []
            for _, line in lines:
                if line.strip() == heredoc[1]:
                    break
                body.append(_expand(line, variables).replace(_UNKNOWN, "null"))
            written += (parse_json(path, "\n".join(body), first + 1),)
        if not statement and path.endswith(PROSE):
            folder = None
        for words in _split(statement, first):
            words = _run(words, variables)
            if len(words) == 2 and words[0][0] == "cd":
                is_known = _UNKNOWN not in words[1][0] and not words[1][0].startswith(("/", "~"))
                folder = join(folder or "", words[1][0]) if is_known else None
            elif words and words[0][0] not in _PRINTS:
                commands.append(Command(path, tuple(words), folder, written))
    return tuple(commands)


def _code(path: str, text: str) -> Iterator[tuple[int, str]]:
    """The numbered lines that a shell would get. In prose they are fenced, indented or quoted."""
    is_fenced = False
    is_make = path.endswith("Makefile")
    for number, line in enumerate(text.replace("\r\n", "\n").split("\n"), 1):
        if not path.endswith(PROSE):
            yield number, _MAKE_VARIABLE.sub(r'\1="\2"', line) if is_make else line
        elif line.lstrip().startswith(("```", "~~~")):
            is_fenced = not is_fenced
            yield number, ""
        elif is_fenced or line.startswith(("  ", "\t")):
            yield number, line
        else:
            yield number, " ; ".join(re.findall(r"`([^`]+)`", line))


def _statements(lines: Iterator[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    """Joins the lines that a backslash, an open quote or an open array continues."""
    for first, statement in lines:
        if statement.lstrip().startswith("#"):
            continue
        line = statement
        closer = ")" if _OPENS_ARRAY.search(line) else ""
        if re.search(r'\w\+?="[^"]*$', line) and line.count('"') % 2:
            closer = '"'
        while closer or line.rstrip().endswith("\\"):
            if (following := next(lines, None)) is None:
                break
            line = following[1]
            is_comment = line.lstrip().startswith("#")
            statement = statement.rstrip(" \t").removesuffix("\\") + " \n"
            statement += "" if is_comment else line
            if not is_comment and (line.count('"') % 2 if closer == '"' else closer in line):
                closer = ""
        yield first, statement


def _split(statement: str, first: int) -> list[list[tuple[str, int]]]:
    """The words of each simple command. An array's items follow its name as one word."""
    statement = _SUBSTITUTION.sub(_UNKNOWN, statement)
    statement = _VARIABLE.sub(lambda match: f"${{{match[4]}}}" if match[4] else match[0], statement)
    lexer = shlex.shlex(statement, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    commands: list[list[tuple[str, int]]] = [[]]
    in_array = False
    try:
        for word in lexer:
            words = commands[-1]
            if word == "(" and words and words[-1][0].endswith("="):
                in_array = True
            elif word and not word.strip("();|&"):
                in_array = False
                commands.append([])
            elif in_array:
                words[-1] = (f"{words[-1][0]} {word}", words[-1][1])
            else:
                words.append((word, first + lexer.lineno - 1))
    except ValueError:
        return []
    return commands


def _run(words: list[tuple[str, int]], variables: dict[str, str]) -> list[tuple[str, int]]:
    """Performs a command's assignments, and returns its other words, expanded."""
    while words and words[0][0] in _PREFIXES:
        words = words[1:]
    if all(_ASSIGNMENT.match(word) for word, _ in words):
        for name, adds, value in (_ASSIGNMENT.findall(word)[0] for word, _ in words):
            before = variables.get(name, "") if adds else ""
            variables[name] = (before + _expand(value, variables))[:MAX_SHELL_EXPANSION]
        return []
    return [
        (part.strip("\"'"), line)
        for word, line in words
        for part in (_expand(word, variables).split() if "$" in word or ".py " in word else [word])
    ]


def _expand(word: str, variables: dict[str, str]) -> str:
    def value(match: re.Match[str]) -> str:
        default = _UNKNOWN if match[3] is None else _expand(match[3], variables)
        return variables.get(match[1] or match[2] or match[4], default)

    return _VARIABLE.sub(value, word)
