"""pytest neither passes nor drops tests in silence."""

import shutil
import subprocess
import sys

import pytest

from harness import ROOT, SUPPORT, clean_environment
from kernlaunch import dryrun

INSIDE = """
import pytest
from kernlaunch import dryrun
pytestmark = pytest.mark.in_process
def test_inside(): assert dryrun.is_loaded()
def test_broken(): assert False
"""
OUTSIDE = "from kernlaunch import dryrun\ndef test_outside(): assert not dryrun.is_loaded()"


@pytest.fixture
def run_pytest(tmp_path):
    """Runs our configuration on a few small tests."""
    for folder in ("gpu", "triton"):
        (tmp_path / "tests" / folder).mkdir(parents=True)
    (tmp_path / "tests/support").symlink_to(SUPPORT)
    for name in ("pyproject.toml", "tests/conftest.py"):
        shutil.copy(ROOT / name, tmp_path / name)
    (tmp_path / "tests/triton/test_a.py").write_text(INSIDE)
    (tmp_path / "tests/triton/test_b.py").write_text(OUTSIDE)
    (tmp_path / "tests/gpu/test_c.py").write_text("def test_numbers(): pass")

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
        (["tests/triton/test_a.py::test_inside"], 0, ["inside"]),
        (
            ["-n1", "-k", "side", "tests/triton/test_a.py", "tests/triton/test_b.py"],
            0,
            ["inside", "outside"],
        ),
        (["-n1"], 1, ["inside", "outside"]),
        (["--ignore=tests/triton/test_a.py"], 0, ["outside"]),
        (["-m", "not in_process"], 0, ["outside"]),
        (["-m", "in_process"], 1, ["inside"]),
    ],
    ids=str,
)
def test_in_process_tests_are_run_in_a_dry_run(run_pytest, arguments, status, passed):
    assert run_pytest(*arguments)[:2] == (status, passed)


def test_marker_on_less_than_a_file_is_refused(run_pytest, tmp_path):
    source = "import pytest\n@pytest.mark.in_process\ndef test_alone(): pass"
    (tmp_path / "tests/triton/test_d.py").write_text(source)
    status, passed, output = run_pytest("tests/triton/test_d.py")
    assert (status, passed) == (1, [])
    assert "pytestmark" in output


def test_gpu_tests_that_all_skip_are_a_failure(run_pytest):
    status, _, output = run_pytest("-m", "gpu")
    assert status == 1
    assert "every GPU test was skipped" in output


def test_broken_driver_is_an_error_and_no_skip(run_pytest):
    mismatched_driver = dryrun.Fault("cuInit", 803)
    env = dryrun.environment(faults=[mismatched_driver], base=clean_environment())
    status, _, output = run_pytest("tests/gpu/test_c.py", env={**env, "REHEARSE_GPU_TESTS": "1"})
    assert status == 1
    assert "DriverError" in output
