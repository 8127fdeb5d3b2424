"""Starts the workers, and has them take turns."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from kernlaunch import _children, dryrun

VERSION = 1


_FIRST_LAUNCH = """
import time, torch
from kernlaunch._bench.cases import plain
case = plain(5)
start = time.perf_counter()
exec(case.statement, case.names)
print(time.perf_counter() - start)
"""


class BenchError(RuntimeError):
    pass


def environment(switch_on: bool, dry_run: bool, **extra: str) -> dict[str, str]:
    base = {"TRITON_DEFAULT_FP_FUSION": "1", **os.environ, "KERNLAUNCH": "0", **extra}
    if switch_on:
        _children.include(base)
    return dryrun.environment(base=base) if dry_run else base


class Worker:
    def __init__(
        self,
        variables: Mapping[str, str],
        cases: str = "kernlaunch._bench.cases",
        python: str = sys.executable,
    ) -> None:
        command = [python, "-m", "kernlaunch._bench.worker", cases]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(command, env=variables, stdin=pipe, stdout=pipe, text=True)

    def ask(self, *request: str) -> Any:
        assert self._process.stdin
        assert self._process.stdout
        print(json.dumps(request), file=self._process.stdin, flush=True)
        reply = json.loads(self._process.stdout.readline() or '{"error": "its process ended"}')
        if "error" in reply:
            raise BenchError(reply["error"])
        return reply["value"]

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()


def with_progress(names: Sequence[str]) -> Iterator[str]:
    for done, name in enumerate(names):
        if sys.stderr.isatty():
            bar = ("#" * (30 * done // len(names))).ljust(30, ".")
            print(
                f"\r\033[K[{bar}] {done}/{len(names)} {name}", end="", file=sys.stderr, flush=True
            )
        yield name
    if sys.stderr.isatty():
        print("\r\033[K", end="", file=sys.stderr)


def _take_turns(rounds: int, *requests: tuple[Worker, tuple[str, ...]]) -> list[tuple[Any, ...]]:
    results = [[worker.ask(*request) for worker, request in requests] for _ in range(rounds)]
    return list(zip(*results, strict=True))


def compare(theirs: tuple[Worker, str], ours: tuple[Worker, str], rounds: int) -> dict[str, Any]:
    """Time two cases in turn. Times are medians in ns, and the ratio has its quartiles."""
    timed = [(worker, ("time_case", name)) for worker, name in (theirs, ours)]
    *sides, floors = _take_turns(rounds, *timed, (ours[0], ("time_floor",)))
    floor = statistics.median(floors)
    row: dict[str, Any] = {"floor": floor * 1e9, "target": sides[0][0]["target"]}
    overheads = []
    for label, side in zip(("theirs", "ours"), sides, strict=True):
        # On a real driver, noise in the floor can exceed what is left above it.
        overheads.append([max(r["total"] - r["callbacks"] - floor, 1e-9) for r in side])
        total = statistics.median(r["total"] for r in side)
        row[label] = {"total": total * 1e9, "overhead": statistics.median(overheads[-1]) * 1e9}
    ratios = (a / b for a, b in zip(*overheads, strict=True))
    return {**row, "ratio": statistics.quantiles(ratios, method="inclusive")}


def header(dry_run: bool) -> dict[str, Any]:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # Every side gets the same core.
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = next((line.split(":")[1].strip() for line in lines if line.startswith("model name")), "")
    return {"format": "kernlaunch-bench", "version": VERSION, "dry_run": dry_run, "cpu": cpu}


def _start_up(switch_on: bool, dry_run: bool) -> dict[str, float]:
    def run(code: str) -> tuple[float, bytes]:
        with tempfile.TemporaryDirectory() as cache:
            variables = environment(switch_on, dry_run, TRITON_CACHE_DIR=cache)
            start = time.perf_counter()
            printed = subprocess.check_output([sys.executable, "-c", code], env=variables)
            return time.perf_counter() - start, printed

    return {
        "Starting Python": min(run("pass")[0] for _ in range(9)),
        "Starting Python and importing Triton": min(run("import triton")[0] for _ in range(5)),
        "First launch, with an empty cache": float(run(_FIRST_LAUNCH)[1]),
    }


def beside_stock(only: Sequence[str], rounds: int, dry_run: bool) -> dict[str, Any]:
    results = header(dry_run or dryrun.is_loaded())
    with ExitStack() as stack:
        cache = stack.enter_context(tempfile.TemporaryDirectory())
        stock, ours = (
            stack.enter_context(Worker(environment(on, dry_run, TRITON_CACHE_DIR=cache)))
            for on in (False, True)
        )
        try:
            about = ours.ask("describe")
        except BenchError as error:
            raise BenchError(f"{error}. Without a GPU, add --dry-run") from None
        names = [name for name in about.pop("cases") if not only or any(p in name for p in only)]
        if not names:
            raise BenchError(f"no call's name contains {' or '.join(only)}")
        results |= about | {"rows": []}
        for name in with_progress(names):
            results["rows"].append({"call": name, **compare((stock, name), (ours, name), rounds)})
        if not results["dry_run"] or os.environ.get("REHEARSE_GPU_TESTS"):
            costs = [ours.ask("time_driver") for _ in range(rounds)]
            results["driver"] = {k: statistics.median(c[k] for c in costs) * 1e9 for k in costs[0]}
        if only:
            return results
        built = _take_turns(9, *((worker, ("time_new_launcher",)) for worker in (stock, ours)))
    once = [_start_up(on, dry_run) for on in (False, True)]
    for side, times in zip(once, built, strict=True):
        side["A launcher for a new signature"] = statistics.median(times)
    results["once"] = {name: [side[name] * 1e9 for side in once] for name in once[0]}
    return results
