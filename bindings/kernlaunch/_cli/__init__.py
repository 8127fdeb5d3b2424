"""The `kernlaunch` command."""

import argparse

from kernlaunch import __version__
from kernlaunch._cli import doctor, run


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="kernlaunch", description="A precompiled CUDA kernel launcher for JIT compilers."
    )
    parser.add_argument("--version", action="version", version=f"kernlaunch {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in (run, doctor):
        command.register(commands)
    arguments = parser.parse_args()
    status: int = arguments.main(arguments)
    return status
