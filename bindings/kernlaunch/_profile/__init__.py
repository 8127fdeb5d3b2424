"""The dispatch profiler. It never synchronises, and reads no device memory."""

from __future__ import annotations

import os
import sys
import tempfile
import time
from types import TracebackType

from kernlaunch import _native, _switch, dryrun
from kernlaunch._profile.report import Report, collect

FOLDER_VARIABLE = "KERNLAUNCH_PROFILE"


class Recording:
    """A folder that processes record into, and the clock that makes sense of their ticks."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="kernlaunch-", ignore_cleanup_errors=True)
        self.path = self._folder.name
        self._start = _native.profile_ticks(), time.perf_counter_ns()

    def finish(self, dry_run: bool) -> Report:
        while time.perf_counter_ns() - self._start[1] < 1e6:  # Long enough to give the tick's rate.
            time.sleep(1e-3)
        ticks, nanoseconds = _native.profile_ticks(), time.perf_counter_ns()
        rate = (nanoseconds - self._start[1]) / (ticks - self._start[0])
        with self._folder:
            return collect(self.path, self._start[0], rate, dry_run)


class profile:
    """Profile the launches of every thread, and of child processes that start meanwhile.

    `with kernlaunch.profile() as p:` switches kernlaunch on for the block, and prints a table when
    the block ends, however it ends. `p.report` then has the figures, and can save them.
    """

    report: Report

    def __init__(self, *, quiet: bool = False) -> None:
        self._quiet = quiet

    def __enter__(self) -> profile:
        self._outer = os.environ.get(FOLDER_VARIABLE, "")
        self._was_installed = _switch.is_installed()
        self._recording = Recording()
        self._record_into(self._recording.path)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None
    ) -> None:
        self._record_into(self._outer)
        if not self._was_installed:
            _switch.uninstall()
        self.report = self._recording.finish(dryrun.is_loaded())
        if not self._quiet:
            print(self.report, file=sys.stderr)

    @staticmethod
    def _record_into(folder: str) -> None:
        os.environ[FOLDER_VARIABLE] = folder
        if not folder:
            del os.environ[FOLDER_VARIABLE]
        _native.set_profile_folder(folder)
        _switch.install()
