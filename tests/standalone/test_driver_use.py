"""Finding the driver, blocking in it, peer access and ruined contexts."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from harness import BY_HAND, clean_environment, run
from kernlaunch import dryrun

PRELUDE = f"""
import kernlaunch, torch
from harness import report
from kernlaunch import dryrun
from scenarios.kernels import store, zeros
image = open({str(BY_HAND)!r}).read()
"""


def script(text):
    return "-c", PRELUDE + textwrap.dedent(text)


def test_driver_is_found_by_its_versioned_name_in_tritons_variable():
    folder = dryrun.environment()["TRITON_LIBCUDA_PATH"]
    assert os.listdir(folder) == ["libcuda.so.1"]
    code = "import kernlaunch; kernlaunch.Buffer(1); print(kernlaunch._native.driver_path())"
    env = {**clean_environment(), "TRITON_LIBCUDA_PATH": folder}
    output = subprocess.check_output([sys.executable, "-c", code], env=env, text=True)
    assert Path(output.strip()).parent == Path(folder)


@pytest.mark.parametrize(
    "call",
    [
        "store[(1,)](x, 2.0)",
        "saxpy[1, 1](1, 1.0, x, x)",
        "modules.append(kernlaunch.load(image))",
        "buffers.pop()",
        "utils.load_binary(compiled.name, compiled.kernel, 0, 0)",
    ],
)
def test_other_threads_run_while_the_driver_blocks(call, tmp_path):
    # The trace is a small pipe that only a Python thread drains, so the driver waits for that one.
    program = f"""
        import fcntl, os, sys, threading, triton
        pipe = os.open(os.environ["KERNLAUNCH_DRY_RUN_TRACE"], os.O_RDWR)
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, 4096)
        def drain():
            while os.read(pipe, 4096): pass
        threading.Thread(target=drain, daemon=True).start()
        x, saxpy, modules = zeros(1), kernlaunch.load(image)["saxpy"], []
        compiled, utils = store[(1,)](x, 2.0), triton.runtime.driver.active.utils
        buffers = [kernlaunch.Buffer(1) for _ in range(500)]
        sys.setswitchinterval(1000)
        for _ in range(500): {call}
        os._exit(0)
    """
    os.mkfifo(tmp_path / "trace")
    env = dryrun.environment(base={**clean_environment(), "KERNLAUNCH": "1"})
    env["KERNLAUNCH_DRY_RUN_TRACE"] = str(tmp_path / "trace")
    assert subprocess.run([sys.executable, *script(program)], env=env, timeout=120).returncode == 0


def test_tensor_on_a_peer_launches():
    program = """
        here, there = zeros(1), torch.empty(1, device="cuda:1")
        store[(1,)](here, 2.0)
        there.copy_(here), here.copy_(there)  # torch enables access as it copies.
        store[(1,)](there, 2.0)
        kernlaunch.load(image)["saxpy"][1, 1](1, 1.0, there, None)
        report(there.data_ptr().to_bytes(8, "little").hex())
    """
    result = run(*script(program), devices=2)
    _, by_triton, by_api = result.launches
    assert by_triton["params"][0] == by_api["params"][2] == result.value
    assert by_triton["device"] == by_api["device"] == 0


def test_sticky_error_says_that_the_process_must_restart():
    program = """
        x, errors = zeros(1), []
        store[(1,)](x, 2.0)
        dryrun.fail("cuLaunchKernelEx", 700)
        for call in (lambda: store[(1,)](x, 2.0), lambda: kernlaunch.Buffer(16)):
            try:
                call()
            except kernlaunch.DeviceLostError as error:
                errors.append(str(error))
        report(errors)
        import os; os._exit(0)
    """
    errors = run(*script(program)).value
    assert len(errors) == 2
    assert all("earlier launch may be the cause, and the process must restart" in e for e in errors)


def test_torchs_stream_is_found_without_its_private_flag():
    program = """
        stream = torch.cuda.Stream()
        torch.cuda.set_stream(stream)
        del torch.cuda._initialized, torch.cuda.is_initialized
        try:
            kernlaunch.load(image)
        except RuntimeError as error:
            refusal = str(error)
        torch.cuda.is_initialized = lambda: True
        kernlaunch.load(image)["nothing"][1, 1]()
        report([refusal, stream.cuda_stream])
    """
    result = run(*script(program), on=False)
    [launch] = result.launches
    assert result.value == ["cannot tell whether this torch is using CUDA", launch["stream"]]


def test_chosen_device_is_kept():
    # torch only notes a return to device 0 while that has no context, so this needs a new process.
    program = """
        torch.empty(4, device="cuda:1")
        kernlaunch.set_device(1)
        report([kernlaunch.Buffer(4).device, torch.cuda.current_device()])
    """
    assert run(*script(program), on=False, devices=2).value == [1, 1]
