"""Verify mode, skipping by name, launcher-only mode and strict mode."""

import inspect
import os

import pytest
import triton

import kernlaunch
from fixtures import counts, natively, tuned, warm
from kernlaunch import FallbackError, VerificationError, _native
from kernlaunch._triton import verify

pytestmark = pytest.mark.in_process


@pytest.fixture(autouse=True)
def default_settings():
    yield
    kernlaunch.install(verify=False, strict=False, launcher_only=False, skip=[])


def test_verify_launches_once_and_runs_each_callback_once(driver, kernel, x):
    kernlaunch.install(verify=True)
    seen = []
    top = triton.heuristics({"n": lambda _: seen.append("heuristic") or 32})(tuned(kernel))
    warm(lambda: top[lambda _: seen.append("grid") or (1,)](x))
    assert seen == ["heuristic", "grid"] * 3
    assert len(driver.launches()) == 3


def test_verify_catches_a_wrong_variant(driver, kernel, x):
    kernel[(1,)](x, 33)
    kernlaunch.install(verify=True)
    warm(lambda: kernel[(1,)](x, 32))
    binder = kernel.device_caches[0][4]
    specialise = binder.__globals__["specialize_impl"]
    # Triton now classes 32 as it does 33, behind the native key's back.
    binder.__globals__["specialize_impl"] = lambda backend, value, *flags: specialise(
        backend, 33 if type(value) is int else value, *flags
    )
    driver.launches()
    with pytest.raises(VerificationError, match=r"subject: .* for the variant"):
        kernel[(1,)](x, 32)
    assert not driver.launches()


def test_verify_catches_wrong_bytes(driver, kernel, x, monkeypatch):
    warm(lambda: kernel[(1,)](x, 32))
    monkeypatch.setattr(_native, "device_address", lambda address: address + 16)
    kernlaunch.install(verify=True)
    driver.launches()
    with pytest.raises(VerificationError, match="for the bytes of 'x'"):
        kernel[(1,)](x, 32)
    assert not driver.launches()


def test_verify_catches_a_wrong_grid_or_config(kernel, x):
    class Shifting(list):
        def __getitem__(self, index):
            self.append(1)
            return len(self)

    tuner = tuned(kernel)
    warm(lambda: tuner[(1,)](x, 32))
    kernlaunch.install(verify=True)
    with pytest.raises(VerificationError, match="for the grid"):
        tuner[Shifting([1])](x, 32)
    with pytest.raises(VerificationError, match="for the config"):
        verify.check_config(tuner, (x, 32), {}, tuner.configs[1])


@pytest.mark.parametrize("skip", [["subject"], "other, sub*"])
def test_skipped_kernel_uses_tritons_dispatch_and_our_launcher(driver, kernel, x, skip):
    tuner = tuned(kernel)
    warm(lambda: tuner[(1,)](x, 32))
    kernlaunch.install(skip=skip, strict=True)
    before = counts()
    tuner[(1,)](x, 32)
    assert counts()["fast_path"] == before["fast_path"]
    assert counts()["fallbacks"]["skipped"] == before["fallbacks"].get("skipped", 0) + 1
    assert len(driver.launches()) == 4
    kernlaunch.install(skip=[])
    natively(lambda: tuner[(1,)](x, 32))


def test_launcher_only_restores_tritons_dispatch(driver, kernel, x):
    bound, saved = kernel[(1,)], kernel.run
    warm(lambda: bound(x, 32))
    kernlaunch.install(launcher_only=True)
    before = counts()["fast_path"]
    assert inspect.isfunction(triton.JITFunction.run)
    assert inspect.isfunction(kernel[(1,)])
    for call in (bound, kernel[(1,)], lambda *args: saved(*args, grid=(1,), warmup=False)):
        call(x, 32)
    assert counts()["fast_path"] == before
    assert len(driver.launches()) == 6


def test_strict_allows_cold_calls_and_refuses_a_warm_fallback(driver, kernel, x):
    kernlaunch.install(strict=True)
    tuner = tuned(kernel)
    kernel.warmup(x, 33, grid=(1,))
    warm(lambda: tuner[(1,)](x, 32))
    with pytest.raises(TypeError):
        kernel[(1,)](x, "text")
    kernel.add_pre_run_hook(print)
    driver.launches()
    with pytest.raises(FallbackError, match=r"subject: .*\(pre_run_hook\)"):
        tuner[(1,)](x, 32)
    assert not driver.launches()


def test_settings_are_passed_to_children():
    kernlaunch.install(verify=True, skip=["a", "b"])
    assert (os.environ["KERNLAUNCH_VERIFY"], os.environ["KERNLAUNCH_SKIP"]) == ("1", "a,b")


def test_misspelt_setting_is_an_error(monkeypatch):
    monkeypatch.setenv("KERNLAUNCH_VERIFY", "ture")
    with pytest.raises(ValueError, match="KERNLAUNCH_VERIFY is 'ture'"):
        kernlaunch.install()


def test_skipped_kernel_uses_tritons_runner_when_called_as_compiled(driver, kernel, x):
    launch = kernel[(1,)](x, 32)[(1, 1, 1)]
    natively(lambda: launch(x, 32, 8))
    kernlaunch.install(skip=["sub*"])
    before = counts()
    launch(x, 48, 8)
    assert driver.values() == [x.data_ptr(), 48]
    assert counts()["fast_path"] == before["fast_path"]
    assert counts()["fallbacks"]["skipped"] == before["fallbacks"].get("skipped", 0) + 1


def test_strict_refuses_a_compiled_call_that_falls_back(driver, kernel, x, monkeypatch):
    compiled = kernel.warmup(x, 32, grid=(1,))
    kernlaunch.install(strict=True)
    monkeypatch.setattr(triton.knobs.runtime, "add_stages_inspection_hook", lambda: ("", ""))
    with pytest.raises(FallbackError, match=r"subject: .*inspection_hook"):
        compiled[(1, 1, 1)](x, 32, 8)
    assert not driver.launches()


@pytest.mark.parametrize("check", ["check_stream", "check_grid", "check_bytes"])
def test_verify_covers_a_compiled_call(driver, kernel, x, monkeypatch, check):
    compiled = kernel.warmup(x, 32, grid=(1,))
    kernlaunch.install(verify=True)
    compiled[(1, 1, 1)](x, 32, 8)
    assert len(driver.launches()) == 1
    monkeypatch.setattr(verify, check, lambda *_: verify._require_equal("subject", check, 0, 1))
    with pytest.raises(VerificationError, match=check):
        compiled[(1, 1, 1)](x, 32, 8)
    assert not driver.launches()
