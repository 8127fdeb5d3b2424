import os
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from gpu import judging_numeric_checks, require_gpu  # noqa: E402

pytest_plugins = "in_process"

GPU_TESTS = Path(__file__).with_name("gpu")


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
        if item.path.is_relative_to(GPU_TESTS):
            item.add_marker("gpu")
    items.sort(key=lambda item: item.path == GPU_TESTS / "test_faults.py")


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
