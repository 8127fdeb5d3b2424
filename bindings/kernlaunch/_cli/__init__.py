"""The `kernlaunch` command."""

import argparse
import io
import os
import signal
import sys
from importlib import import_module

from kernlaunch import __version__
from kernlaunch._cli import errors

# Each command's module, which has `add_arguments(parser)` and `main(arguments)`, and its summary.
_COMMANDS = {
    "run": ("run", "run a Python program with kernlaunch on"),
    "doctor": ("doctor", "check that kernels can be launched here"),
    "profile": ("profile", "show where the host time of launches goes"),
    "bench": ("bench", "time launches here, beside stock Triton"),
    "inspect": ("inspection", "print the signature of each kernel in a file"),
    "compile": ("compilation", "compile CUDA C++ with NVRTC"),
    "worker": ("worker", "serve kernlaunch.connect() on standard streams"),
    "fingerprints": ("fingerprints", "compare a Triton's code with kernlaunch's known releases"),
}


def _parser(chosen: str | None) -> argparse.ArgumentParser:
    """Only the chosen command is imported, so that `run` adds little to a program's start."""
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
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (module, summary) in _COMMANDS.items():
        subparser = commands.add_parser(name, help=summary)
        if name == chosen:
            command = import_module(f"{__name__}.{module}")
            command.add_arguments(subparser)
            subparser.set_defaults(main=command.main, parser=subparser)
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
    chosen = next((word for word in sys.argv[1:] if word in _COMMANDS), None)
    try:
        arguments = _parser(chosen).parse_args()
        status: int = arguments.main(arguments)
        if sys.stdout:
            sys.stdout.flush()
        return status
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        return 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except (ImportError, MemoryError, OSError, RuntimeError, ValueError) as error:
        errors.report(f"kernlaunch {chosen}" if chosen else "kernlaunch", error)
        return 1
    finally:
        _discard_unwritable_output()
