"""Starts the workers, and has them take turns."""

import json
import os
import select
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from kernlaunch import _children, dryrun

FORMAT = "kernlaunch-bench"
VERSION = 3

CASES = "kernlaunch._bench.cases"
#: Seconds after which a case is taken to have hung. Importing torch from a cold disk gets more.
CASE_LIMIT = 60
START_LIMIT = 300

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
    """A process that times cases. A failure may have ruined CUDA, so a new one takes over."""

    def __init__(
        self,
        variables: Mapping[str, str],
        cases: str = CASES,
        python: str = sys.executable,
        limit: float = START_LIMIT,
    ) -> None:
        self._command = [python, "-m", "kernlaunch._bench.worker", cases]
        self._variables = variables
        self._limit = limit
        self._process: subprocess.Popen[bytes] | None = None

    def ask(self, *request: str) -> Any:
        limit = self._limit if self._process else START_LIMIT
        self._process = process = self._process or subprocess.Popen(
            self._command,
            bufsize=0,
            env=self._variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert process.stdin
        assert process.stdout
        with suppress(BrokenPipeError):
            process.stdin.write(json.dumps(request).encode() + b"\n")
        if not select.select([process.stdout], [], [], limit)[0]:
            reply = {"error": f"no answer in {limit} s"}
        elif line := process.stdout.readline():
            reply = json.loads(line)
        else:
            reply = {"error": f"its process ended with status {process.wait()}"}
        if "error" in reply:
            self._stop()
            raise BenchError(reply["error"])
        return reply["value"]

    def _stop(self) -> None:
        if self._process:
            with self._process:
                self._process.kill()
        self._process = None

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if self._process and not error:
            with suppress(subprocess.TimeoutExpired):
                self._process.communicate(timeout=self._limit)
        self._stop()


def _alternate(rounds: int, *requests: tuple[Worker, tuple[str, ...]]) -> list[tuple[Any, ...]]:
    results = [[worker.ask(*request) for worker, request in requests] for _ in range(rounds)]
    return list(zip(*results, strict=True))


def compare(
    theirs: tuple[Worker, str] | None, ours: tuple[Worker, str], rounds: int, dry_run: bool = True
) -> dict[str, Any]:
    """Time two cases in turn, or ours alone. Times are medians in ns, with the ratio's quartiles.

    A real driver's launch varies by more than ours adds to it, so there the ratio is of totals. In
    a dry run it is of overheads: totals less the bare driver call and the user's callbacks.
    """
    cases = {label: case for label, case in (("theirs", theirs), ("ours", ours)) if case}
    timed = [(worker, ("time_case", name)) for worker, name in cases.values()]
    *sides, floors = _alternate(rounds, *timed, (ours[0], ("time_floor",)))
    floor = statistics.median(floors)
    row: dict[str, Any] = {"floor": floor * 1e9}
    compared = []
    for label, side in zip(cases, sides, strict=True):
        times = [result["total"] for result in side]
        row[label] = {"total": statistics.median(times) * 1e9}
        if dry_run:
            times = [result["total"] - result["callbacks"] - floor for result in side]
            row[label]["overhead"] = statistics.median(times) * 1e9
        compared.append(times)
    if theirs:
        ratios = (a / b for a, b in zip(*compared, strict=True))
        row["ratio"] = statistics.quantiles(ratios, method="inclusive")
    return row


def header(dry_run: bool) -> dict[str, Any]:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # Every side gets the same core.
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = next((line.split(":")[1].strip() for line in lines if line.startswith("model name")), "")
    return {"format": FORMAT, "version": VERSION, "dry_run": dry_run, "cpu": cpu}


def _one_off_costs(worker: Worker, switch_on: bool, dry_run: bool) -> dict[str, float]:
    def run(code: str) -> tuple[float, bytes]:
        with tempfile.TemporaryDirectory() as cache:
            variables = environment(switch_on, dry_run, TRITON_CACHE_DIR=cache)
            start = time.perf_counter()
            command = [sys.executable, "-c", code]
            done = subprocess.run(command, env=variables, stdout=subprocess.PIPE)
            if done.returncode:
                raise BenchError(f"a new process ended with status {done.returncode}")
            return time.perf_counter() - start, done.stdout

    return {
        "Starting Python": min(run("pass")[0] for _ in range(9)),
        "Starting Python and importing Triton": min(run("import triton")[0] for _ in range(5)),
        "First launch, with an empty cache": float(run(_FIRST_LAUNCH)[1]),
        "A launcher for a new signature": statistics.median(
            worker.ask("time_new_launcher") for _ in range(9)
        ),
    }


def beside_stock(only: Sequence[str], rounds: int, dry_run: bool) -> Iterator[dict[str, Any]]:
    """Yield the results so far, each time that they grow. What fails is noted in them."""
    dry_run = dry_run or dryrun.is_loaded()
    results: dict[str, Any] = header(dry_run) | {"complete": False, "errors": {}, "rows": []}
    with ExitStack() as stack:
        cache = stack.enter_context(tempfile.TemporaryDirectory())

        def new_worker(switch_on: bool) -> Worker:
            variables = environment(switch_on, dry_run, TRITON_CACHE_DIR=cache)
            return stack.enter_context(Worker(variables, CASES, limit=CASE_LIMIT))

        ours = new_worker(True)
        try:
            description = ours.ask("describe")
        except BenchError as error:
            advice = "" if dry_run else ". Without a GPU, add --dry-run"
            raise BenchError(f"{error}{advice}") from None
        names = [n for n in description.pop("cases") if not only or any(p in n for p in only)]
        if not names:
            raise BenchError(f"no call's name contains {' or '.join(only)}")
        results |= description | {"calls": names}

        stock: Worker | None
        try:
            stock = new_worker(False)
            stock.ask("describe")
        except BenchError as error:  # Most often, there is no C compiler.
            stock, results["without_stock"] = None, str(error)

        try:
            costs = [ours.ask("time_driver") for _ in range(rounds)]
            results["driver"] = {k: statistics.median(c[k] for c in costs) * 1e9 for k in costs[0]}
        except BenchError as error:
            results["errors"]["The driver's own calls"] = str(error)
        yield results

        for name in names:
            try:
                for worker in filter(None, (stock, ours)):
                    worker.ask("check_by_capture", name)
                row = compare((stock, name) if stock else None, (ours, name), rounds, dry_run)
                results["rows"].append({"call": name, **row})
            except BenchError as error:
                results["errors"][name] = str(error)
            yield results

        if stock and not only:
            try:
                once = _one_off_costs(stock, False, dry_run), _one_off_costs(ours, True, dry_run)
                results["once"] = {name: [side[name] * 1e9 for side in once] for name in once[0]}
            except BenchError as error:
                results["errors"]["Start-up"] = str(error)
    results["complete"] = True
    yield results
