"""Element types, as DLPack, the array interface, buffers and tensor maps each name them."""

import mmap
from typing import Any, NamedTuple


class DType(NamedTuple):
    name: str
    size: int
    dlpack_code: int
    letter: str | None  # in the array interface
    tensor_map_code: int | None
    #: The buffer protocol's formats that can mean this type. The item size settles `l` and `L`.
    formats: tuple[str, ...] = ()
    #: False for bytes that may hold values of any type.
    is_typed: bool = True


_ALL = [
    DType("bool", 1, 6, "b", 0, ("?",)),
    DType("int8", 1, 0, "i", 0, ("b",)),
    DType("int16", 2, 0, "i", 1, ("h",)),
    DType("int32", 4, 0, "i", 3, ("i", "l")),
    DType("int64", 8, 0, "i", 5, ("q", "l", "n")),
    DType("uint8", 1, 1, "u", 0, ("B",)),
    DType("uint16", 2, 1, "u", 1, ("H",)),
    DType("uint32", 4, 1, "u", 2, ("I", "L")),
    DType("uint64", 8, 1, "u", 4, ("Q", "L", "N", "P")),
    DType("float16", 2, 2, "f", 6, ("e",)),
    DType("bfloat16", 2, 4, None, 9),
    DType("float32", 4, 2, "f", 7, ("f",)),
    DType("float64", 8, 2, "f", 8, ("d",)),
    DType("float8_e4m3fn", 1, 10, None, 0),
    DType("float8_e5m2", 1, 12, None, 0),
    DType("float8_e4m3fnuz", 1, 11, None, 0),
    DType("float8_e5m2fnuz", 1, 13, None, 0),
    DType("complex64", 8, 5, "c", None, ("Zf",)),
    DType("complex128", 16, 5, "c", None, ("Zd",)),
]
_BY_NAME = {dtype.name: dtype for dtype in _ALL}
BYTES = _BY_NAME["uint8"]._replace(is_typed=False)


def named(dtype: object) -> DType:
    """Return the type that a name, or a NumPy, CuPy or torch dtype, stands for."""
    name = str(getattr(dtype, "__name__", dtype)).removeprefix("torch.")
    if name not in _BY_NAME:
        raise TypeError(f"{name!r} is not one of these dtypes: {', '.join(_BY_NAME)}")
    return _BY_NAME[name]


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
    code = view.format.lstrip("<=@")
    matches = (kind for kind in _ALL if code in kind.formats and kind.size == view.itemsize)
    return view, BYTES if is_raw else next(matches, BYTES)


def check_same(host: DType, device: DType) -> None:
    """Refuse a copy that would give the values another meaning."""
    if host.is_typed and device.is_typed and host != device:
        raise TypeError(
            f"{host.name} values are not {device.name} values. Convert them, or pass "
            "memoryview(x).cast('B') to copy their bytes"
        )
