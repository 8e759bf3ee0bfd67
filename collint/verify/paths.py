"""How reports name files."""

import re
from pathlib import Path


def shown_path(path: str) -> str:
    """Relative to the working directory where the file lies below it, and with "/"."""
    full, here = Path(path), Path.cwd()
    return (full.relative_to(here) if full.is_relative_to(here) else full).as_posix()


def installed_path(path: str) -> str:
    """Without the folder that packages are installed in, if the file lies in one."""
    return re.sub(r".*[/\\](?:site|dist)-packages[/\\]", "", path)
