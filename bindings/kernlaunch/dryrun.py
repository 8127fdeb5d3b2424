"""The dry-run driver: a stand-in for the NVIDIA driver that records launches and runs nothing.

It has to be loaded when the interpreter starts. `kernlaunch run --dry-run` does that, and so does
starting a process with `environment()`.
"""

import ctypes
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from kernlaunch import _outputs

__all__ = [
    "Fault",
    "cancel_failure",
    "cuda_started",
    "environment",
    "fail",
    "instant",
    "is_loaded",
    "launch_count",
    "low_addresses",
    "read_trace",
]

ARCHITECTURES = (80, 86, 89, 90, 100, 103, 120)
MAX_DEVICES = 16
MAX_LAUNCHES = 500_000
TRACE_VERSION = 1
TRACE_START = rb'^\s*\{[^\n]*"format":\s*"kernlaunch-trace"'

_FOLDER = Path(__file__).with_name("_dryrun")
_LIBRARY = "libcuda.so.1"
_TRACE_FORMAT = "kernlaunch-trace"
_PROCESS = ctypes.CDLL(None)


class Fault(NamedTuple):
    """Makes one call of `function` return the CUDA error `code`, after `skip` calls succeed."""

    function: str
    code: int
    skip: int = 0

    def check(self) -> None:
        if not 0 < self.code < 1000 or not 0 <= self.skip < 2**31:
            raise ValueError(f"{self.function}: the code is 1 to 999, and skip is 0 or more")
        # Read and not loaded: a stand-in driver must never enter a process by accident.
        exported = f"\0{self.function}\0".encode() in (_FOLDER / _LIBRARY).read_bytes()
        if not (exported and self.function.startswith("cu") and self.function.isalnum()):
            raise ValueError(f"{self.function!r} is not the plain name of a CUDA function")


def environment(
    *,
    trace: str | os.PathLike[str] | None = None,
    arch: int = 90,
    devices: int = 1,
    driver_version: int = 13000,
    faults: Iterable[Fault] = (),
    max_launches: int = MAX_LAUNCHES,
    base: Mapping[str, str] = os.environ,
) -> dict[str, str]:
    """Return `base` with what a new process needs to run on the dry-run driver.

    `trace` is created, or emptied if it is an earlier trace, now. Each process is stopped after
    `max_launches`, unless that is 0. This does not switch kernlaunch on.
    """
    if arch not in ARCHITECTURES:
        raise ValueError(f"sm_{arch} is not modelled; these are: {ARCHITECTURES}")
    if not 1 <= devices <= MAX_DEVICES:
        raise ValueError(f"a dry run has 1 to {MAX_DEVICES} devices, not {devices}")
    if not 0 <= max_launches < 2**31:
        raise ValueError(f"the launch limit is 1 to {2**31 - 1}, or 0 for none, not {max_launches}")
    faults = list(faults)
    for fault in faults:
        fault.check()
    if trace is not None:
        if os.path.isfile(trace) and os.path.getsize(trace):
            _outputs.check(trace, "a trace", TRACE_START)
        header = {"format": _TRACE_FORMAT, "version": TRACE_VERSION, "arch": arch}
        Path(trace).write_text(json.dumps(header) + "\n")

    def in_front(name: str, value: object) -> str:
        return os.pathsep.join(filter(None, [str(value), base.get(name)]))

    return {
        **base,
        # By bare name, as LD_PRELOAD cannot hold a path with a space in it.
        "LD_PRELOAD": in_front("LD_PRELOAD", _LIBRARY),
        "LD_LIBRARY_PATH": in_front("LD_LIBRARY_PATH", _FOLDER),
        "TRITON_LIBCUDA_PATH": str(_FOLDER),
        # This driver has no /dev/nvidiactl to show that there is a GPU.
        "KERNLAUNCH_DEVICE_FILE": str(_FOLDER / _LIBRARY),
        "KERNLAUNCH_DRY_RUN_TRACE": "" if trace is None else os.path.abspath(trace),
        "KERNLAUNCH_DRY_RUN_ARCH": str(arch),
        "KERNLAUNCH_DRY_RUN_DEVICES": str(devices),
        "KERNLAUNCH_DRY_RUN_VERSION": str(driver_version),
        "KERNLAUNCH_DRY_RUN_MAX_LAUNCHES": str(max_launches),
        "KERNLAUNCH_DRY_RUN_FAIL": " ".join(str(part) for fault in faults for part in fault),
    }


def read_trace(path: str | os.PathLike[str]) -> Iterator[dict[str, Any]]:
    """Yield the events of a saved trace, in order."""
    with open(path, encoding="utf-8-sig") as lines:
        header = None
        for number, line in enumerate(lines, 1):
            if line.isspace():
                continue
            try:
                record = json.loads(line)
            except json.JSONDecodeError as error:
                raise ValueError(f"{path}, line {number}: {error.msg}") from None
            if header:
                yield record
                continue
            header = record
            if not isinstance(header, dict) or header.get("format") != _TRACE_FORMAT:
                raise ValueError(f"{path} is not a kernlaunch trace")
            if header.get("version") != TRACE_VERSION:
                raise ValueError(
                    f"{path} is a version {header.get('version')} trace, and this kernlaunch "
                    f"reads version {TRACE_VERSION}"
                )
        if not header:
            raise ValueError(f"{path} is empty, and so is not a kernlaunch trace")


def is_loaded() -> bool:
    """Return whether this process runs on the dry-run driver."""
    return hasattr(_PROCESS, "kernlaunchDryRunLaunches")


def _driver() -> ctypes.CDLL:
    if not is_loaded():
        raise RuntimeError("this is not a dry run: start it with `kernlaunch run --dry-run`")
    return _PROCESS


def fail(function: str, code: int, skip: int = 0) -> None:
    """Make one call of `function` return the CUDA error `code`, after `skip` calls succeed."""
    Fault(function, code, skip).check()
    _driver().kernlaunchDryRunFail(function.encode(), code, skip)


def cancel_failure(function: str) -> bool:
    """Take back a `fail()`, and return whether it was still to come."""
    return bool(_driver().kernlaunchDryRunCancel(function.encode()))


@contextmanager
def instant() -> Iterator[None]:
    """Make the calls on a launch's path return at once, unchecked and unrecorded, for timing."""
    _driver().kernlaunchDryRunSetInstant(1)
    try:
        yield
    finally:
        _driver().kernlaunchDryRunSetInstant(0)


@contextmanager
def low_addresses() -> Iterator[None]:
    """Place new memory from 0x302000000 up, where NVIDIA's driver puts stream-ordered memory."""
    before = _driver().kernlaunchDryRunSetLowAddresses(1)
    try:
        yield
    finally:
        _driver().kernlaunchDryRunSetLowAddresses(before)


def launch_count() -> int:
    """Return how many launches of loaded kernels have reached the driver in this process."""
    function = _driver().kernlaunchDryRunLaunches
    function.restype = ctypes.c_ulonglong
    return int(function())


def cuda_started() -> bool:
    """Return whether anything in this process has called `cuInit`."""
    return bool(_driver().kernlaunchDryRunStarted())
