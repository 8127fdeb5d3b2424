"""Host time per launch, kernlaunch beside stock Triton, on the dry-run driver.

Each runs in a process of its own, and the two take turns. A figure is the median of the rounds.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from kernlaunch import dryrun


class Worker:
    def __init__(self, switch: str, cache: str) -> None:
        base = {**os.environ, "KERNLAUNCH": switch, "TRITON_CACHE_DIR": cache}
        base.setdefault("TRITON_DEFAULT_FP_FUSION", "1")  # Triton 3.9 warns when it is unset.
        self._process = subprocess.Popen(
            [sys.executable, Path(__file__).with_name("worker.py")],
            env=dryrun.environment(base=base),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def ask(self, *request: str) -> Any:
        assert self._process.stdin
        assert self._process.stdout
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline() or sys.exit("a worker has failed"))

    def close(self) -> None:
        self._process.communicate()


def take_turns(workers: list[Worker], rounds: int, *request: str) -> list[tuple[Any, ...]]:
    results = [[worker.ask(*request) for worker in workers] for _ in range(rounds)]
    return list(zip(*results, strict=True))


def row(name: str, workers: list[Worker], rounds: int, floor: float) -> str:
    stock, ours = take_turns(workers, rounds, "time_case", name)
    cells, overheads = [name], []
    for side in (stock, ours):
        overheads.append([r["total"] - r["callbacks"] - floor for r in side])
        cells.append(f"{statistics.median(r['total'] for r in side) * 1e9:.0f}")
        cells.append(f"{statistics.median(overheads[-1]) * 1e9:.0f}")
    low, ratio, high = statistics.quantiles(a / b for a, b in zip(*overheads, strict=True))
    target = ours[0]["target"]
    verdict = "" if target is None else f"{target}x" + ("" if ratio >= target else ", MISSED")
    return "| " + " | ".join([*cells, f"{ratio:.1f}x ({low:.1f}-{high:.1f})", verdict]) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="time the calls whose names contain one of these")
    parser.add_argument("--rounds", type=int, default=31)
    options = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # Both sides get the same core.

    with tempfile.TemporaryDirectory() as cache:
        workers = [Worker("0", cache), Worker("1", cache)]
        about = workers[1].ask("describe")
        floor = statistics.median(workers[1].ask("time_floor") for _ in range(options.rounds))
        print(f"Dry-run driver; {about['versions']}. The bare call takes {floor * 1e9:.1f} ns.\n")
        print("| Call | Stock total, ns | overhead | Ours total, ns | overhead ", end="")
        print("| Ratio (quartiles) | Target |\n|---|--:|--:|--:|--:|--:|--:|")
        for name in about["cases"]:
            if not options.only or any(part in name for part in options.only):
                print(row(name, workers, options.rounds, floor), flush=True)
        if not options.only:
            stock, ours = map(statistics.median, take_turns(workers, 9, "time_new_launcher"))
            print(f"\nA launcher for a new signature: stock {stock * 1e6:.0f} us, ", end="")
            print(f"ours {ours * 1e6:.0f} us.")
        for worker in workers:
            worker.close()


if __name__ == "__main__":
    main()
