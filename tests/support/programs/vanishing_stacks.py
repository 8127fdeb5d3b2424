"""Leaves calls in the middle of their callbacks, while something else uses their stack's memory."""

import ctypes
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import triton

import kernlaunch
from harness import report
from scenarios.kernels import add, store, zeros

x = zeros(64)
compiled = store[(1,)](x, 2.0)


def styles(pause):
    def after_a_pause(value):
        pause()
        return value

    class Pointer:
        def data_ptr(self):
            return after_a_pause(x.data_ptr())

    guessed = triton.heuristics({"BLOCK": lambda args: after_a_pause(64)})(add)
    return [
        lambda: store[lambda meta: after_a_pause((1,))](x, 2.0),
        lambda: guessed[(1,)](x, x, x, 64),
        lambda: compiled[1, 1, 1](Pointer(), 2.0),
    ]


class Rubbish(ctypes.Structure):
    _fields_ = (("bytes", ctypes.c_char * 65536),)


def overwrite_the_stack_and_change_a_watched_dict():
    ctypes.CDLL(None).getpid(Rubbish(b"\x55" * 65536))  # An argument by value goes on the stack.
    store.note = object()


def fork():
    """In the child, new threads get the stacks of those that only the parent has."""
    barrier = threading.Barrier(4)
    for style in styles(lambda: (barrier.wait(), barrier.wait())):
        threading.Thread(target=style).start()
    barrier.wait()
    if not (child := os.fork()):
        together = threading.Barrier(3, timeout=60)
        with ThreadPoolExecutor(3, initializer=together.wait) as pool:
            jobs = [pool.submit(overwrite_the_stack_and_change_a_watched_dict) for _ in range(3)]
        os._exit(any(job.exception() for job in jobs))
    barrier.wait()
    report(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


def greenlets():
    from greenlet import getcurrent, greenlet

    with kernlaunch.profile(quiet=True):
        paused = [greenlet(style) for style in styles(getcurrent().switch)]
        for call in paused:
            call.switch()
        for call in paused:
            overwrite_the_stack_and_change_a_watched_dict()
            store[(1,)](x, 2.0)
            call.switch()
    report([call.dead for call in paused])


for style in styles(lambda: None) * 2:
    style()
globals()[sys.argv[1]]()
