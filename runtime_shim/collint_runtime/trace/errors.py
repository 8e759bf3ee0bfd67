"""The recorder's one error."""


class RecorderError(Exception):
    """Recording cannot start. The message gives the cause and the remedy."""
