"""Records what a piece of work learns about the program, so that a later run can ask again.

Work can learn in three ways: by calling a method of the program, of its launches or of a service;
by looking into a module that it has been handed; and by reading a function's code or outline.
Each is a *question*. A *clue* is a number that stands for a question together with its answer.
"""

from __future__ import annotations

import marshal
import pickle
from collections.abc import Callable, Collection, Mapping
from dataclasses import fields, is_dataclass
from hashlib import blake2b
from typing import Any, NamedTuple, TypeVar, cast

from collint.frontend import codec
from collint.index.program import Program, Service
from collint.index.spec_format import Spec
from collint.index.symbols import Class, External, Function, Module, Variable

T = TypeVar("T")

Triggers = tuple[str, ...]
"""What must change for an answer to change: the files at some paths, or any of the next three."""
ANY_FILE, ANY_SHAPE, LAUNCHES = "/any file", "/any shape", "/launches"
Question = tuple[bytes, Triggers]
"""The bytes say whom it asks, the method, the arguments and the keywords."""
PROGRAM, MODULE, FUNCTION = "program", "module", "function"
_OF_ALL_FILES = ("may_seed", "raiser", "is_left_over")
"""These read functions through a table of the whole project, so their sources are not known."""
_CANONICAL = 2
"""The last version of `marshal` whose bytes do not depend on which objects are shared."""
_SETTINGS = ("specs", "declared", "is_strict")
"""Parts of the program that work may use freely, as all memory is dropped when they change."""
_UNASKED = object()
_SCALARS = frozenset({str, int, float, bool, bytes, type(None)})


class _Answer(NamedTuple):
    value: Any
    clues: tuple[int, ...]


class Recorder:
    """Answers questions about one program, each of them once."""

    def __init__(self, program: Program, files: Mapping[str, codec.Packed]) -> None:
        self.program = program
        self.questions: dict[int, Question] = {}
        """Those that have been answered, by their clues."""
        self._files = files
        self._answers: dict[tuple[str, str], dict[object, _Answer]] = {}
        self._symbols: dict[Module | Function, int] = {}
        self._parties: dict[str, object] = {PROGRAM: program, LAUNCHES: program.launches}

    def record(self, work: Callable[[Program], T], home: str | None) -> tuple[T, set[int]]:
        """What work that starts in the file `home` returns, and all that this depends on."""
        clues = set() if home is None else {self.clue_of(self.program.modules[home])}
        stand_in = cast("Program", _ProgramStandIn(self, clues))
        result, read = self.program.log.watch(lambda: work(stand_in))
        for function in read:
            clues.update((self.clue_of(function), self.clue_of(function.module)))
        return result, clues

    def ask_again(self, text: bytes) -> int | None:
        """The clue that a question gives now, or None if its subject has gone."""
        whom, method, arguments, keywords = marshal.loads(text)
        try:
            given = self._revived(arguments)
            if whom in (MODULE, FUNCTION):
                return self.clue_of(given[0])
            value, triggers = self._call(whom, method, given, dict(self._revived(keywords)))
        except (LookupError, AttributeError):
            return None
        return self._clue(text, triggers, _described(value, set()))

    def clue_of(self, symbol: Module | Function) -> int:
        if symbol not in self._symbols:
            answer: object
            if isinstance(symbol, Function):
                whom, path = FUNCTION, symbol.module.path
                answer = self._files[path].function_digest(symbol.key)
            else:
                whom, path = MODULE, symbol.path
                answer = (symbol.name, path in self._files and self._files[path].shape)
            text = marshal.dumps((whom, "", (_described(symbol, set()),), ()), _CANONICAL)
            triggers = (path,) if whom == FUNCTION else (ANY_SHAPE,)
            self._symbols[symbol] = self._clue(text, triggers, answer)
        return self._symbols[symbol]

    def method(self, whom: str, name: str, clues: set[int]) -> Callable[..., Any]:
        known = self._answers.setdefault((whom, name), {})

        recorded: dict[object, Any] = {}

        def ask(*arguments: Any, **keywords: Any) -> Any:
            key: object = arguments
            if keywords or (arguments and isinstance(arguments[-1], tuple)):
                # Nodes of different kinds can be equal as tuples.
                key = (arguments, arguments and type(arguments[-1]), *keywords.items())
            if (found := recorded.get(key, _UNASKED)) is not _UNASKED:
                return found
            answer = known.get(key)
            if answer is None:
                answer = known[key] = self._answer(whom, name, arguments, keywords)
            clues.update(answer.clues)
            if type(answer.value) is _Drained:
                return iter(answer.value)
            recorded[key] = answer.value
            return answer.value

        return ask

    def _answer(
        self, whom: str, name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> _Answer:
        value, triggers = self._call(whom, name, arguments, keywords)
        handed: set[Module] = set()
        given = _described(arguments, handed, True)
        named = _described(keywords, handed, True) if keywords else ()
        text = marshal.dumps((whom, name, given, named), _CANONICAL)
        clue = self._clue(text, triggers, _described(value, handed))
        return _Answer(value, (clue, *map(self.clue_of, handed)))

    def _call(
        self, whom: str, name: str, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> tuple[Any, Triggers]:
        def call() -> Any:
            value = getattr(self._asked(whom), name)(*arguments, **keywords)
            return _Drained(value) if hasattr(value, "__next__") else value

        value, read = self.program.log.watch(call)
        if whom == LAUNCHES or name in _OF_ALL_FILES:
            return value, (LAUNCHES if whom == LAUNCHES else ANY_FILE,)
        return value, (ANY_SHAPE, *sorted({function.module.path for function in read}))

    def _asked(self, whom: str) -> object:
        if whom not in self._parties:
            kinds = {kind.__name__: kind for kind in Service.__subclasses__()}
            self._parties[whom] = self.program.service(kinds[whom])
        return self._parties[whom]

    def _clue(self, text: bytes, triggers: Triggers, answer: Any) -> int:
        whole = text + marshal.dumps(answer, _CANONICAL)
        clue = int.from_bytes(blake2b(whole, digest_size=8).digest())
        self.questions[clue] = (text, triggers)
        return clue

    def _revived(self, described: Any) -> Any:
        if type(described) is tuple:
            return tuple([each if type(each) is str else self._revived(each) for each in described])
        if type(described) is not list:
            return described
        kind, name, *rest = described
        if kind == "node":
            return codec.unpack_node(name)
        if kind == "set":
            return frozenset(self._revived(name))
        if kind == "external":
            return self.program.external(name)
        module = self.program.module_at(name)
        if kind == "variable":
            return Variable(module, rest[0])
        return (
            (module.classes if kind == "class" else module.functions)[rest[0]] if rest else module
        )


def _described(value: Any, handed: set[Module], is_argument: bool = False) -> Any:
    """Plain data that is the same in every process. It adds the modules that it meets."""
    kind = type(value)
    if kind in _SCALARS:
        return value
    if kind is tuple:
        return tuple([e if type(e) is str else _described(e, handed, is_argument) for e in value])
    if kind is External or kind is Spec:
        return ["external", value.name, kind is Spec]
    if kind is Module:
        handed.add(value)
        return [MODULE, value.path]
    if kind is Function or kind is Class or kind is Variable:
        handed.add(value.module)
        key = value.name if kind is Variable else value.key
        return [kind.__name__.lower(), value.module.path, key]
    if is_argument and isinstance(value, tuple):
        return ["node", pickle.dumps(value)]
    if isinstance(value, Mapping):
        value = tuple(value.items())
    elif is_dataclass(value):
        value = (kind.__name__, *(getattr(value, each.name) for each in fields(value)))
    elif not isinstance(value, Collection):
        raise TypeError(f"{kind.__name__} is neither a symbol nor plain data")
    parts = _described(tuple(value), handed, is_argument)
    return ["set", tuple(sorted(parts, key=repr))] if isinstance(value, set | frozenset) else parts


class _Drained(tuple[Any, ...]):
    """What an iterator gave."""


class _StandIn:
    """Has the methods of the launches or of a service, and records their calls."""

    def __init__(self, recorder: Recorder, whom: str, clues: set[int]) -> None:
        self._recorder, self._whom, self._clues = recorder, whom, clues

    def __getattr__(self, name: str) -> Any:
        method = self._recorder.method(self._whom, name, self._clues)
        setattr(self, name, method)
        return method


class _ProgramStandIn(_StandIn):
    def __init__(self, recorder: Recorder, clues: set[int]) -> None:
        super().__init__(recorder, PROGRAM, clues)
        for name in _SETTINGS:
            setattr(self, name, getattr(recorder.program, name))
        self.launches = _StandIn(recorder, LAUNCHES, clues)
        self.modules = _Modules(self.module_at)
        self._services: dict[type, _StandIn] = {}

    def service(self, kind: type) -> _StandIn:
        if kind not in self._services:
            self._services[kind] = _StandIn(self._recorder, kind.__name__, self._clues)
        return self._services[kind]


class _Modules(NamedTuple):
    """The modules by path. Work that wants all of them needs a service."""

    find: Callable[[str], Module]

    def __getitem__(self, path: Any) -> Any:
        return self.find(path)
