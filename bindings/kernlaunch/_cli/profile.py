"""`kernlaunch profile`: where a program's host time per launch goes."""

import argparse
import sys
from contextlib import suppress
from typing import NamedTuple

from kernlaunch import _outputs, dryrun
from kernlaunch._cli import errors, program
from kernlaunch._profile.recording import FOLDER_VARIABLE, Recording
from kernlaunch._profile.report import Report


class _Output(NamedTuple):
    summary: str
    kind: str
    #: What tells an earlier one from a file of the user's.
    start: bytes


_OUTPUTS = {
    "json": _Output(
        "save the figures", "a profile", rb'(?s)^\s*\{.*"format":\s*"kernlaunch-profile"'
    ),
    "timeline": _Output(
        "save each call, for Perfetto",
        "a timeline",
        # The metadata may come after the events.
        rb'(?s)^\s*\{.*("format":\s*"kernlaunch-timeline"|"args":\s*\{\s*"callbacks_ns")',
    ),
    "html": _Output(
        "save a page with the table and latency histograms",
        "a profile's page",
        rb'(?s)^<!doctype html>.*<meta name="kernlaunch-profile-version"',
    ),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    program.add_arguments(parser)
    parser.add_argument(
        "--compare",
        action="store_true",
        help="run it again under stock Triton, and show the saving",
    )
    for name, output in _OUTPUTS.items():
        parser.add_argument(f"--{name}", metavar="FILE", help=output.summary)


def _check(name: str, path: str) -> None:
    if path.endswith(".py"):
        raise OSError(f"{path} is not a file that a profile can be saved as")
    _outputs.check(path, _OUTPUTS[name].kind, _OUTPUTS[name].start)


def _save(report: Report, outputs: dict[str, str]) -> bool:
    """Save as many of the outputs as can be, and return whether that was all of them."""
    saved_all = True
    for name, path in outputs.items():
        try:
            _check(name, path)  # The program, or another output, may have taken the name since.
            getattr(report, f"save_{name}")(path)
        except BrokenPipeError:
            continue
        except OSError as error:
            errors.report(f"kernlaunch profile: --{name}", error)
            saved_all = False
    return saved_all


def main(arguments: argparse.Namespace) -> int:
    command, variables = program.command_line(arguments), program.environment(arguments)
    outputs = {name: path for name in _OUTPUTS if (path := getattr(arguments, name))}
    for name, path in outputs.items():
        try:
            _check(name, path)  # Found out now, and not after the program has run.
        except OSError as error:
            arguments.parser.error(f"--{name}: {errors.describe(error)}")

    def record(**extra: str) -> tuple[int, Report]:
        recording = Recording()
        status = program.run(command, {**variables, FOLDER_VARIABLE: recording.path, **extra})
        return status, recording.finish(arguments.dry_run or dryrun.is_loaded())

    status, report = record()
    remarks = []
    if arguments.compare and status == 0:
        status, stock = record(KERNLAUNCH_PROFILE_STOCK="1")
        report.compare_with(stock)
        if status:
            remarks.append("kernlaunch profile: the program failed under stock Triton.")
    # A mistyped script must not replace a good profile with an empty one.
    if outputs and not report.kernels and (status or report.incomplete):
        remarks.append("kernlaunch profile: nothing was recorded, so nothing was saved.")
        status = status or 1
    elif not _save(report, outputs):
        status = status or 1
    with suppress(BrokenPipeError):  # The status stays the program's.
        print(report, *remarks, sep="\n", file=sys.stderr)
    return status
