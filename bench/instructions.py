"""Instructions for each launch, counted by callgrind, against the budget in instructions.json.

A count depends on the compiler and on CPython's build, and not on the machine's load.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

from kernlaunch._bench.runner import environment

BUDGET = Path(__file__).with_suffix(".json")
MARGIN = 1.05
REPEATS = 500
ATTEMPTS = 4


def launch(names: list[str], counted: bool) -> None:
    import torch

    from kernlaunch import dryrun
    from kernlaunch._bench.cases import CASES

    cases = [CASES[name]() for name in names]
    timers = [timeit.Timer(case.statement, globals=case.names) for case in cases]
    for timer in timers:
        timer.timeit(50)
    if not counted:
        return
    subprocess.run(
        ["callgrind_control", "-i", "on", str(os.getpid())], check=True, capture_output=True
    )
    with dryrun.instant():
        for case, timer in zip(cases, timers, strict=True):
            timer.timeit(1)
            before = dryrun.launch_count()
            torch._C._valgrind_toggle()
            timer.timeit(REPEATS)
            torch._C._valgrind_toggle_and_dump_stats()
            assert dryrun.launch_count() - before == REPEATS * case.launches


def count(names: list[str], seed: int) -> dict[str, int]:
    with tempfile.TemporaryDirectory() as folder:
        variables = environment(True, True, TRITON_CACHE_DIR=folder, PYTHONHASHSEED=str(seed))
        variables["PYTHONPATH"] = str(BUDGET.parent)
        callgrind = ["valgrind", "-q", "--tool=callgrind", f"--callgrind-out-file={folder}/out"]
        callgrind += ["--instr-atstart=no", "--collect-atstart=no"]
        # The first pass compiles the kernels, at full speed.
        for wrapper in ([], callgrind):
            code = f"import instructions; instructions.launch({names!r}, {bool(wrapper)})"
            subprocess.run([*wrapper, sys.executable, "-c", code], env=variables, check=True)
        dumps = [Path(folder, f"out.{i + 1}").read_text() for i in range(len(names))]
    totals = [int(re.findall(r"^totals: (\d+)", dump, re.MULTILINE)[0]) for dump in dumps]
    return {name: total // REPEATS for name, total in zip(names, totals, strict=True)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--update", action="store_true", help="make today's counts the budget")
    update = parser.parse_args().update
    budget = json.loads(BUDGET.read_text())
    counts: dict[str, int] = {}
    over = list(budget)
    # Where objects happen to lie can add to a count in one process. A regression adds to all.
    for seed in range(ATTEMPTS):
        for name, total in count(over, seed).items():
            counts[name] = min(total, counts.get(name, total))
        if update:
            continue
        over = [name for name in over if not 0 < counts[name] <= budget[name] * MARGIN]
        if not over:
            break
    if update:
        BUDGET.write_text(json.dumps(counts, indent=2) + "\n")
        budget, over = counts, []
    for name in budget:
        print(f"{counts[name]:7} of {budget[name]:7}  {name}" + "  OVER BUDGET" * (name in over))
    return bool(over)


if __name__ == "__main__":
    sys.exit(main())
