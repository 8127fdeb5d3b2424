"""Launches for the profiler to explain. The argument says how the program ends."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from pathlib import Path

import torch
import triton
import triton.language as tl

import kernlaunch


@triton.jit
def plain(x, n, C: tl.constexpr):
    pass


@triton.autotune(
    [triton.Config({"C": 1}), triton.Config({"C": 2})], ["n"], do_bench=lambda *_, **__: [1, 1, 1]
)
@triton.jit
def tuned(x, n, C: tl.constexpr):
    pass


@triton.jit
def slow_grid(x):
    pass


@triton.jit
def hooked(x):
    pass


@triton.jit
def elsewhere(x):
    pass


@triton.jit
def mixed(x):
    pass


def launch_through_each_entry_point(x):
    # Compiled ahead, so that the first launch only loads it, which is cold too.
    compiled = mixed.warmup(x, grid=(1,))
    for _ in range(3):
        mixed[lambda _: (time.sleep(0.02), 1)[1:]](x)
    for _ in range(10):
        compiled[(1, 1, 1)](x)
    for _ in range(500):
        compiled.run(1, 1, 1, 0, compiled.function, compiled.packed_metadata, None, None, None, x)
    saxpy = kernlaunch.load(Path(__file__).parents[3] / "examples/saxpy.ptx")["saxpy"]
    for _ in range(10):
        saxpy[1, 32](0, 1.0, None, None)


def launch_elsewhere():
    x = torch.empty(4, device="cuda")
    for _ in range(100):
        elsewhere[(1,)](x)


def main():
    x = torch.empty(64, device="cuda")
    for _ in range(1000):
        plain[(1,)](x, 1024, "a")
    plain[(1,)](x, 1000, "a")
    plain[(1,)](x[1:], 1024, "a")
    plain[(1,)](x, 1024, "<script>\x1b")
    plain[(1,)](x, 1024, "a", num_warps=8)
    for n in (32, 32, 64):
        tuned[(1,)](x, n)
    hooked.add_pre_run_hook(lambda *_, **__: None)
    for _ in range(20):
        slow_grid[lambda _: (time.sleep(0.002), 1)[1:]](x)
        hooked[(1,)](x)
    launch_through_each_entry_point(x)
    launch_elsewhere()
    for kind in (threading.Thread, multiprocessing.get_context("spawn").Process):
        other = kind(target=launch_elsewhere)
        other.start()
        other.join()


if __name__ == "__main__":
    main()
    if sys.argv[1:] == ["raise"]:
        raise ValueError("as asked")
    if sys.argv[1:] == ["interrupt"]:
        os.kill(os.getppid(), signal.SIGTERM)
        time.sleep(60)
    if sys.argv[1:] == ["kill"]:
        os.kill(os.getpid(), signal.SIGKILL)
