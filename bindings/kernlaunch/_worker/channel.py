"""One worker process, and requests to it that can time out or be interrupted."""

import fcntl
import json
import os
import re
import select
import signal
import subprocess
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from kernlaunch._worker import protocol

MAX_BANNER = 1 << 20
_READ_BYTES = 1 << 16
_SECONDS_AFTER_BANNER = 30
# The reply to `hello`. A banner may come before it, and may not end its last line.
_GREETING = re.compile(rb'\{"(version": ?\d+, ?"pid|error": ?\{"type": ?"ProtocolError)".*\n')


class ChannelBroken(Exception):
    """The process has ended, or has said something that is not the protocol."""


class ChannelSilent(ChannelBroken):
    """The time limit has passed. A signal handler's own TimeoutError is not this."""


@dataclass
class _Exchange:
    """A request and its reply, and how far each has got, so that it can go on after Ctrl-C."""

    line: bytes
    payload: bytes | memoryview = b""
    written: list[int] = field(default_factory=list)
    #: The reply's line, and whatever was read with it.
    head: list[bytes] = field(default_factory=lambda: [b""])
    #: How much of the reply's payload each later read gave.
    filled: list[int] = field(default_factory=list)


def _log(results: list[Any], call: Callable[[int, Any], Any], descriptor: int, data: Any) -> None:
    """Append the call's result. No bytecode runs in between, so no signal handler can lose it."""
    results.extend(map(call, [descriptor], [data]))


def _has_terminal() -> bool:
    with suppress(OSError), open("/dev/tty", "rb"):
        return True
    return False


def _start(
    command: Sequence[str], environment: Mapping[str, str] | None, may_prompt: bool
) -> subprocess.Popen[bytes]:
    """Ctrl-C goes to a whole process group, and the client may mean to survive it."""
    # ssh asks for a password on the terminal, which it would lose in a session of its own.
    stays = may_prompt and _has_terminal()
    return subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
        env=environment,
        start_new_session=not stays,
        preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_IGN) if stays else None,
    )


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
        self,
        command: Sequence[str],
        environment: Mapping[str, str] | None,
        timeout: float | None,
        may_prompt: bool,
    ) -> None:
        self._process = _start(command, environment, may_prompt)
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
        self._unfinished: _Exchange | None = None
        self.sent = self.received = 0

    @property
    def is_open(self) -> bool:
        return self.close.alive

    @property
    def status(self) -> int | None:
        return self._process.returncode

    @property
    def was_interrupted(self) -> bool:
        """Whether a request was begun, and its reply has yet to be read."""
        return self._unfinished is not None and any(self._unfinished.written)

    def _wait(self, poller: "select.poll", timeout: float | None) -> None:
        if not poller.poll(None if timeout is None else timeout * 1000):
            raise ChannelSilent(f"did nothing for {timeout} s, and was stopped")
        if not self.is_open:  # The descriptor may be another file's by now.
            raise ChannelBroken("was closed by another thread")

    def _send(self, exchange: _Exchange) -> None:
        line, payload = exchange.line, exchange.payload
        while (done := sum(exchange.written)) < len(line) + len(payload):
            rest = line[done:] if done < len(line) else memoryview(payload)[done - len(line) :]
            try:
                _log(exchange.written, os.write, self._out, rest)
                self.sent += exchange.written[-1]
            except BlockingIOError:
                self._wait(self._writable, self._timeout)
            except BrokenPipeError:
                raise ChannelBroken("has ended") from None

    def _read(self, results: list[Any], call: Any, data: Any, timeout: float | None) -> None:
        """`call` is os.read, which gives the bytes, or os.readv, which gives their number."""
        self._wait(self._readable, timeout)
        _log(results, call, self._in, data)
        self.received += len(results[-1]) if call is os.read else results[-1]
        if not results[-1]:
            raise ChannelBroken("has ended")

    def _receive(self, exchange: _Exchange, into: memoryview | None) -> dict[str, Any]:
        while b"\n" not in exchange.head[-1]:
            self._read(exchange.head, os.read, _READ_BYTES, self._timeout)
        text, _, start = b"".join(exchange.head).partition(b"\n")
        reply = _parse(text)
        size = reply.get("bytes", 0)
        fits = type(size) is int and len(start) <= size <= protocol.MAX_PAYLOAD * 4
        if not fits or (into and size not in (0, len(into))):
            raise _not_a_reply(text)
        if size:
            reply["payload"] = target = into or memoryview(bytearray(size))
            target[: len(start)] = start
            while (done := len(start) + sum(exchange.filled)) < size:
                self._read(exchange.filled, os.readv, [target[done:]], self._timeout)
        return reply

    def _greeting_timeout(self, banner: bytes) -> float | None:
        """Shorter after a banner, which may be all that a wrong command has to say."""
        if self._timeout is None or not banner:
            return self._timeout
        return min(self._timeout, max(_SECONDS_AFTER_BANNER, self._timeout / 10))

    def greet(self, hello: bytes) -> dict[str, Any]:
        """Make the first request, and skip what a login script prints before its reply."""
        with suppress(ChannelBroken):  # What it wrote before it ended says more.
            self._send(_Exchange(hello))
        chunks: list[bytes] = []
        while not (greeting := _GREETING.search(seen := b"".join(chunks))):
            if hello.strip() in seen:
                raise ChannelBroken("echoes its input, as a terminal does: use ssh without -t")
            if len(seen) > MAX_BANNER:
                raise ChannelBroken(f"wrote over {MAX_BANNER} bytes and no reply: {seen[:80]!r}")
            try:
                self._read(chunks, os.read, _READ_BYTES, self._greeting_timeout(seen))
            except ChannelBroken as error:
                if not seen:
                    raise
                cause = f"wrote {seen[-200:]!r}, which is not a reply, and {error}"
                raise ChannelBroken(cause) from None
        return _parse(greeting[0])

    def request(
        self, line: bytes, payload: bytes | memoryview = b"", into: memoryview | None = None
    ) -> dict[str, Any]:
        """Send a request. The reply's bytes go `into` the caller's memory, or under "payload"."""
        self._unfinished = _Exchange(line, payload)
        return self.finish(into)

    def finish(self, into: memoryview | None = None) -> dict[str, Any]:
        """Go on with the latest request, from wherever it has got to."""
        assert self._unfinished
        self._send(self._unfinished)
        reply = self._receive(self._unfinished, into)
        self._unfinished = None
        return reply


def _not_a_reply(text: bytes) -> ChannelBroken:
    return ChannelBroken(f"wrote {text[:80]!r}, which is not a reply")


def _parse(text: bytes) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(reply := json.loads(text), dict):
            return reply
    raise _not_a_reply(text)


def _close_in_child() -> None:
    # A forked child's copy of a pipe would keep the parent's worker alive after the parent.
    for channel in list(_open_channels):
        channel.close()


os.register_at_fork(after_in_child=_close_in_child)
