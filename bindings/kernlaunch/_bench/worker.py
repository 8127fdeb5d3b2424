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
from kernlaunch import _native, _settings, dryrun
from kernlaunch._bench.cases import LAUNCHES, Case, call_driver, make_kernel

CASES = importlib.import_module(sys.argv[1]).CASES

_SWITCHED_ON = _settings.is_switched_on()
_RELAXED_CAPTURE = 2


def _timing() -> AbstractContextManager[None]:
    torch.cuda.synchronize()
    return dryrun.instant() if dryrun.is_loaded() else nullcontext()


def _seconds(statement: str, case: Case) -> float:
    """Time the statement, with its names as local variables, less the loop's own time."""
    setup = "\n".join(f"{name} = names[{name!r}]" for name in case.names)
    scope = {"names": case.names}
    loop, empty_loop = (timeit.Timer(code, setup, globals=scope) for code in (statement, "pass"))
    repeats = LAUNCHES // case.launches
    with _timing():
        loaded = loop.timeit(repeats)
    # The least of several, since one interruption here would outweigh all of the launches.
    empty = min(empty_loop.repeat(5, repeats))
    return (loaded - empty) / LAUNCHES


def _make_warm(name: str) -> Case:
    case: Case = CASES[name]()
    for _ in range(3):
        exec(case.statement, dict(case.names))
    return case


_warm = cache(_make_warm)


def _counts() -> tuple[int, int]:
    ours = sum(row["launches"] for row in kernlaunch.stats().values())
    return dryrun.launch_count() if dryrun.is_loaded() else 0, ours


def check_by_capture(name: str) -> None:
    """A real driver keeps no count of launches, so one run is captured, and its nodes counted."""
    stream, graph, nodes = torch.cuda.Stream(), ctypes.c_void_p(), ctypes.c_size_t()
    handle = ctypes.c_void_p(stream.cuda_stream)
    with torch.cuda.stream(stream):
        case = _make_warm(name)  # Anew, since a case may hold the stream that it was made on.
        call_driver("cuStreamBeginCapture_v2", handle, _RELAXED_CAPTURE)
        exec(case.statement, dict(case.names))
        call_driver("cuStreamEndCapture", handle, ctypes.byref(graph))
    call_driver("cuGraphGetNodes", graph, None, ctypes.byref(nodes))
    call_driver("cuGraphDestroy", graph)
    torch.cuda.synchronize()
    if nodes.value != case.launches:
        raise RuntimeError(f"{nodes.value} of {case.launches} launches reached the driver")


def time_case(name: str) -> dict[str, Any]:
    case = _warm(name)
    with case.during():
        exec(case.statement, dict(case.names))
        before = _counts()
        total = _seconds(case.statement, case)
    reached, ours = (after - start for after, start in zip(_counts(), before, strict=True))
    if dryrun.is_loaded() and reached != LAUNCHES:
        raise RuntimeError(f"{reached} of {LAUNCHES} launches reached the driver")
    if ours != (LAUNCHES if _SWITCHED_ON else 0):
        raise RuntimeError(f"kernlaunch made {ours} of the {LAUNCHES} launches")
    callbacks = _seconds(case.callbacks, case) if case.callbacks != "pass" else 0
    torch.cuda.synchronize()  # A fault is this case's, and the next side finds the GPU idle.
    return {"total": total, "callbacks": callbacks}


@cache
def _empty_kernel() -> Any:
    return make_kernel([])[(1,)]()


def time_floor() -> float:
    function = _empty_kernel().function
    with _timing():
        seconds = _native.time_bare_launch(function, LAUNCHES)
    torch.cuda.synchronize()
    return seconds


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
    _empty_kernel()  # If this side cannot launch at all, it says so once, here.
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
