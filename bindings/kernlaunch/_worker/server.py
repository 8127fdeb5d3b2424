"""The worker's end. Each request is served by the local API, and so checked by the same code."""

import io
import json
import os
import secrets
import select
import signal
import stat
import threading
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from typing import Any, BinaryIO

import kernlaunch
from kernlaunch._worker import protocol
from kernlaunch._worker.protocol import MAX_LINE, MAX_PAYLOAD, ProtocolError

#: The fields of a reply, and under "payload" any bytes that follow its line.
Reply = dict[str, Any]
#: What `with_signature` was given, or what each of several calls was.
Stated = str | list[str] | None


class Session:
    """The operations. Each takes its request's fields, and `payload` if bytes follow it."""

    def __init__(self, on_attach: Callable[[], None]) -> None:
        self._on_attach = on_attach
        self._objects: dict[int, Any] = {}
        # Not from 0, so that a handle of an earlier worker's means nothing here.
        self._handles = count(secrets.randbits(52))

    def _keep(self, thing: object) -> int:
        self._objects[handle := next(self._handles)] = thing
        return handle

    def _find(self, handle: Any, kind: type) -> Any:
        thing = self._objects.get(handle) if type(handle) is int else None
        if not isinstance(thing, kind):
            raise ValueError(f"this worker has no {kind.__name__.lower()} {handle!r:.40}")
        return thing

    def hello(self, version: int, attached: bool = False) -> Reply:
        if version != protocol.VERSION:
            raise ProtocolError(
                f"this worker speaks version {protocol.VERSION}, not {version!r:.20}"
            )
        if attached:
            self._on_attach()
        return {
            "version": protocol.VERSION,
            "pid": os.getpid(),
            "kernlaunch": kernlaunch.__version__,
            "revision": protocol.REVISION,
        }

    def compile(self, source: str, arch: str | None = None, **options: Any) -> Reply:
        compiled = kernlaunch.compile(source, arch, **options)
        ptx = compiled.ptx.encode()
        fields = {"log": compiled.log, "symbols": compiled.symbols, "ptx_bytes": len(ptx)}
        return {**fields, "payload": ptx + compiled.cubin}

    def load(self, payload: bytearray, ptx_bytes: int = 0, symbols: Any = None) -> Reply:
        if ptx_bytes or symbols:
            ptx, cubin = payload[:ptx_bytes].decode(), bytes(payload[ptx_bytes:])
            module = kernlaunch.load(kernlaunch.Compiled(ptx, cubin, "", dict(symbols or {})))
        else:
            module = kernlaunch.load(payload)
        return {"module": self._keep(module), "kernels": list(module.signatures.values())}

    def kernel(self, module: int, kernel: str, signature: Stated = None) -> Reply:
        chosen = self._kernel(module, kernel, signature)
        return {"signature": chosen.signature, "kinds": chosen._kinds()}

    def _kernel(self, module: int, name: str, signature: Stated) -> "kernlaunch.Kernel":
        kernel: kernlaunch.Kernel = self._find(module, kernlaunch.Module)[name]
        if signature is not None:
            for stated in signature if isinstance(signature, list) else [signature]:
                kernel = kernel.with_signature(stated)
        return kernel

    def alloc(self, size: int | list[int], dtype: str | None = None) -> Reply:
        shape = tuple(size) if isinstance(size, list) else (size,)
        return {"buffer": self._keep(kernlaunch.Buffer(shape, dtype))}

    def write(self, buffer: int, payload: bytearray, offset: int = 0) -> Reply:
        self._find(buffer, kernlaunch.Buffer).write(payload, offset)
        return {}

    def read(self, buffer: int, size: int, offset: int = 0) -> Reply:
        if type(size) is not int or not 0 <= size <= MAX_PAYLOAD:
            raise ProtocolError(f"one read is of 0 to {MAX_PAYLOAD} bytes")
        return {"payload": self._find(buffer, kernlaunch.Buffer).read_into(bytearray(size), offset)}

    def free(self, handles: list[int]) -> Reply:
        if unknown := [handle for handle in handles if handle not in self._objects]:
            raise ValueError(f"this worker has no module or buffer {unknown[0]!r:.40}")
        for handle in set(handles):
            del self._objects[handle]
        return {}

    def _argument(self, value: Any, kernel: "kernlaunch.Kernel", index: int) -> Any:
        if not isinstance(value, dict):
            return value
        if "buffer" not in value:
            # Only a half needs its parameter's kind, and building the signature takes time.
            params = kernel.signature.params[index:] if value.get("format") == "e" else ()
            return protocol.decode_value(value, params[0].kind if params else None)
        buffer = self._find(value["buffer"], kernlaunch.Buffer)
        return kernlaunch.TensorMap(buffer, **value["map"]) if "map" in value else buffer

    def _bind(
        self, module: int, kernel: str, grid: Any, signature: Stated = None, **options: Any
    ) -> tuple["kernlaunch.Kernel", Callable[..., None]]:
        if "stream" in options:
            raise ProtocolError(protocol.NO_STREAMS)
        chosen = self._kernel(module, kernel, signature)
        return chosen, chosen.bind(grid, **options)

    def bind(self, **fields: Any) -> Reply:
        self._bind(**fields)
        return {}

    def tensor_map(self, buffer: int, map: dict[str, Any]) -> Reply:
        kernlaunch.TensorMap(self._find(buffer, kernlaunch.Buffer), **map)
        return {}

    def launch(self, args: list[Any], **fields: Any) -> Reply:
        chosen, launch = self._bind(**fields)
        launch(*(self._argument(value, chosen, index) for index, value in enumerate(args)))
        kernlaunch.synchronize()  # So that a fault is reported for the launch that caused it.
        return {}


_OPERATIONS = {name for name in vars(Session) if not name.startswith("_")}


class Server:
    def __init__(self, requests: io.BufferedReader, replies: BinaryIO) -> None:
        self._requests, self._replies = requests, replies
        self._session = Session(self._attach)
        self._unread = 0  # bytes of a payload that was refused

    def _attach(self) -> None:
        """From now on the client decides when we end. Ctrl-C was for it, if it reaches us too."""
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        _exit_on_hangup(self._requests.fileno())

    def _read_request(self, line: bytes) -> dict[str, Any]:
        if len(line) > MAX_LINE:
            while line and not line.endswith(b"\n"):
                line = self._requests.readline(MAX_LINE)
            raise ProtocolError(f"a request's line is limited to {MAX_LINE} bytes")
        try:
            request = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise ProtocolError(f"the request is not JSON: {error}") from None
        if not isinstance(request, dict):
            raise ProtocolError("a request is a JSON object")
        if "bytes" not in request:
            return request
        size = request.pop("bytes")
        if type(size) is not int or size < 0:
            raise ProtocolError("`bytes` is the number of bytes that follow the line")
        if size > MAX_PAYLOAD:
            self._unread = size
            raise ProtocolError(f"{size} bytes follow the request, and the limit is {MAX_PAYLOAD}")
        request["payload"] = payload = bytearray(size)
        if (received := self._requests.readinto(payload)) != size:
            raise ProtocolError(f"the input ended after {received} of the request's {size} bytes")
        return request

    def _answer(self, line: bytes) -> Reply:
        request = self._read_request(line)
        operation = request.pop("op", None)
        if not isinstance(operation, str) or operation not in _OPERATIONS:
            raise ProtocolError(f"`op` is one of {sorted(_OPERATIONS)}")
        if not isinstance(request.get("payload", bytearray()), bytearray):
            raise ProtocolError("`payload` is not a field: bytes follow the line")
        reply: Reply = getattr(self._session, operation)(**request)
        return reply

    def _send(self, reply: Reply) -> None:
        if "payload" in reply:
            reply["bytes"] = len(reply["payload"])
        payload = reply.pop("payload", b"")
        self._replies.writelines([protocol.to_line(reply), payload])
        self._replies.flush()

    def run(self) -> int:
        while line := self._requests.readline(MAX_LINE + 1):
            if line.isspace():
                continue
            try:
                reply = self._answer(line)
            except kernlaunch.DeviceLostError as error:
                self._send({"error": protocol.describe_error(error)})
                return 3
            except Exception as error:
                reply = {"error": protocol.describe_error(error)}
            self._send(reply)
            while self._unread and (skipped := self._requests.read(min(self._unread, 1 << 20))):
                self._unread -= len(skipped)
        return 0


def _exit_on_hangup(descriptor: int) -> None:
    """End the process when the other end goes, even while it waits for an endless kernel."""

    def watch() -> None:
        poller = select.poll()
        poller.register(descriptor, select.POLLRDHUP)
        poller.poll()
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()


def serve() -> int:
    # The protocol moves to descriptors of its own, and a kernel's printf goes to standard error.
    requests, replies = os.dup(0), os.dup(1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    if stat.S_ISFIFO(os.fstat(replies).st_mode):
        _exit_on_hangup(replies)
    with suppress(BrokenPipeError), open(replies, "wb") as output:
        return Server(io.BufferedReader(io.FileIO(requests), 1 << 16), output).run()
    return 0
