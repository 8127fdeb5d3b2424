"""`kernlaunch bench`: this machine's host time per launch, beside stock Triton's."""

import argparse
import json
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any


def _rounds(text: str) -> int:
    if int(text) < 2:
        raise argparse.ArgumentTypeError("a spread needs at least 2 rounds")
    return int(text)


def register(commands: Any) -> None:
    parser = commands.add_parser("bench", help="time launches here, beside stock Triton")
    parser.add_argument("only", nargs="*", help="time the calls whose names contain one of these")
    parser.add_argument("--dry-run", action="store_true", help="use a driver that returns at once")
    parser.add_argument("--rounds", type=_rounds, default=21, help="default: 21")
    parser.add_argument("--json", type=Path, metavar="FILE", help="save every figure")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="save a chart, as SVG")
    parser.set_defaults(main=main)


def main(arguments: argparse.Namespace) -> int:
    from kernlaunch._bench import output, runner

    try:
        if missing := [name for name in ("torch", "triton") if not find_spec(name)]:
            raise runner.BenchError(f"it needs {' and '.join(missing)}")
        results = runner.beside_stock(arguments.only, arguments.rounds, arguments.dry_run)
        print(output.as_text(results))
        if arguments.json:
            arguments.json.write_text(json.dumps(results, indent=1))
        if arguments.chart:
            arguments.chart.write_text(output.as_chart(results), encoding="utf-8")
    except (runner.BenchError, OSError) as error:
        print(f"kernlaunch bench: {error}", file=sys.stderr)
        return 1
    return 0
