"""Unusual things that programs do to Triton, and that work in stock."""

import copy
import functools
import inspect
import sys
import weakref
from unittest import mock

import pytest
import triton
from triton.compiler import ASTSource, CompiledKernel
from triton.runtime import Autotuner, Heuristics, JITFunction, KernelInterface

from fixtures import constant, counts, holds_constant, natively, subject, tuned, warm
from kernlaunch._triton import stock

pytestmark = pytest.mark.in_process

jit = sys.modules["triton.runtime.jit"]
takes_any_count = pytest.mark.skipif(
    not stock.RELEASE.generic_launch, reason="this Triton wants every argument"
)


@takes_any_count
@pytest.mark.parametrize("rest", [(), (8,), (8, "surplus")])
def test_compiled_kernel_needs_only_its_run_time_arguments(driver, kernel, x, rest):
    compiled = kernel[(1,)](x, 7)
    compiled[(1, 1, 1)](x, 9, *rest)
    assert driver.values() == [x.data_ptr(), 9]

    head = (1, 1, 1, 0, compiled.function, False, False, compiled.packed_metadata, *[None] * 5)
    launcher = compiled.run
    launcher.launch(*head, launcher.arg_annotations, launcher.kernel_signature, (x, 11, *rest))
    assert driver.values() == [x.data_ptr(), 11]


def test_missing_run_time_argument_is_named(driver, kernel, x):
    compiled = kernel.warmup(x, 7, grid=(1,))
    with pytest.raises(TypeError, match=r"takes 3 arguments.* given 1: argument 'n' is missing"):
        compiled[(1, 1, 1)](x)
    assert not driver.launches()


@takes_any_count
def test_tuple_may_lack_its_trailing_constexprs(driver):
    compiled = triton.jit(holds_constant)[(1,)]((5, None), 0)
    compiled[(1, 1, 1)]((6,))
    assert driver.values() == [6]
    with pytest.raises(TypeError, match="is a tuple of 2, and was given 0"):
        compiled[(1, 1, 1)](())


@takes_any_count
def test_grid_function_may_add_to_its_dict(driver, kernel, x):
    warm(lambda: kernel[lambda meta: meta.setdefault("blocks", (3,))](x, 7))
    assert driver.launches()[-1]["grid"] == [3, 1, 1]


def test_tuner_with_one_config_never_reads_its_keys(kernel, x):
    tuner = triton.autotune([triton.Config({"C": 16})], key=[])(kernel)
    tuner.keys = None
    assert constant(warm(lambda: tuner[(1,)](x, 7))) == 16


def test_getitem_takes_its_grid_by_keyword(driver, kernel, x):
    compiled = kernel.__getitem__(grid=(2,))(x, 7)
    compiled.__getitem__(grid=(3, 1, 1))(x, 7, 8)
    assert [launch["grid"][0] for launch in driver.launches()] == [2, 3]


@pytest.mark.parametrize("keywords", [{"grid": (1,)}, {"warmup": False}, {}])
def test_run_without_its_keywords_raises_tritons_error(kernel, x, keywords):
    for _ in range(2):
        with pytest.raises(TypeError, match=r"missing . required keyword-only argument"):
            kernel.run(3, **keywords)
        warm(lambda: kernel[(1,)](x, 7))


def test_error_with_a_lone_surrogate_is_still_raised(kernel, x):
    class Awkward:
        dtype = x.dtype

        def data_ptr(self):
            raise TypeError("no file \udcff")

    def grid(meta):
        raise TypeError("no file \udcff")

    for call in (lambda: kernel[grid](x, 7), lambda: kernel[(1,)](Awkward(), 7)):
        with pytest.raises(TypeError, match="no file"):
            call()


def test_global_that_contains_itself_does_not_overflow_the_stack(kernel, x, monkeypatch):
    warm(lambda: kernel[(1,)](x, 7))
    circle = triton.language.constexpr(0)
    circle.value = (circle,)
    monkeypatch.setitem(subject.__globals__, "SCALE", circle)
    kernel.debug = None  # Any change to the kernel has its globals read again.
    kernel.touched = True
    with pytest.raises((RuntimeError, RecursionError)):
        kernel[(1,)](x, 7)


def test_deep_but_finite_nesting_works(kernel, x):
    top = kernel
    for _ in range(250):
        top = Heuristics(top, kernel.arg_names, {})
    warm(lambda: top[(1,)](x, 7))


def test_replaced_inner_launch_is_called(driver, kernel, x):
    launcher = warm(lambda: kernel[(1,)](x, 7)).run
    inner = launcher.launch
    launcher.launch = lambda grid_x, *rest: inner(2 * grid_x, *rest)
    kernel[(3,)](x, 7)
    assert driver.launches()[-1]["grid"] == [6, 1, 1]


def test_replaced_init_handles_is_called_on_each_launch(kernel, x):
    compiled, calls = warm(lambda: kernel[(1,)](x, 7)), []
    compiled._init_handles = lambda: calls.append(None)
    kernel[(1,)](x, 7)
    assert calls


class Box:
    """Hashed by identity."""

    def __init__(self, value):
        self.value = value

    def __repr__(self):
        return f"Box({self.value})"


@pytest.mark.parametrize("forget", [dict.clear, lambda memo: memo.pop(next(iter(memo)))])
def test_changed_constant_is_compiled_again_once_tritons_memo_forgets_it(forget):
    kernel, box = triton.jit(holds_constant), Box(1)
    first = warm(lambda: kernel[(1,)](None, box), "holds_constant")
    box.value = 2
    assert kernel[(1,)](None, box) is first
    forget(kernel.device_caches[0][1])
    second = warm(lambda: kernel[(1,)](None, box), "holds_constant")
    assert [("Box(2)" in key, found) for key, found in kernel.device_caches[0][0].items()] == [
        (False, first),
        (True, second),
    ]


def test_edited_memo_redirects_a_warm_call(kernel, x):
    first, second = warm(lambda: kernel[(1,)](x, 7, 8)), warm(lambda: kernel[(1,)](x, 7, 16))
    assert kernel[(1,)](x, 7, 8) is first
    memo = kernel.device_caches[0][1]
    memo.update(dict.fromkeys(memo, list(memo.values())[-1]))
    assert kernel[(1,)](x, 7, 8) is second


def test_device_caches_with_their_own_lookup_are_asked(kernel, x):
    class Switchable(dict):
        def __getitem__(self, device):
            return super().__getitem__(chosen)

    chosen = 0
    kernel.device_caches = Switchable({0: kernel.create_binder(), 1: kernel.create_binder()})
    for _ in range(3):
        first = kernel[(1,)](x, 7)
    chosen = 1
    assert kernel[(1,)](x, 7) is not first


REPLACED = [
    (JITFunction, "run"),
    (Autotuner, "run"),
    (Heuristics, "run"),
    (KernelInterface, "__getitem__"),
    (CompiledKernel, "__getitem__"),
    (CompiledKernel, "_init_handles"),
    (jit, "compute_cache_key"),
]


@pytest.mark.parametrize(("owner", "name"), REPLACED)
def test_stand_in_looks_like_tritons_function(owner, name):
    function = getattr(owner, name)
    assert inspect.isfunction(function)
    assert (function.__name__, function.__module__[:7]) == (name, "triton.")
    source = inspect.getsource(function)
    assert f"def {name}(" in source
    assert source in inspect.getsource(owner)
    assert weakref.ref(function)() is copy.deepcopy(function) is function
    assert "_" not in inspect.signature(functools.wraps(function)(lambda: None)).parameters


@pytest.mark.parametrize(("owner", "name"), REPLACED[:4])
def test_stand_in_can_be_mocked_with_its_signature(kernel, x, owner, name):
    top = triton.heuristics({})(tuned(kernel))
    warm(lambda: top[(1,)](x, 7))
    with mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name)) as spy:
        top[(1,)](x, 7)
    assert isinstance(spy.call_args.args[0], owner)
    natively(lambda: top[(1,)](x, 7))


@pytest.mark.parametrize("owner", [JITFunction, Autotuner])
def test_new_code_for_run_takes_effect(kernel, x, owner):
    top = tuned(kernel) if owner is Autotuner else kernel
    warm(lambda: top[(1,)](x, 7))
    code, owner.run.__code__ = owner.run.__code__, (lambda *args, **kwargs: "new code").__code__
    try:
        assert top[(1,)](x, 7) == top.run(x, 7, grid=(1,), warmup=False) == "new code"
    finally:
        owner.run.__code__ = code
    warm(lambda: top[(1,)](x, 7))


@pytest.mark.parametrize("compiled", [False, True])
def test_bound_kernel_behaves_as_a_function(driver, kernel, x, compiled):
    launch = (kernel[(1,)](x, 7) if compiled else kernel)[(5, 1, 1)]
    launch.grid = launch.kernel = "mine"
    assert vars(launch) == {"grid": "mine", "kernel": "mine"}
    assert "grid" in inspect.getsource(launch)
    assert (5, 1, 1) in [cell.cell_contents for cell in launch.__closure__]
    assert "args" in inspect.signature(launch).parameters

    functools.wraps(launch)(lambda *args: launch(*args))(x, 7, 8)
    assert driver.launches()[-1]["grid"] == [5, 1, 1]
    died = []
    reference = weakref.ref(launch, died.append)
    launch = None
    assert died == [reference]
    assert not vars(kernel[(1,)])


def test_compiled_kernel_call_is_native_with_a_hook_or_an_unusual_grid(
    driver, kernel, x, monkeypatch
):
    compiled, seen = kernel[(1,)](x, 7), []
    natively(lambda: compiled[x[:2].view(2, 1, 1).shape](x, 7, 8))
    monkeypatch.setattr(triton.knobs.runtime.launch_enter_hook, "calls", [seen.append])
    natively(lambda: compiled[(3, 1, 1)](x, 7, 8))
    assert [launch["grid"][0] for launch in driver.launches()] == [1, 2, 3]
    assert [metadata.get()["name"] for metadata in seen] == ["subject"]


def test_typed_trailing_constant_in_a_written_signature_launches(driver, kernel, x):
    signature = {"x": "*fp32", "n": "i32", "C": "i32"}
    compiled = triton.compile(ASTSource(kernel, signature, {"C": 8}))
    before = counts()["launches"]
    compiled[(1, 1, 1)](x, 7, 8)
    assert driver.values() == [x.data_ptr(), 7]
    assert counts()["launches"] == before + 1
