"""`kernlaunch doctor` fails when a launch would, and only then."""

import os
import re
import subprocess
import venv
from pathlib import Path

import pytest

import kernlaunch
import triton_copies
from harness import PROGRAMS, command, run
from kernlaunch import _compile
from kernlaunch._triton import pieces

# Root may write anywhere, unless it gives that up.
UNPRIVILEGED = ["setpriv", "--bounding-set=-dac_override"] * (os.geteuid() == 0)


def statuses(output):
    return {name: status for status, name in re.findall(r"^(ok|warn|FAIL|-) +(\w+)", output, re.M)}


def test_dry_run_options_are_taken_and_each_layer_is_shown():
    result = command("doctor", "--dry-run", "--devices", "2", "--arch", "sm_80")
    assert result.returncode == 0
    assert set(statuses(result.stdout).values()) == {"ok"}
    assert "cuda:1" in result.stdout
    assert result.stdout.count("kernlaunch's; the code is as in Triton 3.") == len(pieces.LAYERS)
    assert "--arch needs --dry-run" in command("doctor", "--arch", "sm_80").stderr


def test_a_read_only_cache_is_a_warning_if_kernels_launch_from_it(tmp_path):
    def read_only(*arguments):
        subprocess.run(["chmod", "-R", "a-w", tmp_path], check=True)
        try:
            return run(*arguments, env=env, wrapper=UNPRIVILEGED, check=False).process
        finally:
            subprocess.run(["chmod", "-R", "u+w", tmp_path], check=True)

    env, program = {"TRITON_CACHE_DIR": str(tmp_path)}, PROGRAMS / "every_layer.py"
    run(program, env=env)
    assert read_only(program).returncode == 0
    doctor = read_only("-m", "kernlaunch", "doctor")
    assert doctor.returncode == 0
    assert (statuses(doctor.stdout)["cache"], statuses(doctor.stdout)["launch"]) == ("warn", "ok")


@pytest.mark.parametrize("strict", [0, 1])
def test_a_layer_that_steps_back_is_a_warning_unless_strict(strict, tmp_path):
    edit = triton_copies.starting_with("JITFunction.run", "changed = 1")
    env = triton_copies.make(tmp_path, ("runtime/jit.py", edit))
    result = command("doctor", "--dry-run", **env, KERNLAUNCH_STRICT=str(strict))
    assert result.returncode == strict
    assert "JITFunction.run in runtime/jit.py differs" in result.stdout
    if not strict:
        assert statuses(result.stdout)["layers"] == "warn"
        assert re.search(r"kernel\[grid\]: +Triton's own: it needs JIT dispatch", result.stdout)
        assert "launcher: native; dispatch: in Python" in result.stdout


def test_the_interpreter_is_a_warning():
    result = command("doctor", "--dry-run", TRITON_INTERPRET="1")
    assert result.returncode == 0
    assert statuses(result.stdout)["launch"] == "warn"


def test_torch_without_cuda_fails_only_a_triton_that_needs_torch(tmp_path):
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/version.py").write_text("__version__, cuda, hip = '2.11.0+cpu', None, None")
    (tmp_path / "torch/__init__.py").write_text("raise ImportError")
    result = command("doctor", "--dry-run", PYTHONPATH=str(tmp_path))
    needs_torch = (
        "def _cuda_driver_is_active"
        not in (triton_copies.INSTALLED / "backends/nvidia/driver.py").read_text()
    )
    assert result.returncode == needs_torch
    assert statuses(result.stdout)["torch"] == "warn"


def test_without_triton_a_kernel_is_launched_through_the_python_api(tmp_path):
    venv.create(tmp_path / "venv", symlinks=True)
    (tmp_path / "kernlaunch").symlink_to(Path(kernlaunch.__file__).parent)
    (tmp_path / "triton").mkdir()  # a checkout, and no package
    options = {"python": str(tmp_path / "venv/bin/python"), "env": {"PYTHONPATH": str(tmp_path)}}
    result = run("-m", "kernlaunch", "doctor", on=False, **options)
    assert statuses(result.process.stdout)["triton"] == "warn"
    assert [launch["kernel"] for launch in result.launches] == ["kernlaunch_probe"]


def test_an_nvrtc_that_is_newer_than_the_driver_is_a_failure():
    if not _compile.describe().startswith("13."):
        pytest.skip("needs NVRTC 13")
    env = {"TRITON_INTERPRET": "1"}  # Nothing else fails then.
    doctor = run("-m", "kernlaunch", "doctor", env=env, driver_version=12080, check=False).process
    assert doctor.returncode == 1
    assert [name for name, status in statuses(doctor.stdout).items() if status == "FAIL"] == [
        "nvrtc"
    ]
    assert "580 or later" in doctor.stdout
