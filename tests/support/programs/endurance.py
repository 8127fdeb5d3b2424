"""Repeats launches, failures and loads, and reports what grew meanwhile."""

import ctypes
import gc
import os
import sys
from itertools import repeat
from pathlib import Path

import torch
import triton
from triton.compiler import CompiledKernel

import kernlaunch
from harness import BY_HAND, report
from kernlaunch import dryrun
from scenarios.kernels import add, zeros

x, host = zeros(64), torch.zeros(64)
image = (BY_HAND).read_bytes()
saxpy = kernlaunch.load(image)["saxpy"]
guessed = triton.heuristics({"n": lambda args: 64})(
    triton.autotune([triton.Config({"BLOCK": 64})], key=[])(add)
)
compiled = add[(1,)](x, x, x, 64, BLOCK=64)
source = {Path(path).name: path for path in compiled.metadata_group.values()}


def broken(*_):
    raise ZeroDivisionError


class Unreadable:
    data_ptr = broken


def launches(count):
    with dryrun.instant():
        for _ in repeat(None, count // 5):
            add[(1,)](x, x, x, 64, BLOCK=64)
            add[lambda meta: (1,)](x, x, out=x, n=64, BLOCK=64)
            guessed[(1,)](x, x, x)
            compiled[1, 1, 1](x, x, x, 64, 64)
            saxpy[1, 1](1, 1.0, x, x)


FAILURES = [
    (ValueError, lambda: add[(1,)](x, host, x, 64, BLOCK=64)),
    (TypeError, lambda: add[(1,)](x, x)),
    (TypeError, lambda: add[(1,)](x, x, x, "64", BLOCK=64)),
    (ZeroDivisionError, lambda: guessed[broken](x, x, x)),
    (RuntimeError, lambda: add[1, 70000](x, x, x, 64, BLOCK=64)),
    (OverflowError, lambda: compiled[1, 1, 1](x, x, x, 2**40, 64)),
    (TypeError, lambda: compiled[1, 1, 1](x, Unreadable(), x, 64, 64)),
    (TypeError, lambda: saxpy[1, 1](1, "1", x, x)),
    (ValueError, lambda: saxpy[1, 4096]),
    (kernlaunch.DriverError, lambda: saxpy.bind(1, 1, shared=1 << 20)(1, 1.0, x, x)),
]


def failures(count):
    for _ in repeat(None, count // len(FAILURES)):
        for kind, call in FAILURES:
            try:
                call()
            except kind:
                continue
            raise AssertionError(f"no {kind.__name__}")


def modules(count):
    for _ in range(count):
        kernlaunch.load(image)["saxpy"][1, 1](1, 1.0, kernlaunch.Buffer(16), None)
        if hasattr(CompiledKernel, "__del__"):  # Triton unloads from 3.8.
            CompiledKernel(compiled.src, source, compiled.hash)[1, 1, 1](x, x, x, 64, 64)
    kernlaunch.synchronize()


class HeapUse(ctypes.Structure):
    """glibc's struct mallinfo2."""

    _fields_ = (
        ("before", ctypes.c_size_t * 4),
        ("mapped", ctypes.c_size_t),
        ("between", ctypes.c_size_t * 2),
        ("in_use", ctypes.c_size_t),
        ("after", ctypes.c_size_t * 2),
    )


libc = ctypes.CDLL(None)
libc.mallinfo2.restype = HeapUse


def measure():
    gc.collect()
    libc.malloc_trim(0)
    heap = libc.mallinfo2()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    watched = [x, host, add, guessed, compiled, compiled.run, saxpy, broken, Unreadable]
    return {
        "resident": pages * os.sysconf("SC_PAGE_SIZE"),
        "heap": heap.mapped + heap.in_use,
        "blocks": sys.getallocatedblocks(),
        "references": sum(map(sys.getrefcount, watched)),
    }


work, count = globals()[sys.argv[1]], int(sys.argv[2])
work(min(count, 2000))
measure()
before = measure()
work(count // 2)
halfway = measure()["heap"]
work(count // 2)
after = measure()
growth = {name: value - before[name] for name, value in after.items()}
# A leak shows in both halves. A table that doubles once, such as CPython's of strings, does not.
report(growth | {"heap": min(halfway - before["heap"], after["heap"] - halfway)})
