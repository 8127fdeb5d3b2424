"""A signal handler that raises in the middle of a request, as Ctrl-C's does."""

import os
import random
import signal

import pytest

import kernlaunch
from harness import ROOT, clean_environment
from kernlaunch import dryrun

SAXPY = ROOT / "examples/saxpy.ptx"


def dry(**machine):
    return dryrun.environment(base=clean_environment(), **machine)


class Interrupt(BaseException):
    pass


def repeat_until_interrupted(request, seconds):
    def interrupt(*_):
        raise Interrupt

    previous = signal.signal(signal.SIGALRM, interrupt)
    try:
        with pytest.raises(Interrupt):  # noqa: PT012
            signal.setitimer(signal.ITIMER_REAL, seconds)
            while True:
                request()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def test_a_request_may_be_interrupted_anywhere():
    rng, data = random.Random(0), os.urandom(3 << 20)
    with kernlaunch.connect(env=dry()) as worker:
        kept, scratch = worker.Buffer(data), worker.Buffer(len(data))
        launch = worker.load(SAXPY)["saxpy"][1, 32]
        requests = [lambda: launch(0, 1.0, kept, None), lambda: scratch.write(data), kept.read]
        for request in requests * 100:
            repeat_until_interrupted(request, rng.uniform(1e-3, 4e-3))
        assert kept.read() == data
        assert worker.counters.restarts == 0


def test_a_fault_of_an_interrupted_launch_is_raised_by_the_next_call():
    with kernlaunch.connect(env=dry(faults=[dryrun.Fault("cuLaunchKernelEx", 700)])) as worker:
        launch = worker.load(SAXPY)["saxpy"][1, 32]
        os.kill(worker.pid, signal.SIGSTOP)
        repeat_until_interrupted(lambda: launch(0, 1.0, None, None), 0.2)
        os.kill(worker.pid, signal.SIGCONT)
        with pytest.raises(kernlaunch.DeviceLostError):
            worker.Buffer(4)
        assert worker.Buffer(b"new").read() == b"new"


def test_a_second_interrupt_gives_up_on_a_request_that_never_ends():
    with kernlaunch.connect(env=dry()) as worker:
        old = worker.Buffer(b"old")
        os.kill(worker.pid, signal.SIGSTOP)
        for seconds in (0.2, 1.2):
            repeat_until_interrupted(old.read, seconds)
        assert worker.Buffer(b"new").read() == b"new"
        assert worker.counters.restarts == 1
