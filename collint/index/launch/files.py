"""Which files describe launches, and which paths a word in one of them can mean."""

from __future__ import annotations

import posixpath
import re
from collections import Counter
from collections.abc import Collection, Iterable

from collint.domain.budgets import MAX_CONFIG_BYTES, MAX_JSON_PER_FOLDER, MAX_LOCK_BYTES

YAML = (".yaml", ".yml")
JSON = (".json", ".hjson")
PROSE = (".md", ".rst")
LOCKS = ("uv.lock", "poetry.lock", "pdm.lock", "pylock.toml")
_SHELL = (".sh", ".bash", ".slurm", ".sbatch", ".pbs")
_MANIFESTS = ("pyproject.toml", "Pipfile", "setup.cfg", "setup.py")


_REQUIREMENT_LIST = re.compile(r"(requirements|constraints)([^/]*|/[^/]+)\.(txt|in)$")
_CONDA = re.compile(r"(^|/)[^/]*(env|conda)[^/]*\.ya?ml$")
_HOLDS_SETTINGS = re.compile(
    r"conf|cfg|^(scripts?|examples?|recipes?|launch\w*|slurm|accelerate|deepspeed|ds|zero\d?|fsdp)$"
)
_CONFIG_TREE = re.compile(r"(^|/)(\w+_)?(conf|configs?|cfgs?)(/.*|$)")
_JSON_SETTING = re.compile(
    rb"\b(zero_optimization|train_micro_batch_size_per_gpu|train_batch_size|distributed_type"
    rb"|deepspeed|fsdp\w*|_target_)[\"']?\s*:"
)
_COMMAND = re.compile(rb"torchrun|accelerate|deepspeed|fsdp|\bpython")


def is_launch_file(path: str) -> bool:
    """Whether a file at this path, given from the project's root, may describe a launch."""
    if not {"test", "tests"}.isdisjoint(path.split("/")[:-1]):
        return False
    return is_config(path) or holds_commands(path) or holds_requirements(path)


def without_data(paths: Collection[str]) -> list[str]:
    """These paths, less the JSON files of folders that are full of them."""
    crowds = Counter(posixpath.dirname(path) for path in paths if path.endswith(JSON))
    return [
        path
        for path in paths
        if not path.endswith(JSON) or crowds[posixpath.dirname(path)] <= MAX_JSON_PER_FOLDER
    ]


def size_limit(path: str) -> int:
    """The size in bytes above which a launch file is left unread."""
    return MAX_LOCK_BYTES if posixpath.basename(path) in LOCKS else MAX_CONFIG_BYTES


def is_relevant(path: str, data: bytes) -> bool:
    """Whether a launch file is worth keeping. Most JSON is data, and most prose has no command."""
    if len(data) > size_limit(path):
        return False
    words = _JSON_SETTING if path.endswith(JSON) else _COMMAND if path.endswith(PROSE) else None
    # Without its zero bytes, ASCII in UTF-16 or UTF-32 is ASCII.
    return words is None or words.search(data.replace(b"\0", b"")) is not None


def is_config(path: str) -> bool:
    return path.endswith(YAML + JSON)


def looks_like_config(literal: str) -> bool:
    """Whether a string in a program may be the path of a config."""
    return is_config(literal) and "\n" not in literal


def holds_commands(path: str) -> bool:
    return path.endswith(_SHELL + PROSE) or posixpath.basename(path) == "Makefile"


def holds_requirements(path: str) -> bool:
    if posixpath.basename(path) in _MANIFESTS + LOCKS:
        return True
    return bool(_REQUIREMENT_LIST.search(path) or _CONDA.search(path))


def home(path: str) -> str:
    """The folder whose code a file is about: its own, or the one above `configs` and the like."""
    folder = _CONFIG_TREE.sub("", posixpath.dirname(path))
    while _HOLDS_SETTINGS.search(posixpath.basename(folder)):
        folder = posixpath.dirname(folder)
    return folder


def is_within(path: str, folder: str) -> bool:
    return not folder or path.startswith(folder + "/")


def ancestors(path: str) -> list[str]:
    """The folders above a path, nearest first. The root is the empty string."""
    parts = path.split("/")
    return ["/".join(parts[:length]) for length in reversed(range(len(parts)))]


def join(folder: str, path: str) -> str:
    joined = posixpath.normpath(posixpath.join(folder, path))
    return "" if joined == "." else joined


def find(word: str, origin: str, paths: Iterable[str]) -> str | None:
    """The one of `paths` that `word` names in the file `origin`.

    The working folder is not known, and a program may put any folder before the word. So the
    folders above `origin` are tried, and then the nearest path with that ending, if there is one.
    """
    name = posixpath.basename(word)
    namesakes = [path for path in paths if posixpath.basename(path) == name]
    ending = "/" + re.sub(r"^(\.{0,2}/)+", "", posixpath.normpath(word))
    for folder in ancestors(origin):
        if join(folder, word) in namesakes:
            return join(folder, word)
    for folder in ancestors(origin):
        near = [p for p in namesakes if is_within(p, folder) and f"/{p}".endswith(ending)]
        if near:
            return near[0] if len(near) == 1 else None
    return None
