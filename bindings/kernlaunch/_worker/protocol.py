"""What both ends share: the limits, the framing, and values and errors as JSON."""

import json
import operator
import struct
from typing import Any

from kernlaunch import _dtypes, _native
from kernlaunch._compile import CompileError
from kernlaunch._errors import DeviceLostError, DriverError, ImageError

VERSION = 1
#: Each revision only adds to its version, so a worker serves the clients of earlier ones.
REVISION = 2
MAX_LINE = 16 << 20
MAX_PAYLOAD = 256 << 20
NO_STREAMS = "a worker has no streams: each launch ends before its reply"


class ProtocolError(ValueError):
    """A request that is malformed, truncated or too large."""


#: The most specific first. Anything else travels as the first of these that it is an instance of.
ERRORS: dict[str, type[Exception]] = {
    kind.__name__: kind
    for kind in (
        *(DeviceLostError, DriverError, CompileError, ImageError, ProtocolError, ImportError),
        *(BufferError, KeyError, OverflowError, MemoryError, TypeError, ValueError, RuntimeError),
    )
}

_encode = json.JSONEncoder(separators=(",", ":"), default=operator.index).encode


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


def encode_value(value: Any, kind: str | None, size: int) -> Any:
    """Convert an argument as a local launch would, and encode what gives those bytes again.

    The worker never sees the Python object, so it cannot judge it differently.
    """
    data = _native.pack_argument(kind, size, value)
    if kind in (None, "struct", "tensor_map"):
        return {"hex": data.hex()}
    if kind == "bfloat16":  # It is the upper half of a float32.
        return {"hex": "0000" + data.hex(), "format": "f"}
    if kind in ("float16", "float32", "float64"):
        return {"hex": data.hex(), "format": _dtypes.named(kind).formats[0]}
    return int.from_bytes(data, "little", signed=kind in ("int8", "int16", "int32", "int64"))


def decode_value(value: Any, kind: str | None) -> Any:
    if not isinstance(value, dict):
        return value
    if "float" in value:
        return float(value["float"])
    data, code = bytes.fromhex(value["hex"]), value.get("format")
    if code == "e":  # memoryview has no half before CPython 3.12.
        return data if kind in (None, "struct", "integer") else struct.unpack("<e", data)[0]
    # A buffer of no dimensions, which a launch reads as it reads a NumPy or ctypes scalar.
    return memoryview(bytearray(data)).cast(code, ()) if code else data
