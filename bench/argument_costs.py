"""The standalone API with each kind of argument. Run it with `kernlaunch run --dry-run`."""

import ctypes
import statistics
import timeit
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch

import kernlaunch
from kernlaunch import dryrun

kernel = kernlaunch.load(Path(__file__).parent.parent / "examples/saxpy.ptx")["saxpy"]
tensor = torch.empty(64, device="cuda")
buffer = kernlaunch.Buffer((64,), "float32")
interface = {**tensor.__cuda_array_interface__, "version": 3, "stream": 1}
exports = {"__dlpack__": buffer.__dlpack__, "__dlpack_device__": buffer.__dlpack_device__}
exporter = type("Exporter", (), exports)()
ARGUMENTS = {
    "raw addresses": (4, 2.0, tensor.data_ptr()),
    "torch tensors": (4, 2.0, tensor),
    "kernlaunch buffers": (4, 2.0, buffer),
    "NumPy scalars": (np.int32(4), np.float32(2), tensor),
    "ctypes scalars": (ctypes.c_int(4), ctypes.c_float(2), tensor),
    "the CUDA array interface": (4, 2.0, SimpleNamespace(__cuda_array_interface__=interface)),
    "DLPack": (4, 2.0, exporter),
}


def nanoseconds(statement: str, **names: object) -> float:
    with dryrun.instant():
        before = dryrun.launch_count()
        seconds = timeit.repeat(statement, number=2000, repeat=21, globals=names)
        assert dryrun.launch_count() - before == 2000 * 21
    return statistics.median(seconds) / 2000 * 1e9


print("Dry-run driver. saxpy(n, a, x, y), in ns: bound, and as kernel[grid, block].")
for name, (n, a, x) in ARGUMENTS.items():
    names = {"kernel": kernel, "launch": kernel.bind(1, 32), "n": n, "a": a, "x": x}
    times = (
        nanoseconds(f"{callee}(n, a, x, x)", **names) for callee in ("launch", "kernel[1, 32]")
    )
    print(f"{name:26}", *(f"{time:6.0f}" for time in times))
