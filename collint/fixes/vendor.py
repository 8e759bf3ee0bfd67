"""The `vendor` subcommand: copies the runtime shim into a project."""

from __future__ import annotations

import argparse
import importlib.util
import keyword
import os
from itertools import takewhile
from pathlib import Path

from collint.errors import CollintError
from collint.fixes.packages import import_root

_PACKAGE = "collint_runtime"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "directory", type=Path, metavar="DIR", help=f"the folder to put {_PACKAGE}/ in"
    )
    parser.add_argument(
        "--force", action="store_true", help="overwrite files of an earlier copy that differ"
    )


def run(args: argparse.Namespace) -> int:
    target: Path = args.directory if args.directory.name == _PACKAGE else args.directory / _PACKAGE
    try:
        written = _copy(target, force=args.force)
    except OSError as error:
        raise CollintError(f"cannot write {error.filename}: {error.strerror}") from None
    module, root = _dotted_name(Path(os.path.abspath(target)))
    print(f"Copied the runtime shim to {target}." if written else f"{target} is up to date.")
    print("Set this under [tool.collint] in pyproject.toml, or in collint.toml:\n")
    print(f'    runtime-module = "{module}"\n')
    where = "the current folder" if root == Path.cwd() else os.path.relpath(root)
    print(f"That name assumes that {where} is on sys.path when your code runs.")
    return 0


def _copy(target: Path, *, force: bool) -> bool:
    """Write the files that are missing or differ, and say whether there were any."""
    files = {target / name: data for name, data in _shim_files().items()}
    if link := next(filter(Path.is_symlink, [target, *files]), None):
        raise CollintError(f"{link} is a symlink; remove it, or name the folder that it leads to")
    stale = [path for path, data in files.items() if path.exists() and path.read_bytes() != data]
    if stale and not force:
        raise CollintError(
            f"{target} holds other versions of {', '.join(path.name for path in stale)}; "
            "pass --force to overwrite them"
        )
    wanted = [path for path in files if path in stale or not path.exists()]
    target.mkdir(parents=True, exist_ok=True)
    for path in wanted:
        path.write_bytes(files[path])
    return bool(wanted)


def _shim_files() -> dict[str, bytes]:
    """The shim without its `trace` package, which no fix calls. Importing it would need torch."""
    from importlib import metadata

    # A copy in the working directory can hide the installed package from the import system.
    folder = Path(__file__).parents[2] / _PACKAGE
    if not folder.is_dir():
        spec = importlib.util.find_spec(_PACKAGE)
        if spec is None or spec.origin is None:
            raise CollintError(f"{_PACKAGE} is missing from this installation of collint")
        folder = Path(spec.origin).parent
    paths = sorted([*folder.glob("*.py"), *folder.glob("py.typed")])
    files = {path.name: path.read_bytes() for path in paths}
    for distribution in metadata.distributions(name="torch-collint"):
        if licence := distribution.read_text("licenses/LICENSE"):
            files["LICENSE"] = licence.encode()
    return files


def _dotted_name(package: Path) -> tuple[str, Path]:
    """The package's import name, and the folder that the name is relative to."""
    parts = package.relative_to(import_root(package.parent)).parts
    names = list(takewhile(lambda p: p.isidentifier() and not keyword.iskeyword(p), parts[::-1]))
    return ".".join(reversed(names)), package.parents[len(names) - 1]
