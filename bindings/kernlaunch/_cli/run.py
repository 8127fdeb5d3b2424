"""`kernlaunch run`: run a Python program with kernlaunch on."""

import argparse
import os
import sys
import tempfile
from collections import Counter
from functools import partial
from typing import Any

from kernlaunch import dryrun
from kernlaunch._cli import program


def register(commands: Any) -> None:
    parser, dry_run = program.add_command(
        commands, "run", "run a Python program with kernlaunch on"
    )
    dry_run.add_argument("--trace", metavar="FILE", help="save what was launched, as JSON lines")
    parser.set_defaults(main=partial(main, parser))


def main(parser: argparse.ArgumentParser, arguments: argparse.Namespace) -> int:
    command = program.command_line(parser, arguments)
    if not arguments.dry_run:
        os.execve(sys.executable, command, program.environment(parser, arguments))

    if arguments.trace and not _may_overwrite(arguments.trace):
        parser.error(f"--trace: {arguments.trace} exists and is not a trace, so it was left alone")
    with tempfile.NamedTemporaryFile(prefix="kernlaunch-", suffix=".jsonl") as scratch:
        trace = arguments.trace or scratch.name
        status = program.run(command, program.environment(parser, arguments, trace))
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
