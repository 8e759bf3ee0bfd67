"""Recognise by their spelling the calls and tests whose meaning is plain."""

import ast
import builtins
import re
from collections.abc import Iterator, Sequence

from .source_file import Scope, called_name, walk_scope

_COLLECTIVE = re.compile(r"barrier|all_reduce|all_gather\w*|all_to_all\w*|broadcast\w*|reduce_\w+")
_UNRECORDED = frozenset({"send", "recv", "isend", "irecv", "batch_isend_irecv", "new_group"})
_UNRECORDED |= {"send_object_list", "recv_object_list", "monitored_barrier"}
_LOCAL_METHODS = frozenset({"clone", "contiguous", "cpu", "cuda", "detach", "float", "item", "to"})
_LOCAL_METHODS |= {"get", "items", "keys", "values", "new_empty", "new_zeros", "numel", "size"}
_SYNC_SWITCHES = frozenset({"no_sync", "no_backward_sync", "require_backward_grad_sync"})
_SYNC_SWITCHES |= {"set_requires_gradient_sync", "set_requires_all_reduce"}


def is_collective(code: Sequence[ast.AST]) -> bool:
    """Whether this calls a collective of the default group, which every rank records."""
    return any(
        _COLLECTIVE.fullmatch(called_name(call)) and all(k.arg != "group" for k in call.keywords)
        for call in _distributed_calls(code)
    )


def is_unrecorded(code: Sequence[ast.AST]) -> bool:
    return any(called_name(call) in _UNRECORDED for call in _distributed_calls(code))


def is_local(call: ast.Call) -> bool:
    """Whether it only makes, moves or looks up a value, as in the buffers of an `all_gather`."""
    match call.func:
        case ast.Name(name):
            return name != "next" and hasattr(builtins, name)
        case ast.Attribute(ast.Name("torch")):
            return True
    return called_name(call) in _LOCAL_METHODS


def switches_sync(code: ast.AST) -> bool:
    """Whether this turns the reduction of gradients on or off."""
    return any(getattr(node, "attr", None) in _SYNC_SWITCHES for node in ast.walk(code))


def _distributed_calls(code: Sequence[ast.AST]) -> Iterator[ast.Call]:
    for node in (each for part in code for each in ast.walk(part)):
        match node:
            case ast.Call(func=ast.Attribute(ast.Name("dist") | ast.Attribute(attr="distributed"))):
                yield node


def is_uniform(test: ast.expr, scopes: Sequence[Scope], seen: frozenset[str] = frozenset()) -> bool:
    """Whether a test rests only on constants and loop counters. `scopes` go from inside out."""
    match test:
        case ast.Constant() | ast.Name("__name__"):
            return True
        case ast.Name(name):
            return name in seen or _is_uniform_name(name, scopes, seen | {name})
        case ast.Call(func=ast.Name("range"), args=parts) | ast.Tuple(parts) | ast.List(parts):
            return all(is_uniform(part, scopes, seen) for part in parts)
        case ast.BinOp() | ast.BoolOp() | ast.Compare() | ast.UnaryOp():
            parts = [each for each in ast.iter_child_nodes(test) if isinstance(each, ast.expr)]
            return all(is_uniform(part, scopes, seen) for part in parts)
    return False


def _is_uniform_name(name: str, scopes: Sequence[Scope], seen: frozenset[str]) -> bool:
    """It must be bound exactly once: a flag that is set again may be set by some ranks only."""
    for depth, scope in enumerate(scopes):
        nodes = list(walk_scope(scope))
        bindings = [
            node
            for node in nodes
            if (isinstance(node, ast.arg) and node.arg == name)
            or (isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store))
        ]
        if not bindings:
            continue
        shared = (n.names for n in ast.walk(scope) if isinstance(n, ast.Global | ast.Nonlocal))
        if len(bindings) > 1 or any(name in names for names in shared):
            return False
        for node in nodes:
            match node:
                case ast.Assign([target], value) | ast.For(target, value) if target is bindings[0]:
                    return not isinstance(value, ast.List) and is_uniform(
                        value, scopes[depth:], seen
                    )
                case ast.For(ast.Tuple([target, _]), ast.Call(ast.Name("enumerate"), [_], [])):
                    if target is bindings[0]:
                        return True
        return False
    return False
