"""Shares a budget among the files that call one function, as a framework's examples do.

Otherwise each would interpret the whole framework again. A call that outruns its share is cut
short, and the function is then an entry point of its own.
"""

from __future__ import annotations

from collint.domain.budgets import LEAST_SHARE, MAX_SHARED_STATEMENTS, MAX_STATEMENTS
from collint.index.layout import is_test_file
from collint.index.scripts import Scripts
from collint.index.symbols import Class
from collint.interpret.frame import Frame
from collint.interpret.references import Closure


def allowance(caller: Frame, callee: Closure) -> int:
    """The statements that this call may take."""
    machine, function = caller.machine, callee.function
    if function.module is machine.home:
        return MAX_STATEMENTS
    if not machine.is_judged:
        return LEAST_SHARE
    if caller.module is not machine.home:
        return MAX_STATEMENTS
    if is_test_file(machine.home.path):
        return LEAST_SHARE
    scripts = machine.program.service(Scripts)
    classes = (obj.cls for obj in callee.receiver.objects) if callee.receiver else ()
    named = (function, function.owner, *(each for each in classes if isinstance(each, Class)))
    users = max(1, *(scripts.count_users(each) for each in named if each is not None))
    return max(LEAST_SHARE, MAX_SHARED_STATEMENTS // users)
