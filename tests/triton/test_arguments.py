"""Values and pointers: what is packed, and what is refused before anything is launched."""

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from torch._subclasses import FakeTensorMode

from kernlaunch import _native
from kernlaunch._triton import stock
from scenarios.arguments import Pair, Subclass, store_floats, store_integers, use_tuples
from scenarios.descriptors import copy_tile, describe
from scenarios.kernels import add, store, zeros

pytestmark = pytest.mark.in_process

INTEGERS = dict(zip("abcdefghi", [True, *[2] * 8], strict=True))


@pytest.mark.parametrize(
    ("name", "value", "packed"),
    [
        ("b", -3, 0xFD),
        ("b", -128, 0x80),
        ("f", -1, 0xFF),
        ("h", -1, 0xFFFFFFFF),
        ("h", -(2**31), 2**31),
        ("i", -1, 2**64 - 1),
        ("i", 2**64 - 1, 2**64 - 1),
    ],
)
def test_integer_that_fits_the_width_is_packed(driver, name, value, packed):
    for _ in range(2):
        store_integers[(1,)](zeros(9), **{**INTEGERS, name: value})
        assert driver.values()[1 + "abcdefghi".index(name)] == packed


@pytest.mark.parametrize(
    ("name", "kind", "value"),
    [
        ("b", "int8", 200),
        ("b", "int8", -129),
        ("c", "int16", 2**15),
        ("d", "int32", 2**31),
        ("e", "int64", 2**63),
        ("f", "uint8", 300),
        ("f", "uint8", -129),
        ("g", "uint16", 2**16),
        ("h", "uint32", 2**32),
    ],
)
def test_integer_out_of_range_is_named(driver, name, kind, value):
    message = f"store_integers: argument '{name}' is {kind}, which cannot hold {value}"
    for _ in range(2):
        with pytest.raises(OverflowError, match=message):
            store_integers[(1,)](zeros(9), **{**INTEGERS, name: value})
    assert not driver.launches()


def test_large_numpy_integer_is_exact(driver):
    out = zeros(1, dtype=torch.int64)
    store[(1,)](out, 2**40 + 1)[1, 1, 1](out, np.int64(2**62 + 1))
    assert driver.values()[1] == 2**62 + 1


def test_float16_overflow_raises_before_the_launch(driver):
    with pytest.raises(OverflowError, match="'a' is float16, which cannot hold 100000"):
        store_floats[(1,)](zeros(4), 1e5, 0.0, 0.0, 0.0)
    assert not driver.launches()


def test_numpy_half_is_a_float(driver):
    store_floats[(1,)](zeros(4), np.float16(42), 0.0, 0.0, 0.0)
    assert driver.values()[1] == 0x5140


@pytest.fixture
def compiled_add(driver):
    x = zeros(64)
    compiled = add[(1,)](x, x, x, 64, BLOCK=64)
    driver.launches()
    return compiled[1, 1, 1]


class Broken:
    def data_ptr(self):
        raise KeyError("lost")


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: torch.zeros(4), ValueError, r"pageable .*\(cpu tensor\?\)"),
        (lambda: torch.zeros(4, device="cuda:1"), ValueError, "is on cuda:1, .* cuda:0"),
        (lambda: "text", TypeError, "not a value of type str"),
        (lambda: -16, OverflowError, "cannot hold -16"),
        (lambda: 2**64, OverflowError, "cannot hold"),
        (Broken, TypeError, "raised KeyError"),
        (lambda: type("Odd", (), {"data_ptr": lambda _: 1.5})(), TypeError, "returned 1.5"),
    ],
)
def test_bad_pointer_is_named(driver, compiled_add, make, error, message):
    with pytest.raises(error, match=f"add: argument 'y' .*{message}"):
        compiled_add(None, make(), None, 0, 64)
    assert not driver.launches()


def test_error_from_data_ptr_is_kept_as_the_cause(compiled_add):
    with pytest.raises(TypeError) as caught:
        compiled_add(Broken(), None, None, 0, 64)
    assert isinstance(caught.value.__cause__, KeyError)


def test_view_of_freed_storage_is_refused(driver):
    view = zeros(64)[16:]
    for _ in range(2):
        store[(1,)](view, 2.0)
    view.untyped_storage().resize_(0)
    driver.launches()
    with pytest.raises(ValueError, match="argument 'out'"):
        store[(1,)](view, 2.0)
    assert not driver.launches()


class Intercepting(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        result = super().__torch_function__(function, types, args, kwargs)
        return result + 16 if function is torch.Tensor.data_ptr else result


def test_subclass_that_intercepts_data_ptr_is_asked(driver):
    x = zeros(64)
    for _ in range(2):
        store[(1,)](x.as_subclass(Intercepting), 2.0)
        assert driver.values()[0] == x.data_ptr() + 16


def test_empty_tensor_is_null_and_a_fake_ones_error_gets_through(driver):
    for _ in range(2):
        store[(1,)](torch.empty(0, device="cuda"), 2.0)
        assert driver.values()[0] == 0
    with FakeTensorMode(allow_non_fake_inputs=True):
        fake = torch.empty(4, device="cuda")
    torch._C._set_throw_on_mutable_data_ptr(fake)
    with pytest.raises(RuntimeError, match="Cannot access data pointer"):
        store[(1,)](fake, 2.0)
    assert not driver.launches()


def test_plain_tensors_are_read_natively_and_others_are_not():
    x = zeros(4)
    assert _native.reads_natively(x)
    assert _native.reads_natively(torch.nn.Parameter(x))
    assert _native.reads_natively(x.as_subclass(Subclass))
    assert not _native.reads_natively(x.as_subclass(Intercepting))
    assert not _native.reads_natively(x.cpu())


@pytest.mark.parametrize("where", ["subclass", "instance", "class"])
def test_overridden_data_ptr_is_honoured(driver, monkeypatch, where):
    x, address = zeros(64), (other := zeros(64)).data_ptr()
    for _ in range(2):
        store[(1,)](x, 2.0)
    if where == "subclass":
        x = x.as_subclass(type("Moved", (torch.Tensor,), {"data_ptr": lambda _: address}))
    elif where == "instance":
        x.data_ptr = other.data_ptr
    else:
        monkeypatch.setattr(torch.Tensor, "data_ptr", lambda _: address)
    store[(1,)](x, 2.0)
    assert driver.values()[0] == address


def test_copy_on_write_tensor_gets_the_address_that_data_ptr_gives(driver):
    original = zeros(64)
    store[(1,)](original, 2.0)
    clone = torch._lazy_clone(original)
    store[(1,)](clone, 2.0)
    assert driver.values()[0] == clone.data_ptr() != original.data_ptr()


@pytest.mark.parametrize("count", [0, 3] if stock.RELEASE.generic_launch else [0, 3, 4, 6])
def test_wrong_count_reports_both_counts(driver, compiled_add, count):
    with pytest.raises(TypeError, match=f"add: takes 5 arguments.* given {count}"):
        compiled_add(*[0] * count)
    assert not driver.launches()


@pytest.mark.parametrize(
    ("inner", "message"),
    [
        ((5, (), 0), "item 1 item 1 is a tuple of 2, and was given 0 items"),
        ((5, 7, 0), "item 1 item 1 is a tuple of 2, and was given 7"),
        ((5, (2**40, None), 0), "item 1 item 1 item 0 is int32"),
    ],
)
def test_bad_tuple_member_is_named_by_its_path(driver, inner, message):
    x = zeros(1)
    rest = (Pair(2.0, x), (), (8, 9))
    compiled = use_tuples.warmup(x, (3, (5, (7, None), x), ()), *rest, grid=(1,))
    with pytest.raises((TypeError, OverflowError), match=f"argument 'nested' {message}"):
        compiled[1, 1, 1](x, (3, inner, ()), *rest)
    assert not driver.launches()


@pytest.mark.parametrize(
    ("field", "value", "error", "message"),
    [
        ("shape", [0, 64], RuntimeError, "dimension 0 is 0"),
        ("shape", [-1, 64], RuntimeError, "dimension 0 is -1"),
        ("shape", [2**31, 64], OverflowError, "as int32"),
        ("shape", [2] * 9, RuntimeError, "9 values in its shape"),
        ("shape", [32.0, 64], TypeError, "in its shape"),
        ("strides", [65, 1], RuntimeError, "stride 0 is 260 bytes"),
        ("strides", [2**62, 1], RuntimeError, "stride 0"),
        ("strides", [64, 2], AssertionError, "last stride of 2"),
        ("base", lambda: zeros(4096)[1:], RuntimeError, "aligned to 16"),
        ("base", lambda: torch.zeros(4096), ValueError, "cpu tensor"),
    ],
)
def test_bad_descriptor_names_the_broken_rule(driver, field, value, error, message):
    source, target = (describe(zeros(32, 64), [32, 64]) for _ in range(2))
    for _ in range(2):
        copy_tile[(1,)](source, target, 32)
    driver.launches()
    setattr(target, field, value() if callable(value) else value)
    with pytest.raises(error, match=f"copy_tile: argument 'target' .*{message}"):
        copy_tile[(1,)](source, target, 32)
    assert not driver.launches()


@triton.jit
def takes_many(values):
    pass


def test_arguments_up_to_the_drivers_limit(driver):
    values = tuple(range(2**33 + 1, 2**33 + 2 * 4093, 2))  # With scratch, 32,760 bytes.
    for _ in range(2):
        takes_many[(1,)](values)
        assert driver.values() == list(values)


@triton.jit
def takes_pointer(address: tl.pointer_type(tl.float32)):
    pass


def test_annotated_pointer_takes_an_address_or_none(driver):
    x = zeros(4)
    for value, packed in [(x, x.data_ptr()), (4096, 4096), (None, 0)] * 2:
        takes_pointer[(1,)](value)
        assert driver.values() == [packed]
