"""TMA descriptors for the standalone API."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

from kernlaunch import _dtypes, _native

_SWIZZLES = {0: 0, 32: 1, 64: 2, 128: 3}


def _dense_strides(shape: Sequence[int]) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _own_strides(array: Any, item_size: int) -> list[int]:
    if callable(getattr(array, "stride", None)):
        return [stride * item_size for stride in array.stride()]
    if in_bytes := getattr(array, "strides", None):
        return list(in_bytes)
    return [stride * item_size for stride in _dense_strides(array.shape)]


def _layout_of(array: Any, kind: _dtypes.DType) -> tuple[list[int], list[int]]:
    """Return the shape and the strides of the array's own memory, seen as items of `kind`."""
    own = getattr(array, "dtype", None)
    own_size = kind.size if own is None else getattr(own, "itemsize", 0) or _dtypes.named(own).size
    shape, in_bytes = list(array.shape), _own_strides(array, own_size)
    if not shape:
        raise ValueError("the array has no dimensions, and a tensor map needs one to five")
    if in_bytes[-1] == own_size or shape[-1] == 1:
        # Each row is one run of bytes, which items of another size can divide.
        shape[-1], in_bytes[-1] = shape[-1] * own_size // kind.size, kind.size
    if any(stride % kind.size for stride in in_bytes):
        raise ValueError(f"the array's strides, {in_bytes} bytes, are not whole elements")
    return shape, [stride // kind.size for stride in in_bytes]


def _strides_for(shape: Sequence[int], array: Any, kind: _dtypes.DType) -> list[int]:
    """A shape that fits inside the array's is a corner of it, and any other reshapes it."""
    if not hasattr(array, "shape"):
        return _dense_strides(shape)
    own_shape, strides = _layout_of(array, kind)
    if len(shape) == len(own_shape) and all(map(operator.le, shape, own_shape)):
        return strides
    axes = zip(own_shape, strides, _dense_strides(own_shape), strict=True)
    is_dense = all(size == 1 or stride == dense for size, stride, dense in axes)
    if not is_dense or math.prod(shape) > math.prod(own_shape):
        raise ValueError(
            f"the shape {list(shape)} does not fit an array of shape {own_shape} and strides "
            f"{strides}. Give strides= too, if that is meant"
        )
    return _dense_strides(shape)


class TensorMap(bytes):
    """A tiled TMA descriptor, to pass for a `CUtensorMap` parameter. It keeps its array alive.

    Args:
        base: A GPU array, or an address.
        box: The tile's shape. Here and below, the outermost dimension comes first.
        shape, strides, dtype: Each is by default the array's own. Strides count elements.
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
        for name, given in {"shape": shape, "dtype": dtype}.items():
            if given is None and not hasattr(base, name):
                raise TypeError(f"the base does not give its {name}, so pass {name}=")
        kind = _dtypes.named(base.dtype if dtype is None else dtype)
        if kind.tensor_map_code is None:
            raise TypeError(f"a tensor map cannot hold {kind.name}")
        if swizzle not in _SWIZZLES:
            raise ValueError(f"swizzle is {swizzle}, and must be one of {list(_SWIZZLES)}")
        if shape is None:
            shape = _layout_of(base, kind)[0]
        if strides is None:
            strides = _strides_for(shape, base, kind)
        if list(strides[-1:]) != [1]:
            raise ValueError(f"the strides are {list(strides)}, and a tensor map's last must be 1")
        format = kind.tensor_map_code, kind.size, _SWIZZLES[swizzle]
        encoded = _native.encode_tensor_map(base, *format, shape, strides, box, bool(nan_fill))
        self = super().__new__(cls, encoded)
        self.base = base
        return self


_native.set_tensor_map_class(TensorMap)
