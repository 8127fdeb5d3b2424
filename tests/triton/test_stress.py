"""Threads, long runs, failing driver calls, and the ways in which a process ends."""

import re
import struct
import sysconfig
from collections import Counter

import pytest

from harness import PROGRAMS, ROOT, run
from kernlaunch.dryrun import Fault

FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))


def sizes(quick, full):
    return [quick, pytest.param(full, marks=pytest.mark.slow)]


@pytest.mark.parametrize("rounds", sizes(5, 100))
def test_threads_launch_their_own_bytes_while_others_compile_and_clear_caches(rounds):
    result = run(PROGRAMS / "threads.py", rounds, devices=2)
    assert result.value["gil"] != FREE_THREADED
    threads, counts = result.value["threads"], [[] for _ in range(8)]
    for launch in result.launches:
        address, thread, count = struct.unpack("<Qii", bytes.fromhex("".join(launch["params"][:3])))
        assert (address, launch["device"]) == (threads[thread]["address"], thread % 2)
        counts[thread].append(count)
    for seen, thread in zip(counts, threads, strict=True):
        assert list(dict.fromkeys(seen)) == list(range(thread["calls"]))
    # One thread tunes, and tries each of the two configs once.
    assert len(result.launches) == sum(thread["calls"] for thread in threads) + 2
    assert result.stats["mark"]["fallbacks"].keys() <= {"compile", "autotune", "warmup"}


@pytest.mark.skipif(not FREE_THREADED, reason="needs free-threaded CPython")
def test_importing_and_launching_leave_the_gil_off():
    program = "import sys; exec(open(sys.argv[1]).read()); assert not sys._is_gil_enabled()"
    example = ROOT / "examples/saxpy.py"
    result = run("-c", f"__file__ = {str(example)!r}; {program}", example, env={"PYTHON_GIL": ""})
    assert len(result.launches) == 1


@pytest.mark.skipif(not FREE_THREADED, reason="needs free-threaded CPython")
def test_warm_launches_take_no_lock_of_an_object_that_threads_share():
    assert run(PROGRAMS / "locked_out.py").process.stdout == "launched"


def assert_flat(result, blocks=400, resident=3 << 20):
    """Each run has more steps than that, and caches that are still filling take up to 250."""
    assert result.value["references"] == 0
    assert result.value["blocks"] < blocks
    assert result.value["heap"] < 64 << 10
    assert result.value["resident"] < resident


@pytest.mark.measures_memory
@pytest.mark.parametrize("count", sizes(1_000_000, 50_000_000))
def test_launches_leave_memory_flat(count):
    result = run(PROGRAMS / "endurance.py", "launches", count)
    assert sum(row["launches"] for row in result.stats.values()) > count
    assert_flat(result)


@pytest.mark.measures_memory
@pytest.mark.parametrize("count", sizes(50_000, 1_000_000))
def test_failing_launches_leave_memory_flat(count):
    result = run(PROGRAMS / "endurance.py", "failures", count)
    assert len(result.launches) == 1  # The one that compiled the kernel.
    assert_flat(result)


@pytest.mark.measures_memory
@pytest.mark.parametrize("count", sizes(500, 10_000))
def test_dropped_modules_are_all_unloaded(count):
    result = run(PROGRAMS / "endurance.py", "modules", count)
    events = Counter(event["event"] for event in result.events)
    assert events["load"] > count
    assert events["load"] - events["unload"] <= 2  # Those that the program still holds.
    assert events["free"] > count
    # Each CompiledKernel makes a namedtuple class. Without a GIL, a few of its constants are then
    # immortal, and CPython keeps about 10 MB of the pages that such classes were in.
    slack = {"blocks": 400 + 4 * count, "resident": 32 << 20} if FREE_THREADED else {}
    assert_flat(result, **slack)


# These release something, and nobody is left to tell.
RELEASES = {
    "cuCtxPopCurrent",
    "cuEventDestroy",
    "cuEventQuery",
    "cuLibraryUnload",
    "cuMemFree",
    "cuStreamDestroy",
    "cuThreadExchangeStreamCaptureMode",
}
# These are also called for a release, or as a question to which failure is an answer.
SOMETIMES_ABSORBED = {
    "cuCtxGetDevice",
    "cuCtxPushCurrent",
    "cuCtxSetCurrent",
    "cuFuncSetAttribute",
    "cuInit",
    "cuStreamGetCaptureInfo",
    "cuStreamIsCapturing",
}
# These have tests of their own below.
APART = {"cuDevicePrimaryCtxRetain", "cuDriverGetVersion", "cuGetErrorString"}


def test_each_failed_driver_call_raises_and_leaves_the_next_working():
    table = (ROOT / "launcher/driver.h").read_text()
    functions = {f"cu{name}" for name in re.findall(r"^  X\((\w+),", table, re.M)}
    assert functions > RELEASES | SOMETIMES_ABSORBED | APART
    functions = functions - APART | {"cuKernelGetParamInfo"}
    outcomes = run(PROGRAMS / "failing_driver.py", *sorted(functions)).value
    for function in functions:
        seen = set(outcomes[function]) - {"torch"}
        if function in SOMETIMES_ABSORBED:
            seen.discard("absorbed")
        assert seen == {"absorbed" if function in RELEASES else "raised"}, function


RETRY = """
import kernlaunch
try:
    kernlaunch.Buffer(16)
except RuntimeError as error:
    print(error)
kernlaunch.Buffer(16)
"""


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        (["cuInit"], "(999): starting CUDA"),
        (["cuDevicePrimaryCtxRetain"], "(999): creating a context"),
        (["cuDriverGetVersion"], "is not a working driver (CUDA error 999)"),
        (["cuMemAlloc", "cuGetErrorString"], "unknown error (999): allocating 16 bytes"),
    ],
)
def test_failure_in_the_first_call_leaves_the_second_working(functions, message):
    faults = [Fault(function, 999) for function in functions]
    assert message in run("-c", RETRY, faults=faults).process.stdout


def test_exit_is_clean_with_daemon_threads_inside_launches_and_callbacks():
    # The debug hooks abort when an object is freed without the GIL.
    result = run(PROGRAMS / "interrupted.py", "exit_with_daemons", env={"PYTHONMALLOC": "debug"})
    assert "Fatal" not in result.process.stderr
    assert "Traceback" not in result.process.stderr


def test_ctrl_c_always_arrives_and_leaks_nothing():
    result = run(PROGRAMS / "interrupted.py", "survive_interrupts")
    assert result.value == {"caught": 200, "leaked": 0}


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_children_launch_when_the_parent_has_not_started_cuda(method):
    result = run(PROGRAMS / "children.py", method)
    assert result.value == {"children": [2, 2], "parent": 2}
    assert result.callers == {"kernlaunch"}


def test_child_forked_after_cuda_started_gets_an_error_and_exits():
    result = run(PROGRAMS / "children.py", "fork", "late")
    assert all("CUDA" in outcome for outcome in result.value["children"])
    assert len(result.launches) == 6  # The parent's, before and after.


def test_child_forked_while_other_threads_are_inside_callbacks_is_unharmed():
    assert run(PROGRAMS / "vanishing_stacks.py", "fork").value == 0


@pytest.mark.slow
def test_callbacks_may_switch_greenlets():
    result = run(PROGRAMS / "vanishing_stacks.py", "greenlets")
    assert result.value == [True] * 3
    assert len(result.launches) == 7 + 6  # Warming up, and then among the greenlets.


def test_patches_are_noticed_on_classes_that_have_run_out_of_version_tags():
    result = run(PROGRAMS / "worn_out_classes.py")
    assert result.value["seen"] == ["store", "add"] * 3
    patched = struct.pack("<Q", result.value["address"]).hex()
    assert [launch["params"][0] == patched for launch in result.launches] == [0] * 19 + [1] * 9
