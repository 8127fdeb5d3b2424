"""The results file, which is whole and up to date whenever the kit is cut off."""

import json
import os
import threading
import time
import traceback
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

FORMAT = "kernlaunch-gpu-kit"
VERSION = 1

REHEARSAL = "NOT A GPU RESULT: this is a rehearsal on the dry-run driver, which runs no kernel."
UNCONFIRMED = "NOT A GPU RESULT: no GPU with a working driver has been found."

#: A test's outcomes that do not fail the kit. Only a rehearsal has "reached".
ACCEPTABLE = ("passed", "reached", "skipped", "xfailed")


def say(text: str) -> None:
    with suppress(OSError):  # The terminal may go away, and the results must not.
        print(text, flush=True)


class Results:
    def __init__(self, path: Path, stages: list[str], rehearsing: bool) -> None:
        path.touch(exist_ok=False)  # An earlier run on a GPU may be hard to repeat.
        self._path = path
        self._lock = threading.RLock()
        self._rehearsing = rehearsing
        self._started = time.monotonic()
        self._contents: dict[str, Any] = {"format": FORMAT, "version": VERSION}
        self.update(
            gpu_result=False,
            notice=REHEARSAL if rehearsing else UNCONFIRMED,
            outcome="unfinished",
            started=datetime.now(UTC).isoformat(timespec="seconds"),
            seconds=0,
            host=None,
            stages={name: {"outcome": "not run"} for name in stages},
        )

    def update(self, part: dict[str, Any] | None = None, /, **fields: Any) -> None:
        """Change the top level of the results, or a part of them, and save them all."""
        with self._lock:
            (self._contents if part is None else part).update(fields)
            self._contents["seconds"] = round(time.monotonic() - self._started, 1)
            aside = self._path.with_name(f".{self._path.name}.part")
            aside.write_text(json.dumps(self._contents, indent=1) + "\n")
            os.replace(aside, self._path)

    @contextmanager
    def stage(self, name: str) -> Iterator["Stage"]:
        stage, started = Stage(self, self._contents["stages"][name]), time.monotonic()
        say(f"== {name}")
        stage.update(outcome="unfinished", problems=[])
        try:
            yield stage
        except Exception:  # Nor may a fault in the kit itself cost the later stages.
            stage.fail(traceback.format_exc())
        outcome = "failed" if stage.fields["problems"] else "passed"
        stage.update(outcome=outcome, seconds=round(time.monotonic() - started, 1))

    def finish(self) -> bool:
        """Print a summary, and return whether everything passed."""
        stages = self._contents["stages"]
        passed = all(stage["outcome"] == "passed" for stage in stages.values())
        success = "rehearsed" if self._rehearsing else "passed"
        self.update(outcome=success if passed else "failed")
        say("== summary")
        for name, stage in stages.items():
            counts = Counter(test["outcome"] for test in stage.get("tests", {}).values())
            tally = ", ".join(f"{count} {outcome}" for outcome, count in counts.most_common())
            say(f"{name:8}{stage['outcome']:9}{stage.get('seconds', 0):5.0f} s  {tally}".rstrip())
            for problem in stage.get("problems", ()):
                say(f"  {problem}")
        if error := self._contents.get("error"):
            say(error)
        say(self._contents["notice"])
        say(f"{self._contents['outcome'].upper()}: see {self._path}")
        return passed


class Stage:
    def __init__(self, results: Results, fields: dict[str, Any]) -> None:
        self.results = results
        self.fields = fields

    def update(self, **fields: Any) -> None:
        self.results.update(self.fields, **fields)

    def fail(self, problem: str) -> None:
        self.update(problems=[*self.fields["problems"], problem])
