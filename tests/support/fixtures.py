"""Kernels that are new for each test, and already warm where a test wants that."""

import triton
import triton.language as tl

import kernlaunch

SCALE = tl.constexpr(2)


def subject(x, n, C: tl.constexpr = 8):
    tl.store(x, n * SCALE)


def holds_constant(x, C: tl.constexpr):
    pass


def counts(name="subject"):
    return kernlaunch.stats().get(name, {"launches": 0, "fast_path": 0, "fallbacks": {}})


def natively(call, name="subject"):
    """Make the call, and require that it took the native path at every layer."""
    before = counts(name)
    result = call()
    assert counts(name)["fast_path"] == before["fast_path"] + 1
    assert counts(name)["fallbacks"] == before["fallbacks"]
    return result


def warm(call, name="subject"):
    call()
    call()
    return natively(call, name)


def tuned(kernel, **options):
    """An autotuner that always finds its first config fastest."""
    configs = [triton.Config({"C": 8}), triton.Config({"C": 16})]
    return triton.autotune(configs, key=["n"], do_bench=lambda *_, **__: [1, 1, 1], **options)(
        kernel
    )


def constant(compiled):
    return list(compiled.src.constants.values())[-1]
