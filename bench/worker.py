"""Times the cases that overhead.py asks for, one request a line, in a process of its own."""

import json
import platform
import random
import sys
import time
import timeit
from functools import cache
from types import SimpleNamespace
from typing import Any

import torch
import triton

import kernlaunch
from cases import CASES, Case, make_kernel
from kernlaunch import _native, dryrun

CALLS = 2000


def seconds(statement: str, names: dict[str, Any]) -> float:
    """Time one run of the statement, with its names as local variables, less the loop's own time."""
    setup = "\n".join(f"{name} = names[{name!r}]" for name in names)
    timers = [timeit.Timer(code, setup, globals={"names": names}) for code in (statement, "pass")]
    with dryrun.instant():
        loaded, empty = (timer.timeit(CALLS) for timer in timers)
    return (loaded - empty) / CALLS


@cache
def warm(name: str) -> Case:
    case = CASES[name][1]()
    for _ in range(3):
        exec(case.statement, dict(case.names))
    return case


def counted() -> tuple[int, int]:
    return dryrun.launch_count(), sum(row["launches"] for row in kernlaunch.stats().values())


def time_case(name: str) -> dict[str, Any]:
    case = warm(name)
    before = counted()
    total = seconds(case.statement, case.names)
    reached, ours = (after - start for after, start in zip(counted(), before, strict=True))
    assert reached == CALLS * case.launches, f"{name}: {reached} launches reached the driver"
    assert ours == (reached if kernlaunch.is_active() else 0), f"{name}: the wrong launcher ran"
    callbacks = seconds(case.callbacks, case.names) if case.callbacks != "pass" else 0
    return {
        "total": total / case.launches,
        "callbacks": callbacks / case.launches,
        "target": CASES[name][0],
    }


@cache
def empty_kernel() -> Any:
    return make_kernel([])[(1,)]()


def time_floor() -> float:
    function = empty_kernel().function
    with dryrun.instant():
        return _native.time_bare_launch(function, 128, 10 * CALLS) / (10 * CALLS)


def time_new_launcher() -> float:
    """Build a launcher for a signature of 19 arguments that no cache has seen."""
    types = random.choices(["*fp16", "i32", "i64", "fp32", "constexpr"], k=19)
    source = SimpleNamespace(signature={f"p{i}": kind for i, kind in enumerate(types)})
    launcher_class, metadata = triton.runtime.driver.active.launcher_cls, empty_kernel().metadata
    start = time.perf_counter()
    launcher_class(source, metadata)
    return time.perf_counter() - start


def describe() -> dict[str, Any]:
    versions = f"CPython {platform.python_version()}, torch {torch.__version__}"
    return {"versions": f"{versions}, Triton {triton.__version__}", "cases": list(CASES)}


for line in sys.stdin:
    function, *arguments = json.loads(line)
    print(json.dumps(globals()[function](*arguments)), flush=True)
