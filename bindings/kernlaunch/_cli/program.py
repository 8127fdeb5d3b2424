"""The Python program that `run` and `profile` start, and the dry run that they may start it in."""

import argparse
import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from typing import Any

from kernlaunch import _children, dryrun

_RESTARTED = "KERNLAUNCH_DRY_RUN_RESTARTED"


def _fault(text: str) -> dryrun.Fault:
    match = re.fullmatch(r"(\w+)=(\d+)(?:@(\d+))?", text)
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not FUNCTION=CODE or FUNCTION=CODE@SKIP")
    return dryrun.Fault(match[1], int(match[2]), int(match[3] or 0))


def add_dry_run_options(parser: argparse.ArgumentParser) -> Any:
    """Add --dry-run and the options that go with it, and return their group."""
    group = parser.add_argument_group("dry run")
    group.add_argument(
        "--dry-run", action="store_true", help="need no GPU: check launches, and run no kernel"
    )
    group.add_argument(
        "--arch", choices=[f"sm_{arch}" for arch in dryrun.ARCHITECTURES], help="default: sm_90"
    )
    group.add_argument("--devices", type=int, metavar="N", help="default: 1")
    group.add_argument(
        "--fail",
        type=_fault,
        action="append",
        metavar="FUNCTION=CODE[@SKIP]",
        help="make one driver call fail, after SKIP calls have succeeded",
    )
    group.add_argument(
        "--max-launches",
        type=int,
        metavar="N",
        help=f"stop a process after N launches, or never if 0; default: {dryrun.MAX_LAUNCHES}",
    )
    return group


def _check_dry_run_options(arguments: argparse.Namespace) -> None:
    for option in ("trace", "arch", "devices", "fail", "max_launches"):
        if not arguments.dry_run and getattr(arguments, option, None) is not None:
            arguments.parser.error(f"--{option.replace('_', '-')} needs --dry-run")


def _dry_run_environment(
    arguments: argparse.Namespace, base: dict[str, str], trace: str | None = None
) -> dict[str, str]:
    limit = arguments.max_launches
    try:
        return dryrun.environment(
            trace=trace,
            arch=int((arguments.arch or "sm_90").removeprefix("sm_")),
            devices=1 if arguments.devices is None else arguments.devices,
            faults=arguments.fail or (),
            max_launches=dryrun.MAX_LAUNCHES if limit is None else limit,
            base=base,
        )
    except (OSError, ValueError) as error:
        parser: argparse.ArgumentParser = arguments.parser
        parser.error(str(error))


def restart_if_dry_run(arguments: argparse.Namespace) -> None:
    """For a command that uses CUDA itself: with --dry-run, start it again on the dry-run driver."""
    _check_dry_run_options(arguments)
    if arguments.dry_run and not os.environ.pop(_RESTARTED, None):
        variables = _dry_run_environment(arguments, {**os.environ, _RESTARTED: "1"})
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], variables)


def add_arguments(parser: argparse.ArgumentParser) -> Any:
    """Add the program and the dry-run options, and return the group of those options."""
    parser.usage = "%(prog)s [options] (SCRIPT | -m MODULE) [ARGUMENT ...]"
    parser.allow_abbrev = False
    parser.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="run a module")
    parser.add_argument("script", nargs=argparse.REMAINDER, help="the script and its arguments")
    return add_dry_run_options(parser)


def command_line(arguments: argparse.Namespace) -> list[str]:
    if arguments.module:
        program = ["-m", *arguments.module, *arguments.script]
    else:
        program = arguments.script[1:] if arguments.script[:1] == ["--"] else arguments.script
    if not program:
        arguments.parser.error("give a script, or -m and a module")
    _check_dry_run_options(arguments)
    return [sys.executable, *program]


def environment(arguments: argparse.Namespace, trace: str | None = None) -> dict[str, str]:
    base = dict(os.environ)
    _children.include(base)
    return _dry_run_environment(arguments, base, trace) if arguments.dry_run else base


def run(command: list[str], variables: dict[str, str]) -> int:
    """Return the program's exit status. We outlast a signal, to report on what it did till then."""
    process = subprocess.Popen(command, env=variables)
    # A terminal sends Ctrl-C to the program too. Anything else sends it to us alone.
    in_foreground = False
    with suppress(OSError), open("/dev/tty", "rb") as terminal:
        in_foreground = os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: process.send_signal(number))
    if in_foreground:
        signal.signal(signal.SIGINT, lambda *_: None)
    status = process.wait()
    return status if status >= 0 else 128 - status
