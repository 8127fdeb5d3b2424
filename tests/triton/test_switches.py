"""Switching on and off, and what reaches child interpreters."""

import os
import shutil
import subprocess
import sys
import textwrap
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest

import kernlaunch
from harness import PROGRAMS, SUPPORT, clean_environment, run

PRELUDE = """
import kernlaunch, sys
from harness import report

def launch():
    from scenarios.kernels import store, zeros
    store[(1,)](zeros(1), 2.0)
"""


def script(body):
    return "-c", PRELUDE + textwrap.dedent(body)


def callers_in_order(result):
    return ["ours" if e["caller"].startswith("_native") else "stock" for e in result.launches]


@pytest.mark.parametrize("value", [None, "", "0"])
def test_switched_off_imports_nothing(value):
    env = {} if value is None else {"KERNLAUNCH": value}
    code = "import sys; print([m for m in sys.modules if 'kernlaunch' in m])"
    assert run("-c", code, on=False, env=env).process.stdout == "[]\n"


def test_switched_on_imports_neither_triton_nor_the_extension():
    code = "import sys; print({'triton', 'torch', 'kernlaunch._native'} & set(sys.modules))"
    assert run("-c", code).process.stdout == "set()\n"


def test_importing_triton_and_asking_for_a_gpu_starts_neither_cuda_nor_torch():
    result = run(
        *script("""
        import triton
        from kernlaunch import _triton, dryrun
        if _triton.stock.RELEASE.torch_free:
            assert triton.backends.backends["nvidia"].driver.is_active()
        report([kernlaunch.is_active(), dryrun.cuda_started(), "torch" in sys.modules])
        """)
    )
    assert result.value == [True, False, False]


@pytest.mark.parametrize("first", ["", "import triton"], ids=["before import", "after import"])
def test_install(first):
    result = run(
        *script(f"{first}\nkernlaunch.install(); kernlaunch.install(); launch()"), on=False
    )
    assert result.callers == {"kernlaunch"}


def test_install_and_uninstall_switch_kernels_that_are_already_warm():
    result = run(
        *script("""
        import os, scenarios
        def both():
            launch()
            list(scenarios.load()["descriptor_nan_padding"].run())
        both()
        for _ in range(2):
            kernlaunch.install()
            both()
            kernlaunch.uninstall()
            both()
        assert not kernlaunch.is_active() and "KERNLAUNCH" not in os.environ
        """),
        on=False,
    )
    phases = ["stock", "ours", "stock", "ours", "stock"]
    assert callers_in_order(result) == [who for who in phases for _ in range(3)]


def test_uninstall_needs_no_compiler_until_the_next_launch(tmp_path):
    result = run(
        *script("""
        import os
        launch()
        path, os.environ["PATH"] = os.environ["PATH"], ""
        kernlaunch.uninstall()
        kernlaunch.install()
        launch()
        kernlaunch.uninstall()
        os.environ["PATH"] = path
        launch()
        """),
        env={"TRITON_CACHE_DIR": str(tmp_path)},
    )
    assert callers_in_order(result) == ["ours", "ours", "stock"]


def test_a_stock_launcher_captured_before_install_keeps_working():
    result = run(
        *script("""
        from scenarios.descriptors import copy_tile, describe, zeros
        args = (describe(zeros(32, 64), [32, 64]),) * 2 + (32,)
        compiled = copy_tile[(1,)](*args)
        captured = compiled.run
        kernlaunch.install()
        captured(1, 1, 1, 0, compiled.function, compiled.packed_metadata, None, None, None, *args)
        """),
        on=False,
    )
    assert callers_in_order(result) == ["stock", "stock"]


def test_uninstall_before_import_leaves_triton_alone():
    assert run(*script("kernlaunch.uninstall(); launch()")).callers == {"stock"}


@pytest.fixture(scope="module")
def target_install(tmp_path_factory):
    """An interpreter that sees Triton and kernlaunch on PYTHONPATH alone, as with --target."""
    root = tmp_path_factory.mktemp("with space")
    venv.create(root / "venv", symlinks=True)
    shutil.copytree(Path(kernlaunch.__file__).parent, root / "target/kernlaunch")
    (root / "target/sitecustomize.py").write_text("import sys; sys.customised = True")
    folders = [root / "target", SUPPORT, distribution("torch").locate_file("")]
    return {
        "python": str(root / "venv/bin/python"),
        "env": {"PYTHONPATH": os.pathsep.join(map(str, folders))},
    }


CHILD = PRELUDE + "launch(); report(getattr(sys, 'customised', False))"
PARENT = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {CHILD!r}], check=True)"


@pytest.mark.parametrize("place", ["site-packages", "target"])
@pytest.mark.parametrize("switch", ["install", "run"])
def test_switch_reaches_children(switch, place, target_install, tmp_path):
    parent = tmp_path / "parent.py"
    parent.write_text("import kernlaunch; kernlaunch.install()\n" * (switch == "install") + PARENT)
    command = ["-m", "kernlaunch", "run"] * (switch == "run")
    result = run(*command, parent, on=False, **(target_install if place == "target" else {}))
    assert result.callers == {"kernlaunch"}
    assert result.value == (place == "target")  # The sitecustomize that ours hides has run too.


def test_install_reaches_inductor_workers_from_a_target_folder(target_install, tmp_path):
    env = {
        **target_install["env"],
        "PATH": "",
        "TRITON_CACHE_DIR": str(tmp_path / "triton"),
        "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "inductor"),
        "TORCHINDUCTOR_COMPILE_THREADS": "2",
    }
    program = PROGRAMS / "compile_in_workers.py"
    result = run(program, "--install", on=False, python=target_install["python"], env=env)
    assert result.value["compiled_in_workers"] >= 2


def test_another_vendors_gpu_is_left_to_stock_and_named_once():
    result = run(
        *script("""
        import triton
        from triton.backends import backends
        amd, nvidia = backends["amd"].driver, backends["nvidia"].driver
        amd.is_active, nvidia.is_active = (lambda: True), (lambda: False)
        amd.__init__ = lambda self: None
        triton.runtime.driver.active
        kernlaunch.install()
        report([kernlaunch.is_active(), sys.modules[nvidia.__module__].CudaLauncher.__module__])
        """)
    )
    assert result.value == [False, "triton.backends.nvidia.driver"]
    assert result.process.stderr.count("HIPDriver, not NVIDIA's") == 1


def test_no_driver_is_an_error_that_lists_the_search(tmp_path):
    if Path("/dev/nvidiactl").exists():
        pytest.skip("this machine has a driver")
    env = {**clean_environment(), "KERNLAUNCH": "1", "TRITON_LIBCUDA_PATH": str(tmp_path)}
    code = "import triton; triton.runtime.driver.active"
    process = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True)
    assert process.returncode == 1
    assert f"{tmp_path}/libcuda.so.1" in process.stderr
    assert "LD_LIBRARY_PATH" in process.stderr


def test_skip_is_read_from_the_environment():
    result = run(*script("launch(); launch(); report(None)"), env={"KERNLAUNCH_SKIP": "store"})
    assert result.stats["store"] == {"launches": 2, "fast_path": 0, "fallbacks": {"skipped": 2}}


def test_run_that_was_patched_before_install_is_still_called():
    result = run(
        *script("""
        import functools, triton
        seen, original = [], triton.JITFunction.run
        @functools.wraps(original)
        def wrapper(*args, **kwargs):
            seen.append(1)
            return original(*args, **kwargs)
        triton.JITFunction.run = wrapper
        kernlaunch.install()
        for _ in range(3):
            launch()
        report(len(seen))
        """),
        on=False,
    )
    assert result.value == 3
    assert result.callers == {"kernlaunch"}


def test_interpreter_mode_computes_on_the_host():
    result = run(
        *script("""
        import torch, triton
        from scenarios.kernels import add
        x, out = torch.arange(4.0), torch.zeros(4)
        for _ in range(2):
            triton.heuristics({"BLOCK": lambda _: 4})(add)[lambda _: (1,)](x, x, out, 4)
        report(out.tolist())
        """),
        env={"TRITON_INTERPRET": "1"},
    )
    assert result.value == [0, 2, 4, 6]
    assert not result.launches
