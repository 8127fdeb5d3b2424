"""The standalone API: values, arrays, streams, bounds and lifetimes."""

import ctypes
import gc
import struct
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import triton

import kernlaunch
from harness import BY_HAND
from kernlaunch import Buffer, DriverError, ImageError, Stream, TensorMap
from scenarios.attributes import copy_by_device_descriptor
from scenarios.kernels import add, allocate, zeros
from standalone_helpers import HEADER, ByDlpack, ByInterface

pytestmark = pytest.mark.in_process


def test_three_lines(driver, module):
    x, y = Buffer(np.ones(8, np.float32)), zeros(8)
    module["saxpy"][(4, 2), 128](8, 2.0, x, y)
    [launch] = driver.launches()
    assert (launch["grid"], launch["block"]) == ([4, 2, 1], [128, 1, 1])
    assert "".join(launch["params"]) == struct.pack("<ifQQ", 8, 2, x.data_ptr(), y.data_ptr()).hex()


class Pair(ctypes.Structure):
    _fields_ = [("d", ctypes.c_double), ("c", ctypes.c_char)]


RECORD = np.array([(1.5, 7)], np.dtype("f8,u1", align=True))[0]


@pytest.mark.parametrize(
    ("declared", "signature", "value", "expected"),
    [
        (".s8 a", None, -113, b"\x8f"),
        (".u32 a", None, -1, b"\xff" * 4),
        (".u32 a", None, 2**32 - 1, b"\xff" * 4),
        (".u32 a", None, True, struct.pack("<i", 1)),
        (".u8 a", "u1", np.True_, b"\x01"),
        (".s64 a", None, np.int64(2**62 + 1), struct.pack("<q", 2**62 + 1)),
        (".s64 a", None, ctypes.c_int8(-2), struct.pack("<q", -2)),
        (".u64 a", None, -(2**40), struct.pack("<q", -(2**40))),
        (".u64 a", None, 2**64 - 1, b"\xff" * 8),
        (".u64 a", None, None, bytes(8)),
        (".u64 a", "*i8", ctypes.c_void_p(4096), struct.pack("<Q", 4096)),
        (".u64 a", "*i8", 2**47, struct.pack("<Q", 2**47)),
        (".f32 a", None, 2, struct.pack("<f", 2)),
        (".f32 a", None, ctypes.c_double(0.1), struct.pack("<f", 0.1)),
        (".f64 a", None, np.float32(0.5), struct.pack("<d", 0.5)),
        (".f64 a", None, np.float16(42), struct.pack("<d", 42)),
        (".b16 a", "fp16", 1.0009, struct.pack("<e", 1.0009)),
        (".b16 a", "bf16", 1.99999, b"\x00\x40"),
        (".b16 a", "bf16", 1 + 2**-8, b"\x80\x3f"),  # A tie goes to even,
        (".b16 a", "bf16", 1 + 2**-8 + 2**-40, b"\x81\x3f"),  # and just past one does not.
        (".b16 a", "bf16", float("-inf"), b"\x80\xff"),
        (".b32 a", None, np.float32(2), struct.pack("<f", 2)),
        (".b32 a", None, ctypes.c_float(2), struct.pack("<f", 2)),
        (".b32 a", "fp32", 2.0, struct.pack("<f", 2)),
        (".b64 a", None, np.float64(2), struct.pack("<d", 2)),
        (".align 2 .b8 a[2]", None, np.float16(42), struct.pack("<e", 42)),
        (".align 16 .b8 a[16]", "x128", -(2**100), (-(2**100)).to_bytes(16, "little", signed=True)),
        (".align 8 .b8 a[16]", None, Pair(1.5, b"x"), bytes(Pair(1.5, b"x"))),
        (".align 8 .b8 a[16]", "bytes[16]", RECORD, RECORD.tobytes()),
        (".align 4 .b8 a[12]", None, np.arange(3, dtype="f4"), struct.pack("<3f", 0, 1, 2)),
        (".b8 a[3]", None, b"abc", b"abc"),
        (".align 8 .b8 a[4000]", None, bytes(range(250)) * 16, bytes(range(250)) * 16),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_value_is_packed(pack, declared, signature, value, expected):
    assert pack(declared, value, signature) == expected


@pytest.mark.parametrize(
    ("declared", "signature", "value", "error", "message"),
    [
        (".s8 a", None, 200, OverflowError, "is int8, which cannot hold 200"),
        (".u32 a", None, 2**32, OverflowError, "an integer of 4 bytes, which cannot hold"),
        (".u32 a", None, 2**40, OverflowError, "cannot hold"),
        (".u32 a", "u32", -1, OverflowError, "is uint32, which cannot hold -1"),
        (".u8 a", "u1", 2, OverflowError, "is bool"),
        (".u32 a", None, 2.0, TypeError, "takes an int, not 2.0"),
        (".u32 a", None, np.float32(2), TypeError, "takes an int"),
        (".u32 a", None, ctypes.c_float(2), TypeError, "takes an int"),
        (".u32 a", None, None, TypeError, "takes an int"),
        (".u32 a", None, torch.tensor(3), TypeError, "not an array"),
        (".u64 a", None, np.float64(2), TypeError, "takes an int"),
        (".u64 a", None, np.zeros(2, "f4"), ValueError, "pageable"),
        (".u64 a", None, torch.zeros(2), ValueError, "pageable"),
        (".u64 a", "*i8", -1, OverflowError, "is a pointer"),
        (".u64 a", "*i8", b"12345678", TypeError, "is a pointer"),
        (".u64 a", "*i8", True, TypeError, "is a pointer"),
        (".f32 a", None, 1e39, OverflowError, "is float32"),
        (".f32 a", None, "2", TypeError, "takes a number"),
        (".f32 a", None, np.complex64(1j), TypeError, "takes a number"),
        (".b16 a", "fp16", 1e5, OverflowError, "is float16"),
        (".b16 a", "bf16", 3.4e38, OverflowError, "is bfloat16"),
        (".b32 a", None, 2.0, TypeError, "signature="),
        (".b64 a", None, 2.0, TypeError, "signature="),
        (".b32 a", None, np.float64(2), ValueError, "has 4 bytes, and was given .* of 8"),
        (".b8 a[3]", None, 1, TypeError, "has 3 bytes"),
        (".b8 a[16]", "bytes[16]", 1, TypeError, "is a struct"),
    ],
    ids=lambda value: repr(value)[:24],
)
def test_bad_value_is_named(driver, pack, declared, signature, value, error, message):
    with pytest.raises(error, match=f"k: argument 0 .*{message}"):
        pack(declared, value, signature)
    assert not driver.launches()


@pytest.mark.parametrize(
    ("signature", "message"),
    [
        ("i32, fp32, *fp32", "lists 3 parameters, and the image has 4"),
        ("i64, fp32, *fp32, *fp32", "parameter 0 .*4 bytes"),
        ("i32, i32, *fp32, *fp32", "parameter 1 .*is float32"),
        ("i32, float, *fp32, *fp32", "parameter 1 has the type 'float'"),
    ],
)
def test_stated_signature_is_checked_against_the_image(module, signature, message):
    with pytest.raises(ValueError, match=f"saxpy: .*{message}"):
        module["saxpy"].bind(1, 1, signature=signature)


def test_wrong_count_reports_both(module):
    with pytest.raises(TypeError, match="saxpy: takes 4 arguments, and was given 1"):
        module["saxpy"][1, 1](3)


@pytest.mark.parametrize(
    ("name", "grid", "options", "message"),
    [
        ("saxpy", 1, {"block": 512}, "allows 1 to 256 threads"),
        ("saxpy", 1, {}, "give a block"),
        ("saxpy", 1, {"block": 0}, "block x is 0"),
        ("saxpy", (1, -1), {"block": 1}, "grid y is -1"),
        ("saxpy", (1, 1, 1, 1), {"block": 1}, "4 dimensions"),
        ("saxpy", 1, {"block": 1, "shared": -1}, "shared is -1"),
        ("nothing", 1, {"block": (2**16, 2**16)}, "allows 1 to 1024 threads"),
        ("fixed", 2, {"block": 128}, r"requires \(64, 2, 1\)"),
        ("fixed", 4, {"cluster": 4}, r"requires \(2, 1, 1\)"),
        ("fixed", 3, {}, "not a whole number of clusters"),
        ("any_cluster", 8, {"block": 1}, "has to be given a cluster"),
        ("any_cluster", 8, {"block": 1, "cluster": 8}, "allows 1 to 4 blocks"),
    ],
)
def test_bounds_are_enforced(driver, module, name, grid, options, message):
    with pytest.raises(ValueError, match=f"{name}: .*{message}"):
        module[name].bind(grid, **options)()
    assert not driver.launches()


def test_last_parameter_gets_no_padding(driver):
    kernlaunch.load(f"{HEADER}.entry k(.param .u64 p, .param .u16 n) {{ ret; }}")["k"][1, 1](
        None, 7
    )
    assert driver.launches()[-1]["params"] == ["00" * 8, "0700"]


def test_launch_options_reach_the_driver(driver, module):
    module["fixed"][4]()
    module["by_clusters"][3]()
    module["nothing"][0, 32]()
    module["nothing"].bind((4, 4), 32, cluster=(4, 4), shared=200_000, cooperative=True, pdl=True)()
    fixed, by_clusters, everything = driver.launches()
    assert (fixed["block"], fixed["attributes"]) == ([64, 2, 1], {"cluster": [2, 1, 1]})
    assert by_clusters["grid"] == [3, 1, 1]
    assert everything["attributes"] == {"programmatic": 1, "cooperative": 1, "cluster": [4, 4, 1]}
    assert everything["shared"] == 200_000


def test_driver_errors_are_typed_and_leave_everything_usable(driver, module):
    with pytest.raises(
        DriverError, match=r"^invalid argument \(1\): nothing: grid z is 70000"
    ) as caught:
        module["nothing"][(1, 1, 70000), 1]()
    assert caught.value.code == 1
    module["nothing"][1, 1]()
    assert len(driver.launches()) == 1


def test_cpp_kernels_are_found_by_their_cpp_names():
    names = ["_ZN2ns5scaleIfEEvPT_", "_ZN2ns5scaleIdEEvPT_", "_Z3runPi", "_Z3runPf", "_Z4soloPv"]
    module = kernlaunch.load(
        HEADER + "".join(f".entry {n}(.param .u64 a) {{ ret; }}" for n in names)
    )
    for asked, found in [("ns::scale<double>", 1), ("run(float *)", 3), ("solo", 4), (names[0], 0)]:
        assert module[asked].signature.name == names[found]
    assert module["solo"].signature.params[0].kind == "pointer"
    assert sorted(module) == sorted(names)
    assert "nope" not in module
    with pytest.raises(KeyError, match=r"any of 2 kernels: ns::scale<double>\(double\*\)"):
        module["ns::scale"]


def test_ir_cannot_be_loaded_and_a_wrong_target_names_the_device():
    with pytest.raises(ImageError, match="compile it to PTX"):
        kernlaunch.load("define ptx_kernel void @k() { ret void }")
    with pytest.raises(DriverError, match="loading the image on sm_90"):
        kernlaunch.load(HEADER.replace("80", "100"))


# Arrays and streams.


@pytest.mark.parametrize("legacy", [False, True])
def test_dlpack_producer_is_told_the_launch_stream(driver, module, legacy):
    array, stream = ByDlpack(zeros(8)[2:], legacy), Stream()
    references = array.tensor._use_count()
    module["saxpy"].bind(1, 1, stream=stream)(1, 1.0, array, None)
    module["saxpy"][1, 1](1, 1.0, array, None)
    assert array.streams == [stream.handle, 1]
    assert driver.launches()[0]["params"][2] == struct.pack("<Q", array.tensor.data_ptr()).hex()
    assert array.tensor._use_count() == references


def test_array_interface_stream_is_waited_for_on_the_device(driver, module):
    x, producer, consumer = zeros(8), Stream(), Stream()
    launch = module["saxpy"].bind(1, 1, stream=consumer)
    driver.all()
    launch(1, 1.0, ByInterface(x, producer.handle), ByInterface(x, consumer.handle))
    wait, launched = driver.all()
    assert wait == {"event": "wait", "stream": consumer.handle, "for_stream": producer.handle}
    assert launched["event"] == "launch"


def stream_on(device):
    with torch.cuda.device(device):
        return Stream()


def test_array_interface_stream_may_be_on_another_device(driver, module):
    x, producer = zeros(8), stream_on(1)
    module["saxpy"][1, 1](1, 1.0, ByInterface(x, producer.handle), None)
    assert [event["for_stream"] for event in driver.events("wait")] == [producer.handle]


def test_capture_does_not_wait_for_work_outside_it(driver, module):
    graph, x = torch.cuda.CUDAGraph(), zeros(8)
    with torch.cuda.graph(graph):
        module["saxpy"][1, 1](1, 1.0, ByInterface(x, 1), None)
    assert driver.launches()[-1]["captured"]
    graph.replay()


def test_arguments_and_limits_follow_the_streams_device(driver, module):
    launch = module["saxpy"].bind(1, 1, shared=100_000, stream=stream_on(1))
    launch(1, 1.0, torch.empty(8, device="cuda:1"), None)
    assert [launch["device"] for launch in driver.launches()] == [1]
    with pytest.raises(ValueError, match="argument 2 is on cuda:0"):
        launch(1, 1.0, Buffer(16), None)
    assert torch.cuda.current_device() == 0


def test_launch_kept_by_its_own_stream_is_collected(driver, settled):
    stream = Stream()
    stream.launch = kernlaunch.load(BY_HAND)["nothing"].bind(1, 1, stream=stream)
    del stream
    gc.collect()
    assert len(driver.events("unload")) == 1


def test_tensors_that_need_gradients_pinned_ones_and_ones_elsewhere(driver, module):
    launch = module["saxpy"][1, 1]
    launch(1, 1.0, zeros(8).requires_grad_(), torch.zeros(8).pin_memory())
    with pytest.raises(ValueError, match="argument 2 is on cuda:1"):
        launch(1, 1.0, torch.empty(1, device="cuda:1"), None)


def test_stream_forms(driver, module):
    stream = torch.cuda.Stream()
    like_cupy = type("Stream", (), {"ptr": stream.cuda_stream, "synchronize": None})()
    by_attribute = type("Stream", (), {"__cuda_stream__": (0, stream.cuda_stream)})()
    for form in (stream, stream.cuda_stream, like_cupy, by_attribute):
        module["nothing"].bind(1, 1, stream=form)()
    assert [launch["stream"] for launch in driver.launches()] == [stream.cuda_stream] * 4
    with pytest.raises(TypeError, match="a stream is a handle"):
        module["nothing"].bind(1, 1, stream="default")


def test_default_is_torchs_current_device_and_stream_at_each_launch(driver, module):
    launch = module["nothing"].bind(1, 1, shared=100_000)
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        launch()
    with torch.cuda.device(1):
        launch()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(launch).result()
    places = [(event["device"], event["stream"]) for event in driver.launches()]
    assert places == [(0, stream.cuda_stream), (1, 0), (0, 0)]


# Buffers and tensor maps.


def test_buffer_copies_to_and_from_the_host():
    host = np.arange(12, dtype=np.int16).reshape(3, 4)
    buffer = Buffer(host.T)
    assert (buffer.shape, buffer.dtype, buffer.nbytes) == ((4, 3), "int16", 24)
    buffer.write(np.int16([-1]), 2, stream=Stream())
    assert buffer.read_into(np.empty(3, np.int16)).tolist() == [0, -1, 8]
    assert Buffer(b"abc").read() == b"abc"
    assert Buffer(0).read() == b""
    assert Buffer(np.int64(3), np.float32).nbytes == 12
    with pytest.raises(ValueError, match="4 bytes at offset 22 do not fit a buffer of 24"):
        buffer.write(b"1234", 22)
    with pytest.raises(TypeError, match="are not float32"):
        Buffer(np.zeros(2), "float32")
    with pytest.raises(DriverError, match="out of memory"):
        Buffer(2**50)


@pytest.mark.parametrize(
    "convert", [torch.from_dlpack, lambda b: torch.as_tensor(b, device="cuda")]
)
def test_buffer_is_shared_with_other_libraries_and_outlives_its_owner(driver, settled, convert):
    buffer = Buffer(np.arange(6, dtype=np.float32).reshape(2, 3))
    tensor, address = convert(buffer), buffer.data_ptr()
    del buffer
    kernlaunch.synchronize()
    assert tensor.data_ptr() == address
    assert tensor.cpu().tolist() == [[0, 1, 2], [3, 4, 5]]
    assert not driver.events("free")
    del tensor
    kernlaunch.synchronize()
    assert [event["address"] for event in driver.events("free")] == [address]


def test_what_a_queued_launch_needs_is_released_only_after_a_wait(driver, settled):
    kernlaunch.load(BY_HAND)["saxpy"][1, 1](1, 1.0, Buffer(16), None)
    assert [event["event"] for event in driver.all()] == ["load", "launch"]
    kernlaunch.synchronize()
    events = [event["event"] for event in driver.all()]
    assert events[0] == "synchronize"
    assert sorted(events[-2:]) == ["free", "unload"]


def test_what_was_never_used_is_released_at_once(driver, settled):
    kernlaunch.load(BY_HAND)["saxpy"]
    Buffer(16)
    assert [event["event"] for event in driver.all()] == ["load", "unload", "free"]


def test_dropped_things_do_not_pile_up(driver, settled):
    for _ in range(500):
        kernlaunch.load(BY_HAND)["saxpy"][1, 1](1, 1.0, Buffer(16), None)
    events = [event["event"] for event in driver.all()]
    assert events.count("unload") + events.count("free") > 1000 - 66


def test_graph_keeps_its_module_and_buffers(driver, settled):
    graph, buffer, described = torch.cuda.CUDAGraph(), Buffer(16), Buffer((8, 16), "float32")
    tensor_map = TensorMap(described, (8, 16))
    with torch.cuda.graph(graph):
        module = kernlaunch.load(BY_HAND)
        module["saxpy"][1, 1](1, 1.0, buffer, None)
        module["takes_map"][1, 1](tensor_map)
        addresses = {buffer.data_ptr(), described.data_ptr()}
        del module, buffer, described, tensor_map
    kernlaunch.synchronize()
    graph.replay()
    assert not addresses & {event.get("address") for event in driver.all()}
    del graph
    kernlaunch.synchronize()
    assert addresses <= {event.get("address") for event in driver.all()}


def test_tensor_map_is_what_triton_encodes(pack):
    x = zeros(512, 256, dtype=torch.bfloat16)
    utils = triton.runtime.driver.active.utils
    fill = getattr(utils, "fill_tma_descriptor_tiled", None) or utils.fill_tma_descriptor
    theirs = fill(x.data_ptr(), 3, 2, 9, [8, 64], [512, 256], [256, 1], 1)
    ours = TensorMap(x, (8, 64), swizzle=128, nan_fill=True)
    assert pack(".align 64 .b8 a[128]", ours) == pack(".align 64 .b8 a[128]", theirs) == bytes(ours)
    with pytest.raises(DriverError, match="block dimension 0 is 300"):
        TensorMap(x, (300, 64))
    with pytest.raises(ValueError, match="last must be 1"):
        TensorMap(x.T, (8, 64))


@pytest.mark.parametrize("options", [{}, {"num_ctas": 2, "launch_pdl": True}])
def test_triton_cubin_launches_as_triton_launches_it(driver, options):
    x = zeros(64)
    compiled = add[(3, 2)](x, x, x, 64, BLOCK=4096, **options)
    path = compiled.metadata_group["add.cubin"]
    kernel = kernlaunch.load_triton(path, signature="*fp32, *fp32, *fp32, i32, constexpr")
    kernel[3, 2](x, x, x, 64)
    tritons, ours = driver.launches()
    assert ours == tritons
    with pytest.raises(TypeError, match="takes 4 arguments, and was given 6"):
        kernel[1](x, x, x, 64, None, None)


def test_triton_cubin_gets_scratch_of_its_own(driver):
    triton.set_allocator(allocate)
    x = zeros(64, 32)
    compiled = copy_by_device_descriptor[(4,)](x, x, 16)
    kernlaunch.load_triton(compiled.kernel, compiled.metadata)[4](x, x)
    tritons, ours = (launch["params"] for launch in driver.launches())
    assert (ours[:2], ours[3]) == (tritons[:2], tritons[3])
    assert int(ours[2], 16)
