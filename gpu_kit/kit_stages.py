"""What each stage runs. None imports CUDA into the kit's own process."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from kit_host import KIT, Host
from kit_results import ACCEPTABLE, Stage, say
from kit_test_file import run_test_file

_FAULTS = KIT / "tests/gpu/test_faults.py"
#: The part of the stage's time after which one test is taken to have hung.
_ONE_TESTS_SHARE = 0.4

_DESCRIBE_DRIVER = """
import json, sys
import kernlaunch
from kernlaunch import _native, dryrun

assert kernlaunch.Buffer(b"copied").read() == b"copied"
found = {
    "dry_run": dryrun.is_loaded(),
    "library": _native.driver_path(),
    "cuda": _native.driver_version(),
    "devices": [_native.device_name(device) for device in range(_native.device_count())],
    "architecture": _native.current_architecture(),
}
print(found)
with open(sys.argv[1], "w") as file:
    json.dump(found, file)
"""


def _run_and_keep(host: Host, stage: Stage, deadline: float, *arguments: object) -> Any:
    """Run a program whose last argument is a JSON file to write. Keep that, and its output."""

    def show(output: str) -> bool:
        shown = stage.fields.get("output", "")
        lines = output[: output.rfind("\n") + 1]
        if lines != shown:
            say(lines.removeprefix(shown).removesuffix("\n"))
            stage.update(output=lines)
        return time.monotonic() < deadline

    saved = host.new_file()
    ended = host.python(*arguments, saved, may_go_on=show)
    show(ended.output + "\n" * (not ended.output.endswith("\n")))
    if problem := ended.problem():
        stage.fail(problem)
    try:
        stage.update(data=json.loads(saved.read_bytes()))
    except (OSError, ValueError):
        stage.fail("it saved no results")
    return stage.fields.get("data")


def driver(host: Host, stage: Stage, deadline: float) -> None:
    found = _run_and_keep(host, stage, deadline, "-c", _DESCRIBE_DRIVER)
    if not found or host.rehearsing:
        return
    if found["dry_run"]:
        stage.fail("this is the dry-run driver, and no GPU")
    else:
        stage.results.update(gpu_result=True, notice=f"Run on {found['devices'][0]}.")


def bench(host: Host, stage: Stage, deadline: float) -> None:
    # A rehearsal's figures are of no use, so it spends little on them.
    rounds = ["--rounds=2"] if host.rehearsing else []
    figures = _run_and_keep(host, stage, deadline, "-m", "kernlaunch", "bench", *rounds, "--json")
    if figures and figures["dry_run"] != host.rehearsing:
        stage.fail("its figures are from the dry-run driver")


def probes(host: Host, stage: Stage, deadline: float) -> None:
    _run_and_keep(host, stage, deadline, KIT / "probes", "--json")


def _run_tests(host: Host, stage: Stage, deadline: float, files: list[Path], limit: float) -> None:
    stage.update(tests={})
    # Most of the time goes on compiling, and Inductor has workers of its own.
    with ThreadPoolExecutor(max(len(os.sched_getaffinity(0)) // 4, 2)) as pool:
        runs = [pool.submit(run_test_file, host, stage, file, deadline, limit) for file in files]
    outcomes = {name: test["outcome"] for name, test in stage.fields["tests"].items()}
    for name, outcome in outcomes.items():
        if outcome not in (*ACCEPTABLE, "not run"):
            stage.fail(f"{outcome}: {name}")
    if left := list(outcomes.values()).count("not run"):
        stage.fail(f"tests that were not run: {left}")
    if not {"passed", "reached"} & set(outcomes.values()):
        stage.fail("no test passed")
    for run in runs:
        run.result()


def tests(host: Host, stage: Stage, deadline: float) -> None:
    files = sorted(set(KIT.glob("tests/gpu/**/test_*.py")) - {_FAULTS})
    _run_tests(host, stage, deadline, files, (deadline - time.monotonic()) * _ONE_TESTS_SHARE)


def faults(host: Host, stage: Stage, deadline: float) -> None:
    _run_tests(host, stage, deadline, [_FAULTS], deadline - time.monotonic())
