"""`with kernlaunch.profile()`."""

import gc
import os
import tracemalloc
import weakref
from pathlib import Path

import pytest
import torch

import kernlaunch
from fixtures import natively, tuned, warm
from harness import ROOT
from kernlaunch import dryrun

pytestmark = pytest.mark.in_process


def test_only_the_block_is_profiled_and_it_may_raise(kernel, x, capsys):
    def call():
        return kernel[(1,)](x, 5)

    warm(call)
    with pytest.raises(ZeroDivisionError), kernlaunch.profile() as profile:  # noqa: PT012
        for _ in range(7):
            call()
        raise ZeroDivisionError
    warm(call)
    (row,) = profile.report.kernels
    assert (row.name, row.launches + row.cold_calls) == ("subject", 7)
    assert "subject" in capsys.readouterr().err


def test_it_never_synchronises(kernel, x):
    with kernlaunch.profile(quiet=True):
        warm(lambda: kernel[(1,)](x, 5))
        dryrun.fail("cuCtxSynchronize", 999)
        natively(lambda: kernel[(1,)](x, 5))
        kernel[(1,)](x, 16)
    with pytest.raises(kernlaunch.DriverError):  # The fault was still waiting.
        kernlaunch.synchronize()


def test_standalone_launches_are_profiled_in_bounded_space():
    launch = kernlaunch.load(ROOT / "examples/saxpy.ptx")["saxpy"][1, 32]
    sizes = []
    with kernlaunch.profile(quiet=True) as profile, dryrun.instant():
        for _ in range(2):
            for _ in range(150_000):
                launch(0, 1.0, None, None)
            folder = Path(os.environ["KERNLAUNCH_PROFILE"])
            sizes.append(sum(path.stat().st_blocks for path in folder.iterdir()))
    (row,) = profile.report.kernels
    assert row.launches + row.cold_calls == 300_000
    assert len(profile.report.events) + profile.report.dropped_events == 300_000
    assert sizes[1] <= sizes[0] + 64


def test_a_kernels_name_stays_text(kernel, x, tmp_path):
    with kernlaunch.profile(quiet=True) as profile:
        kernel[(1,)](x, 5)
    profile.report.kernels[0].name = "<b>\x1b[2J\n"
    profile.report.save_html(tmp_path / "page")
    assert "<b>" not in (tmp_path / "page").read_text()
    assert "<b>\\x1b[2J\\n" in str(profile.report)


def test_a_launch_goes_on_when_its_cause_cannot_be_written(kernel, x):
    with kernlaunch.profile(quiet=True) as profile:
        kernel[(1,)](x, 5)
        causes = Path(os.environ["KERNLAUNCH_PROFILE"], f"{os.getpid()}.causes")
        causes.symlink_to("/dev/full")
        try:
            kernel[(1,)](x, 16)
        finally:
            causes.unlink()
    assert profile.report.incomplete == "No space left on device"


def test_a_launch_goes_on_when_its_cause_cannot_be_worked_out(kernel, x):
    class Size(int):
        def __getattr__(self, name):
            raise (RuntimeError if name == "data_ptr" else AttributeError)(name)

    tuner = tuned(kernel)
    with kernlaunch.profile(quiet=True):
        tuner[(1,)](x, 5)
        tuner.cache[(Size(7), "torch.float32")] = tuner.configs[0]
        tuner[(1,)](x, 6)
    assert len(tuner.cache) == 3


def test_a_cold_call_keeps_no_tensor_alive(kernel):
    gc.disable()
    try:
        with kernlaunch.profile(quiet=True):
            kernel[(1,)](x := torch.empty(4, device="cuda"), 5)
            kernel[(1,)](x, 16)
            reference = weakref.ref(x)
            del x
            assert reference() is None
    finally:
        gc.enable()


def test_ending_a_profile_takes_little_more_memory_than_its_records():
    launch = kernlaunch.load(ROOT / "examples/saxpy.ptx")["saxpy"][1, 32]
    with kernlaunch.profile(quiet=True) as profile, dryrun.instant():
        for _ in range(50_000):
            launch(0, 1.0, None, None)
        tracemalloc.start()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 100 * len(profile.report.events)
