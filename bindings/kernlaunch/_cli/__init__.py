"""The `kernlaunch` command."""

import argparse
import io
import os
import signal
import sys

from kernlaunch import __version__
from kernlaunch._cli import (
    bench,
    compilation,
    doctor,
    errors,
    fingerprints,
    inspection,
    profile,
    run,
    worker,
)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="kernlaunch",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        description="A precompiled CUDA kernel launcher for JIT compilers.",
    )
    parser.add_argument("--version", action="version", version=f"kernlaunch {__version__}")
    parser.add_argument(
        "--cmake-dir",
        action="version",
        version=os.path.join(os.path.dirname(os.path.dirname(__file__)), "lib/cmake/kernlaunch"),
        help="print the value of kernlaunch_DIR that finds the C library, and exit",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND", dest="command_name")
    for command in (run, doctor, profile, bench, inspection, compilation, worker, fingerprints):
        command.register(commands)
    return parser


def _discard_unwritable_output() -> None:
    """CPython flushes these streams again at exit, and would report the same failure there."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def main() -> int:
    """Run a command. What its input or its surroundings make it raise is said in one message."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")  # A name may not fit the locale.
    name = "kernlaunch"
    try:
        arguments = _parser().parse_args()
        name = f"kernlaunch {arguments.command_name}"
        status: int = arguments.main(arguments)
        if sys.stdout:
            sys.stdout.flush()
        return status
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except (ImportError, MemoryError, OSError, RuntimeError, ValueError) as error:
        errors.report(name, error)
        return 1
    finally:
        _discard_unwritable_output()
