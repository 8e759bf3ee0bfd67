"""The one error of `collint verify`."""


class VerifyError(Exception):
    """Bad arguments, a missing tool or an unreadable trace. The message names the cause."""
