"""The errors that collint reports to its user instead of a traceback."""


class CollintError(Exception):
    """A usage or configuration problem. The message names the cause."""
