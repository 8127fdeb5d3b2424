"""A pytest plugin that tells the kit of each test as it starts and ends, in lines of JSON."""

import ctypes
import faulthandler
import json
import os
import signal
import sys
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

# Success, not initialised, and no current context. After any other, later tests would fail too.
_HEALTHY = (0, 3, 201)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--kit-events", type=Path, help="the file to add the lines to")
    parser.addoption("--kit-leave-out", type=Path, help="a JSON list of tests that have been run")


def pytest_configure(config: pytest.Config) -> None:
    config.pluginmanager.register(Reporter(config.option.kit_events, config.option.kit_leave_out))
    # The kit sends this to a test that has hung, which then shows where.
    faulthandler.register(signal.SIGTERM, os.dup(sys.stderr.fileno()), chain=True)


def _cuda_is_usable() -> bool:
    try:
        cuda = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return True
    return cuda.cuCtxSynchronize() in _HEALTHY


def _outcome(reports: list[Any]) -> dict[str, str]:
    if failed := [report for report in reports if report.failed]:
        parts = [failed[0].capstdout, failed[0].capstderr, *(r.longreprtext for r in failed)]
        return {"outcome": "failed", "detail": "\n".join(filter(None, parts))}
    for report in reports:
        if report.skipped and hasattr(report, "wasxfail"):
            reached = report.wasxfail.endswith(sys.modules["gpu"].REACHED)
            return {"outcome": "reached" if reached else "xfailed", "detail": report.wasxfail}
        if report.skipped:
            return {"outcome": "skipped", "detail": report.longrepr[-1]}
    return {"outcome": "passed"}


class Reporter:
    def __init__(self, events: Path, leave_out: Path) -> None:
        self._events = events
        self._leave_out = set(json.loads(leave_out.read_text()))
        self._reports: list[pytest.TestReport] = []

    def _tell(self, event: str, **fields: object) -> None:
        with self._events.open("a") as file:
            print(json.dumps({"event": event, **fields}), file=file)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self._tell("finished", name=report.nodeid, **_outcome([report]))

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        items[:] = [item for item in items if item.nodeid not in self._leave_out]
        self._tell("collected", names=[item.nodeid for item in items])

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._reports.append(report)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._reports = []
        self._tell("started", name=item.nodeid)
        result = yield
        outcome, usable = _outcome(self._reports), _cuda_is_usable()
        if not usable and outcome["outcome"] == "passed":
            outcome = {"outcome": "failed", "detail": "it passed, and left CUDA unusable"}
        seconds = round(sum(report.duration for report in self._reports), 2)
        self._tell("finished", name=item.nodeid, seconds=seconds, **outcome)
        if not usable:
            os._exit(pytest.ExitCode.TESTS_FAILED)
        return result
