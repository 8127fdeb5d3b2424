"""pytest neither passes nor drops tests in silence."""

import shutil
import subprocess
import sys

import pytest

from harness import TESTS, clean_environment
from kernlaunch import dryrun

INSIDE = """
from kernlaunch import dryrun
def test_inside(): assert dryrun.is_loaded()
def test_broken(): assert False
"""
OUTSIDE = "from kernlaunch import dryrun\ndef test_outside(): assert not dryrun.is_loaded()"


@pytest.fixture
def run_pytest(tmp_path):
    """Runs our configuration on a few small tests."""
    (tmp_path / "tests/in_process").mkdir(parents=True)
    for name in ("conftest.py", "gpu.py", "in_process/conftest.py", "../pyproject.toml"):
        shutil.copy(TESTS / name, tmp_path / "tests" / name)
    (tmp_path / "tests/in_process/test_a.py").write_text(INSIDE)
    (tmp_path / "tests/test_b.py").write_text(OUTSIDE)
    (tmp_path / "tests/test_gpu_c.py").write_text("def test_numbers(): pass")

    def run(*arguments, env=None):
        command = [sys.executable, "-m", "pytest", "-rpfE", *arguments]
        env = {**(env or clean_environment()), "PYTHONPATH": "", "CUDA_VISIBLE_DEVICES": ""}
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        passed = [line for line in done.stdout.splitlines() if line.startswith("PASSED")]
        return done.returncode, [line.split("::test_")[1] for line in sorted(passed)], done.stdout

    return run


@pytest.mark.parametrize(
    ("arguments", "status", "passed"),
    [
        ([], 1, ["inside", "outside"]),
        (["-k", "side"], 0, ["inside", "outside"]),
        (["-k", "inside"], 0, ["inside"]),
        (["tests/in_process/test_a.py::test_inside"], 0, ["inside"]),
        (
            ["-n1", "-k", "side", "tests/in_process/test_a.py", "tests/test_b.py"],
            0,
            ["inside", "outside"],
        ),
        (["-n1"], 1, ["inside", "outside"]),
        (["--ignore=tests/in_process"], 0, ["outside"]),
    ],
    ids=str,
)
def test_in_process_tests_are_run_in_a_dry_run(run_pytest, arguments, status, passed):
    assert run_pytest(*arguments)[:2] == (status, passed)


def test_gpu_tests_that_all_skip_are_a_failure(run_pytest):
    status, _, output = run_pytest("-m", "gpu")
    assert status == 1
    assert "every GPU test was skipped" in output


def test_broken_driver_is_an_error_and_no_skip(run_pytest):
    mismatched_driver = dryrun.Fault("cuInit", 803)
    env = dryrun.environment(faults=[mismatched_driver], base=clean_environment())
    status, _, output = run_pytest("tests/test_gpu_c.py", env={**env, "REHEARSE_GPU_TESTS": "1"})
    assert status == 1
    assert "DriverError" in output
