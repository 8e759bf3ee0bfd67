"""`python -m collint_runtime.trace`, as a script that the fork server can run."""

import runpy

runpy.run_module("collint_runtime.trace", run_name="__main__", alter_sys=True)
