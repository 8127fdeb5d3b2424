import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from gpu import judging_numeric_checks, require_gpu  # noqa: E402
from kernlaunch import dryrun  # noqa: E402

IN_PROCESS = Path(__file__).resolve().with_name("in_process")


def _in_process_targets(config):
    """The parts of the command line's files and folders that lie in tests/in_process."""
    if IN_PROCESS in [Path(path).resolve() for path in config.option.ignore or ()]:
        return []
    targets = []
    for argument in config.args:
        path = Path(argument.partition("::")[0]).resolve()
        if path.is_relative_to(IN_PROCESS):
            targets.append(argument)
        elif IN_PROCESS.is_relative_to(path):
            targets.append(str(IN_PROCESS))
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
    """The dry-run driver is loaded as a process starts, so tests/in_process gets its own pytest."""
    if dryrun.is_loaded() or config.option.help or config.option.version:
        return (yield)
    targets = _in_process_targets(config)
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
    statuses = {"tests/in_process": in_process, "the tests outside tests/in_process": others}
    ran = {part: s for part, s in statuses.items() if s != pytest.ExitCode.NO_TESTS_COLLECTED}
    for part, status in ran.items():
        if status != pytest.ExitCode.OK:
            print(f"FAILED: {part}")
    return max(ran.values(), key=abs, default=pytest.ExitCode.NO_TESTS_COLLECTED)


def pytest_configure(config):
    # One cache for the whole run: never the user's, and shared so that each kernel compiles once.
    folder = tempfile.TemporaryDirectory(prefix="kernlaunch-tests-")
    config.add_cleanup(folder.cleanup)
    os.environ["TRITON_CACHE_DIR"] = os.environ.setdefault(
        "TEST_TRITON_CACHE", f"{folder.name}/triton"
    )
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{folder.name}/inductor"
    os.environ.setdefault("TRITON_DEFAULT_FP_FUSION", "1")


@pytest.hookimpl(tryfirst=True)  # Before -m chooses.
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.name.startswith("test_gpu"):
            item.add_marker("gpu")
    items.sort(key=lambda item: item.path.name == "test_gpu_faults.py")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        require_gpu()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    with judging_numeric_checks():
        return (yield)


def pytest_sessionfinish(session):
    """A run of GPU tests alone, in which none ran, must not look like a success."""
    terminal = session.config.pluginmanager.get_plugin("terminalreporter")
    if session.exitstatus != pytest.ExitCode.OK or not terminal:
        return
    skipped = terminal.stats.get("skipped", [])
    ran = terminal.stats.get("passed") or terminal.stats.get("xfailed")
    if not ran and any("gpu" in getattr(report, "keywords", ()) for report in skipped):
        terminal.write_line("\nFAILED: every GPU test was skipped", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
