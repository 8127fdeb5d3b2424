"""Times the cases that the runner asks for, one request a line.

Its argument names the module whose `CASES` it serves.
"""

import ctypes
import importlib
import json
import os
import platform
import random
import sys
import time
import timeit
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from types import SimpleNamespace
from typing import Any

import torch
import triton

import kernlaunch
from kernlaunch import _native, dryrun
from kernlaunch._bench.cases import LAUNCHES, Case, make_kernel

CASES = importlib.import_module(sys.argv[1]).CASES


def _timing() -> AbstractContextManager[None]:
    torch.cuda.synchronize()
    return dryrun.instant() if dryrun.is_loaded() else nullcontext()


def _seconds(statement: str, case: Case) -> float:
    """Time the statement, with its names as local variables, less the loop's own time."""
    setup = "\n".join(f"{name} = names[{name!r}]" for name in case.names)
    scope = {"names": case.names}
    timers = [timeit.Timer(code, setup, globals=scope) for code in (statement, "pass")]
    with _timing():
        loaded, empty = (timer.timeit(LAUNCHES // case.launches) for timer in timers)
    return (loaded - empty) / LAUNCHES


@cache
def _warm(name: str) -> Case:
    case: Case = CASES[name][1]()
    for _ in range(3):
        exec(case.statement, dict(case.names))
    return case


def _counts() -> tuple[int, int]:
    ours = sum(row["launches"] for row in kernlaunch.stats().values())
    return dryrun.launch_count() if dryrun.is_loaded() else 0, ours


@cache
def _captured_launches(name: str) -> int:
    """A real driver keeps no count, so there one run is captured, and its nodes are counted."""
    case, cuda = _warm(name), ctypes.CDLL("libcuda.so.1")
    stream, graph, nodes = torch.cuda.Stream(), ctypes.c_void_p(), ctypes.c_size_t()
    handle = ctypes.c_void_p(stream.cuda_stream)
    with torch.cuda.stream(stream):
        cuda.cuStreamBeginCapture_v2(handle, 2)
        exec(case.statement, {**case.names, "stream": stream.cuda_stream})
        cuda.cuStreamEndCapture(handle, ctypes.byref(graph))
    cuda.cuGraphGetNodes(graph, None, ctypes.byref(nodes))
    cuda.cuGraphDestroy(graph)
    return nodes.value


def time_case(name: str) -> dict[str, Any]:
    case = _warm(name)
    with case.during():
        exec(case.statement, dict(case.names))
        before = _counts()
        total = _seconds(case.statement, case)
    reached, ours = (after - start for after, start in zip(_counts(), before, strict=True))
    if not dryrun.is_loaded() or os.environ.get("REHEARSE_GPU_TESTS"):
        reached = _captured_launches(name) * LAUNCHES // case.launches
    if reached != LAUNCHES:
        raise RuntimeError(f"{reached} of {LAUNCHES} launches reached the driver")
    if ours != (LAUNCHES if os.environ["KERNLAUNCH"] == "1" else 0):
        raise RuntimeError(f"kernlaunch made {ours} of the launches")
    callbacks = _seconds(case.callbacks, case) if case.callbacks != "pass" else 0
    return {"total": total, "callbacks": callbacks, "target": CASES[name][0]}


@cache
def _empty_kernel() -> Any:
    return make_kernel([])[(1,)]()


def time_floor() -> float:
    function = _empty_kernel().function
    with _timing():
        return _native.time_bare_launch(function, LAUNCHES)


def time_driver() -> dict[str, float]:
    return _native.time_driver(_empty_kernel().function)


def time_new_launcher() -> float:
    """Build a launcher for a signature of 19 arguments that no cache has seen."""
    types = random.choices(["*fp16", "i32", "i64", "fp32", "constexpr"], k=19)
    source = SimpleNamespace(signature={f"p{i}": kind for i, kind in enumerate(types)})
    launcher_class, metadata = triton.runtime.driver.active.launcher_cls, _empty_kernel().metadata
    start = time.perf_counter()
    launcher_class(source, metadata)
    return time.perf_counter() - start


def describe() -> dict[str, Any]:
    software = f"CPython {platform.python_version()}, torch {torch.__version__}"
    return {
        "software": f"{software}, Triton {triton.__version__}",
        "device": torch.cuda.get_device_name(),
        "cases": list(CASES),
    }


def _serve() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # Compilers and peers print.
    for line in sys.stdin:
        function, *arguments = json.loads(line)
        try:
            reply = {"value": globals()[function](*arguments)}
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {error}".splitlines()[0]}
        print(json.dumps(reply), file=replies, flush=True)


_serve()
