"""`kernlaunch run`: run a Python program with kernlaunch on."""

import argparse
import os
import re
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from functools import partial
from typing import Any

from kernlaunch import _children, dryrun


def _fault(text: str) -> dryrun.Fault:
    match = re.fullmatch(r"(\w+)=(\d+)(?:@(\d+))?", text)
    if not match:
        raise argparse.ArgumentTypeError(f"{text!r} is not FUNCTION=CODE or FUNCTION=CODE@SKIP")
    return dryrun.Fault(match[1], int(match[2]), int(match[3] or 0))


def register(commands: Any) -> None:
    parser = commands.add_parser(
        "run",
        help="run a Python program with kernlaunch on",
        usage="kernlaunch run [options] (SCRIPT | -m MODULE) [ARGUMENT ...]",
        allow_abbrev=False,
    )
    parser.add_argument("-m", dest="module", nargs=argparse.REMAINDER, help="run a module")
    parser.add_argument("script", nargs=argparse.REMAINDER, help="the script and its arguments")
    group = parser.add_argument_group("dry run")
    group.add_argument(
        "--dry-run", action="store_true", help="need no GPU: record launches, and run no kernel"
    )
    group.add_argument("--trace", metavar="FILE", help="save what was launched, as JSON lines")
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
    parser.set_defaults(main=partial(main, parser))


def main(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> int:
    if arguments.module:
        program = ["-m", *arguments.module, *arguments.script]
    else:
        program = arguments.script[arguments.script[:1] == ["--"] :]
    if not program:
        parser.error("give a script, or -m and a module")
    command = [sys.executable, *program]
    environment = dict(os.environ)
    _children.include(environment)

    if not arguments.dry_run:
        for option in ("trace", "arch", "devices", "fail"):
            if getattr(arguments, option) is not None:
                parser.error(f"--{option} needs --dry-run")
        os.execve(sys.executable, command, environment)

    if arguments.trace and not _may_overwrite(arguments.trace):
        parser.error(f"--trace: {arguments.trace} exists and is not a trace, so it was left alone")
    with tempfile.NamedTemporaryFile(prefix="kernlaunch-", suffix=".jsonl") as scratch:
        trace = arguments.trace or scratch.name
        try:
            environment = dryrun.environment(
                trace=trace,
                arch=int((arguments.arch or "sm_90").removeprefix("sm_")),
                devices=1 if arguments.devices is None else arguments.devices,
                faults=arguments.fail or (),
                base=environment,
            )
        except (OSError, ValueError) as error:
            parser.error(str(error))
        status = _wait(subprocess.Popen(command, env=environment))
        print(_report(trace), file=sys.stderr)
    return status


def _may_overwrite(path: str) -> bool:
    """A mistyped `--trace script.py` must not destroy the script."""
    if not os.path.isfile(path):
        return not os.path.exists(path)
    try:
        next(dryrun.read_trace(path), None)
    except (OSError, ValueError):
        return os.path.getsize(path) == 0
    return True


def _wait(process: subprocess.Popen[bytes]) -> int:
    # Ctrl-C reaches the program from the terminal. We stay, to report what it launched.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda number, _: process.send_signal(number))
    status = process.wait()
    return status if status >= 0 else 128 - status


def _report(trace: str) -> str:
    launches: Counter[str] = Counter()
    others: Counter[str] = Counter()
    last: dict[str, dict[str, Any]] = {}
    for event in dryrun.read_trace(trace):
        if event["event"] == "launch":
            launches[event["kernel"]] += 1
            last[event["kernel"]] = event
        else:
            others[event["event"]] += 1

    lines = ["kernlaunch dry run: no kernel was run, so results on the device mean nothing."]
    if launches:
        lines.append(f"{'launches':>9}  {'last grid':<18}{'threads':>7}{'shared':>8}  kernel")
    for kernel, count in launches.most_common():
        event = last[kernel]
        grid = " x ".join(map(str, event["grid"]))
        threads = event["block"][0] * event["block"][1] * event["block"][2]
        lines.append(f"{count:>9}  {grid:<18}{threads:>7}{event['shared']:>8}  {kernel}")
    lines.append(
        f"Launches: {launches.total()} of compiled kernels, {others['library_launch']} from "
        f"libraries such as torch, {others['graph_launch']} of graphs."
    )
    return "\n".join(lines)
