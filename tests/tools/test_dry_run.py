"""A dry run ends, keeps to its bounds, and leaves the user's caches and files as they were."""

import json
import subprocess
import sys

import pytest

import harness
from kernlaunch import dryrun

START = """
import ctypes, os, sys
cuda, handle, function = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p(), ctypes.c_void_p()
cuda.cuInit(0)
cuda.cuDevicePrimaryCtxRetain(ctypes.byref(handle), 0)
cuda.cuCtxSetCurrent(handle)
name = b"k" * 2000
ptx = b".version 8.0\\n.target sm_80\\n.address_size 64\\n.visible .entry %s() { ret; }" % name
cuda.cuModuleLoadData(ctypes.byref(handle), ptx)
cuda.cuModuleGetFunction(ctypes.byref(function), handle, name)
def launch():
    return cuda.cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, None, None, None)
"""


def dry_run(code, *options):
    return harness.command("run", "--dry-run", *options, "--", "-c", START + code)


def test_no_made_up_timing_is_saved_wherever_the_caches_are(tmp_path):
    env = {"TORCHINDUCTOR_ENABLE_CACHING_MODULE": "1"}
    run = harness.run(harness.PROGRAMS / "tuned.py", tmp_path, on=False, env=env)
    tuned = {event["image"] for event in run.launches if event["kernel"].startswith("triton_poi")}
    assert len(tuned) > 1
    assert list(tmp_path.rglob("*.cubin"))
    saved = ("*.autotune.json", "*.best_config", "inductor/cache/*", "precompiled")
    assert [path.name for pattern in saved for path in tmp_path.rglob(pattern)] == []
    assert run.value == {
        "sent": [],
        "exported": [],
        "memoizes": False,
        "device in graph keys": "kernlaunch dry run sm_90",
    }
    assert "made-up timings" not in run.process.stderr


@pytest.fixture
def flag_gems(tmp_path):
    """A library with the shape of FlagGems' database, which says where it would write."""
    (tmp_path / "flag_gems/utils/models").mkdir(parents=True)
    (tmp_path / "flag_gems/utils/models/sql.py").write_text(
        "class SQLPersistantModel:\n    def __init__(self, db_url):\n        print(db_url)\n"
    )
    return (
        f"import sys; sys.path.append({str(tmp_path)!r}); "
        "from flag_gems.utils.models.sql import *; SQLPersistantModel('mysql://shared')"
    )


@pytest.mark.parametrize(
    ("flags", "changes", "is_dry"),
    [
        ([], {}, True),
        ([], {"PYTHONPATH": "/elsewhere"}, True),
        (["-I"], {}, True),
        ([], {"LD_PRELOAD": ""}, False),
    ],
    ids=["inherited", "own path", "isolated", "real driver"],
)
def test_a_child_saves_timings_only_if_they_are_real(flag_gems, flags, changes, is_dry):
    child = [sys.executable, *flags, "-c", flag_gems]
    code = f"import os, subprocess; subprocess.run({child}, env=os.environ | {changes})"
    url = harness.run("-c", code, on=False).process.stdout
    assert url.startswith("sqlite:///" if is_dry else "mysql://shared")


def test_the_users_sitecustomize_still_runs(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('theirs')")
    run = harness.run("-c", "pass", env={"PYTHONPATH": str(tmp_path)})
    assert run.process.stdout == "theirs\n"


@pytest.mark.parametrize(
    ("call", "count", "what"),
    [
        ("launch()", 50, "50 launches"),
        ("cuda.cublasGemmEx()", 50, "50 launches"),
        ("cuda.cuCtxSynchronize()", 199, "200 copies, waits"),
    ],
)
def test_a_loop_that_waits_for_the_device_is_stopped_with_the_reason(call, count, what):
    result = dry_run(f"n = 0\nwhile {call} == 0: n += 1\nprint(n)", "--max-launches", 50)
    assert (result.returncode, result.stdout) == (75, f"{count}\n")
    assert f"stopped after {what}" in result.stderr.splitlines()[-1]
    assert "--max-launches" in result.stderr.splitlines()[-1]


def test_a_program_that_ignores_the_stop_is_ended():
    run = harness.run("-c", START + "while True: launch()", max_launches=10, check=False)
    assert (run.process.returncode, len(run.launches)) == (75, 10)
    assert run.events[-1]["event"] == "stopped"


def test_the_limit_is_on_by_default_and_spares_instant_launches():
    code = """
from kernlaunch import dryrun
with dryrun.instant():
    assert not any(launch() for _ in range(1000))
print(sum(1 for _ in iter(cuda.cublasGemmEx, 13)))
"""
    result = subprocess.run(
        [sys.executable, "-c", START + code],
        env=dryrun.environment(),
        capture_output=True,
        timeout=60,
    )
    assert result.stdout == b"500000\n"


def test_a_trace_that_is_not_saved_takes_bounded_space_and_is_summed_whole():
    code = """
import time
trace = os.environ["KERNLAUNCH_DRY_RUN_TRACE"]
for _ in range(30000): launch()
assert os.stat(trace).st_size > 60 << 20
def is_given_back():
    with open(trace, "rb") as file:
        return not any(os.pread(file.fileno(), 100, (32 << 20) - 100))
assert any(time.sleep(0.1) or is_given_back() for _ in range(300))
"""
    result = dry_run(code, "--max-launches", 0)
    assert result.returncode == 0, result.stderr[-2000:]
    assert "Launches: 30000 of compiled kernels" in result.stderr


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "trace.jsonl"
    assert dry_run("launch()", "--trace", path).returncode == 0
    return path


def test_a_mistyped_script_leaves_the_earlier_trace(saved):
    before = saved.read_bytes()
    result = harness.command("run", "--dry-run", "--trace", saved, "no_such_script.py")
    assert (result.returncode, saved.read_bytes()) == (2, before)
    assert list(saved.parent.iterdir()) == [saved]


def test_a_trace_that_cannot_be_written_whole_leaves_the_earlier_one(saved):
    before = saved.read_bytes()
    code = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000))\n"
    result = dry_run(code + "for _ in range(9): launch()", "--trace", saved)
    assert (result.returncode, saved.read_bytes()) == (74, before)


def test_the_trace_of_a_program_that_fails_later_is_saved(saved):
    assert dry_run("launch(); launch(); sys.exit(3)", "--trace", saved).returncode == 3
    assert [event["event"] for event in dryrun.read_trace(saved)] == ["load", "launch", "launch"]


def test_a_file_that_is_not_a_trace_is_not_emptied(tmp_path):
    path = tmp_path / "data.json"
    path.write_text(json.dumps({"mine": 1}))
    with pytest.raises(FileExistsError, match="is not a trace"):
        dryrun.environment(trace=path)
    assert json.loads(path.read_text()) == {"mine": 1}


@pytest.mark.parametrize("allocator", ["backend:cudaMallocAsync", "expandable_segments:True"])
def test_torchs_other_allocators_run(allocator):
    code = """
import torch
from harness import report
x = torch.arange(6_000_000).cuda()  # More than one of an expandable segment's mappings.
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    y = (x + 1) * 2
graph.replay()
graph.replay()
report(x.cpu()[-1].item())
"""
    run = harness.run("-c", code, env={"PYTORCH_CUDA_ALLOC_CONF": allocator})
    assert run.value == 5_999_999


def test_torchs_profiler_records_the_hosts_side():
    code = """
import torch
from harness import report
x = torch.ones(3, device="cuda")
with torch.profiler.profile() as profile:
    x + 1
report([event.name for event in profile.events()])
"""
    assert "aten::add" in harness.run("-c", code).value
