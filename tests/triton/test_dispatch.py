"""Calls that stay native, keys that are never too coarse, and what a call leaves behind."""

import collections
import copy
import enum
import gc
import inspect
import itertools
import pickle
import tracemalloc
import weakref

import numpy as np
import pytest
import torch
import triton
import triton.language as tl
from triton.runtime import JITFunction
from triton.tools.tensor_descriptor import TensorDescriptor

from fixtures import constant, counts, holds_constant, natively, subject, tuned, warm
from kernlaunch import dryrun
from kernlaunch._triton import stock
from scenarios.arguments import Duck, Level
from scenarios.gluon_kernels import first_dimension, gl, hopper
from scenarios.kernels import add, store, zeros

pytestmark = pytest.mark.in_process

Point = collections.namedtuple("Point", "a b")
Colour = enum.Enum("Colour", "RED BLUE")


def test_keywords_in_any_order_and_defaults(driver, kernel, x):
    first = kernel[(1,)](x, 35)
    for order in itertools.permutations({"x": x, "n": 35, "C": 8}.items()):
        assert natively(lambda order=order: kernel[(1,)](**dict(order))) is first
        assert driver.values() == [x.data_ptr(), 35]


def test_keyword_names_built_at_run_time(kernel, x):
    warm(lambda: kernel[(1,)](x, 35, **{"".join(["num_", "warps"]): 2}))


def test_keyword_only_and_star_parameters(driver):
    if not stock.RELEASE.torch_free:
        pytest.skip("this Triton has no *args")

    @triton.jit
    def starred(first, *rest):
        pass

    for values in [(5,), (5, 6), (5, 6, 7)]:
        warm(lambda values=values: starred[(1,)](*values), "starred")
        assert driver.values() == list(values)


@pytest.mark.parametrize(
    "grid",
    [
        [3],
        torch.Size([3]),
        (np.int64(3),),
        (torch.tensor(3),),
        range(3, 4),
        lambda _: np.array([3]),
    ],
)
def test_grid_forms_stay_native(driver, kernel, x, grid):
    warm(lambda: kernel[grid](x, 32))
    assert driver.launches()[-1]["grid"] == [3, 1, 1]


@pytest.mark.parametrize("grid", [4, lambda meta: 4, None])
def test_grid_that_is_no_sequence_is_explained_cold_and_warm(kernel, x, grid):
    for _ in range(2):
        with pytest.raises((TypeError, AssertionError)) as caught:
            kernel[grid](x, 32)
        if grid is not None:
            caught.match("subject.*grid.* sequence of one to three ints")


def test_grid_function_may_edit_its_dict_or_resize_a_tensor(driver, kernel, x):
    def grid(meta):
        assert list(meta) == ["x", "n", "C"]
        meta["n"] = 48
        x.resize_(x.numel() * 64)
        return (1,)

    kernel[(1,)](x, 32)
    before = x.data_ptr()
    natively(lambda: kernel[grid](x, 32))
    assert driver.values() == [x.data_ptr(), 48] != [before, 48]


def test_tensor_that_a_grid_function_moves_is_read_again(driver, kernel, x):
    other = zeros(4)
    warm(lambda: kernel[(1,)](x, 32))
    natively(lambda: kernel[lambda meta: (x.set_(other), (1,))[1]](x, 32))
    assert driver.values()[0] == other.data_ptr()


def test_callbacks_get_each_calls_own_sizes_and_flags(kernel, x):
    seen = []

    def note(arguments):
        seen.append(arguments["n"])
        return 8

    guessed = triton.heuristics({"C": note})(kernel)
    given = [32, 32, 64, 32, True, False, True, 2**20, 2**20 + 16]
    for n in given:
        guessed[lambda meta: (note(meta),)](x, n)
    assert seen[::2] == seen[1::2] == given


def test_each_heuristic_gets_a_dict_that_no_other_has_touched(kernel, x):
    kept = []

    def spoil(args):
        args["n"] = args["junk"] = None
        return 4

    functions = {
        "C": spoil,
        "num_warps": lambda args: kept.append(args) or 2,
        "num_stages": lambda args: kept.append(dict(args)) or 1,
    }
    top = triton.heuristics(functions)(kernel)
    warm(lambda: top[(1,)](x, n=32))
    given = {"x": x, "grid": (1,), "warmup": False, "n": 32, "C": 4}
    assert [list(args.items()) for args in kept[-2:]] == [
        list(given.items()),
        [*given.items(), ("num_warps", 2)],
    ]


DIFFERENT_CONSTANTS = [
    [1, 1.0, True],
    [0.0, -0.0, 0, False, None, ""],
    [np.float32(0.0), np.float32(-0.0), np.float64(0.0)],
    ["a", "b"],
    [2**40, 2**41, 2**70, -1, 2**32 - 1],
    [tl.float16, tl.bfloat16, "fp16", torch.float16],
    [(1, 2), (1.0, 2), (1, 2, 3), ((1,), 2), Point(3, 4)],
    [tl.constexpr(1), tl.constexpr(True), tl.constexpr(2)],
    [Colour.RED, Colour.BLUE],
    [add, store],
]


@pytest.mark.parametrize("values", DIFFERENT_CONSTANTS, ids=lambda values: repr(values[0]))
@pytest.mark.parametrize("path", ["native", "fallback"])
def test_each_constexpr_runs_its_own_kernel(values, path):
    kernel = triton.jit(holds_constant)
    if path == "fallback":
        kernel.add_pre_run_hook(lambda *args, **kwargs: None)
    kernels = [kernel[(1,)](None, value) for value in values]
    assert len(set(map(id, kernels))) == len(values)
    for value, compiled in zip(values, kernels, strict=True):

        def call(value=value):
            return kernel[(1,)](None, value)

        assert (natively(call, "holds_constant") if path == "native" else call()) is compiled
        assert repr(constant(compiled)) == repr(value)


def test_function_constexpr_follows_its_source():
    kernel, function = triton.jit(holds_constant), triton.jit(subject)
    first = warm(lambda: kernel[(1,)](None, function), "holds_constant")
    function._unsafe_update_src(function.src.replace("n * SCALE", "n"))
    assert kernel[(1,)](None, function) is not first


def test_each_class_of_argument_runs_its_own_kernel(x):
    block = torch.empty(32, 64, device="cuda")
    values = [
        *[x, x[1:], x.view(torch.int32), None, True, 2.0, 1, 2, 16, 2**31 + 1, 2**31, 2**63],
        *[(), (x,), (x[1:],), (x, 2), ((x,), 2), Point(2, x), tl.constexpr(5)],
        *[Duck(x.view(torch.int16)), Duck(x.view(torch.int16)[1:]), x.cpu().half().pin_memory()],
        TensorDescriptor.from_tensor(block, [8, 32]),
        TensorDescriptor.from_tensor(block, [16, 32]),
        TensorDescriptor.from_tensor(block.view(torch.int32), [8, 32]),
    ]
    kernel = triton.jit(holds_constant)
    kernels = [kernel[(1,)](value, 0) for value in values]
    assert len(set(map(id, kernels))) == len(values)
    for value, compiled in zip(values, kernels, strict=True):
        assert natively(lambda value=value: kernel[(1,)](value, 0), "holds_constant") is compiled


@pytest.mark.parametrize(("value", "packed"), [(Level.HIGH, 7), (np.float64(2), 0x40000000)])
def test_number_subclasses_stay_native(driver, kernel, x, value, packed):
    warm(lambda: kernel[(1,)](x, value))
    assert driver.values()[1] == packed


def test_options_are_in_the_key(kernel, x):
    for options in [{"num_warps": 2}, {"num_warps": 8}, {"num_stages": 2}, {"num_stages": 8}]:
        metadata = warm(lambda options=options: kernel[(1,)](x, 32, **options)).metadata
        assert options.items() <= metadata._asdict().items()


def test_unhashable_option_stays_native(kernel, x):
    warm(lambda: kernel[(1,)](x, 32, extern_libs={}))


def test_gluon_kernel_stays_native():
    source = hopper.TensorDescriptor.from_tensor(
        zeros(16, 32), [16, 32], gl.NVMMASharedLayout(128, 32, 2)
    )
    out = zeros(1, dtype=torch.int32)
    warm(lambda: first_dimension[(1,)](source, out), "first_dimension")


def test_compiled_kernel_call_is_native(driver, kernel, x):
    compiled, stream = kernel[(1,)](x, 32), torch.cuda.Stream().cuda_stream
    assert natively(lambda: compiled[2, 3, 4](x, 48, 8, stream=stream)) is None
    assert driver.launches()[-1]["stream"] == stream
    with pytest.raises(IndexError):
        compiled[(2,)](x, 48, 8)


@pytest.mark.parametrize(
    ("args", "kwargs", "error", "message"),
    [
        ((), {}, TypeError, "missing 1 required positional argument: 'n'\n.* subject"),
        ((1, 2, 3), {}, TypeError, "takes from 2 to 3.*\n.* subject"),
        ((1,), {"n": 2}, TypeError, "got multiple values.*\n.* subject"),
        ((32,), {"grid": (1,)}, TypeError, "multiple values for"),
        ((32,), {"num_wraps": 2}, KeyError, "num_wraps"),
        (([1],), {}, TypeError, "subject: argument 'n'"),
        ((2**64,), {}, OverflowError, "subject: argument 'n'"),
        ((32, [1]), {}, TypeError, "subject: argument 'C'.*unhashable"),
    ],
)
def test_bad_call_raises_what_triton_raises(driver, kernel, x, args, kwargs, error, message):
    warm(lambda: kernel[(1,)](x, 32))
    driver.launches()
    with pytest.raises(error, match=message):
        kernel[(1,)](x, *args, **kwargs)
    assert not driver.launches()


def test_keyword_that_the_config_also_sets_is_an_error(kernel, x):
    tuner = tuned(kernel)
    warm(lambda: tuner[(1,)](x, 32))
    with pytest.raises(TypeError, match="multiple values for keyword argument 'num_warps'"):
        tuner[(1,)](x, 32, num_warps=2)


def test_wrappers_in_a_circle_raise(kernel, x):
    top = triton.heuristics({})(kernel)
    top.fn = top
    with pytest.raises(RecursionError):
        top[(1,)](x, 32)


def test_grid_function_that_calls_itself_raises(kernel, x):
    def grid(meta):
        return kernel[grid](x, 32)

    kernel[(1,)](x, 32)
    with pytest.raises(RecursionError):
        grid(None)


def test_no_argument_is_kept_alive(kernel):
    top = triton.heuristics({"n": lambda args: args["x"].numel()})(tuned(kernel))
    gc.disable()
    try:
        for _ in range(3):
            tensor = zeros(32)
            top[lambda meta, tensor=tensor: (1,)](tensor)
            reference = weakref.ref(tensor)
            del tensor
            assert reference() is None
    finally:
        gc.enable()


def test_dropped_kernels_are_freed(x):
    kernel = triton.jit(subject)
    top = triton.heuristics({"n": lambda args: 32})(tuned(kernel))
    top.call = top[(1,)]
    references = [weakref.ref(each) for each in (top, top.fn, kernel, warm(lambda: top.call(x)))]
    triton.jit(subject)  # Triton's registry holds the newest of each name.
    top = kernel = None
    gc.collect()
    assert [reference() for reference in references] == [None] * 4


def test_memory_follows_variants_and_not_calls(x):
    kernel = triton.jit(subject, do_not_specialize=["n"])
    top = triton.heuristics({"C": lambda args: 8})(kernel)
    top[(1,)](x, 2)

    def exercise(start):
        with dryrun.instant():
            for value in range(start, start + 20_000):
                top[(value,)](**{"x": x[value % 4 * 4 :], "".join("n"): value})
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        assert -exercise(2) + exercise(30_000) < 4000
    finally:
        tracemalloc.stop()


def test_warm_kernels_and_wrappers_can_be_copied(kernel, x):
    tuner = tuned(kernel)
    warm(lambda: tuner[(1,)](x, 32))
    for thing in (kernel, tuner):
        assert (
            pickle.loads(pickle.dumps(thing._kernlaunch)) == copy.deepcopy(thing._kernlaunch) == ()
        )
    twin = copy.copy(kernel)
    twin.debug = True
    assert warm(lambda: twin[(1,)](x, 32)).metadata.debug
    assert not warm(lambda: kernel[(1,)](x, 32)).metadata.debug
    bound = kernel[(1,)]
    assert copy.deepcopy({"launch": bound})["launch"] is bound


def test_run_looks_like_tritons():
    assert list(inspect.signature(JITFunction.run).parameters)[:4] == [
        "self",
        "args",
        "grid",
        "warmup",
    ]
    assert JITFunction.run.__qualname__ == "JITFunction.run"
    assert not hasattr(JITFunction.run, "__wrapped__")
    assert pickle.loads(pickle.dumps(JITFunction.run)) is JITFunction.run


def test_stats_count_launches_hits_and_fallbacks(x):
    @triton.jit
    def counted(x):
        pass

    for grid in [(1,), (1,), (1,), (0,)]:
        counted[grid](x)
    counted.add_pre_run_hook(lambda *args, **kwargs: None)
    counted[(1,)](x)
    fallbacks = {"compile": 1, "pre_run_hook": 1}
    assert counts("counted") == {"launches": 4, "fast_path": 3, "fallbacks": fallbacks}


NUMBERS = [0, 1, 2, 3, 127, 128, 129, -1, -7, 2**30, 2**31 + 1, 2**62 - 1, 2**62, 2**64 + 1]


def test_cdiv_and_next_power_of_2_agree_with_their_python_source():
    for a in [*NUMBERS, True, np.int32(5)]:
        assert repr(triton.next_power_of_2(a)) == repr(triton.next_power_of_2.fn(a))
    for a, b in itertools.product([*NUMBERS, 2.5], [*NUMBERS[1:], 2.5]):
        assert repr(triton.cdiv(a, b)) == repr(triton.cdiv.fn(a, b))
    assert triton.cdiv(tl.constexpr(9), y=4) == 3
    with pytest.raises(ZeroDivisionError):
        triton.cdiv(1, 0)


def test_cdiv_with_a_replaced_function_is_honoured(monkeypatch):
    assert triton.cdiv(9, 4) == 3
    monkeypatch.setattr(triton.cdiv, "fn", lambda x, y: "mine")
    assert triton.cdiv(9, 4) == "mine"
