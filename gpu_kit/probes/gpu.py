"""The driver through ctypes, and the things that many probes set up."""

import ctypes
import json
import os
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from ctypes import addressof, byref, c_char_p, c_int, c_uint, c_uint64, c_void_p
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

Answer: TypeAlias = dict[str, Any]
T = TypeVar("T")

GLOBAL, THREAD_LOCAL, RELAXED = range(3)  # capture modes
LEGACY_STREAM, PER_THREAD_STREAM = 1, 2

PTX = Path(__file__).with_name("kernels.ptx").read_bytes()


class Unavailable(Exception):
    """This machine cannot be asked the question."""


def spoils_the_process(probe: T) -> T:
    """Marks a probe after which CUDA's state cannot be trusted."""
    vars(probe)["spoils"] = True
    return probe


def on_another_thread(function: Callable[[], T]) -> T:
    """That thread has no current context."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


class Params:
    """The array of pointers that a launch takes, and the values that they point to."""

    def __init__(self, *values: Any) -> None:
        self.values = values
        self._as_parameter_ = (c_void_p * len(values))(*map(addressof, values))
        self.address = addressof(self._as_parameter_)


class _LaunchAttribute(ctypes.Structure):
    _fields_ = (("id", c_uint), ("padding", c_uint), ("value", c_uint * 16))


class _LaunchConfig(ctypes.Structure):
    _fields_ = (
        ("grid", c_uint * 3),
        ("block", c_uint * 3),
        ("shared", c_uint),
        ("stream", c_void_p),
        ("attributes", c_void_p),
        ("attribute_count", c_uint),
    )


class Gpu:
    """Device 0, with its primary context current."""

    def __init__(self) -> None:
        self._library = ctypes.CDLL("libcuda.so.1")
        self.is_dry_run = hasattr(self._library, "kernlaunchDryRunLaunches")
        self.do("cuInit", 0)
        self.context = self.get("cuDevicePrimaryCtxRetain", 0)
        self.do("cuCtxSetCurrent", self.context)
        self.arch = self.attribute(75) * 10 + self.attribute(76)
        self.word = self.get("cuMemAlloc_v2", 256)  # where the kernels store
        self.store = self.function("store")
        self._streams: list[int] = []

    def describe(self) -> dict[str, Any]:
        name = ctypes.create_string_buffer(256)
        self.do("cuDeviceGetName", name, len(name), 0)
        # The file's real name holds the driver's version, as in libcuda.so.580.65.06.
        files = re.findall(r"libcuda\.so[.\d]*", Path("/proc/self/maps").read_text())
        return {
            "driver": max(files, key=len, default="libcuda.so.1"),
            "cuda": self.get("cuDriverGetVersion"),
            "device": name.value.decode(),
            "arch": self.arch,
            "dry_run": self.is_dry_run,
        }

    def reset(self) -> bool:
        """Undo what a probe may leave behind, and return whether CUDA still works."""
        self.set_capture_mode(GLOBAL)
        self.status("cuCtxSetCurrent", self.context)
        for stream in self._streams:
            if self.capture_status(stream) != "NONE":
                self.status("cuStreamEndCapture", stream, byref(c_void_p()))
        while self._streams:
            self.status("cuStreamDestroy_v2", self._streams.pop())
        return self.status("cuCtxSynchronize") == "SUCCESS"

    # Calls

    def status(self, name: str, *arguments: Any) -> str:
        """Return the call's result, such as "SUCCESS" or "INVALID_VALUE"."""
        if not hasattr(self._library, name):
            raise Unavailable(f"the driver has no {name}")
        # Linux passes every integer in a whole register or stack slot, whatever its type.
        words = [c_uint64(value) if isinstance(value, int) else value for value in arguments]
        code, text = getattr(self._library, name)(*words), c_char_p()
        self._library.cuGetErrorName(code, byref(text))
        return re.sub(r"^CUDA_(ERROR_)?", "", text.value.decode()) if text.value else str(code)

    def do(self, name: str, *arguments: Any) -> None:
        if (status := self.status(name, *arguments)) != "SUCCESS":
            raise RuntimeError(f"{name} gave {status}")

    def get(self, name: str, *arguments: Any) -> int:
        """Return the handle or the number that a call stores through its first parameter."""
        result = c_uint64()
        self.do(name, byref(result), *arguments)
        return result.value

    def try_get(self, name: str, *arguments: Any) -> int | str:
        """As `get`, but return the status of a call that fails."""
        result = c_uint64()
        status = self.status(name, byref(result), *arguments)
        return result.value if status == "SUCCESS" else status

    def outcome(self, name: str, *arguments: Any) -> str:
        """Return the status of a call whose first parameter is a result that we do not need."""
        return self.status(name, byref(c_uint64()), *arguments)

    # Devices

    def attribute(self, number: int) -> int:
        return self.get("cuDeviceGetAttribute", number, 0)

    def need_hopper(self) -> None:
        if self.arch < 90:
            raise Unavailable("it needs sm_90 or later")

    def second_context(self) -> int:
        if self.get("cuDeviceGetCount") < 2:
            raise Unavailable("it needs two devices")
        return self.get("cuDevicePrimaryCtxRetain", 1)

    # Kernels

    def module(self) -> int:
        return self.get("cuModuleLoadData", PTX)

    def function(self, name: str, module: int | None = None) -> int:
        return self.get("cuModuleGetFunction", module or self.module(), name.encode())

    def library(self) -> int:
        return self.get("cuLibraryLoadData", PTX, None, None, 0, None, None, 0)

    def library_kernel(self, name: str, library: int | None = None) -> int:
        return self.get("cuLibraryGetKernel", library or self.library(), name.encode())

    def params(self, value: int = 1) -> Params:
        return Params(c_uint64(self.word), c_uint(value))

    def launch(
        self,
        function: int | None = None,
        params: Params | None = None,
        *,
        grid: tuple[int, int, int] = (1, 1, 1),
        block: tuple[int, int, int] = (32, 1, 1),
        shared: int = 0,
        stream: int = 0,
        attribute: tuple[int, ...] = (),
    ) -> str:
        """`attribute` is a launch attribute's number, and then the words of its value."""
        item = _LaunchAttribute(attribute[0] if attribute else 0, 0, attribute[1:])
        config = _LaunchConfig(grid, block, shared, stream, addressof(item), bool(attribute))
        return self.status(
            "cuLaunchKernelEx", byref(config), function or self.store, params or self.params(), None
        )

    def stored(self) -> int:
        """Return the value that the last kernel to run stored."""
        self.do("cuCtxSynchronize")
        if not self.is_dry_run:
            value = c_uint()
            self.do("cuMemcpyDtoH_v2", byref(value), self.word, 4)
            return value.value
        # No kernel runs there, so its trace says what one would have been given.
        kernels = []
        for line in Path(os.environ["KERNLAUNCH_DRY_RUN_TRACE"]).read_text().splitlines():
            event = json.loads(line)
            if event["event"] == "graph_launch":
                kernels += event.get("kernels", [])
            elif event["event"] == "launch" and not event["captured"]:
                kernels.append(event)
        return int.from_bytes(bytes.fromhex(kernels[-1]["params"][1]), "little")

    # Streams and captures

    def stream(self, *, blocking: bool = False) -> int:
        self._streams.append(self.get("cuStreamCreate", not blocking))
        return self._streams[-1]

    def event(self, recorded_on: int | None = None) -> int:
        event = self.get("cuEventCreate", 2)  # untimed
        if recorded_on is not None:
            self.do("cuEventRecord", event, recorded_on)
        return event

    def set_capture_mode(self, mode: int) -> int:
        exchanged = c_int(mode)
        self.do("cuThreadExchangeStreamCaptureMode", byref(exchanged))
        return exchanged.value

    def begin_capture(self, mode: int = GLOBAL, *, blocking: bool = False) -> int:
        stream = self.stream(blocking=blocking)
        self.do("cuStreamBeginCapture_v2", stream, mode)
        return stream

    def end_capture(self, stream: int) -> int:
        graph = c_uint64()
        self.do("cuStreamEndCapture", stream, byref(graph))
        return graph.value

    def capture_status(self, stream: int) -> str:
        """Return "NONE", "ACTIVE", "INVALIDATED", or the error."""
        state = c_int()
        status = self.status("cuStreamIsCapturing", stream, byref(state))
        return ("NONE", "ACTIVE", "INVALIDATED")[state.value] if status == "SUCCESS" else status

    def instantiate(self, graph: int) -> int:
        return self.get("cuGraphInstantiateWithFlags", graph, 0)
