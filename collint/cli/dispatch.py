"""Finds the subcommand, imports only that one, and turns failures into an exit status."""

from __future__ import annotations

import argparse
import errno
import gc
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

from collint.api.text import did_you_mean
from collint.cli.console import complain
from collint.errors import CollintError
from collint.version import __version__

# Each module has `add_arguments(parser)` and `run(args)`, which returns the exit status.
_COMMANDS = {
    "check": ("collint.cli.check", "report the places where ranks can hang"),
    "fix": ("collint.cli.fix", "show repairs as a diff, or apply them"),
    "verify": ("collint.verify.command", "run a script and show where its ranks part ways"),
    "diagnose": ("collint.cli.diagnose", "find in a hung job's dumps where its ranks parted"),
    "inspect": ("collint.cli.inspect", "list the models, collectives and rank sources recognised"),
    "explain": ("collint.cli.explain", "describe a rule, or list them all"),
    "vendor": ("collint.fixes.vendor", "copy the runtime shim into a project"),
    "server": ("collint.lsp.command", "run the language server on standard input and output"),
    "clean": ("collint.cli.clean", "empty the cache"),
}
# These keep nearly all that they allocate until they exit, so collecting garbage is wasted time.
_SHORT_LIVED = ("check", "inspect", "explain")
_TRACEBACK = "COLLINT_TRACEBACK"
_OUT_OF_MEMORY = (
    "out of memory or threads; raise the limit (ulimit -v, ulimit -u or the container's), "
    "or give collint fewer files"
)
_FAILED, _INTERRUPTED, _PIPE_CLOSED = 2, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line. Without `argv` this is taken to be all that the process does."""
    words = list(sys.argv[1:] if argv is None else argv)
    owns_process = argv is None and bool(words) and words[0] in _SHORT_LIVED
    if owns_process:
        gc.disable()
    if sys.stderr is None:  # Closed by the caller, who wants no complaints.
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    try:
        if sys.stdout is None:
            raise CollintError("standard output is closed; redirect it to /dev/null instead")
        status = _dispatch(words)
        sys.stdout.flush()
        return status
    except CollintError as error:
        complain("error", str(error))
        return _FAILED
    except KeyboardInterrupt:
        if argv is None:
            # An orderly exit would end the thread that is inside LibCST's parser, which aborts.
            with suppress(OSError):
                sys.stdout.flush()
            os._exit(_INTERRUPTED)
        return _INTERRUPTED
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except Exception as error:
        if _is_out_of_memory(error):
            complain("error", _OUT_OF_MEMORY)
        else:
            _report_fault(error)
        return _FAILED
    finally:
        if owns_process:
            gc.freeze()  # The interpreter collects on exit even when the collector is off.


def _dispatch(words: list[str]) -> int:
    if not words or words[0] not in _COMMANDS:
        return _without_command(words)
    location, summary = _COMMANDS[words[0]]
    command = import_module(location)
    parser = argparse.ArgumentParser(
        prog=f"collint {words[0]}",
        description=f"{summary[0].upper()}{summary[1:]}.",
        allow_abbrev=False,
    )
    command.add_arguments(parser)
    # Paths may stand between options, but whatever follows a script belongs to that script.
    mixed = words[0] != "verify" and "--" not in words
    parse = parser.parse_intermixed_args if mixed else parser.parse_args
    status: int = command.run(parse(words[1:]))
    return status


def _without_command(words: list[str]) -> int:
    listing = "\n".join(f"  {name:9}{summary}" for name, (_, summary) in _COMMANDS.items())
    parser = argparse.ArgumentParser(
        prog="collint",
        usage="collint [--version] COMMAND ...",
        description=f"Find and fix distributed-training hangs.\n\ncommands:\n{listing}",
        epilog="`collint COMMAND --help` describes a command.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"collint {__version__}")
    if not words:
        parser.print_help(sys.stderr)
        return _FAILED
    if words[0].startswith("-"):
        parser.parse_known_args(words[:1])
        raise CollintError(f"{words[0]} must follow a command, as in `collint check {words[0]}`")
    if os.path.exists(words[0]):
        hint = f"; did you mean `collint check {words[0]}`?"
    else:
        hint = did_you_mean(words[0], _COMMANDS) or f"; the commands are {', '.join(_COMMANDS)}"
    raise CollintError(f"unknown command {words[0]!r}{hint}")


def _is_out_of_memory(error: Exception) -> bool:
    """A limit shows in whichever allocation meets it: an object, a stack or a shared library."""
    return (
        isinstance(error, MemoryError)
        or (isinstance(error, OSError) and error.errno == errno.ENOMEM)
        or (isinstance(error, RuntimeError) and "can't start new thread" in str(error))
        or (isinstance(error, ImportError) and "failed to map segment" in str(error))
    )


def _report_fault(error: Exception) -> None:
    if os.environ.get(_TRACEBACK):
        import traceback

        traceback.print_exception(error)
    complain("internal error", f"{type(error).__name__}: {error}"[:300])
    if not os.environ.get(_TRACEBACK):
        complain("note", f"this is a bug in collint; set {_TRACEBACK}=1 to get a traceback for it")
