"""The folder that a profile's processes record into."""

import json
import os
import shutil
import tempfile
import time
import weakref
from contextlib import suppress
from pathlib import Path

from kernlaunch import _native
from kernlaunch._profile.report import Report, collect

FOLDER_VARIABLE = "KERNLAUNCH_PROFILE"


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # A forked child may leave the `with` block too, or exit.
        shutil.rmtree(folder, ignore_errors=True)


class Recording:
    """A folder, and the clock that makes sense of the ticks in it."""

    def __init__(self) -> None:
        self._failure: str | None = None
        self._owner = os.getpid()
        try:
            self.path = os.path.abspath(tempfile.mkdtemp(prefix="kernlaunch-"))
        except OSError as error:  # The program matters more than its profile.
            self.path, self._failure = "", error.strerror
        self._remove = weakref.finalize(self, _remove, self.path, self._owner)
        self._start = _native.profile_ticks(), time.perf_counter_ns()

    def finish(self, dry_run: bool, outer: str = "") -> Report:
        """Read the records, and pass them on to the folder of an enclosing profile."""
        if not self.path:
            return Report([], dry_run, self._failure)
        while time.perf_counter_ns() - self._start[1] < 1e6:  # Long enough to give the tick's rate.
            time.sleep(1e-3)
        ticks, nanoseconds = _native.profile_ticks(), time.perf_counter_ns()
        rate = (nanoseconds - self._start[1]) / (ticks - self._start[0])
        try:
            return collect(self.path, self._start[0], rate, dry_run)
        finally:
            if os.getpid() == self._owner and os.path.isdir(outer):
                with suppress(OSError):
                    shutil.move(self.path, outer)
            self._remove()


def add_cause(kernel: str, cause: str) -> None:
    if not (folder := os.environ.get(FOLDER_VARIABLE)):
        return
    try:
        with open(os.path.join(folder, f"{os.getpid()}.causes"), "a") as file:
            # The newline comes first, to end a line that a full disk has cut short.
            file.write("\n" + json.dumps([kernel, cause]))
    except OSError as error:
        with suppress(OSError):
            Path(folder, f"{error.errno}.incomplete").touch()
