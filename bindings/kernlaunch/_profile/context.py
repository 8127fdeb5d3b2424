"""`with kernlaunch.profile():`."""

from __future__ import annotations

import os
import sys

from kernlaunch import _native, _switch, dryrun
from kernlaunch._profile.recording import FOLDER_VARIABLE, Recording
from kernlaunch._profile.report import Report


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

    def __exit__(self, *_: object) -> None:
        self._record_into(self._outer)
        if not self._was_installed:
            _switch.uninstall()
        self.report = self._recording.finish(dryrun.is_loaded(), self._outer)
        if not self._quiet:
            print(self.report, file=sys.stderr)

    @staticmethod
    def _record_into(folder: str) -> None:
        os.environ[FOLDER_VARIABLE] = folder
        if not folder:
            del os.environ[FOLDER_VARIABLE]
        _native.set_profile_folder(folder)
        _switch.install()
