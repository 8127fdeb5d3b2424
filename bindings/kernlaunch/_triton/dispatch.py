"""Putting the native warm path into Triton's classes."""

import inspect
import os
import sys
from fnmatch import fnmatchcase
from functools import cache, partial, update_wrapper
from types import FunctionType, SimpleNamespace
from typing import Any

import triton
import triton.language as tl
from triton.backends.compiler import BaseBackend
from triton.tools.tensor_descriptor import TensorDescriptor

from kernlaunch import FallbackError, _native, _settings
from kernlaunch._triton import assumptions, binder, layers, loading, pieces, stock
from kernlaunch._triton.names import kernel_name
from kernlaunch._triton.replacements import Replacements
from kernlaunch._triton.turns import lock_for
from kernlaunch._triton.utils import CudaUtils

_jit: Any = sys.modules["triton.runtime.jit"]
_tuning: Any = sys.modules["triton.runtime.autotuner"]

_skipped: list[str] = []

#: What somebody else had replaced before we came. We leave those, since going around them would
#: drop whatever they do.
left_alone: list[str] = []


def _stock(owner: Any, name: str) -> Any:
    if (found := stock.unpatched(owner, name)) is None:
        left_alone.append(f"{owner.__name__}.{name}")
    return found


def _describe_kernel(kernel: Any) -> tuple[str, bool]:
    name = kernel_name(kernel)
    return name, any(fnmatchcase(name, pattern) for pattern in _skipped)


_specialiser_fault = cache(assumptions.specialiser_fault)


def _describe_binder(device_entry: tuple[Any, ...]) -> binder.Description | None:
    # Not tried when installing, since the specialiser's first call imports torch.
    if fault := _specialiser_fault(_world.specialize, BaseBackend):
        layers.step_back(pieces.DISPATCH, fault)
        return None
    return binder.describe(_world.specialize, device_entry)


def describe_driver(driver: Any) -> str | None:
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
        return "torch"
    own_methods = all(
        getattr(method, "__globals__", None) is vars(stock.nvidia) for method in (device, stream)
    )
    plain_utils = type(driver.utils) is CudaUtils and not (
        {"get_current_device", "get_default_stream"} & vars(driver.utils).keys()
    )
    return "context" if own_methods and plain_utils else "python"


def _tune_alone(tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Triton keeps the arguments of a call that tunes on the autotuner, so threads take turns."""
    with lock_for(tuner):
        try:
            return _world.tuner_run(tuner, *args, **kwargs)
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


def _read_world() -> SimpleNamespace:
    """Collect what the native path compares against. A None there matches nothing."""
    left_alone.clear()
    jit_run, tuner_run = _stock(_jit.JITFunction, "run"), _stock(_tuning.Autotuner, "run")
    return SimpleNamespace(
        jit_module=vars(_jit),
        compiler_module=vars(sys.modules[stock.CompiledKernel.__module__]),
        environ_data=os.environ._data,  # type: ignore[attr-defined]
        injects_fpsan=stock.RELEASE.injects_fpsan,
        jit_class=_jit.JITFunction,
        config_class=_tuning.Config,
        constexpr_class=tl.constexpr,
        dtype_class=tl.dtype,
        descriptor_class=TensorDescriptor,
        compiled_class=stock.CompiledKernel,
        specialize=_jit.native_specialize_impl,
        # Triton's own, which the native path stands in for.
        jit_run=jit_run,
        tuner_run=tuner_run,
        jit_run_code=jit_run and jit_run.__code__,
        tuner_run_code=tuner_run and tuner_run.__code__,
        heuristics_run=_stock(_tuning.Heuristics, "run"),
        kernel_getitem=_stock(_jit.KernelInterface, "__getitem__"),
        compiled_getitem=_stock(stock.CompiledKernel, "__getitem__"),
        compute_cache_key=_stock(_jit, "compute_cache_key"),
        cache_key_property=_stock(_jit.JITCallable, "cache_key"),
        active_property=_stock(type(stock.drivers), "active"),
        run_property=_stock(stock.CompiledKernel, "run"),
        launch_metadata=_stock(stock.CompiledKernel, "launch_metadata"),
        all_kwargs=_stock(_tuning.Config, "all_kwargs"),
        # Ours, for the cold path.
        init_handles=loading.init_handles,
        tune_alone=_tune_alone,
        clear_nargs=_clear_nargs,
        describe_binder=_describe_binder,
        describe_kernel=_describe_kernel,
        describe_driver=describe_driver,
        fallback_error=FallbackError,
    )


_world = _read_world()


# Dynamo traces through these three. CPython gives the first two their native bodies instead, but
# for a direct call on 3.11. The keyword-only parameter stops it from inlining the subscript.


def _getitem(self: Any, grid: Any, *, _: None = None) -> Any:
    return lambda *args, **kwargs: self.run(*args, grid=grid, warmup=False, **kwargs)


def _heuristics_run(self: Any, *args: Any, **kwargs: Any) -> Any:
    torch = sys.modules.get("torch")
    if torch is not None and torch.compiler.is_dynamo_compiling():
        return _world.heuristics_run(self, *args, **kwargs)
    return _native.heuristics_run(self, *args, **kwargs)


def _call_bound(self: Any, *args: Any, **kwargs: Any) -> Any:
    return self._bound_kernel[self._bound_grid](*args, **kwargs)


def _compiled_getitem(self: Any, grid: Any, *, _: None = None) -> Any:
    return _world.compiled_getitem(self, grid)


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
    # A reference to our `run` may outlive uninstall(), and must still find stock's behind it.
    for name, value in vars(_read_world()).items():
        if value is not None:
            setattr(_world, name, value)
    _native.set_world(_world)
    _native.describe_bound_kernel({"__call__": _call_bound})
    _skipped[:] = _settings.skipped_names()

    layers.take_over(pieces.DISPATCH, _take_over_keys_and_run)
    for layer, owner, name, ours in [
        (pieces.AUTOTUNER, _tuning.Autotuner, "run", _native.tuner_run),
        (pieces.HEURISTICS, _tuning.Heuristics, "run", _native.as_heuristics_run(_heuristics_run)),
        (
            pieces.SUBSCRIPT,
            _jit.KernelInterface,
            "__getitem__",
            _native.as_kernel_getitem(_getitem),
        ),
        (
            pieces.COMPILED,
            stock.CompiledKernel,
            "__getitem__",
            _native.as_compiled_getitem(_compiled_getitem),
        ),
    ]:
        layers.take_over(layer, partial(_replace_method, owner, name, ours))
    layers.take_over(pieces.ARITHMETIC, _take_over_arithmetic)
