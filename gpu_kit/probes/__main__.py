"""Asks the CUDA driver each question that kernlaunch or its dry-run driver rests on.

The exit status is 1 if any answer is not the expected one. It needs only Python and the driver.
"""

import argparse
import json
import os
import select
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import answers
import worker

_START_SECONDS = 20  # CUDA starts slowly on a host with many GPUs.
_PROBE_SECONDS = 8
_TOTAL_SECONDS = 45


def _messages(names: list[str], deadline: float) -> Generator[dict[str, Any], None, None]:
    """Yield a new worker's description of the machine, and then its results, until it ends."""
    reader, writer = os.pipe()
    with tempfile.NamedTemporaryFile() as trace, open(reader, "rb", buffering=0) as pipe:
        process = subprocess.Popen(
            [sys.executable, worker.__file__, str(writer), *names],
            env={**os.environ, "KERNLAUNCH_DRY_RUN_TRACE": trace.name},
            pass_fds=[writer],
        )
        os.close(writer)
        try:
            seconds = _START_SECONDS
            while select.select([pipe], [], [], max(min(seconds, deadline - time.monotonic()), 0))[
                0
            ]:
                if line := pipe.readline():
                    yield json.loads(line)
                    seconds = _PROBE_SECONDS
                    continue
                if status := process.wait():
                    yield {"error": f"its process ended with status {status}"}
                return
            yield {"error": "it did not end in time"}
        finally:
            process.kill()
            process.wait()


def _ask(names: list[str], results: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each probe's result. Starting CUDA is slow, so one process serves as many as it can."""
    left, deadline = list(names), time.monotonic() + _TOTAL_SECONDS
    while left:
        messages = _messages(left, deadline)
        first = next(messages)
        if "error" in first:
            messages.close()
            yield from ((name, {"error": f"CUDA did not start: {first['error']}"}) for name in left)
            return
        results["machine"] = first
        for message in messages:
            if left:
                yield left.pop(0), message


def _run(names: list[str], expected: Path, output: Path | None) -> int:
    known = answers.read(expected)
    results: dict[str, Any] = {**answers.RESULTS_HEADER, "machine": None, "probes": {}}
    for name, result in _ask(names, results):
        result = answers.judge(result, known.get(name, []), results["machine"])
        results["probes"][name] = {"question": worker.PROBES[name].__doc__, **result}
        print(f"{result['outcome']:<10}{name}", flush=True)
        if result["outcome"] != "agrees":
            for key in ("error", "skipped", "answer", "expected", "basis"):
                if key in result:
                    print(f"{'':<12}{key}: {result[key]}", flush=True)
        if output:
            answers.write(output, results)  # Each time, since this process may be killed.
    counts = Counter(result["outcome"] for result in results["probes"].values())
    print(", ".join(f"{outcome}: {count}" for outcome, count in counts.items()))
    if results["machine"] and results["machine"]["dry_run"]:
        print("These are the dry-run driver's answers, and say nothing of a GPU.")
    return 0 if counts["agrees"] and not counts["differs"] and not counts["failed"] else 1


def main() -> int:
    parser = argparse.ArgumentParser(prog="python gpu_kit/probes", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="PROBE", help="default: all of them")
    parser.add_argument("--json", type=Path, metavar="OUT", help="save the results")
    parser.add_argument(
        "--fold",
        type=Path,
        metavar="RESULTS",
        help="ask nothing, and add a real driver's saved answers to the expected ones",
    )
    parser.add_argument(
        "--expected",
        type=Path,
        default=Path(__file__).with_name("expected.json"),
        metavar="FILE",
        help="default: expected.json, beside this program",
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - worker.PROBES.keys():
        parser.error(f"no such probe: {', '.join(sorted(unknown))}")
    try:
        if arguments.fold:
            print(answers.fold(arguments.fold, arguments.expected))
            return 0
        if arguments.json:
            answers.check_output(arguments.json)
        return _run(arguments.names or list(worker.PROBES), arguments.expected, arguments.json)
    except (OSError, ValueError) as error:
        parser.error(str(error))


if __name__ == "__main__":
    sys.exit(main())
