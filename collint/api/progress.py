"""How a long check tells its caller where it stands."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with the stage ("parsing" or "analysing"), the steps done and the steps in all."""
