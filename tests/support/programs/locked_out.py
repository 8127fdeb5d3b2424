"""On free-threaded CPython: launches while another thread holds the lock of every shared object."""

import ctypes
import faulthandler
import gc
import os
import sys
import threading
from functools import partial
from operator import getitem
from types import CodeType, FunctionType, ModuleType

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import kernlaunch
from harness import BY_HAND
from kernlaunch import _native, dryrun
from scenarios.kernels import copy_tile

SCALE = tl.constexpr(2)
MUTEX_OFFSET = 10  # of ob_mutex


@triton.jit
def kernel(out, n, C: tl.constexpr = 8):
    tl.store(out, n * SCALE)


configs = [triton.Config({"C": 8}), triton.Config({"C": 16})]
guessed = triton.heuristics({"n": lambda args: 3})(
    triton.autotune(configs, key=["n"], do_bench=lambda *_, **__: [1, 1, 1])(kernel)
)
x, grid = torch.empty(16, 16, device="cuda"), [1, 1]
tiles = TensorDescriptor.from_tensor(x, [16, 16])
compiled = kernel[grid](x, 3)
saxpy = kernlaunch.load(BY_HAND)["saxpy"]
bound = saxpy[1, 1]
CALLS = [
    partial(kernel[grid], x, 3),
    partial(kernel[lambda meta, cdiv=triton.cdiv: (cdiv(meta["n"], 8),)], x, n=3),
    partial(guessed[(1,)], x),
    partial(compiled[1, 1, 1], x, 3, 8),
    partial(copy_tile[(1,)], tiles, tiles, 16),
    partial(bound, 1, 1.0, x, x),
    *(partial(getitem, subject, (1, 1)) for subject in (kernel, guessed, compiled, saxpy)),
]


def shared_objects():
    found = {}
    waiting = [guessed, copy_tile, tiles, grid, bound, SCALE, triton.cdiv, triton.runtime.driver]
    waiting += [triton.knobs.runtime, triton.knobs.compilation]
    ends = type, ModuleType, FunctionType, CodeType, _native.Dispatcher, str, int
    while waiting:
        item = waiting.pop()
        is_module_dict = isinstance(item, dict) and "__builtins__" in item
        if id(item) not in found and not isinstance(item, ends) and item is not None:
            found[id(item)] = item
            waiting += [] if is_module_dict else gc.get_referents(item)
    return list(found.values())


def work(calls, warm, locked, write, leave):
    """Reads no global, since CPython itself locks a module's dict now and then to do that."""
    for call in calls:
        call()
    warm.set()
    locked.wait()
    for call in calls:
        call()
    write(1, b"launched")
    leave(0)


gc.disable()
warm, locked, never = threading.Event(), threading.Event(), threading.Event()
guessed[(1,)](x)
copy_tile[(1,)](tiles, tiles, 16)
lock = ctypes.pythonapi.PyMutex_Lock
with dryrun.instant():
    threading.Thread(target=work, args=[CALLS * 100, warm, locked, os.write, os._exit]).start()
    warm.wait()
    faulthandler.dump_traceback_later(20, exit=True, file=sys.stderr)
    addresses = [ctypes.c_void_p(id(item) + MUTEX_OFFSET) for item in shared_objects()]
    assert len(addresses) > 100
    list(map(lock, addresses))
    locked.set()
    never.wait()
