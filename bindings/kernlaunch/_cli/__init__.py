"""The `kernlaunch` command."""

import argparse
import os

from kernlaunch import __version__
from kernlaunch._cli import bench, compilation, doctor, inspection, profile, run, worker


def main() -> int:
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
    for command in (run, doctor, profile, bench, inspection, compilation, worker):
        command.register(commands)
    arguments = parser.parse_args()
    status: int = arguments.main(arguments)
    return status
