"""The one way into the checker, for the command line, the language server and other programs.

Importing it imports neither LibCST nor the analysis: a run that the cache answers needs neither.
"""

from collint.api.outcome import Outcome
from collint.api.session import Session, check

__all__ = ["Outcome", "Session", "check"]
