"""One worker process, and requests to it that can time out."""

import fcntl
import json
import os
import select
import signal
import subprocess
import weakref
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from kernlaunch._worker import protocol


class ChannelBroken(Exception):
    """The process has ended, or has said something that is not the protocol."""


_open_channels: "weakref.WeakSet[Channel]" = weakref.WeakSet()


def _stop(process: subprocess.Popen[bytes], owner: int) -> None:
    for pipe in (process.stdin, process.stdout):
        if pipe:
            pipe.close()  # The worker ends when its input does.
    if os.getpid() != owner:
        return
    with suppress(subprocess.TimeoutExpired):
        process.wait(0.5)
    if process.returncode is None:
        process.send_signal(signal.SIGKILL)
        process.wait()


class Channel:
    def __init__(
        self, command: Sequence[str], environment: Mapping[str, str] | None, timeout: float | None
    ) -> None:
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, bufsize=0, env=environment
        )
        self.close = weakref.finalize(self, _stop, self._process, os.getpid())
        _open_channels.add(self)
        assert self._process.stdin
        assert self._process.stdout
        self._out, self._in = self._process.stdin.fileno(), self._process.stdout.fileno()
        self._writable, self._readable = select.poll(), select.poll()
        self._writable.register(self._out, select.POLLOUT)
        self._readable.register(self._in, select.POLLIN)
        os.set_blocking(self._out, False)
        for descriptor in (self._out, self._in):
            with suppress(OSError):  # Only faster, and the system may not allow it.
                fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, 1 << 20)
        self._timeout = timeout
        self.sent = self.received = 0

    @property
    def is_open(self) -> bool:
        return self.close.alive

    @property
    def status(self) -> int | None:
        return self._process.returncode

    def _wait(self, poller: "select.poll") -> None:
        if not poller.poll(None if self._timeout is None else self._timeout * 1000):
            raise TimeoutError(f"the worker did nothing for {self._timeout} s, and was stopped")

    def _send(self, data: bytes | memoryview) -> None:
        while data:
            try:
                count = os.write(self._out, data)
            except BlockingIOError:
                self._wait(self._writable)
                continue
            except BrokenPipeError:
                raise ChannelBroken("has ended") from None
            self.sent += count
            data = memoryview(data)[count:]

    def _receive_line(self) -> tuple[bytes, bytes]:
        parts = [b""]
        while b"\n" not in parts[-1]:
            self._wait(self._readable)
            parts.append(os.read(self._in, 1 << 16))
            self.received += len(parts[-1])
            if not parts[-1]:
                raise ChannelBroken("has ended")
        line, _, rest = b"".join(parts).partition(b"\n")
        return line, rest

    def request(
        self, line: bytes, payload: bytes | memoryview = b"", into: memoryview | None = None
    ) -> dict[str, Any]:
        """Send a request. The reply's bytes go `into` the caller's memory, or under "payload"."""
        self._send(line)
        self._send(payload)
        text, start = self._receive_line()
        try:
            reply: dict[str, Any] = json.loads(text)
            size = reply.get("bytes", 0)
            if not len(start) <= size <= protocol.MAX_PAYLOAD * 4 or (
                into and size not in (0, len(into))
            ):
                raise ValueError
        except (ValueError, AttributeError, TypeError):
            raise ChannelBroken(f"wrote {text[:80]!r}, which is not a reply") from None
        if size:
            reply["payload"] = target = into or memoryview(bytearray(size))
            target[: (done := len(start))] = start
            while done < size:
                self._wait(self._readable)
                if not (count := os.readv(self._in, [target[done:]])):
                    raise ChannelBroken("has ended")
                done += count
                self.received += count
        return reply


def _close_in_child() -> None:
    # A forked child's copy of a pipe would keep the parent's worker alive after the parent.
    for channel in list(_open_channels):
        channel.close()


os.register_at_fork(after_in_child=_close_in_child)
