"""The machine that the kit runs on: the unpacked wheel, and programs run under time limits."""

import compileall
import importlib
import importlib.metadata
import os
import platform
import resource
import signal
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

KIT = Path(__file__).resolve().parent

_PACKAGES = ("torch", "triton", "numpy", "pytest", "cupy", "jax", "numba", "cuda-bindings")
_CACHES = ("TRITON_CACHE_DIR", "CUDA_CACHE_PATH", "CUPY_CACHE_DIR", "XDG_CACHE_HOME")
_OUTPUT_KEPT = 32_000
_POLL_SECONDS = 0.5
_GRACE_SECONDS = 3


class UnfitHost(Exception):
    """The kit's wheel cannot run here."""


class Ended(NamedTuple):
    #: None if it had to be stopped.
    status: int | None
    output: str

    def problem(self) -> str | None:
        if self.status is None:
            return "it was stopped before it had ended"
        if self.status < 0:
            return f"it crashed: {signal.strsignal(-self.status)}"
        return f"it ended with status {self.status}" if self.status else None


def _tail(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _OUTPUT_KEPT, 0))
        return file.read(_OUTPUT_KEPT).decode(errors="replace")


def _end_group(process: subprocess.Popen[bytes]) -> None:
    """The waits have limits too, since a process that is stuck in the driver cannot be killed."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, number)
        with suppress(subprocess.TimeoutExpired):
            process.wait(_GRACE_SECONDS)


class Host:
    """Needs no pip, and writes only in `folder`."""

    def __init__(self, folder: Path, rehearsing: bool) -> None:
        self.folder = folder
        self.rehearsing = rehearsing
        self.stopped = False
        self._wheel = self._unpack_wheel(folder / "site")
        self._variables = self._environment(folder / "site")
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # A CUDA process's core takes minutes.

    @staticmethod
    def _unpack_wheel(site: Path) -> str:
        tag = f"cp{sys.version_info.major}{sys.version_info.minor}{sys.abiflags}"
        wheels = sorted(KIT.glob("kernlaunch-*.whl"))
        for wheel in wheels:
            if f"-{tag}-" in wheel.name and wheel.stem.endswith(platform.machine()):
                try:
                    zipfile.ZipFile(wheel).extractall(site)
                except (OSError, zipfile.BadZipFile) as error:
                    raise UnfitHost(f"{wheel.name} could not be unpacked: {error}") from None
                compileall.compile_dir(site, quiet=2)  # As pip does, or a start would look slow.
                return wheel.name
        held = ", ".join(wheel.name for wheel in wheels) or "no wheel: `make gpu-kit` builds it"
        raise UnfitHost(f"this Python is {tag} on {platform.machine()}, and the kit has {held}")

    def _environment(self, site: Path) -> dict[str, str]:
        ours = ("KERNLAUNCH", "REHEARSE_GPU_TESTS", "PYTEST_", "TEST_")
        variables = {k: v for k, v in os.environ.items() if not k.startswith(ours)}
        path = [str(site), str(KIT), variables.get("PYTHONPATH")]
        variables |= {name: str(self.folder / name.lower()) for name in _CACHES}
        variables |= {
            "PYTHONPATH": os.pathsep.join(filter(None, path)),
            "PYTHONUNBUFFERED": "1",
            "PYTHONFAULTHANDLER": "1",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
            # One cache for all test processes, and for one that takes over after a crash.
            "TEST_TRITON_CACHE": variables["TRITON_CACHE_DIR"],
            "TMPDIR": str(self.folder),
        }
        if not self.rehearsing:
            return variables
        sys.path.insert(0, str(site))
        dryrun = importlib.import_module("kernlaunch.dryrun")
        return dict(dryrun.environment(base=variables), REHEARSE_GPU_TESTS="1")

    def describe(self) -> dict[str, Any]:
        installed = {
            package.name: package.version
            for package in importlib.metadata.distributions()
            if (package.name or "").lower().replace("_", "-").startswith(_PACKAGES)
        }
        commit = KIT / "COMMIT"
        return {
            "wheel": self._wheel,
            "commit": commit.read_text().strip() if commit.exists() else None,
            "python": platform.python_version(),
            "system": platform.platform(),
            "cores": len(os.sched_getaffinity(0)),
            "packages": dict(sorted(installed.items())),
        }

    def stop(self) -> None:
        """End what is running, and start nothing more."""
        self.stopped = True

    def new_file(self) -> Path:
        descriptor, name = tempfile.mkstemp(dir=self.folder)
        os.close(descriptor)
        return Path(name)

    def python(self, *arguments: object, may_go_on: Callable[[str], bool]) -> Ended:
        """Run Python until it ends, or until `may_go_on`, given its output so far, says no."""
        log = self.new_file()  # Unlike a pipe, a file cannot be held open against us by a child.
        with log.open("wb") as output:
            process = subprocess.Popen(
                [sys.executable, *map(str, arguments)],
                cwd=KIT,
                env=self._variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        status = None
        try:
            while status is None and may_go_on(_tail(log)) and not self.stopped:
                with suppress(subprocess.TimeoutExpired):
                    status = process.wait(_POLL_SECONDS)
        finally:
            _end_group(process)
        return Ended(status, _tail(log))
