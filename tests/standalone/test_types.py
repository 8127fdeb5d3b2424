"""The standalone API gives no value another meaning: scalars, arrays, buffers and tensor maps."""

import ctypes
import json
import shutil
import struct
from array import array
from pathlib import Path

import numpy as np
import pytest
import torch
from triton.tools.tensor_descriptor import TensorDescriptor

import kernlaunch
from kernlaunch import Buffer, TensorMap
from scenarios.kernels import add, copy_tile, store, zeros
from standalone_helpers import HEADER, ByDlpack, ByInterface

pytestmark = pytest.mark.in_process


def address_of(tensor):
    return struct.pack("<Q", tensor.data_ptr())


# Scalars.


@pytest.mark.parametrize("declared", [".b8 a", ".align 2 .b8 a[2]", ".b32 a", ".b64 a"])
@pytest.mark.parametrize("value", [2, -1, True, 2**40])
def test_int_for_an_unknown_kind_is_refused_with_the_remedy(pack, declared, value):
    with pytest.raises(TypeError, match=r"numpy\.int32\(x\).*signature="):
        pack(declared, value)


def test_zero_and_sized_ints_need_no_kind(pack):
    assert pack(".b32 a", 0) == bytes(4)
    assert pack(".align 16 .b8 a[16]", 0) == bytes(16)
    assert pack(".b32 a", np.int32(2)) == pack(".b32 a", 2, "i32") == struct.pack("<i", 2)
    assert pack(".b32 a", 2, "fp32") == struct.pack("<f", 2)
    assert pack(".b32 a", -1, "x32") == pack(".b32 a", 2**32 - 1, "x32") == b"\xff" * 4


@pytest.mark.parametrize("declared", [".u64 a", ".b64 a"])
@pytest.mark.parametrize(
    "host", [array("f", [1, 2]), bytearray(8), memoryview(bytes(8)), (ctypes.c_float * 2)()]
)
def test_host_array_is_not_taken_for_an_address(pack, declared, host):
    with pytest.raises(ValueError, match="pageable"):
        pack(declared, host)
    assert pack(".b64 a", host, "bytes[8]") == pack(declared, bytes(host)) == bytes(host)


@pytest.mark.parametrize("value", [np.array(2, ">f4"), np.zeros(1, [("O", "<i2"), ("b", ">i2")])])
def test_big_endian_value_is_refused(pack, value):
    with pytest.raises(TypeError, match="big-endian"):
        pack(".b32 a", value)


def test_half_is_taken_for_u16_as_numba_declares_it(pack):
    half = struct.pack("<e", 2)
    assert pack(".u16 a", np.float16(2)) == pack(".u16 a", 2, "fp16") == half
    assert pack(".u16 a", 2, name="_ZN8__main__1kEDh") == half
    with pytest.raises(TypeError, match="is int16"):
        pack(".u16 a", np.float16(2), "i16")


def test_int_is_refused_where_a_numba_kernel_may_mean_a_half():
    name = "_ZN8__main__1kB2v1B12cw51cXTLS_3dE5ArrayIfLi1E1C7mutable7alignedEDh"
    params = ".param .u64 data, .param .u64 size, .param .u16 a"
    kernel = kernlaunch.load(f"{HEADER}.entry {name}({params}) {{ ret; }}")[name]
    with pytest.raises(TypeError, match=r"argument 2 .*could mean several things"):
        kernel[1, 1](None, 0, 2)


def test_ml_dtypes_scalars_and_arrays(pack):
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    for declared, signature in [(".b16 a", "bf16"), (".b16 a", None), (".u16 a", None)]:
        assert pack(declared, bfloat16(2), signature) == b"\x00\x40"
    assert pack(".f32 a", bfloat16(2)) == struct.pack("<f", 2)
    host = np.arange(6).astype(bfloat16).reshape(2, 3)
    assert pack(".b8 a[12]", host) == host.tobytes()
    buffer = Buffer(host.T)
    assert (buffer.shape, buffer.dtype) == ((3, 2), "bfloat16")
    buffer.write(bfloat16(9), 2)
    assert buffer.read_into(np.empty(3, bfloat16)).tolist() == [0, 9, 1]


def test_handles_of_cuda_bindings_and_ctypes(driver, pack, module):
    bindings = pytest.importorskip("cuda.bindings.driver")
    x, stream = zeros(4), kernlaunch.Stream()
    for declared in (".u64 a", ".b64 a", ".u64 .ptr a"):
        assert pack(declared, bindings.CUdeviceptr(x.data_ptr())) == address_of(x)
        pointer = ctypes.cast(x.data_ptr(), ctypes.POINTER(ctypes.c_float))
        assert pack(declared, pointer) == address_of(x)
    tensor_map = bindings.CUtensorMap()
    ctypes.memmove(tensor_map.getPtr(), bytes(range(128)), 128)
    assert pack(".align 64 .b8 a[128]", tensor_map) == bytes(range(128))
    for form in (bindings.CUstream, ctypes.c_void_p, np.uint64):
        module["nothing"].bind(1, 1, stream=form(stream.handle))()
        assert driver.launches()[-1]["stream"] == stream.handle


def test_i1_is_a_bool(pack):
    with pytest.raises(OverflowError, match="is bool"):
        pack(".u8 a", 2, "i1")


def test_second_signature_keeps_what_it_does_not_name(driver, module):
    kernel = module["untyped"].with_signature("fp32, _, _, _, _")
    kernel.bind(1, 1, signature="_, fp64, _, _, _")(2, 3, 0, 0, bytes(32))
    assert "".join(driver.launches()[-1]["params"][:2]) == struct.pack("<fd", 2, 3).hex()


# Arrays.


def as_buffer(tensor):
    return Buffer(tuple(tensor.shape), tensor.dtype)


@pytest.mark.parametrize(
    "wrap", [lambda x: x, torch.nn.Parameter, ByDlpack, ByInterface, as_buffer]
)
@pytest.mark.parametrize(("signature", "name"), [("*fp32", "k"), (None, "_Z1kPKf")])
def test_element_type_is_checked(pack, wrap, signature, name):
    for _ in range(2):  # A dtype's first tensor and its later ones take different routes.
        assert any(pack(".u64 a", wrap(zeros(4)), signature, name))
        with pytest.raises(TypeError, match=r"argument 0 points to float32, .*(float16|<f2).*void"):
            pack(".u64 a", wrap(zeros(4, dtype=torch.float16)), signature, name)


def test_void_and_bytes_take_any_array_and_untyped_buffers_fit_any_pointer(pack):
    x, indices = zeros(4, dtype=torch.float16), zeros(4, dtype=torch.int32)
    for signature in ("*void", "*i8", "*u8", "*kfp16"):
        assert pack(".u64 a", x, signature, "_Z1kPf") == address_of(x)
    assert pack(".u64 a", indices, name="_Z1kPj") == address_of(indices)
    for untyped in (Buffer(16), Buffer(bytes(16))):
        assert pack(".u64 a", untyped, "*fp32") == address_of(untyped)
    image = zeros(16, dtype=torch.uint8)
    assert pack(".u64 a", ByDlpack(image), "*fp32") == address_of(image)  # It has no dtype.
    with pytest.raises(TypeError, match="an array of uint8"):
        pack(".u64 a", image, "*fp32")
    with pytest.raises(TypeError, match="points to uint32"):
        pack(".u64 a", indices, "*u32")
    with pytest.raises(ValueError, match="points to no type of Triton's"):
        pack(".u64 a", x, "*half")


def freed():
    tensor = zeros(4)
    tensor.untyped_storage().resize_(0)
    return tensor


@pytest.mark.parametrize("signature", [None, "*void"])
@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: zeros(4)._neg_view(), "resolve_neg"),
        (lambda: zeros(4, dtype=torch.complex64).conj(), "resolve_conj"),
        (lambda: torch.empty(4, device="meta"), "meta tensor"),
        (freed, "elements and no memory"),
    ],
)
def test_tensor_whose_memory_is_not_its_values_is_refused(pack, signature, make, message):
    for dtype in (torch.float32, torch.complex64):
        pack(".u64 a", zeros(4, dtype=dtype))
    with pytest.raises(ValueError, match=message):
        pack(".u64 a", make(), signature)
    assert pack(".u64 a", zeros(0), signature) == bytes(8)


# Buffers.


def test_buffer_keeps_values_or_refuses():
    five = Buffer(np.array(5, np.int32))
    assert (five.shape, five.dtype, five.read()) == ((), "int32", struct.pack("<i", 5))
    assert Buffer(struct.pack("<2f", 1, 2), "float32").shape == (2,)
    assert Buffer(np.zeros(3, "f4,i4")).nbytes == 24
    assert Buffer((ctypes.c_void_p * 2)(16, 32)).read() == struct.pack("<2Q", 16, 32)
    for host in (np.full(16, 200, np.uint8), array("B", bytes(16))):
        with pytest.raises(TypeError, match="uint8 values are not float32"):
            Buffer(host, "float32")
    for host in (np.ones(4, ">f4"), np.array([None]), np.ones(2, np.longdouble)):
        with pytest.raises(TypeError, match="format"):
            Buffer(host)


def test_copies_keep_values_or_refuse():
    buffer = Buffer(np.ones(4, np.float32))
    with pytest.raises(TypeError, match="float64 values are not float32"):
        buffer.write(np.ones(2))
    with pytest.raises(TypeError, match="int32 values are not float32"):
        buffer.read_into(np.empty(4, np.int32))
    buffer.write(memoryview(np.int32([0x40000000])).cast("B"))
    assert buffer.read_into(array("f", [0, 0])).tolist() == [2, 1]


# Tensor maps.


def spelt_out(base, shape, strides, dtype="float32"):
    return TensorMap(base.data_ptr(), (8, 16), shape=shape, strides=strides, dtype=dtype)


def test_tensor_map_override_keeps_the_rest():
    whole = zeros(64, 128)
    half = whole[:, :64]
    assert TensorMap(half, (8, 16), shape=half.shape) == spelt_out(half, (64, 64), (128, 1))
    assert TensorMap(whole, (8, 16), shape=(32, 64)) == spelt_out(whole, (32, 64), (128, 1))
    assert TensorMap(whole, (8, 16), shape=(128, 64)) == spelt_out(whole, (128, 64), (64, 1))
    as_bytes = spelt_out(half, (64, 256), (512, 1), "uint8")
    assert TensorMap(half, (8, 16), dtype="uint8") == as_bytes
    raw = Buffer(4096)
    assert TensorMap(raw, (8, 16), shape=(32, 32), dtype="float32") == spelt_out(
        raw, (32, 32), (32, 1)
    )
    for base in (half, raw):
        with pytest.raises(ValueError, match="does not fit"):
            TensorMap(base, (8, 16), shape=(32, 128), dtype="float32")


# Triton's cubins.


def test_triton_cubin_takes_its_types_from_the_ir_beside_it(driver):
    x = zeros(64)
    path = store[(1,)](x, 2.0).metadata_group["store.cubin"]
    kernlaunch.load_triton(path)[1](x, 2)
    tritons, ours = driver.launches()
    assert ours == tritons
    with pytest.raises(TypeError, match="points to float32"):
        kernlaunch.load_triton(path)[1](zeros(64, dtype=torch.float16), 2)
    with pytest.raises(ValueError, match=r"parameter 1 is i32, and fp32 in .*store\.ttgir"):
        kernlaunch.load_triton(path, signature="*fp32, i32")


@pytest.mark.parametrize("signature", [None, "*fp32, *void, _, u32"])
def test_triton_cubin_is_held_to_the_alignment_it_assumed(driver, signature):
    x = zeros(64)
    path = add[(1,)](x, x, x, 64, BLOCK=4096).metadata_group["add.cubin"]
    launch = kernlaunch.load_triton(path, signature=signature)[1]
    launch(x, x[4:], x, 32)
    driver.all()
    with pytest.raises(ValueError, match="add: argument 1 is not aligned to 16"):
        launch(x, x[1:], x, 32)
    with pytest.raises(ValueError, match="add: argument 3 is not a multiple of 16"):
        launch(x, x, x, 33)
    assert not driver.launches()


def test_triton_cubin_with_descriptors(driver):
    descriptor = TensorDescriptor.from_tensor(zeros(64, 64), [32, 64])
    path = copy_tile[(2,)](descriptor, descriptor, 32).metadata_group["copy_tile.cubin"]
    [tritons] = driver.launches()
    kernlaunch.load_triton(path)[2](*[bytes.fromhex(tritons["params"][0]), 64, 64, 64, 1] * 2)
    assert driver.launches() == [tritons]


@pytest.fixture
def lone_cubin(tmp_path):
    files = store[(1,)](zeros(4), 2.0).metadata_group
    shutil.copy(files["store.json"], tmp_path)
    return Path(shutil.copy(files["store.cubin"], tmp_path))


def test_triton_cubin_with_no_ir_guesses_nothing(lone_cubin):
    with pytest.raises(TypeError, match=r"argument 1 .*signature="):
        kernlaunch.load_triton(lone_cubin)[1](zeros(4), 2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:40], "this is not JSON"),
        (lambda text: "[]", "is a list"),
        (lambda text: json.dumps({**json.loads(text), "num_warps": "4"}), "num_warps is '4'"),
    ],
)
def test_bad_metadata_is_named(lone_cubin, change, message):
    beside = lone_cubin.with_suffix(".json")
    beside.write_text(change(beside.read_text()))
    with pytest.raises(ValueError, match=rf"store\.json: .*{message}"):
        kernlaunch.load_triton(lone_cubin)
