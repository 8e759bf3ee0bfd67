"""Ties the parts of the interpreter and the library models together."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from collint.analysis.domain.effects import UNSEEN
from collint.analysis.domain.values import OPAQUE
from collint.analysis.interpreter import (
    attributes,
    bodies,
    calls,
    entries,
    expressions,
    logic,
    loops,
    operators,
    recovery,
    statements,
    subscripts,
)
from collint.analysis.interpreter.context import Context, Summary
from collint.analysis.interpreter.engine import Engine, Semantics
from collint.analysis.library.apply import apply
from collint.errors import CollintError
from collint.frontend import ir

T = TypeVar("T", bound=Callable[..., object])


def _by_opcode(table: dict[int, T]) -> list[T]:
    return [table[opcode] for opcode in range(len(table))]


def _interpret(engine: Engine, context: Context) -> Summary:
    try:
        if isinstance(context, entries.Entry):
            return entries.interpret_entry(engine, context)
        return bodies.interpret(engine, context)
    except (CollintError, MemoryError):
        raise
    except Exception as error:  # A fault on one odd function must not cost the rest of the check.
        engine.faults[context.closure.function] = repr(error)
        engine.unfinished.add(context.closure.function)
        context.divergences = []
        return Summary(OPAQUE, {}, (UNSEEN,), 0, 0, 0, {})


SEMANTICS = Semantics(
    _by_opcode(
        {
            ir.CONST: expressions.eval_const,
            ir.NAME: expressions.eval_name,
            ir.ATTR: attributes.eval_attribute,
            ir.INDEX: subscripts.eval_index,
            ir.SLICE: subscripts.eval_slice,
            ir.CALL: calls.eval_call,
            ir.STAR: expressions.eval_star,
            ir.BINARY: operators.eval_binary,
            ir.UNARY: operators.eval_unary,
            ir.NOT: logic.eval_not,
            ir.BOOL: logic.eval_bool,
            ir.COMPARE: operators.eval_compare,
            ir.CHOICE: logic.eval_choice,
            ir.SEQUENCE: expressions.eval_sequence,
            ir.DICT: expressions.eval_dict,
            ir.COMPREHENSION: expressions.eval_comprehension,
            ir.LAMBDA: expressions.eval_lambda,
            ir.WALRUS: expressions.eval_walrus,
            ir.YIELD: expressions.eval_yield,
            ir.TEXT: expressions.eval_text,
        }
    ),
    _by_opcode(
        {
            ir.EXPR: statements.run_expression,
            ir.ASSIGN: statements.run_assign,
            ir.AUGMENT: statements.run_augment,
            ir.RETURN: statements.run_return,
            ir.RAISE: statements.run_raise,
            ir.ASSERT: statements.run_assert,
            ir.BREAK: loops.run_break,
            ir.CONTINUE: loops.run_continue,
            ir.IF: statements.run_if,
            ir.WHILE: loops.run_while,
            ir.FOR: loops.run_for,
            ir.WITH: recovery.run_with,
            ir.TRY: recovery.run_try,
            ir.DEF: statements.run_def,
            ir.CLASS: statements.run_class,
            ir.IMPORT: statements.run_import,
            ir.COLLECT: statements.run_collect,
        }
    ),
    _interpret,
    calls.invoke,
    apply,
)
