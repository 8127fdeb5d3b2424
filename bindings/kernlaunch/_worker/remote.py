"""A worker's modules, kernels and buffers, which are used as local ones are."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from kernlaunch import _dtypes, _images, _memory
from kernlaunch._images import Signature
from kernlaunch._worker import protocol

if TYPE_CHECKING:
    from kernlaunch._worker.channel import Channel
    from kernlaunch._worker.client import Worker

_CHUNK = 1 << 20
_HostBuffer = TypeVar("_HostBuffer")


class Handle(NamedTuple):
    channel: Channel
    number: int
    kind: str


class _Owned:
    """Freed with the connection's next request, since a finaliser may run in the middle of one."""

    _worker: Worker
    _handle: Handle

    def __del__(self) -> None:
        if hasattr(self, "_handle") and self._handle.channel.is_open:
            self._worker._dropped.append(self._handle)


def _as_bytes(host: Any) -> memoryview:
    view = memoryview(host)
    return view.cast("B") if view.nbytes else memoryview(bytearray())


class Buffer(_Owned):
    def __init__(self, worker: Worker, source: Any, dtype: object) -> None:
        self.shape, kind, contents = _memory.describe_buffer(source, dtype)
        self.dtype, self.nbytes = kind.name, math.prod(self.shape) * kind.size
        self._worker = worker
        reply, channel = worker._request({"op": "alloc", "size": self.nbytes})
        self._handle = Handle(channel, reply["buffer"], "buffer")
        if contents is not None:
            self.write(contents)

    def _chunks(self, host: Any, offset: int) -> Iterator[tuple[dict[str, int], memoryview]]:
        view = _as_bytes(host)
        if offset < 0 or offset + len(view) > self.nbytes:  # Before any chunk has been moved.
            raise ValueError(
                f"{len(view)} bytes at offset {offset} do not fit a buffer of {self.nbytes}"
            )
        for start in range(0, len(view) or 1, _CHUNK):
            yield (
                {"buffer": self._handle.number, "offset": offset + start},
                view[start : start + _CHUNK],
            )

    def write(self, data: Any, offset: int = 0) -> None:
        for place, chunk in self._chunks(data, offset):
            self._worker._request({"op": "write", **place}, [self._handle], payload=chunk)

    def read_into(self, out: _HostBuffer, offset: int = 0) -> _HostBuffer:
        if _as_bytes(out).readonly:
            raise BufferError("the buffer to read into is not writable")
        for place, chunk in self._chunks(out, offset):
            self._worker._request(
                {"op": "read", "size": len(chunk), **place}, [self._handle], into=chunk
            )
        return out

    def read(self) -> bytearray:
        return self.read_into(bytearray(self.nbytes))


class TensorMap:
    """Encoded by the worker, at each launch."""

    def __init__(self, base: Buffer, box: Sequence[int], options: dict[str, Any]) -> None:
        self.base = base
        dtype = _dtypes.named(options.get("dtype") or base.dtype).name
        self._options = {"box": box, "shape": base.shape, **options, "dtype": dtype}


def _to_signature(row: list[Any]) -> Signature:
    return _images.to_signature(tuple(tuple(v) if isinstance(v, list) else v for v in row))


class Kernel:
    def __init__(self, module: Module, name: str, stated: str | None = None) -> None:
        self._module = module
        self._target = {"module": module._handle.number, "kernel": name, "signature": stated}
        reply, _ = module._worker._request({"op": "kernel", **self._target}, [module._handle])
        self.signature = _to_signature(reply["signature"])

    def with_signature(self, signature: str) -> Kernel:
        return Kernel(self._module, str(self._target["kernel"]), signature)

    def __getitem__(self, key: Any) -> Callable[..., None]:
        return self.bind(*key) if isinstance(key, tuple) else self.bind(key)

    def bind(self, grid: Any, block: Any = None, **options: Any) -> Callable[..., None]:
        message = {"op": "launch", **self._target, "grid": grid, "block": block, **options}

        def launch(*arguments: Any) -> None:
            uses, encoded = [self._module._handle], []
            for index, value in enumerate(arguments):
                buffer = value.base if isinstance(value, TensorMap) else value
                if isinstance(buffer, Buffer):
                    uses.append(buffer._handle)
                    described = {"map": value._options} if buffer is not value else {}
                    encoded.append({"buffer": buffer._handle.number, **described})
                    continue
                try:
                    encoded.append(protocol.encode_value(value))
                except TypeError as error:
                    raise TypeError(f"{self.signature.name}: argument {index} {error}") from None
            self._module._worker._request({**message, "args": encoded}, uses)

        return launch


class Module(_Owned, Mapping[str, Kernel]):
    def __init__(self, worker: Worker, handle: Handle, rows: list[list[Any]]) -> None:
        self._worker, self._handle = worker, handle
        self.signatures = {row[0]: _to_signature(row) for row in rows}
        self._kernels: dict[str, Kernel] = {}

    def __getitem__(self, name: str) -> Kernel:
        if name not in self._kernels:
            self._kernels[name] = Kernel(self, name)
        return self._kernels[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.signatures)

    def __len__(self) -> int:
        return len(self.signatures)
