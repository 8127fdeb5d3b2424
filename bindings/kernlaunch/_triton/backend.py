"""Putting our launcher and utilities into Triton's NVIDIA backend, and taking them out again."""

import gc
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import triton

from kernlaunch import _native
from kernlaunch._triton import (
    assumptions,
    discovery,
    generic,
    layers,
    loading,
    pieces,
    stock,
    verify,
)
from kernlaunch._triton.launcher import CudaLauncher
from kernlaunch._triton.replacements import Replacements
from kernlaunch._triton.utils import CudaUtils, stock_helper


def _allocate_profile_scratch(size: int, align: int, stream: int) -> object:
    if stock.RELEASE.default_profile_scratch and not stock.allocation.has_profile_allocator():
        return stock.drivers.active.allocate_default_profile_scratch(size, align, stream)
    return stock.allocation._profile_allocator.get()(size, align, stream)


_state = _native.triton_state
_state.set_release(stock.RELEASE)
_state.allocation_module = stock.allocation
_state.current_device = lambda: stock.drivers.active.get_current_device()
_state.allocate_profile_scratch = _allocate_profile_scratch
_state.verifier = verify


def _built_drivers() -> list[Any]:
    built = {id(driver): driver for driver in (stock.drivers._default, stock.drivers._active)}
    return [driver for driver in built.values() if isinstance(driver, stock.nvidia.CudaDriver)]


def _kernels_launched_by(launcher_classes: tuple[type, ...]) -> list[Any]:
    # Triton keeps no list of its kernels, but each instance refers to its class.
    return [
        kernel
        for kernel in gc.get_referrers(stock.CompiledKernel)
        if type(kernel) is stock.CompiledKernel
        and type(getattr(kernel, "_run", None)) in launcher_classes
    ]


def take_over(step_aside: Callable[[str], None], before_load: Callable[[], None]) -> None:
    if fault := assumptions.cpython_fault():
        raise RuntimeError(fault)  # Every layer depends on these, so none is put in place.
    layers.take_over(pieces.HOOKS, _take_over_hook_chains)
    layers.take_over(pieces.LOADING, partial(loading.take_over, before_load=before_load))
    layers.take_over(pieces.SELECTION, partial(discovery.take_over, step_aside=step_aside))
    layers.take_over(pieces.LAUNCHER, _take_over_launcher)


def _take_over_hook_chains(replacements: Replacements) -> None:
    replacements.callback(setattr, _state, "hook_chain_call", None)
    _state.hook_chain_call = stock.unpatched(triton.knobs.HookChain, "__call__")


def _take_over_launcher(replacements: Replacements) -> None:
    replacements.callback(_hand_back_launcher)
    if stock_helper() is None:
        replacements.set(stock.nvidia, "PyCUtensorMap", _native.PyCUtensorMap)
        if stock.RELEASE.generic_launch:
            for name, value in generic.MODULE_ATTRIBUTES.items():
                replacements.set(stock.nvidia, name, value)
    replacements.set(stock.nvidia, "CudaUtils", CudaUtils)
    replacements.set(stock.nvidia, "CudaLauncher", CudaLauncher)

    for driver in _built_drivers():
        driver.utils = CudaUtils()
        if driver.launcher_cls in (stock.CudaLauncher, _stock_launcher):
            driver.launcher_cls = CudaLauncher
    if hasattr(stock.CudaUtils, "instance") or hasattr(CudaUtils, "instance"):
        for kernel in _kernels_launched_by((stock.CudaLauncher, _StockOnFirstCall)):
            kernel._run = CudaLauncher(kernel.src, kernel.metadata)


class _StockOnFirstCall:
    """Puts off building stock's launcher, which needs a compiler, until the kernel is launched."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = weakref.ref(kernel)
        self._build = partial(_stock_launcher, kernel.src, kernel.metadata)

    def __call__(self, *args: Any) -> None:
        launcher = self._build()
        if kernel := self._kernel():
            kernel._run = launcher
        launcher(*args)


class _StockUtilsOnFirstUse:
    """The same for stock's utilities."""

    # Triton calls this from finalisers, where starting a compiler would be out of place.
    unload_module = staticmethod(_native.unload_module)

    def __init__(self, driver: Any) -> None:
        self._driver = driver

    def __getattr__(self, name: str) -> Any:
        self._driver.utils = stock.CudaUtils()
        return getattr(self._driver.utils, name)


def _stock_launcher(src: Any, metadata: Any) -> Any:
    if stock_helper() is None:
        stock.CudaUtils()  # Stock's launcher uses the types that this builds.
    return stock.CudaLauncher(src, metadata)


def _hand_back_launcher() -> None:
    for driver in _built_drivers():
        driver.utils = stock_helper() or _StockUtilsOnFirstUse(driver)
        if driver.launcher_cls is CudaLauncher:
            driver.launcher_cls = stock.CudaLauncher if stock_helper() else _stock_launcher
    for kernel in _kernels_launched_by((CudaLauncher,)):
        kernel._run = _StockOnFirstCall(kernel)
