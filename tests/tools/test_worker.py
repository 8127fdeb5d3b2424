"""The worker through its client: over a pipe, and over ssh."""

import ctypes
import gc
import getpass
import os
import pty
import shlex
import signal
import socket
import struct
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import kernlaunch
from harness import PROGRAMS, ROOT, clean_environment
from kernlaunch import DeviceLostError, WorkerError, dryrun
from kernlaunch._worker.client import Counters

SAXPY = ROOT / "examples/saxpy.ptx"
SECOND_LAUNCH_FAULTS = [dryrun.Fault("cuLaunchKernelEx", 700, 1)]


def dry(**machine):
    return dryrun.environment(base=clean_environment(), **machine)


def launches(trace):
    return [event for event in dryrun.read_trace(trace) if event["event"] == "launch"]


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_gone(pid):
    try:
        return ") Z " in Path(f"/proc/{pid}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


@pytest.fixture
def worker(tmp_path):
    with kernlaunch.connect(env=dry(trace=tmp_path / "trace")) as worker:
        yield worker


@pytest.fixture(scope="module")
def ssh(tmp_path_factory):
    """The start of a command that runs on an sshd of our own, on loopback."""
    if not os.path.exists("/usr/sbin/sshd"):
        pytest.skip("needs sshd")
    folder = tmp_path_factory.mktemp("ssh")
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-ted25519", "-N", "", "-f", folder / key], check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    if os.getuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)
    settings = [f"ListenAddress=127.0.0.1:{port}", f"AuthorizedKeysFile={folder}/user.pub"]
    settings += ["StrictModes=no", "PidFile=none", "PasswordAuthentication=no"]
    daemon = ["/usr/sbin/sshd", "-De", "-f/dev/null", "-h", folder / "host"]
    with subprocess.Popen([*daemon, *(f"-o{s}" for s in settings)], stderr=subprocess.PIPE) as sshd:
        try:
            assert any(b"Server listening" in line for line in sshd.stderr)
            options = [
                "-oBatchMode=yes",
                f"-oUserKnownHostsFile={folder}/known",
                "-oLogLevel=ERROR",
            ]
            target = f"{getpass.getuser()}@127.0.0.1"
            yield ["ssh", "-F/dev/null", f"-p{port}", f"-i{folder}/user", *options, target]
        finally:
            sshd.terminate()


def worker_over(ssh, **machine):
    inherited = {k: v for k, v in os.environ.items() if k != "ASAN_OPTIONS"}
    added = [f"{k}={v}" for k, v in dry(**machine).items() if inherited.get(k) != v]
    remote = shlex.join(["env", *added, sys.executable, "-m", "kernlaunch", "worker"])
    return [*ssh, remote]


def alternate(worker, count):
    outcomes = []
    for _ in range(count // 2):
        launch, x = worker.load(SAXPY)["saxpy"][1, 32], worker.Buffer(16)
        pid = worker.pid
        launch(4, 2.0, x, x)
        outcomes.append("ran")
        with pytest.raises(DeviceLostError, match="the next use starts another") as caught:
            launch(4, 2.0, x, x)
        outcomes.append(caught.value.code)
        wait_until(lambda pid=pid: is_gone(pid))
    return outcomes


def test_good_and_fatal_launches_alternate():
    with kernlaunch.connect(env=dry(faults=SECOND_LAUNCH_FAULTS)) as worker:
        assert alternate(worker, 100) == ["ran", 700] * 50
        assert (worker.counters.launches, worker.counters.restarts) == (50, 49)


def test_over_ssh(ssh):
    with kernlaunch.connect(worker_over(ssh, faults=SECOND_LAUNCH_FAULTS)) as worker:
        assert alternate(worker, 6) == ["ran", 700] * 3
        data = os.urandom(3_000_001)
        assert worker.Buffer(data).read() == data
    wait_until(lambda: is_gone(worker.pid))


def after_ctrl_c(command, on_a_terminal):
    """What a client prints, in a session of its own. A password waits on its terminal."""
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"secret\n")
    client = [sys.executable, PROGRAMS / "ctrl_c_client.py"]
    result = subprocess.run(
        [*client, os.ttyname(terminal) if on_a_terminal else "", *command],
        env=dry(),
        capture_output=True,
        start_new_session=True,
        timeout=60,
    )
    os.close(keyboard)
    os.close(terminal)
    return result.stdout + result.stderr


def test_ctrl_c_to_the_process_group_spares_the_worker():
    assert after_ctrl_c([], on_a_terminal=True) == b"kept\n"


@pytest.mark.parametrize("prompt", ["", "read password </dev/tty &&"])
def test_ctrl_c_spares_a_relay_and_it_may_still_ask_for_a_password(prompt):
    relay = ["sh", "-c", f'{prompt} cat | "$0" -m kernlaunch worker', sys.executable]
    assert after_ctrl_c(relay, on_a_terminal=bool(prompt)) == b"kept\n"


def test_ctrl_c_spares_ssh(ssh):
    assert after_ctrl_c(worker_over(ssh), on_a_terminal=True) == b"kept\n"


def test_arguments_arrive_as_they_would_locally(worker, tmp_path):
    source = """#include <cuda_fp16.h>
    struct Pair { double d; long i; };
    __global__ void k(float*, char, unsigned long, float, double, __half, Pair, bool, void*) {}"""
    kernel, x = worker.load(worker.compile(source))["k"], worker.Buffer((4,), "float32")
    pair = np.array([(1.5, -3)], "f8,i8")[0]
    values = [-3, 2**64 - 1, float("-inf"), ctypes.c_double(0.1), np.float16(2), pair, True, None]
    kernel.bind((2, 3), 64, shared=128)(x, *values)
    (launch,) = launches(tmp_path / "trace")
    packed = struct.pack("<bQfdedq?Q", -3, 2**64 - 1, float("-inf"), 0.1, 2, 1.5, -3, True, 0)
    assert "".join(launch["params"][1:]) == packed.hex()
    assert (launch["grid"], launch["block"], launch["shared"]) == ([2, 3, 1], [64, 1, 1], 128)


def test_bad_launches_cost_nothing(worker, tmp_path):
    module, x = worker.load(SAXPY), worker.Buffer(16)
    for arguments, error in [
        ((4, 2.0, x), TypeError),
        ((4.5, 2.0, x, x), TypeError),
        ((2**40, 2.0, x, x), OverflowError),
        ((4, 2.0, np.zeros(4), x), TypeError),
        ((4, "2", x, x), TypeError),
    ]:
        with pytest.raises(error, match="saxpy"):
            module["saxpy"][1, 32](*arguments)
    with pytest.raises(KeyError, match="absent"):
        module["absent"]
    with pytest.raises(kernlaunch.CompileError, match=r"\(1\): error"):
        worker.compile("nonsense x;")
    with pytest.raises(kernlaunch.ImageError):
        worker.load(b"\x7fELF")
    with pytest.raises(ValueError, match="do not fit"):
        x.write(bytes(17))
    assert not launches(tmp_path / "trace")
    module["saxpy"][1, 32](4, 2.0, x, x)
    assert (worker.counters.launches, worker.counters.restarts) == (1, 0)


def test_threads_read_back_their_own_buffers(worker):
    contents = [os.urandom(size) for size in (0, 1, 1 << 20, (2 << 20) + 5, *range(40))]
    with ThreadPoolExecutor(4) as pool:
        buffers = list(pool.map(worker.Buffer, contents))
        assert list(pool.map(lambda buffer: buffer.read(), buffers)) == contents
    assert min(worker.counters.bytes_sent, worker.counters.bytes_received) > 3 << 20


@pytest.mark.parametrize(
    ("number", "error"), [(signal.SIGKILL, WorkerError), (signal.SIGSTOP, TimeoutError)]
)
def test_old_handles_raise_after_a_crash_or_a_timeout(number, error):
    with kernlaunch.connect(env=dry(), timeout=3) as worker:
        module, old, pid = worker.load(SAXPY), worker.Buffer(b"old"), worker.pid
        os.kill(pid, number)
        with pytest.raises(error):
            old.read()
        assert is_gone(pid)
        new = worker.Buffer(b"new")
        launch = worker.load(SAXPY)["saxpy"][1, 32]
        for use in (old.read, lambda: module["saxpy"], lambda: launch(0, 1.0, old, new)):
            with pytest.raises(WorkerError, match="a worker that is gone"):
                use()
        old = module = None
        assert new.read() == b"new"
        assert worker.counters.restarts == 1


def test_worker_does_not_outlive_a_killed_client():
    code = "import kernlaunch as k; w = k.connect(); print(w.pid, flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], env=dry(), **pipes) as client:
        pid = int(client.stdout.readline())
        assert not is_gone(pid)
        client.kill()
    wait_until(lambda: is_gone(pid))


def test_a_command_that_is_no_worker_is_explained():
    with pytest.raises(WorkerError, match=r"Welcome.*not a reply"):
        kernlaunch.connect(["sh", "-c", "echo Welcome"])
    with pytest.raises(WorkerError, match="exit status 9"):
        kernlaunch.connect(["sh", "-c", "exit 9"])
    with pytest.raises(WorkerError, match="echoes its input"):
        kernlaunch.connect(["cat"])
    with pytest.raises(WorkerError, match="bytes and no reply"):
        kernlaunch.connect(["yes"])
    with pytest.raises(WorkerError, match=r"Password:.*did nothing"):
        kernlaunch.connect(["sh", "-c", "printf Password:; read a; read b"], timeout=1)


@pytest.mark.parametrize(
    "banner", ["Welcome\n\nto gpu-host\r\n", "\x1b[0m\udcff", '{}\n{"error": 1}\n{"bytes": 9}\n7\n']
)
def test_a_login_banner_is_skipped(banner):
    script = 'printf %s "$1"; exec "$0" -m kernlaunch worker'
    with kernlaunch.connect(["sh", "-c", script, sys.executable, banner], env=dry()) as worker:
        assert worker.Buffer(b"kept").read() == b"kept"


def test_a_worker_of_an_earlier_revision_is_refused_by_version():
    greeting = '{"version":1,"pid":1,"kernlaunch":"0.1.0"}'
    with pytest.raises(WorkerError, match=r"revision 1 .* Upgrade its kernlaunch.*0\.1\.0"):
        kernlaunch.connect(["sh", "-c", 'echo "$0"; read a; read b', greeting])


def test_tensor_map_reaches_the_kernel(worker, tmp_path):
    module = worker.load(".version 8.0\n.target sm_90\n.entry k(.param .align 64 .b8 p[128]) {}")
    base = worker.Buffer((64, 64), "float16")
    for options in ({}, {"shape": (64, 64), "strides": (64, 1)}, {"shape": (32, 64)}):
        module["k"][1, 1](worker.TensorMap(base, [8, 8], **options))
    by_default, stated, corner = (launch["params"] for launch in launches(tmp_path / "trace"))
    assert by_default == stated != corner


def test_a_dropped_module_is_freed_without_a_collection(worker):
    gc.disable()
    try:
        worker.load(SAXPY)["saxpy"][1, 32](0, 1.0, None, None)
        assert len(worker._dropped) == 1
    finally:
        gc.enable()


def test_rates_at_zero_and_at_huge_values():
    assert Counters(launches=5).launches_per_second == Counters().bytes_per_second == 0
    assert Counters(launches=10**400, nanoseconds=10**400).launches_per_second == 1e9
    assert Counters(bytes_sent=10**400, nanoseconds=1).bytes_per_second == sys.float_info.max
