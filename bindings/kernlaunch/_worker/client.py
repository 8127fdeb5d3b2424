"""The client's end: a worker that is started when needed, and started again after it is lost."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any, Self

from kernlaunch._errors import DeviceLostError
from kernlaunch._worker import protocol
from kernlaunch._worker.channel import Channel, ChannelBroken, ChannelSilent

# After this many seconds of waiting for an interrupted request, another interrupt gives up on it.
_PATIENCE = 1.0
_CREATED = ("buffer", "module")


class WorkerError(RuntimeError):
    """The worker has crashed, or a handle belongs to one that is gone."""


@dataclass
class Counters:
    launches: int = 0
    bytes_sent: int = 0
    bytes_received: int = 0
    restarts: int = 0
    #: Spent in requests, waiting included.
    nanoseconds: int = 0

    @property
    def seconds(self) -> float:
        return self.nanoseconds / 10**9

    @property
    def launches_per_second(self) -> float:
        return self._per_second(self.launches)

    @property
    def bytes_per_second(self) -> float:
        return self._per_second(self.bytes_sent + self.bytes_received)

    def _per_second(self, count: int) -> float:
        if not self.nanoseconds:
            return 0.0
        return float(min(Fraction(count * 10**9, self.nanoseconds), Fraction(sys.float_info.max)))


@dataclass(eq=False)
class Handle:
    """One of a worker's modules or buffers, which is freed there once this is dropped."""

    connection: Connection
    channel: Channel
    number: int
    kind: str

    def __del__(self) -> None:
        # With the next request, since a finaliser may run in the middle of one.
        if self.channel.is_open:
            self.connection._dropped.append((self.channel, self.number))


class Connection:
    """Requests to a worker. Threads may share it, and make one request at a time."""

    def __init__(
        self, command: Sequence[str] | None, timeout: float | None, env: Mapping[str, str] | None
    ) -> None:
        self._settings = list(command or _local_command()), env, timeout, bool(command)
        self._channel: Channel | None = None
        self._lock = threading.RLock()
        self._dropped: list[tuple[Channel, int]] = []
        self.counters = Counters()
        #: That of the latest worker, on its own host.
        self.pid = 0
        with self._lock:
            self._start()

    def _start(self) -> Channel:
        if self._channel and self._channel.is_open:
            return self._channel
        self.counters.restarts += self._channel is not None
        self._channel = channel = Channel(*self._settings)
        hello = {"op": "hello", "version": protocol.VERSION, "attached": True}
        try:
            greeting = self._await(channel, partial(channel.greet, protocol.to_line(hello)))
            if (revision := greeting.get("revision", 1)) < protocol.REVISION:
                raise WorkerError(
                    f"the worker speaks revision {revision} of the protocol's version "
                    f"{protocol.VERSION}, and this client needs revision {protocol.REVISION}. "
                    f"Upgrade its kernlaunch, which is {greeting.get('kernlaunch')}"
                )
            self.pid = greeting["pid"]
        except BaseException:
            channel.close()
            raise
        return channel

    def _await(self, channel: Channel, get_reply: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        """Return a reply, or raise the error that it holds."""
        before = channel.sent, channel.received, time.perf_counter_ns()
        try:
            reply = get_reply()
        except ChannelBroken as error:
            channel.close()
            if isinstance(error, ChannelSilent):
                raise TimeoutError(f"the worker {error}") from None
            raise WorkerError(f"the worker {error} (exit status {channel.status})") from None
        finally:
            self.counters.bytes_sent += channel.sent - before[0]
            self.counters.bytes_received += channel.received - before[1]
            self.counters.nanoseconds += time.perf_counter_ns() - before[2]
        if "error" not in reply:
            return reply
        failure = protocol.rebuild_error(reply["error"])
        if isinstance(failure, DeviceLostError):
            channel.close()
            failure.args = (f"{failure}. That process was the worker: the next use starts another",)
        raise failure

    def _exchange(
        self, channel: Channel, message: dict[str, Any], payload: Any = None, into: Any = None
    ) -> dict[str, Any]:
        if payload is not None:
            message["bytes"] = len(payload)
        line = protocol.to_line(message)
        reply = self._await(channel, partial(channel.request, line, payload or b"", into))
        self.counters.launches += message["op"] == "launch"
        return reply

    def _finish_interrupted(self, channel: Channel) -> None:
        """Drop the outcome of a request that Ctrl-C cut short, unless it cost the worker."""

        def finish() -> dict[str, Any]:
            reply = channel.finish()
            is_fatal = reply.get("error", {}).get("type") == DeviceLostError.__name__
            return {} if "error" in reply and not is_fatal else reply

        start = time.monotonic()
        try:
            reply = self._await(channel, finish)
        except BaseException:
            if time.monotonic() - start > _PATIENCE:  # Its kernel may never end.
                channel.close()
            raise
        self._dropped += [(channel, reply[k]) for k in _CREATED if k in reply]

    def _request(
        self, message: dict[str, Any], uses: Sequence[Handle] = (), **data: Any
    ) -> dict[str, Any]:
        """Return the reply, with a `Handle` for the module or buffer that it created, if any."""
        with self._lock:
            self.synchronize()
            for handle in uses:
                if handle.channel is not self._channel or not handle.channel.is_open:
                    raise WorkerError(
                        f"this {handle.kind} belongs to a worker that is gone, or to another "
                        "connection: create it again"
                    )
            channel = self._start()
            if self._dropped:
                dropped = [self._dropped.pop() for _ in range(len(self._dropped))]
                live = [number for owner, number in dropped if owner is channel]
                self._exchange(channel, {"op": "free", "handles": live})
            reply = self._exchange(channel, message, **data)
            return reply | {k: Handle(self, channel, reply[k], k) for k in _CREATED if k in reply}

    def synchronize(self) -> None:
        """Wait for a launch that Ctrl-C has cut short. Any other ends before it returns."""
        with self._lock:
            if self._channel and self._channel.is_open and self._channel.was_interrupted:
                self._finish_interrupted(self._channel)

    def close(self) -> None:
        if self._channel:
            self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _local_command() -> list[str]:
    # By the package's own path, which a `pip install --target` folder needs.
    home = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    start = f"import sys; sys.path.append({home!r}); from kernlaunch._worker.server import serve"
    return [sys.executable, "-P", "-c", f"{start}; sys.exit(serve())"]
