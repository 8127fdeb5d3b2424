"""Runs kernlaunch's benchmarks, driver probes and GPU tests, and leaves one file of results."""

import argparse
import signal
import sys
import tempfile
import time
from pathlib import Path

import kit_stages
from kit_host import Host, UnfitHost
from kit_results import Results

#: Each stage, in order, and its share of the time in seconds. What one leaves goes to the next.
STAGES = {
    "driver": (kit_stages.driver, 30),
    "bench": (kit_stages.bench, 155),
    "probes": (kit_stages.probes, 50),
    "tests": (kit_stages.tests, 160),
    "faults": (kit_stages.faults, 55),
}
SECONDS = sum(share for _, share in STAGES.values())


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python3 gpu-kit", description=__doc__)
    parser.add_argument("results", type=Path, help="the JSON file to write, which must be new")
    parser.add_argument(
        "--rehearse", action="store_true", help="use the dry-run driver: this is no GPU result"
    )
    parser.add_argument("--only", action="append", choices=STAGES, help="run only such stages")
    parser.add_argument(
        "--seconds",
        type=int,
        default=SECONDS,
        help="for all stages together (default: %(default)s)",
    )
    arguments = parser.parse_args()
    if arguments.seconds < 1:
        parser.error("--seconds must be at least 1")
    return arguments


def run_stages(host: Host, results: Results, names: list[str], seconds: int) -> None:
    deadline = time.monotonic()
    scale = seconds / sum(STAGES[name][1] for name in names)
    for name in names:
        run, share = STAGES[name]
        deadline += share * scale
        if not host.stopped:
            with results.stage(name) as stage:
                run(host, stage, deadline)


def main() -> int:
    arguments = parse_arguments()
    names = [name for name in STAGES if name in (arguments.only or STAGES)]
    try:
        results = Results(arguments.results, names, arguments.rehearse)
    except OSError as error:
        sys.exit(f"gpu-kit: {arguments.results}: {error.strerror}")
    with tempfile.TemporaryDirectory(prefix="gpu-kit-", ignore_cleanup_errors=True) as folder:
        try:
            host = Host(Path(folder), arguments.rehearse)
        except UnfitHost as error:
            results.update(error=str(error))
        else:
            for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
                signal.signal(number, lambda *_: host.stop())
            results.update(host=host.describe())
            run_stages(host, results, names, arguments.seconds)
    return 0 if results.finish() else 1


sys.exit(main())
