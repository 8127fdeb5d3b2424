"""Device memory and streams, for programs that have no other CUDA library."""

import math
import operator
import sys
from collections.abc import Sequence, Sized
from typing import Any, TypeVar

from kernlaunch import _dtypes, _native

_HostBuffer = TypeVar("_HostBuffer")
_DLPACK_CUDA = 2


def describe_buffer(
    source: Any, dtype: object
) -> tuple[tuple[int, ...], _dtypes.DType, memoryview | None]:
    """Return the shape, type and first contents of `Buffer(source, dtype)`."""
    stated = None if dtype is None else _dtypes.named(dtype)
    # A NumPy integer is a size, though it has the buffer protocol too. An array is never one.
    is_size = hasattr(source, "__index__") and not isinstance(source, Sized)
    if is_size or isinstance(source, tuple):
        shape = tuple(map(operator.index, source if isinstance(source, tuple) else [source]))
        if any(size < 0 for size in shape) or math.prod(shape) >= 2**58:
            raise ValueError(f"a buffer cannot have the shape {shape}")
        return shape, stated or _dtypes.BYTES, None

    view, own = _dtypes.host_view(source)
    kind = stated or own
    _dtypes.check_same(own, kind)
    if view.nbytes % kind.size:
        raise TypeError(f"{view.nbytes} bytes are not {kind.name} values")
    keeps_shape = own.is_typed or view.itemsize == kind.size
    shape = tuple(view.shape or ()) if keeps_shape else (view.nbytes // kind.size,)
    return shape, kind, view if view.c_contiguous else memoryview(view.tobytes())


def view_for_copy(host: Any, kind: _dtypes.DType) -> memoryview:
    """Return the memory of a host buffer that may be copied to or from a `Buffer` of this type."""
    view, own = _dtypes.host_view(host)
    _dtypes.check_same(own, kind)
    return view


class Buffer(_native.DeviceMemory):
    """Memory on the current device. It stays valid for any launch or graph that was given it.

    `Buffer(1024)` and `Buffer((2, 3), "float32")` allocate memory that is not initialised.
    `Buffer(array)` copies any host buffer, and keeps its shape and type.
    """

    def __init__(self, source: Any, dtype: object = None) -> None:
        self._shape, self._dtype, contents = describe_buffer(source, dtype)
        size = math.prod(self._shape) * self._dtype.size
        super().__init__(size, self.dtype if self._dtype.is_typed else "", contents)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def dtype(self) -> str:
        return self._dtype.name

    def write(self, data: Any, offset: int = 0, *, stream: object = None) -> None:
        """Copy a host buffer to this byte offset, after the device's work, or else `stream`'s."""
        self._write(view_for_copy(data, self._dtype), offset, stream)

    def read_into(self, out: _HostBuffer, offset: int = 0, *, stream: object = None) -> _HostBuffer:
        """Fill a host buffer from this byte offset, after the device's work, or else `stream`'s."""
        self._read_into(view_for_copy(out, self._dtype), offset, stream)
        return out

    def read(self, *, stream: object = None) -> bytearray:
        """Return all of the bytes, after the device's work, or else `stream`'s."""
        return self.read_into(bytearray(self.nbytes), stream=stream)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CUDA, self.device

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: Sequence[int] | None = None,
        dl_device: Sequence[int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if copy or tuple(dl_device or self.__dlpack_device__()) != self.__dlpack_device__():
            raise BufferError("a Buffer exports only its own memory: copy it with read()")
        self._hand_over(stream != -1, None if stream == -1 else stream)
        versioned = max_version is not None and max_version[0] >= 1
        return self._export(self._dtype.dlpack_code, self._dtype.size * 8, self._shape, versioned)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self._dtype.letter is None:
            raise AttributeError(f"the CUDA array interface has no {self.dtype}")
        order = "<" if self._dtype.size > 1 else "|"
        return {
            "version": 3,
            "shape": self._shape,
            "typestr": f"{order}{self._dtype.letter}{self._dtype.size}",
            "data": (self._hand_over(True, None), False),
        }

    def __repr__(self) -> str:
        return f"<kernlaunch.Buffer {self.dtype}{list(self.shape)} on cuda:{self.device}>"


class Stream(_native.Stream):
    """A stream on the current device, which does not wait for the null stream."""

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.handle

    def synchronize(self) -> None:
        _native.synchronize(self)


def synchronize(stream: object = None) -> None:
    """Wait for the current device's work, or for one stream's."""
    _native.synchronize(stream)


def set_device(device: int) -> None:
    """Make a device current on this thread, for kernlaunch and any other CUDA library."""
    _native.use_device(device)
    # torch remembers a device of its own for each thread, and we follow it.
    cuda = sys.modules.get("torch.cuda")
    if cuda is not None and cuda.is_initialized():
        cuda.set_device(device)
