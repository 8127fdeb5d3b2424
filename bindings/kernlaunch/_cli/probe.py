"""The launch that `kernlaunch doctor` tries. Importing this needs Triton."""

import sys
from typing import Any

import triton
import triton.language as tl

import kernlaunch
from kernlaunch import _native, dryrun

_VALUE = 42


def _kernlaunch_probe(out, value):  # type: ignore[no-untyped-def]
    if out is not None:
        tl.store(out, value)


_kernel = triton.jit(_kernlaunch_probe)


def _buffer() -> Any:
    torch = sys.modules.get("torch")
    return torch.zeros(1, dtype=torch.int32, device="cuda") if torch else None


def launch() -> str:
    out = _buffer()
    triton.knobs.compilation.always_compile = True  # An earlier run's kernel would prove less.
    for _ in range(3):
        _kernel[(1,)](out, _VALUE)
    if kernlaunch.is_active() and "_kernlaunch_probe" not in kernlaunch.stats():
        raise RuntimeError("a test kernel was launched, but not by kernlaunch")
    if out is None or dryrun.is_loaded():
        return "compiled and launched a test kernel"
    if out.item() != _VALUE:
        raise RuntimeError(f"a test kernel stored {out.item()} where {_VALUE} was expected")
    return "compiled and launched a test kernel, and its result is right"


def routes() -> str:
    if not (stats := kernlaunch.stats().get("_kernlaunch_probe")):
        return "none"
    from kernlaunch._triton import dispatch

    out = _buffer()
    active = {
        "launcher": stats["launches"] > 0,
        "dispatch": stats["fast_path"] > 0,
        **({} if out is None else {"torch tensors": _native.reads_natively(out)}),
        "device and stream": dispatch.device_lookup(triton.runtime.driver.active)
        is not _native.DeviceLookup.PYTHON,
        **dict.fromkeys(dispatch.left_alone, False),
    }
    return "; ".join(f"{name}: {'native' if on else 'in Python'}" for name, on in active.items())
