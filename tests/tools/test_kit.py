"""The GPU kit's runner, on tests that go wrong. `make rehearse-gpu-kit` runs the whole kit."""

import json
import platform
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import kernlaunch
from harness import ROOT, SUPPORT, clean_environment
from kernlaunch import dryrun

AWKWARD_TESTS = """
import os, signal, time
import pytest
import kernlaunch.dryrun
from gpu import numeric_check

def test_crashes():
    os.kill(os.getpid(), signal.SIGKILL)

def test_hangs():
    time.sleep(600)

def test_ruins_cuda():
    kernlaunch.dryrun.fail("cuCtxSynchronize", 700)
    kernlaunch.synchronize()

def test_passes():
    assert kernlaunch.Buffer(b"a").read() == b"a"

def test_skips():
    pytest.skip("for a reason")

def test_reaches_its_check():
    with numeric_check():
        assert kernlaunch.Buffer(b"a").read() == b"computed"

def test_fails_after_its_check():
    test_reaches_its_check()
    assert 1 == 2

def test_raises_inside_its_check():
    with numeric_check():
        kernlaunch.Buffer(-1)

def test_needs_no_kernel_to_pass_its_check():
    with numeric_check():
        assert kernlaunch.Buffer(b"a").read() == b"a"
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """The installed package, packed again."""
    python = f"cp{sys.version_info.major}{sys.version_info.minor}"
    name = f"kernlaunch-0-{python}-{python}{sys.abiflags}-linux_{platform.machine()}.whl"
    path, package = tmp_path_factory.mktemp("wheel") / name, Path(kernlaunch.__file__).parent
    with zipfile.ZipFile(path, "w") as archive:
        for file in package.rglob("*"):
            archive.write(file, file.relative_to(package.parent))
    return path


class Kit:
    def __init__(self, folder, wheel):
        self.folder, self.path = folder / "a kit", folder / "results.json"
        shutil.copytree(ROOT / "gpu_kit", self.folder)
        (self.folder / "tests/gpu").mkdir(parents=True)
        (self.folder / "tests/support").symlink_to(SUPPORT)
        for name in ("pyproject.toml", "tests/conftest.py"):
            shutil.copy(ROOT / name, self.folder / name)
        (self.folder / wheel.name).symlink_to(wheel)

    def add(self, name, source):
        (self.folder / f"tests/gpu/test_{name}.py").write_text(source)

    def start(self, *options, env=None):
        command = [sys.executable, self.folder, self.path, *options]
        env = {**(env or clean_environment()), "PYTHONPATH": ""}
        return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, text=True)

    def run(self, *options, env=None):
        with self.start(*options, env=env) as process:
            print(process.stdout.read())
        return process.returncode, json.loads(self.path.read_text())


@pytest.fixture
def kit(tmp_path, wheel):
    return Kit(tmp_path, wheel)


def outcomes(stage):
    return {name.split("test_")[-1]: test["outcome"] for name, test in stage["tests"].items()}


def test_kit_goes_on_past_each_kind_of_failure(kit):
    kit.add("awkward", AWKWARD_TESTS)
    kit.add("bad_import", "import absent")
    kit.add("bad_exit", "import atexit, os\natexit.register(os._exit, 7)\ndef test_first(): pass")
    kit.add("faults", "def test_last(): pass")
    status, results = kit.run("--rehearse", "--only=tests", "--only=faults", "--seconds=40")
    assert outcomes(results["stages"]["tests"]) == {
        "crashes": "crashed",
        "hangs": "stopped",
        "ruins_cuda": "failed",
        "passes": "passed",
        "skips": "skipped",
        "reaches_its_check": "reached",
        "fails_after_its_check": "failed",
        "raises_inside_its_check": "failed",
        "needs_no_kernel_to_pass_its_check": "failed",
        "bad_import.py": "failed",
        "first": "passed",
        "bad_exit.py": "crashed",
    }
    hung = results["stages"]["tests"]["tests"]["tests/gpu/test_awkward.py::test_hangs"]
    assert "in test_hangs" in hung["detail"]
    assert outcomes(results["stages"]["faults"]) == {"last": "passed"}
    assert (status, results["outcome"]) == (1, "failed")


def test_rehearsal_that_passes_says_that_it_is_no_gpu_result(kit):
    kit.add("new_feature", "def test_it(): pass")
    status, results = kit.run("--rehearse", "--only=driver", "--only=tests")
    assert (status, results["outcome"], results["gpu_result"]) == (0, "rehearsed", False)
    assert results["notice"].startswith("NOT A GPU RESULT")
    assert (results["format"], results["version"]) == ("kernlaunch-gpu-kit", 1)
    assert kit.run("--rehearse") == (1, results), "earlier results were not kept"


def test_nothing_but_skips_is_a_failure(kit):
    kit.add("skips", "import pytest\ndef test_it(): pytest.skip()")
    status, results = kit.run("--rehearse", "--only=tests")
    assert (status, results["stages"]["tests"]["problems"]) == (1, ["no test passed"])


@pytest.mark.parametrize("driver", ["no device", "broken", "dry run"])
def test_anything_but_a_working_gpu_is_a_failure(kit, driver, tmp_path):
    (tmp_path / "libcuda.so.1").write_text("not a library")
    env = {
        "no device": {**clean_environment(), "CUDA_VISIBLE_DEVICES": ""},
        "broken": {**clean_environment(), "LD_LIBRARY_PATH": str(tmp_path)},
        "dry run": dryrun.environment(base=clean_environment()),
    }[driver]
    status, results = kit.run("--only=driver", env=env)
    assert (status, results["outcome"], results["gpu_result"]) == (1, "failed", False)


def test_stage_that_hangs_leaves_the_next_its_time(kit):
    hang = "import signal, time; signal.signal(signal.SIGTERM, signal.SIG_IGN); time.sleep(600)"
    shutil.rmtree(kit.folder / "probes", ignore_errors=True)
    (kit.folder / "probes").write_text(f"print('so far'); {hang}")
    kit.add("later", "def test_it(): pass")
    _, results = kit.run("--rehearse", "--only=probes", "--only=tests", "--seconds=24")
    probes, tests = results["stages"].values()
    assert (probes["outcome"], probes["output"]) == ("failed", "so far\n")
    assert tests["outcome"] == "passed"


def test_results_are_whole_while_the_kit_runs_and_when_it_is_interrupted(kit):
    kit.add("slow", "import time\ndef test_fails(): assert 0\ndef test_waits(): time.sleep(600)")
    with kit.start("--rehearse", "--only=tests", "--only=faults") as process:
        assert any(line.startswith("failed: ") for line in process.stdout)
        so_far = json.loads(kit.path.read_text())
        process.send_signal(signal.SIGINT)
    assert so_far["outcome"] == "unfinished"
    assert outcomes(so_far["stages"]["tests"])["fails"] == "failed"
    results = json.loads(kit.path.read_text())
    assert (process.returncode, results["stages"]["faults"]["outcome"]) == (1, "not run")


def test_wheel_for_another_python_is_explained(kit):
    [wheel] = kit.folder.glob("*.whl")
    wheel.rename(wheel.with_name("kernlaunch-0-cp27-cp27-linux_x86_64.whl"))
    status, results = kit.run("--rehearse")
    assert status == 1
    assert "the kit has kernlaunch-0-cp27" in results["error"]
