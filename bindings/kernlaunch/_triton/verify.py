"""Verify mode: each launch is worked out again, by Triton's binder and in plain Python.

It shares no logic with the native path, and runs none of the user's callbacks.
"""

import ctypes
import operator
import struct
import sys
from collections.abc import Iterator
from typing import Any

import triton

from kernlaunch import _native
from kernlaunch._errors import VerificationError
from kernlaunch._triton import stock
from kernlaunch._triton.spec import Spec

_FLOATS = {"fp16": "<e", "fp64": "<d"}


def _require_equal(kernel: str, what: str, ours: object, expected: object) -> None:
    if ours != expected:
        raise VerificationError(
            f"{kernel}: kernlaunch has {ours!r} for {what}, and Triton {expected!r}. Nothing was "
            f"launched. KERNLAUNCH_SKIP={kernel} keeps this kernel off the native dispatch."
        )


def check_stream(kernel: str, stream: int) -> None:
    active = stock.drivers.active
    expected = active.get_current_stream(active.get_current_device())
    _require_equal(kernel, "the stream", stream, expected)


def check_variant(
    function: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    kernel: Any,
    values: tuple[Any, ...],
    device: int,
    stream: int,
) -> None:
    name, active, knobs = function.__name__, stock.drivers.active, triton.knobs
    _require_equal(name, "the device", device, active.get_current_device())
    check_stream(name, stream)

    kwargs = {key: value for key, value in kwargs.items() if key not in ("grid", "warmup")}
    asked_for_debug = kwargs.get("debug", function.debug)
    for knob in stock.RELEASE.injected_options:
        kwargs[knob.name] = getattr(getattr(knobs, knob.group), knob.name)
    kwargs["debug"] = asked_for_debug or kwargs["debug"]
    cache, _, _, _, binder = function.device_caches[device]
    bound, specialization, options = binder(*args, **kwargs)
    key = sys.modules["triton.runtime.jit"].compute_cache_key({}, specialization, options)
    _require_equal(name, f"the variant {key}", kernel, cache.get(key))

    def identity(value: Any) -> object:  # *args is a new tuple each time.
        return tuple(map(id, value)) if type(value) is tuple else id(value)

    for (parameter, expected), ours in zip(bound.items(), values, strict=True):
        _require_equal(name, f"the id of '{parameter}'", identity(ours), identity(expected))


def check_grid(kernel: str, grid: Any, sizes: tuple[int, int, int]) -> None:
    expected = [operator.index(grid[axis]) if axis < len(grid) else 1 for axis in range(3)]
    _require_equal(kernel, "the grid", list(sizes), expected)


def check_config(tuner: Any, args: tuple[Any, ...], kwargs: dict[str, Any], config: Any) -> None:
    given = dict(zip(tuner.arg_names, args, strict=False)) | kwargs
    passed = {name: value for name, value in given.items() if name in tuner.arg_names}
    expected = tuner.configs[0]
    if len(tuner.configs) > 1:
        key = [passed[name] for name in tuner.keys if name in passed]
        key += [str(value.dtype) for value in passed.values() if hasattr(value, "dtype")]
        expected = tuner.cache[tuple(key)]
    _require_equal(tuner.base_fn.__name__, "the config", config, expected)


def _pack(kind: str, value: Any, size: int) -> bytes:
    if kind == "nvTmaDesc":
        return ctypes.string_at(id(value) + type(value).__basicsize__ - size, size)
    if kind in ("fp32", "f32", "bf16"):
        return bytes(ctypes.c_float(value))[-size:]
    if kind in _FLOATS:
        return struct.pack(_FLOATS[kind], value)
    if kind.startswith("*") and not isinstance(value, int):
        address = value is not None and value.data_ptr()
        value = address and _native.device_address(address)
    return (operator.index(value or 0) % (1 << 8 * size)).to_bytes(size, "little")


def _expand(kind: Any, value: Any, metas: Iterator[Any]) -> Iterator[tuple[str, Any]]:
    if isinstance(kind, tuple):
        for member in zip(kind, value, strict=False):
            yield from _expand(*member, metas)
    elif kind.startswith("tensordesc"):
        meta = next(metas, None)
        unused = [None] * (stock.nvidia.make_tensordesc_arg.__code__.co_argcount - 2)
        first, *numbers = stock.nvidia.make_tensordesc_arg(value, meta, *unused)
        yield "nvTmaDesc" if meta else "*i8", first
        yield from (("int", number) for number in numbers)
    elif kind != "constexpr":
        yield kind, value


def check_bytes(spec: Spec, args: tuple[Any, ...], packed: list[bytes]) -> None:
    metas = iter(spec.tensordesc_meta or ())
    expected = [
        (label, *leaf)
        for label, kind, value in zip(spec.labels, spec.types, args, strict=False)
        for leaf in _expand(kind, value, metas)
    ]
    packed = packed[:-2]  # The scratch buffers come last.
    _require_equal(spec.name, "the number of parameters", len(packed), len(expected))
    for (label, kind, value), ours in zip(expected, packed, strict=True):
        theirs = _pack(kind, value, len(ours))
        _require_equal(spec.name, f"the bytes of '{label}'", ours.hex(), theirs.hex())
