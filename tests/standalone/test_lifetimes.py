"""Which device is waited for, how long memory and code live, and what a capture survives."""

import ctypes
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import triton
from triton.tools.tensor_descriptor import TensorDescriptor

import kernlaunch
from harness import BY_HAND
from kernlaunch import Buffer, Stream, TensorMap, _native, dryrun
from scenarios.attributes import copy_by_device_descriptor
from scenarios.kernels import allocate, copy_tile, store, zeros
from standalone_helpers import ByDlpack, ByInterface, captured

pytestmark = [pytest.mark.in_process, pytest.mark.usefixtures("settled")]
NOT_READY = 600


def kinds(driver):
    return [event["event"] for event in driver.all()]


def freed(driver):
    return [event["address"] for event in driver.events("free")]


@contextmanager
def torch_graph(**options):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, **options):
        torch.zeros(1, device="cuda")  # torch warns of an empty graph.
        yield graph


@contextmanager
def foreign_stream():
    """A stream that neither torch nor kernlaunch made."""
    cuda, handle = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
    assert cuda.cuStreamCreate(ctypes.byref(handle), 1) == 0
    yield handle.value
    assert cuda.cuStreamDestroy_v2(handle) == 0


def on_a_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


# Devices.


@pytest.mark.parametrize(
    "look",
    [Buffer.read, lambda b: b.write(b"1"), Buffer.__dlpack__, lambda b: b.__cuda_array_interface__],
)
def test_buffer_waits_for_the_device_that_ran_its_launch(driver, module, look):
    with torch.cuda.device(1):
        buffer, stream = Buffer(16), Stream()
    module["saxpy"].bind(1, 1, stream=stream)(1, 1.0, buffer, None)
    driver.all()
    look(buffer)
    assert [event["device"] for event in driver.events("synchronize")] == [1]
    assert torch.cuda.current_device() == 0


def test_export_waits_for_a_replay(driver, module):
    buffer = Buffer(16)
    with torch_graph() as graph:
        module["saxpy"][1, 1](1, 1.0, buffer, None)
    graph.replay()
    driver.all()
    buffer.__dlpack__()
    assert "synchronize" in kinds(driver)


# Other libraries' arrays.


@pytest.mark.parametrize("wrap", [lambda x: x, lambda x: TensorMap(x, (4, 16))])
def test_tensor_on_another_stream_is_ordered_and_kept(driver, module, wrap):
    stream, torchs, x = Stream(), torch.cuda.Stream(), zeros(4, 16)
    address, value = x.data_ptr(), wrap(x)
    driver.all()
    with torch.cuda.stream(torchs):
        if value is x:
            module["saxpy"].bind(1, 1, stream=stream)(1, 1.0, x, x)
        else:
            module["takes_map"].bind(1, 1, stream=stream)(value)
    wait, launch = driver.all()
    assert wait == {"event": "wait", "stream": stream.handle, "for_stream": torchs.cuda_stream}
    assert launch["event"] == "launch"
    before = torch.cuda.memory_allocated()
    del x, value
    assert torch.cuda.memory_allocated() == before
    assert zeros(4, 16).data_ptr() != address
    stream.synchronize()
    assert torch.cuda.memory_allocated() < before


def test_tensor_on_torchs_own_stream_costs_no_wait_and_is_not_held(driver, module):
    x = zeros(4)
    alive = weakref.ref(x)
    module["saxpy"][1, 1](1, 1.0, x, x)
    module["saxpy"].bind(1, 1, stream=torch.cuda.current_stream())(1, 1.0, x, x)
    del x
    assert alive() is None
    assert "wait" not in kinds(driver)


@pytest.mark.parametrize(
    "make",
    [lambda: ByDlpack(zeros(4)), lambda: ByInterface(zeros(4)), lambda: torch.ones(4).pin_memory()],
)
def test_array_is_kept_until_its_launch_has_run(module, make):
    array = make()
    alive, other = weakref.ref(array), module["nothing"][1, 1]
    module["saxpy"][1, 1](1, 1.0, array, None)
    del array
    dryrun.fail("cuEventQuery", NOT_READY)
    other()
    assert not dryrun.cancel_failure("cuEventQuery")
    assert alive() is not None
    other()
    assert alive() is None


def test_array_lives_as_long_as_its_graph(module):
    array = ByInterface(zeros(4))
    alive = weakref.ref(array)
    with torch_graph() as graph:
        module["saxpy"][1, 1](1, 1.0, array, None)
    del array
    kernlaunch.synchronize()
    assert alive() is not None
    del graph
    kernlaunch.synchronize()
    assert alive() is None


# Buffers in Triton's kernels.


def through_a_descriptor(buffer):
    base = SimpleNamespace(dtype=torch.float32, data_ptr=buffer.data_ptr)
    descriptor = TensorDescriptor(base, [64, 64], [64, 1], [32, 64])
    copy_tile[(2,)](descriptor, descriptor, 32)


@pytest.mark.parametrize("launch", [lambda buffer: store[(1,)](buffer, 2.0), through_a_descriptor])
def test_buffer_captured_through_triton_lives_as_long_as_the_graph(driver, launch):
    buffer = Buffer((64, 64), "float32")
    launch(buffer)
    address = buffer.data_ptr()
    with torch_graph() as graph:
        launch(buffer)
    del buffer
    kernlaunch.synchronize()
    assert address not in freed(driver)
    del graph
    kernlaunch.synchronize()
    assert address in freed(driver)


def test_buffer_captured_through_triton_on_a_stream_of_its_own(driver):
    compiled, buffer, stream = store[(1,)](zeros(4), 2.0), Buffer(4, "float32"), Stream()
    address = buffer.data_ptr()
    with captured(stream.handle) as destroy_graph:
        compiled[1, 1, 1](buffer, 2.0, stream=stream.handle)
    del buffer
    kernlaunch.synchronize()
    assert address not in freed(driver)
    destroy_graph()
    kernlaunch.synchronize()
    assert address in freed(driver)


def test_buffer_in_a_queued_triton_launch_is_freed_only_after_a_wait(driver):
    store[(1,)](Buffer(4, "float32"), 2.0)
    assert "free" not in kinds(driver)
    kernlaunch.synchronize()
    assert kinds(driver)[-1] == "free"


# Captures.


def test_buffers_are_made_and_exported_during_a_capture(module):
    used = Buffer(4, "float32")
    module["saxpy"][1, 1](1, 1.0, used, None)
    for _ in range(63):
        Buffer(8).data_ptr()
    last = Buffer(8)
    last.data_ptr()
    del last  # Enough are now waiting for the next allocation to want to free them.
    with torch_graph() as graph:
        constants = Buffer(np.float32([1, 2]))
        module["saxpy"][1, 1](1, 1.0, Buffer(8), constants)
        assert torch.from_dlpack(used).data_ptr() == used.__cuda_array_interface__["data"][0]
    graph.replay()
    assert constants.read_into(np.empty(2, np.float32)).tolist() == [1, 2]


def test_waits_are_refused_with_the_capture_intact():
    buffer = Buffer(4)
    with torch_graph() as graph:
        current = torch.cuda.current_stream()
        for wait in (kernlaunch.synchronize, buffer.read, lambda: kernlaunch.synchronize(current)):
            with pytest.raises(ValueError, match="capture"):
                wait()
        with pytest.raises(ValueError, match="capture"):
            on_a_thread(kernlaunch.synchronize)
    graph.replay()


def test_dlpack_producer_is_not_made_to_wait_in_a_capture(module):
    array = ByDlpack(zeros(4))
    with torch_graph():
        module["saxpy"][1, 1](1, 1.0, array, None)
    assert array.streams == [-1]


def test_launch_beside_a_capture_does_not_join_it(driver, module):
    x, beside = zeros(4), Stream()
    with torch_graph() as graph:
        producer = torch.cuda.current_stream().cuda_stream
        module["saxpy"].bind(1, 1, stream=beside)(1, 1.0, x, ByInterface(x, producer))
    assert not driver.launches()[-1]["captured"]
    graph.replay()


@pytest.fixture
def things(driver):
    """Returns a function that drops one of everything that has something to release."""
    compiled = store[(1,)](zeros(4), 2.0)
    handle = _native.load_binary(compiled.name, compiled.kernel, 0, 0, oversized=False)[0]
    owned = [kernlaunch.load(BY_HAND), Buffer(8), Stream()]

    def drop():
        driver.all()
        owned.clear()
        _native.unload_module(handle)
        kernlaunch.load(BY_HAND)  # A load releases whatever can be.
        assert kinds(driver) == ["load"]

    yield drop
    kernlaunch.synchronize()
    released = kinds(driver)
    assert released.count("unload") >= 3
    assert "free" in released


@pytest.mark.parametrize("where", [lambda drop: drop(), on_a_thread])
def test_nothing_is_released_during_torchs_capture(things, where):
    with torch_graph():
        where(things)


def test_nothing_is_released_during_a_capture_on_a_stream_of_ours(things):
    stream = Stream()
    with captured(stream.handle):
        things()


def test_nothing_is_released_during_a_capture_that_was_launched_into(things, module):
    with foreign_stream() as stream, captured(stream) as destroy_graph:
        module["nothing"].bind(1, 1, stream=stream)()
        on_a_thread(things)
    destroy_graph()


def test_releases_resume_after_a_capture_whose_graph_lives_on(driver, module):
    with torch_graph(stream=torch.cuda.Stream()) as graph:
        module["nothing"][1, 1]()
    driver.all()
    Buffer(8)
    assert kinds(driver) == ["free"]
    graph.replay()


def test_cold_load_in_a_capture_leaves_an_earlier_graphs_module(driver):
    compiled = store[(1,)](zeros(4), 2.0)
    with torch_graph() as earlier:
        kernlaunch.load(BY_HAND)["nothing"][1, 1]()
    with torch_graph():
        del earlier
        driver.all()
        handle = _native.load_binary(compiled.name, compiled.kernel, 0, 0, oversized=False)[0]
        assert kinds(driver) == ["load"]
    _native.unload_module(handle)
    assert kinds(driver).count("unload") == 2


# Scratch memory.


@pytest.fixture
def with_scratch(driver):
    triton.set_allocator(allocate)
    x = zeros(64, 32)
    compiled = copy_by_device_descriptor[(4,)](x, x, 16)
    kernel = kernlaunch.load_triton(compiled.kernel, compiled.metadata)

    def launch(grid=4, **options):
        kernel.bind(grid, **options)(None, None)

    driver.all()
    return launch


def test_scratch_costs_nothing_after_the_first_launch(driver, with_scratch):
    for _ in range(200):
        with_scratch()
    events = driver.all()
    assert [event["event"] for event in events] == ["launch"] * 200
    assert len({event["params"][2] for event in events}) == 1


def test_programmatic_launches_take_scratch_in_turn(driver):
    triton.set_allocator(allocate)
    x = zeros(64, 32)
    compiled = copy_by_device_descriptor[(4,)](x, x, 16)
    metadata = {**compiled.metadata._asdict(), "launch_pdl": True}
    launch = kernlaunch.load_triton(compiled.kernel, metadata)[4]
    driver.all()
    for _ in range(8):
        launch(x, x)
    addresses = [each["params"][2] for each in driver.launches()]
    assert len(set(addresses)) == 4
    assert addresses[:4] == addresses[4:]


def test_launches_that_may_overlap_share_no_scratch(driver, with_scratch):
    stream = Stream()
    with torch.cuda.device(1):
        elsewhere = Stream()
    for options in ({}, {"grid": 64}, {"stream": stream}, {"stream": elsewhere}):
        with_scratch(**options)
    with torch_graph() as graph:
        with_scratch()
    addresses = [bytes.fromhex(each["params"][2]) for each in driver.launches()]
    assert len(set(addresses)) == 5
    kernlaunch.synchronize()
    assert int.from_bytes(addresses[-1], "little") not in freed(driver)
    graph.replay()
