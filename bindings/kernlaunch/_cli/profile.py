"""`kernlaunch profile`: where a program's host time per launch goes."""

import argparse
import os
import sys
from functools import partial
from typing import Any

from kernlaunch import dryrun
from kernlaunch._cli import program

_OUTPUTS = {
    "json": "save the figures",
    "timeline": "save each call, for Perfetto",
    "html": "save a page with the table and latency histograms",
}


def register(commands: Any) -> None:
    parser, _ = program.add_command(
        commands, "profile", "show where the host time of launches goes"
    )
    parser.add_argument(
        "--compare",
        action="store_true",
        help="run it again under stock Triton, and show the saving",
    )
    for name, summary in _OUTPUTS.items():
        parser.add_argument(f"--{name}", metavar="FILE", help=summary)
    parser.set_defaults(main=partial(main, parser))


def main(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> int:
    from kernlaunch._profile import FOLDER_VARIABLE, Recording

    command, variables = (
        program.command_line(parser, arguments),
        program.environment(parser, arguments),
    )
    outputs = {name: path for name in _OUTPUTS if (path := getattr(arguments, name))}
    for name, path in outputs.items():
        # Found out now, and not after the program has run.
        folder = os.path.dirname(os.path.abspath(path))
        if path.endswith(".py") or os.path.isdir(path) or not os.access(folder, os.W_OK):
            parser.error(f"--{name}: {path} is not a file that a profile can be saved as")

    def record(**extra: str) -> tuple[int, Any]:
        recording = Recording()
        status = program.run(command, {**variables, FOLDER_VARIABLE: recording.path, **extra})
        return status, recording.finish(arguments.dry_run or dryrun.is_loaded())

    status, report = record()
    if arguments.compare and status == 0:
        status, stock = record(KERNLAUNCH_PROFILE_STOCK="1")
        report.compare_with(stock)
        if status:
            print("kernlaunch profile: the program failed under stock Triton.", file=sys.stderr)
    print(report, file=sys.stderr)
    for name, path in outputs.items():
        getattr(report, f"save_{name}")(path)
    return status
