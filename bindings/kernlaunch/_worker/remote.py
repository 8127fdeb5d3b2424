"""A worker, and its modules, kernels and buffers, which are used as local ones are."""

from __future__ import annotations

import json
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

from kernlaunch import _dtypes, _images, _memory
from kernlaunch._compile import Compiled
from kernlaunch._modules import KernelsByName, bind
from kernlaunch._signature import Param, Signature
from kernlaunch._worker import protocol
from kernlaunch._worker.client import Connection, Handle

_CHUNK = 1 << 20
_HostBuffer = TypeVar("_HostBuffer")


def _as_bytes(view: memoryview) -> memoryview:
    if not view.c_contiguous:
        raise BufferError("the host buffer is not C-contiguous")
    return view.cast("B") if view.nbytes else memoryview(bytearray())


def _refuse_stream(stream: object) -> None:
    if stream is not None:
        raise protocol.ProtocolError(protocol.NO_STREAMS)


class Buffer:
    def __init__(self, worker: Worker, source: Any, dtype: object) -> None:
        self.shape, self._dtype, contents = _memory.describe_buffer(source, dtype)
        self.dtype, self.nbytes = self._dtype.name, math.prod(self.shape) * self._dtype.size
        self._worker = worker
        stated = self.dtype if self._dtype.is_typed else None
        request = {"op": "alloc", "size": self.shape, "dtype": stated}
        self._handle: Handle = worker._request(request)["buffer"]
        if contents is not None:
            self.write(_as_bytes(contents))

    def _chunks(self, view: memoryview, offset: int) -> Iterator[tuple[dict[str, int], memoryview]]:
        view, offset = _as_bytes(view), operator.index(offset)
        if offset < 0 or offset + len(view) > self.nbytes:  # Before any chunk has been moved.
            raise ValueError(
                f"{len(view)} bytes at offset {offset} do not fit a buffer of {self.nbytes}"
            )
        for start in range(0, len(view) or 1, _CHUNK):
            yield {**self._encoded(), "offset": offset + start}, view[start : start + _CHUNK]

    def write(self, data: Any, offset: int = 0, *, stream: None = None) -> None:
        _refuse_stream(stream)
        for fields, chunk in self._chunks(_memory.view_for_copy(data, self._dtype), offset):
            self._worker._request({"op": "write", **fields}, [self._handle], payload=chunk)

    def read_into(self, out: _HostBuffer, offset: int = 0, *, stream: None = None) -> _HostBuffer:
        _refuse_stream(stream)
        view = _memory.view_for_copy(out, self._dtype)
        if view.readonly:
            raise BufferError("the buffer to read into is not writable")
        for fields, chunk in self._chunks(view, offset):
            request = {"op": "read", "size": len(chunk), **fields}
            self._worker._request(request, [self._handle], into=chunk)
        return out

    def read(self, *, stream: None = None) -> bytearray:
        return self.read_into(bytearray(self.nbytes), stream=stream)

    def _encoded(self) -> dict[str, Any]:
        return {"buffer": self._handle.number}


class TensorMap:
    """Checked by the worker now, and encoded by it at each launch."""

    def __init__(self, base: Buffer, box: Sequence[int], options: dict[str, Any]) -> None:
        if not isinstance(base, Buffer):
            raise TypeError(f"the base is a {type(base).__name__}, not one of the worker's buffers")
        self.base = base
        if options.get("dtype") is not None:
            options["dtype"] = _dtypes.named(options["dtype"]).name
        options["nan_fill"] = bool(options.get("nan_fill"))
        # A deep copy, which stays as it was checked if the caller changes a list.
        self._map = json.loads(protocol.to_line({"box": box, **options}))
        base._worker._request({"op": "tensor_map", **self._encoded()}, [base._handle])

    def _encoded(self) -> dict[str, Any]:
        return {**self.base._encoded(), "map": self._map}


def _to_signature(row: list[Any]) -> Signature:
    name, params, *bounds = (tuple(value) if isinstance(value, list) else value for value in row)
    return Signature(name, tuple(map(Param._make, params)), *bounds)  # type: ignore[arg-type]


class Kernel:
    def __init__(self, module: Handle, name: str, stated: tuple[str, ...] = ()) -> None:
        self._module, self._name, self._stated = module, name, stated
        self._target = {"module": module.number, "kernel": name, "signature": stated}
        reply = self._request({"op": "kernel"})
        self.signature = _to_signature(reply["signature"])
        self._kinds: list[str | None] = reply["kinds"]
        # `kernel[grid, block](...)` binds on every launch, and mostly to what it did last time.
        self._checked = b""
        self._restated: tuple[str, Kernel] | None = None

    def _request(self, fields: dict[str, Any], uses: Sequence[Handle] = ()) -> dict[str, Any]:
        return self._module.connection._request({**fields, **self._target}, [self._module, *uses])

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

    bind = bind

    def _bind(self, grid: Any, block: Any, stream: object, **options: Any) -> Callable[..., None]:
        _refuse_stream(stream)
        line = protocol.to_line({"grid": grid, "block": block, **options})
        fields = json.loads(line)
        if line != self._checked:
            self._request({"op": "bind", **fields})
            self._checked = line
        return lambda *arguments: self._launch(fields, arguments)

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


class Module(KernelsByName[Kernel]):
    def __init__(self, handle: Handle, rows: list[list[Any]]) -> None:
        super().__init__(partial(Kernel, handle))
        self.signatures = {row[0]: _to_signature(row) for row in rows}


class Worker(Connection):
    """A connection to a worker. Threads may share it, and make one request at a time."""

    def compile(self, source: str, arch: str | None = None, **options: Any) -> Compiled:
        """As `kernlaunch.compile`, on the worker's host, and by default for its device."""
        # JSON has no form for a generator, a set, or a mapping that is not a dict.
        for name, given in options.items():
            if isinstance(given, Iterable) and not isinstance(given, str):
                options[name] = dict(given) if isinstance(given, Mapping) else list(given)
        reply = self._request({"op": "compile", "source": source, "arch": arch, **options})
        payload = reply.get("payload", b"")  # -dlto gives neither.
        ptx, cubin = payload[: reply["ptx_bytes"]], payload[reply["ptx_bytes"] :]
        return Compiled(bytes(ptx).decode(), bytes(cubin), reply["log"], reply["symbols"])

    def load(self, image: _images.Source) -> Module:
        """As `kernlaunch.load`. A path is a file of this host's."""
        message: dict[str, Any] = {"op": "load"}
        if isinstance(image, Compiled) and image.image:
            message |= {"ptx_bytes": len(image.ptx.encode()), "symbols": image.symbols}
            image = image.ptx.encode() + image.cubin
        with _images.opened(image) as data:
            reply = self._request(message, payload=memoryview(data).cast("B"))
        return Module(reply["module"], reply["kernels"])

    def Buffer(self, source: Any, dtype: object = None) -> Buffer:
        """As `kernlaunch.Buffer`, on the worker's device."""
        return Buffer(self, source, dtype)

    def TensorMap(self, base: Any, box: Sequence[int], **options: Any) -> TensorMap:
        """As `kernlaunch.TensorMap`, for one of the worker's buffers."""
        return TensorMap(base, box, options)


def connect(
    command: Sequence[str] | None = None,
    *,
    timeout: float | None = 300,
    env: Mapping[str, str] | None = None,
) -> Worker:
    """Start a worker, and return the connection to it.

    Args:
        command: What starts it, such as ["ssh", "gpu-host", "kernlaunch", "worker"]. By default, a
            worker on this host.
        timeout: Seconds of silence before a call raises TimeoutError and the worker is stopped.
        env: The command's environment.
    """
    if isinstance(command, str):
        raise TypeError("the command is a list of arguments, and no shell reads it")
    if timeout is not None and not 0 < timeout < 2**21:
        raise ValueError(f"the timeout is a positive number of seconds or None, not {timeout}")
    return Worker(command, timeout, env)
