"""TMA descriptors for the standalone API."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from kernlaunch import _dtypes, _native

_SWIZZLES = {0: 0, 32: 1, 64: 2, 128: 3}


def _strides_of(array: Any, shape: Sequence[int], item_size: int) -> list[int]:
    if callable(getattr(array, "stride", None)):
        return list(array.stride())
    if in_bytes := getattr(array, "strides", None):
        if any(stride % item_size for stride in in_bytes):
            raise ValueError(f"the array's strides, {in_bytes} bytes, are not whole elements")
        return [stride // item_size for stride in in_bytes]
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


class TensorMap(bytes):
    """A tiled TMA descriptor, to pass for a `CUtensorMap` parameter. It keeps its array alive.

    Args:
        base: A GPU array, or an address.
        box: The tile's shape. Here and below, the outermost dimension comes first.
        shape, strides, dtype: By default the array's own. Strides count elements.
        swizzle: The span in bytes: 0, 32, 64 or 128.
        nan_fill: Read NaN beyond the array's edges, and not zero.
    """

    base: Any

    def __new__(
        cls,
        base: Any,
        box: Sequence[int],
        *,
        shape: Sequence[int] | None = None,
        strides: Sequence[int] | None = None,
        dtype: object = None,
        swizzle: int = 0,
        nan_fill: bool = False,
    ) -> TensorMap:
        kind = _dtypes.named(dtype or base.dtype)
        if kind.tensor_map_code is None:
            raise TypeError(f"a tensor map cannot hold {kind.name}")
        if swizzle not in _SWIZZLES:
            raise ValueError(f"swizzle is {swizzle}, and must be one of {list(_SWIZZLES)}")
        if strides is None:
            # A shape of the caller's own describes contiguous memory.
            strides = _strides_of(base if shape is None else None, shape or base.shape, kind.size)
        if list(strides[-1:]) != [1]:
            raise ValueError(f"the strides are {list(strides)}, and a tensor map's last must be 1")
        format = kind.tensor_map_code, kind.size, _SWIZZLES[swizzle]
        shape = base.shape if shape is None else shape
        encoded = _native.encode_tensor_map(base, *format, shape, strides, box, bool(nan_fill))
        self = super().__new__(cls, encoded)
        self.base = base
        return self


_native.set_tensor_map_class(TensorMap)
