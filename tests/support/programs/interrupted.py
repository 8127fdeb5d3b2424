"""Launches in every style: in daemon threads until exit, or in this one until Ctrl-C."""

import itertools
import os
import signal
import sys
import threading
import time

import triton

import kernlaunch
from harness import BY_HAND, report
from kernlaunch import dryrun
from scenarios.kernels import add, store, zeros

x = zeros(64)
saxpy = kernlaunch.load(BY_HAND)["saxpy"]


def slowly(value):
    time.sleep(0)  # Gives up the GIL with our frames on the stack.
    return value


class Pointer:
    def data_ptr(self):
        return slowly(x.data_ptr())


guessed = triton.heuristics({"BLOCK": lambda args: slowly(64)})(add)
compiled = store[(1,)](x, 2.0)
STYLES = [
    lambda: store[(1,)](x, 2.0),
    lambda: store[lambda meta: slowly((1,))](x, 2.0),
    lambda: compiled[1, 1, 1](Pointer(), 2.0),
    lambda: guessed[(1,)](x, x, x, 64),
    lambda: saxpy[1, 1](1, 1.0, Pointer(), x),
]


def forever(*styles):
    for style in itertools.cycle(styles):
        style()


def exit_with_daemons():
    class Lingering:
        """Freed during finalisation, where it gives each thread the time to ask for the GIL."""

        def __del__(self, sleep=time.sleep):
            sleep(0.2)

    sys.lingering = Lingering()
    for style in STYLES:
        threading.Thread(target=forever, args=[style], daemon=True).start()
    time.sleep(0.1)


def survive_interrupts():
    references, caught = sys.getrefcount(x), 0
    for index in range(200):
        timer = threading.Timer(index * 1e-5, os.kill, [os.getpid(), signal.SIGINT])
        try:
            timer.start()
            forever(*STYLES)
        except KeyboardInterrupt:
            caught += 1
    report({"caught": caught, "leaked": sys.getrefcount(x) - references})


for style in STYLES * 2:
    style()
timing = dryrun.instant()
timing.__enter__()
globals()[sys.argv[1]]()
