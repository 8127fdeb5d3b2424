"""What we assume of Triton's backend, of torch and of CPython is checked."""

import sys
from types import SimpleNamespace

import pytest
import torch
import triton
from triton.backends.compiler import BaseBackend
from triton.compiler import ASTSource

from fixtures import counts, natively, subject, warm
from kernlaunch import _native, dryrun
from marks import needs_low_addresses

pytestmark = pytest.mark.in_process

jit = sys.modules["triton.runtime.jit"]


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("where", ["class", "object"])
def test_backends_own_rule_for_tensors_is_followed(kernel, x, monkeypatch, when, where):
    if when == "after":
        warm(lambda: kernel[(1,)](x, 32))
    backend = kernel.device_caches[0][3]

    def by_64(tensor, **keywords):
        return "D" if tensor.data_ptr() % 64 == 0 else ""

    owner, rule = (type(backend), staticmethod(by_64)) if where == "class" else (backend, by_64)
    monkeypatch.setattr(owner, "supports_native_tensor_specialization", False)
    monkeypatch.setattr(owner, "get_tensor_specialization", rule)
    for _ in range(3):
        aligned = kernel[(1,)](x, 32)
    assert kernel[(1,)](x[4:], 32) is kernel[(1,)](x[1:], 32) is not aligned


def by_32(backend, value, *flags):
    kind, key = jit.native_specialize_impl(backend, value, *flags)
    return kind, "" if key == "D" and isinstance(value, int) and value % 32 else key


def test_binder_with_another_specialiser_is_left_to_triton(kernel, x):
    binder = kernel.device_caches[0][4]
    binder.__globals__["specialize_impl"] = lambda backend, value, *flags: (
        ("i32", "")
        if isinstance(value, int) and value == 48
        else jit.native_specialize_impl(backend, value, *flags)
    )
    for _ in range(3):
        aligned = kernel[(1,)](x, 32)
    assert kernel[(1,)](x, 48) is not aligned


def test_specialiser_is_tried_on_each_rule_that_the_key_copies():
    from kernlaunch._triton.assumptions import specialiser_fault

    assert specialiser_fault(jit.native_specialize_impl, BaseBackend) is None
    assert "specialises 48 as ('i32', '')" in specialiser_fault(by_32, BaseBackend)


@pytest.mark.parametrize("field", ["global_scratch_size", "profile_scratch_size", "launch_pdl"])
def test_missing_metadata_field_is_an_error(kernel, x, field):
    compiled = kernel.warmup(x, 32, grid=(1,))
    fields = compiled.metadata._asdict()
    del fields[field]
    with pytest.raises(AttributeError, match=f"subject: the kernel's metadata has no {field}"):
        triton.runtime.driver.active.launcher_cls(compiled.src, SimpleNamespace(**fields))


@pytest.mark.parametrize(
    ("edit", "args"),
    [({"n": "i64"}, (7, 8)), ({"n": "constexpr"}, (7, 8)), ({"n": ("i32", "i32")}, ((7, 7), 8))],
)
def test_signature_that_disagrees_with_the_cubin_launches_nothing(driver, x, edit, args):
    signature = {"x": "*fp32", "n": "i32", "C": "constexpr"}
    compiled = triton.compile(ASTSource(triton.jit(subject), signature, {"C": 8}))
    compiled.src.signature.update(edit)
    for _ in range(2):
        with pytest.raises(RuntimeError, match=r"subject: .* code takes \[8, 4, 8, 8\]"):
            compiled[(1, 1, 1)](x, *args)
    assert not driver.all()


@needs_low_addresses
def test_views_at_low_addresses_are_read_without_asking_the_driver(driver, kernel):
    with dryrun.low_addresses(), torch.cuda.use_mem_pool(torch.cuda.MemPool()):
        view = torch.empty(64, device="cuda")[16:]
    assert view.data_ptr() < 2**44
    warm(lambda: kernel[(1,)](view, 32))
    dryrun.fail("cuPointerGetAttribute", 999)
    try:
        natively(lambda: kernel[(1,)](view, 32))
    finally:
        assert dryrun.cancel_failure("cuPointerGetAttribute")
    assert driver.values() == [view.data_ptr(), 32]


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float16, torch.float64])
def test_view_of_freed_storage_is_refused(driver, kernel, dtype):
    view = torch.empty(64, dtype=dtype, device="cuda")[16:]
    warm(lambda: kernel[(1,)](view, 32))
    view.untyped_storage().resize_(0)
    before = counts()["launches"]
    with pytest.raises(ValueError, match="pageable or freed"):
        kernel[(1,)](view, 32)
    assert counts()["launches"] == before


@pytest.mark.parametrize("kind", ["sparse", "vmap"])
def test_tensor_without_storage_raises_and_prints_nothing(kernel, x, capfd, kind):
    launch = kernel[(1,)]
    warm(lambda: launch(x, 32))
    sparse = torch.empty(4, 4, layout=torch.sparse_coo, device="cuda")
    with pytest.raises(RuntimeError, match="storage"):
        launch(sparse, 32) if kind == "sparse" else torch.vmap(lambda t: launch(t, 32))(x)
    assert not capfd.readouterr().err


def test_each_usual_kind_of_tensor_is_read_natively(x):
    with torch.inference_mode():
        inference = torch.empty(4, device="cuda")
    tensors = [x, x[1:], inference, torch.nn.Parameter(x), x.clone().requires_grad_()[:2]]
    assert all(map(_native.reads_natively, tensors))


def test_layout_probe_can_tell_a_change_from_none():
    for watched in ({}, [], SimpleNamespace()):
        assert not _native.notices_change(watched, lambda: None)
