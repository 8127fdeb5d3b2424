"""Eight threads launch shared kernels on two devices, while others compile and clear caches.

Every launch carries its thread's number and count, so the trace shows whether any were mixed up.
"""

import gc
import itertools
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import torch
import triton
import triton.language as tl

import kernlaunch
from harness import BY_HAND, report
from kernlaunch import dryrun

THREADS = 8
SCALE = tl.constexpr(2)


@triton.jit(do_not_specialize=["thread", "count"])
def mark(out, thread, count, C: tl.constexpr = 8):
    tl.store(out, thread * SCALE + count + C)


def first_is_fastest(call, **_):
    call()
    time.sleep(0.001)  # Lets another thread start to tune.
    return [1, 1, 1]


configs = [triton.Config({"C": 8}), triton.Config({"C": 16})]
tuner = triton.autotune(configs, key=[], do_bench=first_is_fastest, reset_to_zero=["out"])(mark)
guessed = triton.heuristics({"count": lambda args: args["count"]})(tuner)
marks = ".param .u64 out, .param .u32 thread, .param .u32 count"
PTX = f".version 8.0\n.target sm_80\n.address_size 64\n.entry loaded({marks}) {{ ret; }}"
loaded = kernlaunch.load(PTX)["loaded"]
shared_grid = [1, 1, 1]
stop = threading.Event()


def launch(thread, at_least):
    torch.cuda.set_device(thread % 2)
    out, own_stream = torch.empty(4, device="cuda"), kernlaunch.Stream()
    compiled = mark.warmup(out, thread, 0, grid=(1,))
    styles = [
        lambda count: mark[(1,)](out, thread, count),
        lambda count: mark[lambda meta: (triton.cdiv(meta["C"], 8),)](out, thread, count=count),
        lambda count: mark[shared_grid](count=count, thread=thread, out=out),
        lambda count: guessed[(1,)](out, thread, count=count),
        lambda count: compiled[1, 1, 1](out, thread, count, 8),
        lambda count: loaded[1, 32](out, thread, count),
        lambda count: loaded.bind(1, 32, stream=own_stream)(out, thread, count),
    ]
    for count, style in enumerate(itertools.cycle(styles)):
        if count >= at_least and stop.is_set():
            return {"address": out.data_ptr(), "calls": count}
        style(count)


def compile_more():
    out = torch.empty(4, device="cuda")
    for value in range(100, 104):
        mark.warmup(out, 0, 0, C=value, grid=(1,))


def disturb(rounds):
    def toggle(items, item):
        items.append(item)
        items.pop()

    def rebind_global():
        globals()["SCALE"] = tl.constexpr(2)

    changes = [
        mark.device_caches.clear,
        lambda: [entry[0].clear() for entry in list(mark.device_caches.values())],
        lambda: tuner.__dict__.update(configs=list(configs)),
        lambda: setattr(guessed, "values", dict(guessed.values)),
        lambda: toggle(triton.knobs.runtime.launch_enter_hook.calls, id),
        lambda: toggle(shared_grid, 1),
        lambda: vars(mark).pop("_kernlaunch", None),
        lambda: kernlaunch.load(BY_HAND),
        rebind_global,
        kernlaunch.stats,
        lambda: gc.collect(0),
    ]
    for change in changes * rounds:
        change()
        time.sleep(0.002)


def run(rounds):
    stop.clear()
    with ThreadPoolExecutor(THREADS + 2) as pool:
        launchers = [pool.submit(launch, thread, 100) for thread in range(THREADS)]
        try:
            for other in [pool.submit(compile_more), pool.submit(disturb, rounds)]:
                other.result()
        finally:
            stop.set()
        return [launcher.result() for launcher in launchers]


sys.setswitchinterval(1e-5)
torch.cuda.init()
traced = run(int(sys.argv[1]))
# The driver's lock orders the threads, and so would hide a race from ThreadSanitizer.
with dryrun.instant():
    run(int(sys.argv[1]))
    with kernlaunch.profile():
        run(1)
report({"threads": traced, "gil": getattr(sys, "_is_gil_enabled", lambda: True)()})
