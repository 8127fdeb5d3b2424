"""`kernlaunch run`: run a Python program with kernlaunch on."""

import argparse
import ctypes
import json
import mmap
import os
import sys
import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from kernlaunch import _outputs, dryrun
from kernlaunch._cli import program

# Of a trace that is not saved. The program itself may want to read what it has just launched.
_KEPT_BYTES = 16 << 20
# The driver's own exit statuses.
_TRACE_LOST = 74
_STOPPED = 75


def add_arguments(parser: argparse.ArgumentParser) -> None:
    dry_run = program.add_arguments(parser)
    dry_run.add_argument("--trace", metavar="FILE", help="save what was launched, as JSON lines")


class _Summary:
    def __init__(self) -> None:
        self.events: Counter[str] = Counter()
        self.launches: Counter[str] = Counter()
        self.last: dict[str, dict[str, Any]] = {}
        self.stop_reason = ""
        self.is_whole = True

    def add(self, line: bytes) -> None:
        try:
            event = json.loads(line)
        except ValueError:  # Half a line was written, and then the disk was full.
            self.is_whole = False
            return
        self.events[event["event"]] += 1
        if event["event"] == "launch":
            self.launches[event["kernel"]] += 1
            self.last[event["kernel"]] = event
        elif event["event"] == "stopped":
            self.stop_reason = event["reason"]

    def __str__(self) -> str:
        lines = ["kernlaunch dry run: no kernel was run, so results on the device mean nothing."]
        if self.launches:
            lines.append(f"{'launches':>9}  {'last grid':<18}{'threads':>7}{'shared':>8}  kernel")
        for kernel, count in self.launches.most_common():
            event = self.last[kernel]
            grid = " x ".join(map(str, event["grid"]))
            threads = event["block"][0] * event["block"][1] * event["block"][2]
            lines.append(f"{count:>9}  {grid:<18}{threads:>7}{event['shared']:>8}  {kernel}")
        lines.append(
            f"Launches: {self.launches.total()} of compiled kernels, "
            f"{self.events['library_launch']} from libraries such as torch, "
            f"{self.events['graph_launch']} of graphs."
        )
        if self.stop_reason:
            lines.append(f"The program was {self.stop_reason}")
        return "\n".join(lines)


def _follow(trace: str, ended: threading.Event, *, is_saved: bool) -> _Summary:
    """Read the trace as it grows. One that is not saved gives back its older pages."""
    summary, line, given_back = _Summary(), b"", 0
    with open(trace, "rb" if is_saved else "r+b") as file:
        file.readline()
        while True:
            was_over = ended.is_set()
            while (line := line + file.readline()).endswith(b"\n"):
                summary.add(line)
                line = b""
                if not is_saved and file.tell() - given_back >= 2 * _KEPT_BYTES:
                    with mmap.mmap(file.fileno(), _KEPT_BYTES, offset=given_back) as pages:
                        pages.madvise(mmap.MADV_REMOVE)
                    given_back += _KEPT_BYTES
            if was_over:
                summary.is_whole &= not line
                return summary
            ended.wait(0.1)


@contextmanager
def _file_in_memory() -> Iterator[str]:
    # Python builds made for old systems have no os.memfd_create.
    with open(ctypes.CDLL(None).memfd_create(b"kernlaunch-trace", 0), "rb") as file:
        yield f"{os.path.realpath('/proc/self')}/fd/{file.fileno()}"


def main(arguments: argparse.Namespace) -> int:
    command = program.command_line(arguments)
    if not arguments.dry_run:
        os.execve(sys.executable, command, program.environment(arguments))

    is_saved = arguments.trace is not None
    if is_saved:
        try:
            _outputs.check(arguments.trace, "a trace", dryrun.TRACE_START)
        except OSError as error:
            arguments.parser.error(f"--trace: {error}")
    with _outputs.aside(arguments.trace) if is_saved else _file_in_memory() as trace:
        variables = program.environment(arguments, trace)
        ended = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            following = pool.submit(_follow, trace, ended, is_saved=is_saved)
            try:
                status = program.run(command, variables)
            finally:
                ended.set()
        summary = following.result()
        print(summary, file=sys.stderr)
        if not summary.is_whole:
            status = status or _TRACE_LOST
        # A program that failed before it used CUDA, as a mistyped one does, has nothing to show.
        if is_saved and (
            not summary.is_whole or status == _TRACE_LOST or (status and not summary.events)
        ):
            os.unlink(trace)
            print(f"No trace was saved, and {arguments.trace} was left alone.", file=sys.stderr)
    return status or (_STOPPED if summary.stop_reason else 0)
