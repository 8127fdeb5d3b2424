"""Triton's search for a GPU, made to start no subprocess and to explain a failure."""

import os
from collections.abc import Callable
from functools import wraps
from typing import Any

from kernlaunch import _native
from kernlaunch._triton import stock
from kernlaunch._triton.replacements import Replacements


def why_no_gpu() -> str | None:
    """Return what keeps CUDA from working, if anything does. This starts CUDA."""
    try:
        _native.device_count()
    except RuntimeError as error:
        return str(error)
    return None


def _gpu_is_present() -> bool:
    """Answer without starting CUDA where that can be done, as it would break forked children."""
    try:
        _native.driver_path()
    except RuntimeError:
        return False
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "0")
    device_file = os.environ.get("KERNLAUNCH_DEVICE_FILE", "/dev/nvidiactl")
    if visible[:1].isalnum() and os.path.exists(device_file):
        return True
    return why_no_gpu() is None


def take_over(replacements: Replacements, step_aside: Callable[[str], None]) -> None:
    create_stock_driver = stock.selection._create_driver

    @wraps(create_stock_driver)
    def create_driver() -> Any:
        try:
            driver = create_stock_driver()
        except RuntimeError as error:
            if stock.nvidia.CudaDriver.is_active():
                raise
            reason = why_no_gpu() or "the driver works, but this Triton needs a CUDA build of torch"
            raise RuntimeError(f"{error}\nkernlaunch: {reason}") from None
        if not isinstance(driver, stock.nvidia.CudaDriver):
            step_aside(f"Triton's active driver is {type(driver).__name__}, not NVIDIA's")
        return driver

    replacements.set(stock.selection, "_create_driver", create_driver)
    if stock.RELEASE.torch_free:
        is_active = wraps(stock.nvidia._cuda_driver_is_active)(lambda: _gpu_is_present())
        replacements.set(stock.nvidia, "_cuda_driver_is_active", is_active)
