"""The launcher's protocol: grids, hooks, scratch, threads, failures and lifetimes."""

import copy
import gc
import pickle
import sys
import threading
import time
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import triton

import kernlaunch
from kernlaunch import dryrun
from kernlaunch._triton import stock
from scenarios.arguments import nothing
from scenarios.attributes import copy_by_device_descriptor, meet
from scenarios.calls import store_three
from scenarios.descriptors import copy_tile, describe
from scenarios.kernels import add, allocate, store, zeros

pytestmark = pytest.mark.in_process

unloads = pytest.mark.skipif(not stock.RELEASE.unloads_modules, reason="Triton never unloads")


def head(compiled, enter=None, leave=None):
    return (1, 1, 1, 0, compiled.function, compiled.packed_metadata, "metadata", enter, leave)


@pytest.mark.parametrize("grid", [(65536, 32768, 1), (16384, 16384, 16), (2**31 - 1, 65535, 65535)])
def test_grid_whose_product_overflows_32_bits_launches(driver, grid):
    for _ in range(2):
        nothing[grid]()
    assert [launch["grid"] for launch in driver.launches()] == [list(grid)] * 2


@pytest.mark.parametrize(
    ("grid", "error", "message"),
    [
        ((1, 1, 65538), RuntimeError, "nothing: grid z is 65538, and the device allows 1 to 65535"),
        ((1, 70000), RuntimeError, "nothing: grid y is 70000"),
        ((-2, -2), RuntimeError, "nothing: grid x is -2"),
        ((2**31,), OverflowError, "nothing: grid x is int32"),
        ((2.0,), TypeError, "nothing: grid x .* not 2.0"),
    ],
)
def test_bad_grid_names_the_axis(driver, grid, error, message):
    for _ in range(2):
        with pytest.raises(error, match=message):
            nothing[grid]()
    assert not driver.launches()


def test_cluster_grid_is_multiplied_once_and_never_wraps(driver):
    x = zeros(64)
    add[(3,)](x, x, x, 64, BLOCK=4096, num_ctas=2)
    assert driver.launches()[0]["grid"] == [6, 1, 1]
    with pytest.raises(RuntimeError, match=f"grid x is {2**31 + 2}"):
        add[(2**30 + 1,)](x, x, x, 64, BLOCK=4096, num_ctas=2)


def test_empty_grid_launches_nothing_but_checks_and_hooks_run(driver):
    compiled, seen = store[(0,)](zeros(1), 2.0), []
    rest = head(compiled, seen.append, seen.append)[3:]
    compiled.run(0, 1, 1, *rest, None, 2.0)
    with pytest.raises(ValueError, match="cpu tensor"):
        compiled.run(0, 1, 1, *rest, torch.zeros(1), 2.0)
    assert seen == ["metadata"] * 3  # No exit hook after the error.
    assert not driver.launches()


def test_cooperative_grid_that_cannot_be_resident_is_an_error():
    x = zeros(1, dtype=torch.int32)
    with pytest.raises(RuntimeError, match=r"\(720\): meet: launching \(100000, 1, 1\)"):
        meet[(100000,)](x, x, launch_cooperative_grid=True)


def test_raising_enter_hook_stops_the_launch(driver):
    compiled = nothing.warmup(grid=(1,))
    compiled._init_handles()
    with pytest.raises(ZeroDivisionError):
        compiled.run(*head(compiled, lambda _: 1 / 0))
    assert not driver.launches()


def test_hook_chain_is_read_on_every_launch():
    compiled, chain, seen = nothing[(1,)](), triton.knobs.HookChain(), []
    for change in [
        lambda: None,
        lambda: chain.add(seen.append),
        lambda: chain.remove(seen.append),
        lambda: setattr(chain, "calls", [seen.append]),
    ]:
        change()
        compiled.run(*head(compiled, chain, chain))
    assert len(seen) == 4


def test_packed_metadata_of_the_call_wins(driver):
    compiled = nothing[(1,)]()
    compiled.run(1, 1, 1, 0, compiled.function, (4, 1, 2048), None, None, None)
    assert driver.launches()[-1]["shared"] == 2048


@pytest.mark.parametrize(("position", "value"), [(3, None), (4, "f"), (5, (4, 1)), (5, (4, 1, ""))])
def test_bad_leading_argument_is_a_type_error(position, value):
    compiled = nothing[(1,)]()
    call = list(head(compiled))
    call[position] = value
    with pytest.raises(TypeError, match="nothing: "):
        compiled.run(*call)


def test_scratch_comes_from_the_current_allocator_and_is_then_let_go(driver):
    x, buffers = zeros(64, 32), []

    def allocate_and_note(size, alignment, stream):
        buffer = allocate(size, alignment, stream)
        buffers.append((size, buffer.data_ptr(), weakref.ref(buffer)))
        return buffer

    for allocator in (allocate, allocate, allocate_and_note):
        triton.set_allocator(allocator)
        compiled = copy_by_device_descriptor[(4, 3)](x, x, 16)
    [(size, address, buffer)] = buffers
    assert size == 12 * compiled.metadata.global_scratch_size
    assert driver.launches()[-1]["params"][-2] == address.to_bytes(8, "little").hex()
    assert buffer() is None


def test_thread_with_no_context_takes_the_current_devices(driver, monkeypatch):
    with torch.cuda.device(1):
        out = zeros(1)
        compiled = store[(1,)](out, 2.0)
    monkeypatch.setattr(triton.runtime.driver.active, "get_current_device", lambda: 1)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(compiled.run, *head(compiled), out, 2.0).result()
    assert [launch["device"] for launch in driver.launches()] == [1, 1]


def test_threads_never_mix_their_arguments(driver):
    x = zeros(1, dtype=torch.int32)
    store[(1,)](x, 3)
    barrier = threading.Barrier(4)

    def launch_many(first):
        barrier.wait()
        for value in range(first, 8000, 16):
            store[(value,)](x, value)

    driver.launches()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(launch_many, [2, 3, 4, 5]))
    launches = driver.launches()
    assert len(launches) == 2000
    assert all(e["params"][1] == e["grid"][0].to_bytes(4, "little").hex() for e in launches)


@pytest.mark.parametrize(
    "function", ["cuModuleLoadData", "cuModuleGetFunction", "cuFuncGetAttribute"]
)
def test_failed_load_names_the_kernel_and_leaves_nothing_loaded(driver, function):
    compiled = nothing.warmup(grid=(1,))
    dryrun.fail(function, 2)
    with pytest.raises(RuntimeError, match=r"Triton Error \[CUDA\]: out of memory .*nothing"):
        triton.runtime.driver.active.utils.load_binary("nothing", compiled.kernel, 0, 0)
    assert len(driver.events("unload")) == (function != "cuModuleLoadData")


def test_launch_after_a_failed_one_works(driver):
    dryrun.fail("cuLaunchKernelEx", 701)
    with pytest.raises(RuntimeError, match="nothing: launching"):
        nothing[(1,)]()
    nothing[(1,)]()
    assert len(driver.launches()) == 1


def test_memory_and_reference_counts_stay_flat():
    x, host, hook = zeros(64), torch.zeros(4), lambda _: [0] * 100
    compiled = add[(1,)](x, x, x, 64, BLOCK=64)

    def exercise():
        for _ in range(1000):
            add[(1,)](x, x, x, 64, BLOCK=64)
            compiled.run(*head(compiled, hook, hook), x, x, x, 64, 64)
            for bad in [(x, host, x, 64, 64), (x, x, x, 2**40, 64), (x, hook, x, 0, 0), (x,)]:
                with pytest.raises((ValueError, OverflowError, TypeError)):
                    compiled.run(*head(compiled), *bad)
        gc.collect()
        return [sys.getrefcount(thing) for thing in (x, host, hook, compiled)]

    tracemalloc.start()
    try:
        counts, size = exercise(), tracemalloc.get_traced_memory()[0]
        assert exercise() == counts
        assert tracemalloc.get_traced_memory()[0] - size < 8000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_launcher_can_be_copied(driver, clone):
    compiled = store[(1,)](zeros(1), 2.0)
    clone(compiled.run)(*head(compiled), 4096, 2.0)
    assert driver.values() == [4096, 0x40000000]


def test_launcher_attributes_can_be_set(driver):
    compiled = nothing[(1,)]()
    launcher = copy.copy(compiled.run)
    launcher.launch_pdl = True
    launcher(*head(compiled))
    assert driver.launches()[-1]["attributes"] == {"programmatic": 1}


def test_patched_call_is_honoured(monkeypatch):
    compiled, seen = nothing[(1,)](), []
    nothing[(1,)]()
    monkeypatch.setattr(type(compiled.run), "__call__", lambda *args: seen.append(len(args)))
    nothing[(1,)]()
    assert seen == [10]


def test_inner_launch_takes_explicit_scratch(driver):
    compiled = store[(1,)](zeros(1), 2.0)
    launcher, start, rest = compiled.run, head(compiled)[:5], head(compiled)[5:]
    if stock.RELEASE.generic_launch:
        tail = (*rest, 32, None, launcher.arg_annotations, launcher.kernel_signature, (16, 2.0))
    else:
        tail = (32, None, *rest, 16, 2.0)
    launcher.launch(*start, False, True, *tail)
    launch = driver.launches()[-1]
    assert [param[:2] for param in launch["params"]] == ["10", "00", "20", "00"]
    assert launch["attributes"] == {"programmatic": 1}


@pytest.mark.skipif(not stock.RELEASE.generic_launch, reason="stock generates C for each launcher")
def test_stocks_launcher_class_runs_on_our_utilities(driver):
    args = (*[describe(zeros(32, 64), [32, 64])] * 2, 32)
    compiled = copy_tile[(1,)](*args)
    stock.CudaLauncher(compiled.src, compiled.metadata)(*head(compiled), *args)
    ours, stocks = driver.launches()
    assert ours == stocks


@unloads
def test_module_is_unloaded_with_its_kernel(driver):
    kernel = triton.jit(store_three)
    for _ in range(3):
        kernel[(1,)](zeros(1))
    gc.collect()
    driver.events("unload")
    kernel.device_caches[0][0].clear()
    assert [event["kernels"] for event in driver.events("unload")] == [["store_three"]]


def test_threads_that_meet_a_new_kernel_together_load_it_once(driver, monkeypatch):
    kernel, out = triton.jit(store_three), zeros(1)
    kernel.warmup(out, grid=(1,))
    slow = [lambda *_: time.sleep(0.1)]
    monkeypatch.setattr(triton.knobs.runtime.kernel_load_start_hook, "calls", slow)
    driver.all()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(kernel[(1,)], [out] * 4))
    events = [event["event"] for event in driver.all()]
    assert (events.count("load"), events.count("launch")) == (1, 4)


def test_cold_load_error_and_profile_leave_a_capture_whole(driver):
    kernel, out, graph = triton.jit(store_three), zeros(1), torch.cuda.CUDAGraph()
    with kernlaunch.profile(quiet=True), torch.cuda.graph(graph):
        driver.all()
        kernel[(1,)](out)
        with pytest.raises(RuntimeError, match="grid y is 70000"):
            kernel[1, 70000](out)
        assert [event["event"] for event in driver.all()][-2:] == ["load", "launch"]
    graph.replay()
    assert driver.events("graph_launch")[0]["nodes"] >= 1


@unloads
def test_module_is_unloaded_by_a_thread_with_no_context(driver):
    gc.collect()  # The load below then clears up after earlier tests.
    kernel = triton.jit(store_three)
    kernel[(1,)](zeros(1))
    gc.collect()
    driver.events("unload")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(kernel.device_caches[0][0].clear).result()
    assert [event["kernels"] for event in driver.events("unload")] == [["store_three"]]


@unloads
def test_captured_module_lives_as_long_as_its_graph(driver):
    kernel, out, graph = triton.jit(store_three), zeros(1), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        driver.events("unload")
        for _ in range(2):
            kernel[(1,)](out)
        kernel.device_caches.clear()
    graph.replay()
    assert not driver.events("unload")
    del graph
    kernel[(1,)](out)  # The next load clears up.
    assert len(driver.events("unload")) == 1


def test_utilities():
    utils = triton.runtime.driver.active.utils
    assert utils.get_device_properties(1)["max_shared_mem"] == 227 * 1024
    assert utils.cuOccupancyMaxActiveClusters(nothing[(1,)]().function, 200 * 1024, 4) == 33
    with pytest.raises(ValueError, match="non-negative"):
        utils.set_printf_fifo_size(-1)
    with pytest.raises(RuntimeError, match="there is no device 7"):
        utils.get_device_properties(7)
