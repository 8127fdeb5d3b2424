"""Putting the native warm path into Triton's classes."""

import inspect
import os
import sys
from fnmatch import fnmatchcase
from functools import cache, partial, update_wrapper
from types import FunctionType
from typing import Any

import triton
import triton.language as tl
from triton.backends.compiler import BaseBackend
from triton.tools.tensor_descriptor import TensorDescriptor

from kernlaunch import _native, _settings
from kernlaunch._errors import FallbackError
from kernlaunch._native import DeviceLookup
from kernlaunch._triton import assumptions, binder, layers, pieces, stock
from kernlaunch._triton.locks import lock_for
from kernlaunch._triton.names import kernel_name
from kernlaunch._triton.replacements import Replacements
from kernlaunch._triton.utils import CudaUtils

_jit: Any = sys.modules["triton.runtime.jit"]
_tuning: Any = sys.modules["triton.runtime.autotuner"]

_state = _native.triton_state
_skipped: list[str] = []

#: What somebody else had replaced before we came. We leave those, since going around them would
#: drop whatever they do.
left_alone: list[str] = []


def _stock(owner: Any, name: str) -> Any:
    if (found := stock.unpatched(owner, name)) is None:
        left_alone.append(f"{owner.__name__}.{name}")
    return found


_specialiser_fault = cache(assumptions.specialiser_fault)


def _describe_binder(device_entry: tuple[Any, ...]) -> binder.Description | None:
    # Not tried when installing, since the specialiser's first call imports torch.
    if fault := _specialiser_fault(_state.specialize, BaseBackend):
        layers.step_back(pieces.DISPATCH, fault)
        return None
    return binder.describe(_state.specialize, device_entry)


def device_lookup(driver: Any) -> DeviceLookup | None:
    """Say where the current device and stream come from, or None for another vendor's driver."""
    if not isinstance(driver, stock.nvidia.CudaDriver):
        return None
    device, stream = vars(driver).get("get_current_device"), vars(driver).get("get_current_stream")
    if (
        (torch := sys.modules.get("torch"))
        and getattr(device, "__globals__", None) is vars(torch.cuda)
        and device is torch.cuda.current_device
        and stream is getattr(torch._C, "_cuda_getCurrentRawStream", None)
        and inspect.isbuiltin(stream)
    ):
        driver.get_current_device()  # Starts torch's CUDA state, as Triton's first call would.
        return DeviceLookup.TORCH
    own_methods = all(
        getattr(method, "__globals__", None) is vars(stock.nvidia) for method in (device, stream)
    )
    plain_utils = type(driver.utils) is CudaUtils and not (
        {"get_current_device", "get_default_stream"} & vars(driver.utils).keys()
    )
    return DeviceLookup.CONTEXT if own_methods and plain_utils else DeviceLookup.PYTHON


def _tune_with_lock(tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Triton keeps the arguments of a call that tunes on the autotuner, so only one may tune."""
    with lock_for(tuner):
        try:
            return _state.tuner_run(tuner, *args, **kwargs)
        finally:
            tuner.nargs = None


def _clear_nargs(tuner: Any) -> None:
    """Do nothing while another thread is tuning, as it is using them."""
    lock = lock_for(tuner)
    if lock.acquire(blocking=False):
        try:
            tuner.nargs = None
        finally:
            lock.release()


_state.jit_globals = vars(_jit)
_state.compiler_globals = vars(sys.modules[stock.CompiledKernel.__module__])
_state.environ_data = os.environ._data  # type: ignore[attr-defined]
_state.injected_options = stock.RELEASE.injected_options
_state.jit_class = _jit.JITFunction
_state.compiled_class = stock.CompiledKernel
_state.config_class = _tuning.Config
_state.constexpr_class = tl.constexpr
_state.dtype_class = tl.dtype
_state.descriptor_class = TensorDescriptor
_state.tune_with_lock = _tune_with_lock
_state.clear_nargs = _clear_nargs
_state.describe_binder = _describe_binder
_state.kernel_name = kernel_name
_state.is_skipped = lambda name: any(fnmatchcase(name, pattern) for pattern in _skipped)
_state.device_lookup = device_lookup
_state.fallback_error = FallbackError


def _read_stock_functions() -> None:
    left_alone.clear()
    _state.specialize = _jit.native_specialize_impl
    for field, owner, name in [
        ("jit_run", _jit.JITFunction, "run"),
        ("tuner_run", _tuning.Autotuner, "run"),
        ("heuristics_run", _tuning.Heuristics, "run"),
        ("kernel_getitem", _jit.KernelInterface, "__getitem__"),
        ("compiled_getitem", stock.CompiledKernel, "__getitem__"),
        ("compute_cache_key", _jit, "compute_cache_key"),
        ("cache_key_property", _jit.JITCallable, "cache_key"),
        ("active_property", type(stock.drivers), "active"),
        ("run_property", stock.CompiledKernel, "run"),
        ("launch_metadata", stock.CompiledKernel, "launch_metadata"),
        ("all_kwargs", _tuning.Config, "all_kwargs"),
    ]:
        # A reference to our `run` may outlive uninstall(), and must still find stock's behind it.
        if function := _stock(owner, name):
            setattr(_state, field, function)
    _state.jit_run_code = getattr(_state.jit_run, "__code__", None)
    _state.tuner_run_code = getattr(_state.tuner_run, "__code__", None)


# Dynamo traces through these three. CPython gives the first two their native bodies instead, but
# for a direct call on 3.11. The keyword-only parameter stops it from inlining the subscript.


def _getitem(self: Any, grid: Any, *, _: None = None) -> Any:
    return lambda *args, **kwargs: self.run(*args, grid=grid, warmup=False, **kwargs)


def _heuristics_run(self: Any, *args: Any, **kwargs: Any) -> Any:
    torch = sys.modules.get("torch")
    if torch is not None and torch.compiler.is_dynamo_compiling():
        return _heuristics_run.__wrapped__(self, *args, **kwargs)  # type: ignore[attr-defined]
    return _native.heuristics_run(self, *args, **kwargs)


def _call_bound(self: Any, *args: Any, **kwargs: Any) -> Any:
    return self._bound_kernel[self._bound_grid](*args, **kwargs)


def _compiled_getitem(self: Any, grid: Any, *, _: None = None) -> Any:
    return _compiled_getitem.__wrapped__(self, grid)  # type: ignore[attr-defined]


def _replace_method(owner: Any, name: str, ours: Any, replacements: Replacements) -> None:
    if f"{owner.__name__}.{name}" not in left_alone:
        if type(ours) is FunctionType:  # The others take their attributes from stock's.
            update_wrapper(ours, vars(owner)[name])
        replacements.set(owner, name, ours)


def _take_over_keys_and_run(replacements: Replacements) -> None:
    _replace_method(_jit.JITFunction, "run", _native.jit_run, replacements)
    # Without this one, a `run` of ours that somebody has kept sends every call to Triton's.
    if f"{_jit.__name__}.compute_cache_key" not in left_alone:
        replacements.set(_jit, "compute_cache_key", _native.compute_cache_key)


def _take_over_arithmetic(replacements: Replacements) -> None:
    functions = [_stock(triton, "cdiv"), _stock(triton, "next_power_of_2")]
    if (call := _stock(_jit.ConstexprFunction, "__call__")) and all(functions):
        # Undoing this assignment resets the class's slot, which the next line takes.
        replacements.set(_jit.ConstexprFunction, "__call__", call)
        _native.speed_up_arithmetic(*functions)


def take_over() -> None:
    _read_stock_functions()
    _native.show_bound_kernel_call(_call_bound)
    _skipped[:] = _settings.skipped_names()

    layers.take_over(pieces.DISPATCH, _take_over_keys_and_run)
    kernel_getitem = _native.as_kernel_getitem(_getitem)
    compiled_getitem = _native.as_compiled_getitem(_compiled_getitem)
    for layer, owner, name, ours in [
        (pieces.AUTOTUNER, _tuning.Autotuner, "run", _native.tuner_run),
        (pieces.HEURISTICS, _tuning.Heuristics, "run", _native.as_heuristics_run(_heuristics_run)),
        (pieces.SUBSCRIPT, _jit.KernelInterface, "__getitem__", kernel_getitem),
        (pieces.COMPILED, stock.CompiledKernel, "__getitem__", compiled_getitem),
    ]:
        layers.take_over(layer, partial(_replace_method, owner, name, ours))
    layers.take_over(pieces.ARITHMETIC, _take_over_arithmetic)
