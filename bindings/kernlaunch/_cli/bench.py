"""`kernlaunch bench`: this machine's host time per launch, beside stock Triton's."""

import argparse
import json
import signal
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from kernlaunch import _outputs
from kernlaunch._bench import output, runner


def _rounds(text: str) -> int:
    if int(text) < 2:
        raise argparse.ArgumentTypeError("a spread needs at least 2 rounds")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("only", nargs="*", help="time the calls whose names contain one of these")
    parser.add_argument("--dry-run", action="store_true", help="use a driver that returns at once")
    parser.add_argument("--rounds", type=_rounds, default=21, help="default: 21")
    parser.add_argument("--json", type=Path, metavar="FILE", help="save every figure")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="save a chart, as SVG")


def main(arguments: argparse.Namespace) -> int:
    if missing := [name for name in ("torch", "triton") if not find_spec(name)]:
        raise runner.BenchError(f"it needs {' and '.join(missing)}")
    if arguments.json:
        start = rb'^\s*\{\s*"format":\s*"%b"' % runner.FORMAT.encode()
        _outputs.check(arguments.json, "a benchmark's figures", start)
    if arguments.chart:
        _outputs.check(arguments.chart, "a benchmark's chart", rb"Host time per launch")

    # A run that is stopped, by a time limit for instance, still saves what it has measured.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    results: dict[str, Any] = {}
    printed = explained = 0
    try:
        steps = runner.beside_stock(arguments.only, arguments.rounds, arguments.dry_run)
        for results in steps:
            text = output.as_text(results) + "\n"
            print(text[printed:], end="", flush=True)
            for name, error in list(results["errors"].items())[explained:]:
                print(f"kernlaunch bench: {name}: {error}", file=sys.stderr)
            printed, explained = len(text), len(results["errors"])
    finally:
        if results.get("rows") and arguments.json:
            _outputs.save(arguments.json, json.dumps(results, indent=1))
        if results.get("rows") and arguments.chart:
            _outputs.save(arguments.chart, output.as_chart(results))
    return 1 if results["errors"] else 0
