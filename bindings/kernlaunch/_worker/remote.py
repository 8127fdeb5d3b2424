"""A worker's modules, kernels and buffers, which are used as local ones are."""

from __future__ import annotations

import json
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from kernlaunch import _dtypes, _memory
from kernlaunch._signature import Param, Signature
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


def _as_bytes(view: memoryview) -> memoryview:
    if not view.c_contiguous:
        raise BufferError("the host buffer is not C-contiguous")
    return view.cast("B") if view.nbytes else memoryview(bytearray())


def _refuse_stream(stream: object) -> None:
    if stream is not None:
        raise protocol.ProtocolError(protocol.NO_STREAMS)


class Buffer(_Owned):
    def __init__(self, worker: Worker, source: Any, dtype: object) -> None:
        self.shape, self._dtype, contents = _memory.describe_buffer(source, dtype)
        self.dtype, self.nbytes = self._dtype.name, math.prod(self.shape) * self._dtype.size
        self._worker = worker
        stated = self.dtype if self._dtype.is_typed else None
        reply, channel = worker._request({"op": "alloc", "size": self.shape, "dtype": stated})
        self._handle = Handle(channel, reply["buffer"], "buffer")
        if contents is not None:
            self.write(_as_bytes(contents))

    def _chunks(self, view: memoryview, offset: int) -> Iterator[tuple[dict[str, int], memoryview]]:
        view, offset = _as_bytes(view), operator.index(offset)
        if offset < 0 or offset + len(view) > self.nbytes:  # Before any chunk has been moved.
            raise ValueError(
                f"{len(view)} bytes at offset {offset} do not fit a buffer of {self.nbytes}"
            )
        for start in range(0, len(view) or 1, _CHUNK):
            yield (
                {"buffer": self._handle.number, "offset": offset + start},
                view[start : start + _CHUNK],
            )

    def write(self, data: Any, offset: int = 0, *, stream: None = None) -> None:
        _refuse_stream(stream)
        for place, chunk in self._chunks(_memory.view_for_copy(data, self._dtype), offset):
            self._worker._request({"op": "write", **place}, [self._handle], payload=chunk)

    def read_into(self, out: _HostBuffer, offset: int = 0, *, stream: None = None) -> _HostBuffer:
        _refuse_stream(stream)
        view = _memory.view_for_copy(out, self._dtype)
        if view.readonly:
            raise BufferError("the buffer to read into is not writable")
        for place, chunk in self._chunks(view, offset):
            self._worker._request(
                {"op": "read", "size": len(chunk), **place}, [self._handle], into=chunk
            )
        return out

    def read(self, *, stream: None = None) -> bytearray:
        return self.read_into(bytearray(self.nbytes), stream=stream)

    def _encoded(self) -> dict[str, Any]:
        return {"buffer": self._handle.number}


def _snapshot(fields: dict[str, Any]) -> dict[str, Any]:
    """Return plain copies, which stay as they were checked if the caller changes a list."""
    copies: dict[str, Any] = json.loads(protocol.to_line(fields))
    return copies


class TensorMap:
    """Checked by the worker now, and encoded by it at each launch."""

    def __init__(self, base: Buffer, box: Sequence[int], options: dict[str, Any]) -> None:
        if not isinstance(base, Buffer):
            raise TypeError(f"the base is a {type(base).__name__}, not one of the worker's buffers")
        self.base = base
        if options.get("dtype") is not None:
            options["dtype"] = _dtypes.named(options["dtype"]).name
        options["nan_fill"] = bool(options.get("nan_fill"))
        self._map = _snapshot({"box": box, **options})
        base._worker._request({"op": "tensor_map", **self._encoded()}, [base._handle])

    def _encoded(self) -> dict[str, Any]:
        return {**self.base._encoded(), "map": self._map}


def _to_signature(row: list[Any]) -> Signature:
    name, params, *bounds = (tuple(value) if isinstance(value, list) else value for value in row)
    return Signature(name, tuple(map(Param._make, params)), *bounds)  # type: ignore[arg-type]


class _Library(_Owned):
    """Shared by a module and its kernels, which would otherwise keep each other in a cycle."""

    def __init__(self, worker: Worker, handle: Handle) -> None:
        self._worker, self._handle = worker, handle


class Kernel:
    def __init__(self, module: _Library, name: str, stated: tuple[str, ...] = ()) -> None:
        self._module, self._name, self._stated = module, name, stated
        self._target = {"module": module._handle.number, "kernel": name, "signature": stated}
        reply = self._request({"op": "kernel"})
        self.signature = _to_signature(reply["signature"])
        self._kinds: list[str | None] = reply["kinds"]
        # `kernel[grid, block](...)` binds on every launch, and mostly to what it did last time.
        self._checked = b""
        self._restated: tuple[str, Kernel] | None = None

    def _request(self, fields: dict[str, Any], uses: Sequence[Handle] = ()) -> dict[str, Any]:
        module = self._module
        return module._worker._request({**fields, **self._target}, [module._handle, *uses])[0]

    def with_signature(self, signature: str) -> Kernel:
        latest = self._restated
        if latest is None or latest[0] != signature:
            kernel = Kernel(self._module, self._name, (*self._stated, signature))
            self._restated = latest = signature, kernel
        return latest[1]

    def __getitem__(self, key: Any) -> Callable[..., None]:
        parts = key if isinstance(key, tuple) else (key,)
        if len(parts) not in (1, 2):
            raise TypeError(
                f"{self.signature.name}: write kernel[grid, block], or use bind() for anything more"
            )
        return self.bind(*parts)

    def bind(
        self,
        grid: Any,
        block: Any = None,
        *,
        shared: int = 0,
        stream: None = None,
        cluster: Any = None,
        cooperative: bool = False,
        pdl: bool = False,
        signature: str | None = None,
    ) -> Callable[..., None]:
        _refuse_stream(stream)
        kernel = self if signature is None else self.with_signature(signature)
        shape = {"grid": grid, "block": block, "shared": shared, "cluster": cluster}
        line = protocol.to_line({**shape, "cooperative": bool(cooperative), "pdl": bool(pdl)})
        fields = json.loads(line)
        if line != kernel._checked:
            kernel._request({"op": "bind", **fields})
            kernel._checked = line
        return lambda *arguments: kernel._launch(fields, arguments)

    def _launch(self, fields: dict[str, Any], arguments: tuple[Any, ...]) -> None:
        name, params = self.signature.name, self.signature.params
        if len(arguments) != len(params):
            raise TypeError(
                f"{name}: takes {len(params)} arguments, and was given {len(arguments)}"
            )
        uses, encoded = [], []
        for index, value in enumerate(arguments):
            if isinstance(value, Buffer | TensorMap):
                uses.append(value._handle if isinstance(value, Buffer) else value.base._handle)
                encoded.append(value._encoded())
                continue
            try:
                encoded.append(protocol.encode_value(value, self._kinds[index], params[index].size))
            except (TypeError, ValueError, OverflowError) as error:
                error.args = (f"{name}: argument {index} {error}",)
                raise
        self._request({"op": "launch", **fields, "args": encoded}, uses)


class Module(Mapping[str, Kernel]):
    def __init__(self, worker: Worker, handle: Handle, rows: list[list[Any]]) -> None:
        self._library = _Library(worker, handle)
        self.signatures = {row[0]: _to_signature(row) for row in rows}
        self._kernels: dict[str, Kernel] = {}

    def __getitem__(self, name: str) -> Kernel:
        if name not in self._kernels:
            self._kernels[name] = Kernel(self._library, name)
        return self._kernels[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.signatures)

    def __len__(self) -> int:
        return len(self.signatures)
