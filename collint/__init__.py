"""A static checker that finds and fixes distributed-training hangs."""

from collint.api import check
from collint.errors import CollintError
from collint.report import Evidence, Finding, Fix, Report, Summary
from collint.version import __version__

__all__ = [
    "CollintError",
    "Evidence",
    "Finding",
    "Fix",
    "Report",
    "Summary",
    "__version__",
    "check",
]
