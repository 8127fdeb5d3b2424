"""Empty caches, and no compiler, ldconfig or other program within reach."""

import os

import pytest

from harness import PROGRAMS, SUPPORT, run


@pytest.fixture
def bare_host(tmp_path):
    (tmp_path / "log").touch()
    return {
        "PATH": str(tmp_path / "nothing"),
        "PYTHONPATH": os.pathsep.join([str(PROGRAMS / "bare_host"), str(SUPPORT)]),
        "BARE_HOST_LOG": str(tmp_path / "log"),
        "TRITON_CACHE_DIR": str(tmp_path / "triton"),
        "TORCHINDUCTOR_CACHE_DIR": str(tmp_path / "inductor"),
        "TORCHINDUCTOR_COMPILE_THREADS": "2",
    }


def test_kernels_launch(bare_host, tmp_path):
    names = ["plain_kernel", "autotuned_matmul", "tma_kernel"]
    ours = run("-m", "scenarios", *names, env={**bare_host, "TRITON_LIBCUDA_PATH": ""})
    assert {launch["kernel"] for launch in ours.launches} == {"add", "matmul", "copy_tile"}
    assert ours.callers == {"kernlaunch"}
    assert not (tmp_path / "log").read_text()
    assert not list(tmp_path.rglob("*.so"))


def test_torch_compile_launches_with_compile_workers(bare_host, tmp_path):
    program = PROGRAMS / "compile_in_workers.py"
    ours = run(program, env={**bare_host, "TRITON_LIBCUDA_PATH": ""})
    assert ours.value["compiled_in_workers"] >= 2
    assert any(launch["kernel"].startswith("triton_") for launch in ours.launches)
    assert "kernlaunch" in ours.callers
    assert "stock" not in ours.callers
    assert not (tmp_path / "log").read_text()
    assert not list(tmp_path.rglob("*.so"))


@pytest.mark.parametrize(
    "program",
    [
        ["-m", "scenarios", "plain_kernel"],
        ["-m", "scenarios", "autotuned_matmul"],
        ["-m", "scenarios", "tma_kernel"],
        [PROGRAMS / "compile_in_workers.py"],
    ],
    ids=["plain", "autotuned", "tma", "torch.compile"],
)
def test_stock_triton_fails_there(bare_host, program):
    stock = run(*program, on=False, env=bare_host, check=False)
    assert stock.process.returncode != 0
    assert "Failed to find C compiler" in stock.process.stderr
    assert not stock.launches
