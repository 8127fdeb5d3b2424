"""Compile and launch a Triton kernel with every C compiler hidden, and without torch.

On a GPU it checks the result. Without one it is a dry run, and shows the packed arguments.
"""

import ctypes
import os
import subprocess
import sys
import tempfile
import timeit
from collections.abc import Sequence
from contextlib import nullcontext

import triton
import triton.language as tl

import kernlaunch
from kernlaunch import dryrun

SIZE = 1000


@triton.jit
def axpy(x, y, a, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + at, a * tl.load(x + at, at < n) + tl.load(y + at, at < n), at < n)


class DeviceArray:
    """Triton takes anything with a dtype and a data_ptr()."""

    dtype = "float32"

    def __init__(self, values: Sequence[float]) -> None:
        self._host = (ctypes.c_float * len(values))(*values)
        self._size = ctypes.c_size_t(ctypes.sizeof(self._host))
        self._address = ctypes.c_void_p()
        cuda("cuMemAlloc_v2", ctypes.byref(self._address), self._size)
        cuda("cuMemcpy", self._address, self._host, self._size)

    def data_ptr(self) -> int | None:
        return self._address.value

    def read(self) -> list[float]:
        cuda("cuMemcpy", self._host, self._address, self._size)
        return list(self._host)


def cuda(function: str, *arguments: object) -> None:
    if code := getattr(ctypes.CDLL("libcuda.so.1"), function)(*arguments):
        raise OSError(f"{function} failed with CUDA error {code}")


def launch() -> None:
    triton.runtime.driver.active.get_current_device()  # Makes a context current.
    x, y = DeviceArray(range(SIZE)), DeviceArray([1] * SIZE)
    axpy[(8,)](x, y, 2.0, SIZE, BLOCK=128)
    assert kernlaunch.stats()["axpy"]["launches"] == 1
    print(f"Triton {triton.__version__} compiled axpy, and kernlaunch launched it.")

    if dryrun.is_loaded():
        *_, event = dryrun.read_trace(os.environ["KERNLAUNCH_DRY_RUN_TRACE"])
        print(f"The driver was given grid {event['grid']}, block {event['block']} and the bytes:")
        names = ["x", "y", "a", "n", "global scratch", "profile scratch"]
        for name, packed in zip(names, event["params"], strict=True):
            print(f"  {name:<16}{packed}")
    else:
        assert y.read() == [2.0 * value + 1 for value in range(SIZE)]
        print("The GPU's result is right.")

    with dryrun.instant() if dryrun.is_loaded() else nullcontext():
        best = min(timeit.repeat(lambda: axpy[(8,)](x, y, 2.0, SIZE, BLOCK=128), number=10_000))
    where = "on the dry-run driver" if dryrun.is_loaded() else "with the real driver"
    print(f"{best / 10_000 * 1e9:.0f} ns of host time per launch, {where}.")


def start_without_compilers() -> int:
    try:
        cuda("cuInit", 0)
        options = []
    except OSError:
        print("There is no GPU here, so this is a dry run: the kernel is compiled and not run.")
        options = ["--dry-run"]
    with tempfile.TemporaryDirectory() as empty:
        environment = {**os.environ, "PATH": empty, "TRITON_CACHE_DIR": empty}
        environment.pop("CC", None)
        environment.setdefault("TRITON_DEFAULT_FP_FUSION", "1")  # Triton warns when it is unset.
        command = [sys.executable, "-m", "kernlaunch", "run", *options, __file__, "--launch"]
        sys.stdout.flush()
        return subprocess.run(command, env=environment).returncode


if __name__ == "__main__":
    sys.exit(launch() if "--launch" in sys.argv else start_without_compilers())
