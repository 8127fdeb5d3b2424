"""Runs one file's tests. Where one crashes, hangs or ruins CUDA, a new pytest runs the rest."""

import json
import time
from pathlib import Path
from typing import IO, Any

from kit_host import KIT, Ended, Host
from kit_results import ACCEPTABLE, Stage, say

# Passed, failed, failed to import, and nothing to run. The outcomes say more than these do.
_PYTEST_STATUSES = (0, 1, 2, 5)
_DETAIL_KEPT = 6000


class _Session:
    """One pytest process, followed through the lines that kit_reporter writes."""

    def __init__(self, stage: Stage, events: IO[bytes], deadline: float, limit: float) -> None:
        self._stage, self._events = stage, events
        self._deadline, self._limit = deadline, limit
        self._last_event = time.monotonic()
        self._unfinished_line = b""
        self.running: str | None = None
        self.waiting: list[str] = []
        self.finished: list[str] = []

    def record(self, name: str, outcome: str, detail: str = "", **more: Any) -> None:
        entry = {"outcome": outcome, **more}
        if detail:
            entry["detail"] = detail[-_DETAIL_KEPT:]
        self._stage.results.update(self._stage.fields["tests"], **{name: entry})
        self.finished.append(name)
        if name in self.waiting:
            self.waiting.remove(name)
        if outcome not in ACCEPTABLE:
            say(f"{outcome}: {name}")

    def read_events(self) -> None:
        *lines, self._unfinished_line = (self._unfinished_line + self._events.read()).split(b"\n")
        for event in map(json.loads, lines):
            self._last_event = time.monotonic()
            match event.pop("event"):
                case "collected":
                    self.waiting = event["names"]
                    entries = {name: {"outcome": "not run"} for name in self.waiting}
                    self._stage.results.update(self._stage.fields["tests"], **entries)
                case "started":
                    self.running = event["name"]
                case "finished":
                    self.running = None
                    self.record(**event)

    def may_go_on(self, _output: str) -> bool:
        self.read_events()
        return time.monotonic() < min(self._deadline, self._last_event + self._limit)

    def account_for(self, ended: Ended, file: str) -> None:
        """Blame a bad end on the test that was running, or else on the file: at import or exit."""
        self.read_events()
        if self.running or ended.status not in _PYTEST_STATUSES or not self.finished:
            outcome = "stopped" if ended.status is None else "crashed"
            detail = f"{ended.output}\n{ended.problem() or 'it ended without a result'}"
            self.record(self.running or file, outcome, detail)


def run_test_file(host: Host, stage: Stage, path: Path, deadline: float, limit: float) -> None:
    """`limit` is for each test, and for the imports before the first."""
    file = str(path.relative_to(KIT))
    if host.stopped or time.monotonic() >= deadline:
        stage.results.update(stage.fields["tests"], **{file: {"outcome": "not run"}})
    finished: list[str] = []
    while not host.stopped and time.monotonic() < deadline:
        events, leave_out = host.new_file(), host.new_file()
        leave_out.write_text(json.dumps(finished))
        options = ["-q", "--tb=short", "-p", "no:cacheprovider", "-p", "kit_reporter"]
        options += [f"--kit-events={events}", f"--kit-leave-out={leave_out}"]
        with events.open("rb") as lines:
            session = _Session(stage, lines, deadline, limit)
            ended = host.python("-m", "pytest", *options, file, may_go_on=session.may_go_on)
            session.account_for(ended, file)
        finished += session.finished
        if not session.waiting or session.finished == [file]:
            break
    say(f"{file}: done")
