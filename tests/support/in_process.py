"""A pytest plugin for tests that call the dry-run driver in pytest's own process.

A file of them says `pytestmark = pytest.mark.in_process`, and is run in a dry run with two devices.
"""

import ast
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from kernlaunch import dryrun


def _is_marked(path):
    """By its source, since such a file may need the driver as soon as it is imported."""
    if not path.match("test_*.py") or not path.is_file():
        return False
    source = path.read_bytes()
    return b"in_process" in source and any(
        re.match(r"pytestmark = .*\bmark\.in_process\b", ast.unparse(statement))
        for statement in ast.parse(source).body
        if isinstance(statement, ast.Assign)
    )


def _targets(config):
    """The marked files, and tests in them, among those that the command line names."""
    ignored = {Path(path).resolve() for path in config.option.ignore or ()}
    targets = []
    for argument in config.args:
        path = Path(argument.partition("::")[0]).resolve()
        if _is_marked(path):
            targets.append(argument)
        for file in sorted(path.rglob("test_*.py")):
            if _is_marked(file) and ignored.isdisjoint([file, *file.parents]):
                targets.append(str(file))
    return targets


def _dry_run_command(config, targets, options):
    if config.pluginmanager.hasplugin("xdist"):
        options.append("-n0")  # Workers would share one trace.
    if report := getattr(config.option, "xmlpath", None):
        options.append(f"--junitxml={Path(report).with_suffix('.in_process.xml')}")
    dry_run = [sys.executable, "-m", "kernlaunch", "run", "--dry-run", "--devices=2"]
    return [*dry_run, "-m", "pytest", *targets, *options]


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config):
    """The dry-run driver is loaded as a process starts, so these tests get their own pytest."""
    if dryrun.is_loaded() or config.option.help or config.option.version:
        return (yield)
    targets = _targets(config)
    options = [str(word) for word in config.invocation_params.args if word not in config.args]
    config.args = [argument for argument in config.args if argument not in targets]
    is_xdist_worker = hasattr(config, "workerinput")
    if not targets or is_xdist_worker:
        return (yield)
    command = _dry_run_command(config, targets, options)
    if not config.args:
        sys.exit(subprocess.call(command))
    if getattr(config.option, "numprocesses", None):
        # Beside xdist's workers, so that no core stands idle while it runs.
        with tempfile.TemporaryFile("w+", errors="replace") as output:
            with subprocess.Popen(command, stdout=output, stderr=output) as dry_run:
                others = yield
            output.seek(0)
            print(output.read(), end="")
        in_process = dry_run.returncode
    else:
        in_process = subprocess.call(command)
        others = yield
    statuses = {"the in-process tests": in_process, "the other tests": others}
    ran = {part: s for part, s in statuses.items() if s != pytest.ExitCode.NO_TESTS_COLLECTED}
    for part, status in ran.items():
        if status != pytest.ExitCode.OK:
            print(f"FAILED: {part}")
    return max(ran.values(), key=abs, default=pytest.ExitCode.NO_TESTS_COLLECTED)


def pytest_ignore_collect(collection_path):
    return True if not dryrun.is_loaded() and _is_marked(collection_path) else None


def pytest_runtest_setup(item):
    if item.get_closest_marker("in_process") and not dryrun.is_loaded():
        pytest.fail("in_process marks a whole file, through its pytestmark", pytrace=False)


class Driver:
    """What has reached the driver since the test began, or since it was last asked."""

    def __init__(self, trace):
        self._trace = trace
        trace.seek(0, os.SEEK_END)

    def all(self):
        return list(map(json.loads, self._trace))

    def events(self, kind):
        return [event for event in self.all() if event["event"] == kind]

    def launches(self):
        launches = self.events("launch")
        assert all(launch["caller"].startswith("_native") for launch in launches)
        return launches

    def values(self):
        """The last launch's parameters as unsigned ints, less the two scratch pointers."""
        params = self.launches()[-1]["params"][:-2]
        return [int.from_bytes(bytes.fromhex(param), "little") for param in params]


@pytest.fixture
def driver():
    with open(os.environ["KERNLAUNCH_DRY_RUN_TRACE"]) as trace:
        yield Driver(trace)


@pytest.fixture
def kernel():
    import triton

    from fixtures import subject

    return triton.jit(subject)


@pytest.fixture
def x():
    import torch

    return torch.empty(64, device="cuda")


def pytest_pyfunc_call(pyfuncitem):
    # pytest sets an environment variable after the fixtures have run. Under Triton 3.9 that makes
    # the next call read every guard afresh, which would hide a missing one.
    if pyfuncitem.get_closest_marker("in_process") and (call := pyfuncitem.funcargs.get("call")):
        call()
