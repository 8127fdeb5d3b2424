"""Our stand-in for Triton's `CudaUtils`, which stock builds with a C compiler."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from kernlaunch import _native
from kernlaunch._errors import DriverError
from kernlaunch._triton import generic, stock

# CUdevice_attribute values.
_CAPABILITY = (75, 76)
_OVERSIZED_SHARED = 150
_PROPERTIES = {
    "max_shared_mem": 97,
    "max_num_regs": 12,
    "multiprocessor_count": 16,
    "warpSize": 10,
    "sm_clock_rate": 13,
    "mem_clock_rate": 36,
    "mem_bus_width": 37,
}


def stock_helper() -> Any:
    """Return stock's utilities if this process has built them, and None otherwise."""
    instance = getattr(stock.CudaUtils, "instance", None)
    return instance if hasattr(instance, "load_binary") else None


def _capability(device: int, /) -> tuple[int, ...]:
    return tuple(_native.device_attribute(device, which) for which in _CAPABILITY)


def _as_triton(function: Callable[..., Any]) -> Any:
    """Programs tell Triton's driver failures apart by the start of the message."""

    def call(*args: Any) -> Any:
        try:
            return function(*args)
        except DriverError as error:
            error.args = (f"Triton Error [CUDA]: {error}",)
            raise

    return call


def _fill_im2col_with_box(*args: Any) -> _native.PyCUtensorMap:
    *tensor, lower, upper, channels, pixels, element_strides = args
    tensor[4] = (pixels, channels)
    return _native.fill_im2col(*tensor, lower, upper, element_strides)


def _low_level_functions() -> dict[str, Any]:
    if not stock.RELEASE.generic_launch:
        return {"fill_tma_descriptor": _as_triton(_native.fill_tiled)}
    im2col = _fill_im2col_with_box if stock.RELEASE.im2col_takes_box else _native.fill_im2col
    return {
        "fill_tma_descriptor_tiled": _as_triton(_native.fill_tiled),
        "fill_tma_descriptor_im2col": _as_triton(im2col),
        "build_signature_metadata": generic.build_signature_metadata,
        "launch": generic.launch,
    }


class CudaUtils:
    instance: ClassVar[CudaUtils]

    def __new__(cls) -> CudaUtils:
        if "instance" not in vars(cls):
            cls.instance = super().__new__(cls)
        return cls.instance

    def __init__(self) -> None:
        # Our launchers use none of these. Stock launchers that somebody captured before install()
        # do, and they accept only the types of the helper that they were built with.
        helper = stock_helper()
        for name, function in _low_level_functions().items():
            setattr(self, name, getattr(helper, name, function))

    get_device_capability = staticmethod(_as_triton(_capability))
    unload_module = staticmethod(_as_triton(_native.unload_module))
    set_current_device = staticmethod(_as_triton(_native.use_device))
    is_stream_capturing = staticmethod(_as_triton(_native.is_capturing))
    cuOccupancyMaxActiveClusters = staticmethod(_as_triton(_native.max_active_clusters))

    @staticmethod
    @_as_triton
    def load_binary(
        name: str, image: bytes | str, shared: int, device: int, /
    ) -> tuple[int, int, int, int, int]:
        data = image.encode() if isinstance(image, str) else bytes(image)
        oversized = stock.RELEASE.oversized_shared
        return _native.load_binary(name, data, shared, device, oversized=oversized)

    @staticmethod
    @_as_triton
    def get_device_properties(device: int, /) -> dict[str, int]:
        wanted = dict(_PROPERTIES)
        if stock.RELEASE.oversized_shared and _capability(device) == (10, 7):
            wanted["max_shared_mem"] = _OVERSIZED_SHARED
        return {name: _native.device_attribute(device, which) for name, which in wanted.items()}

    @staticmethod
    @_as_triton
    def get_current_device() -> int:
        return _native.ensure_context(0)

    @staticmethod
    @_as_triton
    def get_default_stream(device: int, /) -> int:
        _native.use_device(device)
        return 0

    @staticmethod
    @_as_triton
    def set_printf_fifo_size(size: int, /) -> None:
        if size < 0:
            raise ValueError(f"the printf fifo size must be non-negative, not {size}")
        _native.ensure_context(stock.drivers.active.get_current_device())
        _native.set_printf_fifo_size(size)
