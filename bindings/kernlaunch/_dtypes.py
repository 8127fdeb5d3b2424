"""Element types, as DLPack, the array interface, buffers and tensor maps each name them."""

import mmap
from typing import Any, NamedTuple


class DType(NamedTuple):
    name: str
    size: int
    dlpack_code: int
    letter: str | None  # in the array interface
    tensor_map_code: int | None
    #: False for bytes that may hold values of any type.
    is_typed: bool = True


_ALL = [
    DType("bool", 1, 6, "b", 0),
    DType("int8", 1, 0, "i", 0),
    DType("int16", 2, 0, "i", 1),
    DType("int32", 4, 0, "i", 3),
    DType("int64", 8, 0, "i", 5),
    DType("uint8", 1, 1, "u", 0),
    DType("uint16", 2, 1, "u", 1),
    DType("uint32", 4, 1, "u", 2),
    DType("uint64", 8, 1, "u", 4),
    DType("float16", 2, 2, "f", 6),
    DType("bfloat16", 2, 4, None, 9),
    DType("float32", 4, 2, "f", 7),
    DType("float64", 8, 2, "f", 8),
    DType("float8_e4m3fn", 1, 10, None, 0),
    DType("float8_e5m2", 1, 12, None, 0),
    DType("float8_e4m3fnuz", 1, 11, None, 0),
    DType("float8_e5m2fnuz", 1, 13, None, 0),
    DType("complex64", 8, 5, "c", None),
    DType("complex128", 16, 5, "c", None),
]
_BY_NAME = {dtype.name: dtype for dtype in _ALL}
BYTES = _BY_NAME["uint8"]._replace(is_typed=False)
_FORMAT_LETTERS = {"b": "?", "i": "bhilqn", "u": "BHILQNP", "f": "efd"}


def named(dtype: object) -> DType:
    """Return the type that a name, or a NumPy, CuPy or torch dtype, stands for."""
    name = str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")
    if name not in _BY_NAME:
        raise TypeError(f"{name!r} is not one of these dtypes: {', '.join(_BY_NAME)}")
    return _BY_NAME[name]


def _of_view(view: memoryview) -> DType | None:
    """Return the type of a host buffer's items, if they are plain little-endian numbers."""
    code = view.format.lstrip("<=@")
    letters = [k for k, codes in _FORMAT_LETTERS.items() if len(code) == 1 and code in codes]
    letter = "c" if code in ("Zf", "Zd") else next(iter(letters), "")
    return next((t for t in _ALL if (t.letter, t.size) == (letter, view.itemsize)), None)


def host_view(host: Any) -> tuple[memoryview, DType]:
    """Return a host buffer's memory, and the type of its items. Bytes and records have none."""
    dtype = getattr(host, "dtype", None)
    if getattr(dtype, "isbuiltin", None) == 2:
        # The buffer protocol has no format for the types that ml_dtypes adds to NumPy.
        kind = named(dtype)
        return memoryview(host[...].view(f"u{kind.size}")), kind
    view = memoryview(host)
    without_names = "".join(view.format.split(":")[::2])
    if set(without_names) & set(">!Og"):
        raise TypeError(
            f"format '{view.format}' holds big-endian values, long doubles or Python objects, "
            "which a kernel cannot read"
        )
    is_raw = isinstance(host, bytes | bytearray | memoryview | mmap.mmap) and view.format == "B"
    return view, BYTES if is_raw else _of_view(view) or BYTES


def check_same(host: DType, device: DType) -> None:
    """Refuse a copy that would give the values another meaning."""
    if host.is_typed and device.is_typed and host != device:
        raise TypeError(
            f"{host.name} values are not {device.name} values. Convert them, or pass "
            "memoryview(x).cast('B') to copy their bytes"
        )
