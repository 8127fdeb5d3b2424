"""The tiny JIT builds outside the tree, against the wheel and against `cmake --install`."""

import os
import subprocess
from pathlib import Path

import pytest

import kernlaunch
from harness import PROGRAMS, ROOT, run
from tiny_jit import build_tiny_jit, from_the_wheel

INSTALLED = os.environ.get("TEST_CMAKE_PREFIX")


@pytest.mark.parametrize("package", ["wheel", "cmake --install"])
def test_tiny_jit_launches(tmp_path, package):
    if package != "wheel" and not INSTALLED:
        pytest.skip("`make test` installs the library and sets TEST_CMAKE_PREFIX")
    where = from_the_wheel() if package == "wheel" else f"-DCMAKE_PREFIX_PATH={INSTALLED}"
    result = run("x x * a +", python=build_tiny_jit(tmp_path, where))
    [launch] = result.launches
    assert (launch["caller"], launch["block"]) == ("libkernlaunch.so", [32, 1, 1])
    assert launch["params"] == ["04000000", "0000003f"]
    assert result.events[-1]["event"] == "unload"


def test_standalone_python_needs_neither_torch_nor_triton():
    code = "import runpy, sys; runpy.run_path(sys.argv[1]); print(*sys.modules)"
    result = run("-c", code, ROOT / "examples/saxpy.py", on=False)
    assert [launch["kernel"] for launch in result.launches] == ["saxpy"]
    assert not {"torch", "triton", "numpy"} & set(result.process.stdout.split())


def test_grid_with_sizes_left_out_is_refused_and_the_library_works_at_exit(tmp_path):
    package = Path(kernlaunch.__file__).parent
    linking = [f"-L{package}/lib", f"-Wl,-rpath,{package}/lib", "-lkernlaunch"]
    source, program = PROGRAMS / "c_at_exit.c", tmp_path / "program"
    subprocess.run(["cc", f"-I{package}/include", source, "-o", program, *linking], check=True)
    # glibc then overwrites what is freed.
    result = run(python=program, env={"GLIBC_TUNABLES": "glibc.malloc.perturb=165"})
    in_main, at_exit = result.process.stdout.splitlines()
    assert in_main == at_exit
    assert at_exit.startswith("1 1 0 0 0 k: the grid is (8, 4, 0): give all three sizes")
    assert [launch["grid"] for launch in result.launches] == [[8, 1, 1]] * 2


IN_A_CAPTURE = """
import ctypes, pathlib, kernlaunch
api = ctypes.CDLL(pathlib.Path(kernlaunch.__file__).with_name("lib") / "libkernlaunch.so")
cuda, ptx = ctypes.CDLL("libcuda.so.1"), b".version 8.0 .target sm_80 .entry k() { ret; }"
stream, graph, module = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()

def load_and_free():
    assert api.kernlaunch_load(ptx, ctypes.c_size_t(len(ptx)), ctypes.byref(module)) == 0
    api.kernlaunch_module_free(module)

load_and_free()
assert cuda.cuStreamCreate(ctypes.byref(stream), 1) == 0
assert cuda.cuStreamBeginCapture_v2(stream, 0) == 0
load_and_free()
assert cuda.cuStreamEndCapture(stream, ctypes.byref(graph)) == 0
for _ in range(98):
    load_and_free()
"""


def test_freeing_is_safe_in_a_capture_and_modules_do_not_pile_up():
    events = [event["event"] for event in run("-c", IN_A_CAPTURE, on=False).events]
    assert events == ["load"] * 64 + ["unload"] * 64 + ["load"] * 36
