"""What both ends share: the limits, the framing, and values and errors as JSON."""

import ctypes
import json
import math
import operator
import struct
from typing import Any

from kernlaunch._compile import CompileError
from kernlaunch._errors import DeviceLostError, DriverError, ImageError
from kernlaunch._tensor_map import TensorMap

VERSION = 1
MAX_LINE = 16 << 20
MAX_PAYLOAD = 256 << 20


class ProtocolError(ValueError):
    """A request that is malformed, truncated or too large."""


#: The most specific first. Anything else travels as the first of these that it is an instance of.
ERRORS: dict[str, type[Exception]] = {
    kind.__name__: kind
    for kind in (
        *(DeviceLostError, DriverError, CompileError, ImageError, ProtocolError, ImportError),
        *(KeyError, OverflowError, MemoryError, TypeError, ValueError, RuntimeError),
    )
}

_SCALARS = {kind._type_: kind for kind in (
    *(ctypes.c_bool, ctypes.c_char, ctypes.c_float, ctypes.c_double, ctypes.c_void_p),
    *(ctypes.c_int8, ctypes.c_int16, ctypes.c_int32, ctypes.c_int64),
    *(ctypes.c_uint8, ctypes.c_uint16, ctypes.c_uint32, ctypes.c_uint64),
)}  # fmt: skip
_SCALARS |= {"q": ctypes.c_int64, "Q": ctypes.c_uint64}

_encode = json.JSONEncoder(separators=(",", ":"), allow_nan=False, default=operator.index).encode


def to_line(message: dict[str, Any]) -> bytes:
    return _encode(message).encode() + b"\n"


def describe_error(error: Exception) -> dict[str, Any]:
    kind = next((name for name, kind in ERRORS.items() if isinstance(error, kind)), "RuntimeError")
    message = str(error.args[0]) if isinstance(error, KeyError) and error.args else str(error)
    return {"type": kind, "message": message, "code": getattr(error, "code", None)}


def rebuild_error(described: dict[str, Any]) -> Exception:
    error = ERRORS.get(described["type"], RuntimeError)(described["message"])
    if isinstance(error, DriverError):
        error.code = described["code"]
    return error


def encode_value(value: Any) -> Any:
    """Encode an argument that is no buffer, so that the worker sees what a local launch would."""
    if value is None or isinstance(value, int):
        return value
    if type(value) is float:
        return value if math.isfinite(value) else {"float": repr(value)}
    try:
        view = memoryview(value)
    except (TypeError, BufferError):
        view = None
    is_array = hasattr(value, "data_ptr") or isinstance(value, TensorMap)
    # From NumPy 2.6, scalars have __dlpack__ too.
    if is_array or (hasattr(value, "__dlpack__") and (view is None or view.ndim)):
        raise TypeError("is an array of this process: copy it to one of the worker's buffers")
    if view is None:
        raise TypeError(f"is a {type(value).__name__}, which cannot be passed to a kernel")
    code = view.format.lstrip("<=@")
    is_scalar = view.ndim == 0 and code in (*_SCALARS, "e")
    return {"hex": view.hex(), **({"format": code} if is_scalar else {})}


def decode_value(value: Any, kind: str | None) -> Any:
    if not isinstance(value, dict):
        return value
    if "float" in value:
        return float(value["float"])
    data, code = bytes.fromhex(value["hex"]), value.get("format")
    if code == "e":  # ctypes has no half.
        return data if kind in (None, "struct") else struct.unpack("<e", data)[0]
    return _SCALARS[code].from_buffer_copy(data) if code else data
