"""The command that starts the installed recorder, whatever else is called `collint_runtime`.

A project may hold a vendored copy of the shim, which has no recorder. `python -m` would find that
copy first, and the script must still be able to import it.
"""

import sys
from importlib.machinery import PathFinder
from pathlib import Path

from .errors import VerifyError

_SHIM = "collint_runtime"
_BOOTSTRAP = """\
import os, runpy, sys, types
sys.path[:] = [entry or os.getcwd() for entry in sys.path]
shim = sys.modules["_collint_shim"] = types.ModuleType("_collint_shim")
shim.__path__ = [sys.argv.pop(1)]
runpy.run_module("_collint_shim.trace", run_name="__main__")
"""


def recorder_command() -> list[str]:
    return [sys.executable, "-u", "-c", _BOOTSTRAP, _installed_shim()]


def _installed_shim() -> str:
    specs = [PathFinder.find_spec(_SHIM, [entry]) for entry in sys.path]
    specs += [finder.find_spec(_SHIM, None) for finder in sys.meta_path]  # Editable installs.
    for spec in filter(None, specs):
        for folder in spec.submodule_search_locations or ():
            if Path(folder, "trace", "__main__.py").is_file():
                return folder
    raise VerifyError(f"{_SHIM}.trace is missing from this installation; reinstall collint")
