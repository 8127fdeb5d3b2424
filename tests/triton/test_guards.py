"""A warm call notices each change to what Triton's own `run` would have read."""

import copy
import ctypes
import os
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import triton
import triton.language as tl
from triton.runtime import Autotuner, JITFunction, KernelInterface

import fixtures
from fixtures import constant, counts, natively, tuned, warm
from kernlaunch._triton import stock
from scenarios.kernels import zeros

pytestmark = pytest.mark.in_process

knobs = triton.knobs


@pytest.fixture
def call(kernel, x):
    def launch():
        return kernel[(1,)](x, 32)

    launch.compiled = warm(launch)
    return launch


def wrapping(original, seen):
    def wrapper(*args, **kwargs):
        seen.append(list(kwargs))
        return original(*args, **kwargs)

    return wrapper


# `run` still resolves to ours.


def test_run_set_on_the_kernel_is_called(kernel, call):
    seen = []
    kernel.run = wrapping(kernel.run, seen)
    natively(call)
    assert seen == [["grid", "warmup"]]


def test_run_patched_on_the_class_is_called_and_the_original_stays_native(call, monkeypatch):
    seen = []
    monkeypatch.setattr(JITFunction, "run", wrapping(JITFunction.run, seen))
    natively(call)
    assert seen == [["grid", "warmup"]]


def test_changed_class_is_noticed(kernel, call):
    seen = []
    kernel.__class__ = type("Mine", (JITFunction,), {"run": wrapping(JITFunction.run, seen)})
    natively(call)
    assert len(seen) == 1


def test_replaced_dict_is_noticed(kernel, call):
    old = kernel.__dict__
    kernel.__dict__ = {**old, "debug": True}
    assert call().metadata.debug


@pytest.mark.parametrize("layer", ["heuristics", "tuner", "kernel"])
def test_run_is_looked_up_at_each_layer(kernel, x, layer):
    tuner, seen = tuned(kernel), []
    top = triton.heuristics({"n": lambda _: 32})(tuner)
    warm(lambda: top[(1,)](x))
    patched = {"heuristics": top, "tuner": tuner, "kernel": kernel}[layer]
    patched.run = wrapping(patched.run, seen)
    natively(lambda: top[(1,)](x))
    assert len(seen) == 1


@pytest.mark.parametrize("owner", [KernelInterface, JITFunction])
def test_patched_getitem_is_called(kernel, call, monkeypatch, owner):
    monkeypatch.setattr(owner, "__getitem__", lambda self, grid: lambda *args: "patched")
    assert call() == "patched"


def test_patched_key_function_is_used(call, monkeypatch):
    jit, seen = sys.modules["triton.runtime.jit"], []
    monkeypatch.setattr(jit, "compute_cache_key", wrapping(jit.compute_cache_key, seen))
    call()
    assert len(seen) == 1


# The driver, device and stream.


def test_new_active_driver_is_asked(driver, call, monkeypatch):
    other, stream = copy.copy(triton.runtime.driver.active), torch.cuda.Stream()
    other.get_current_stream = lambda device: stream.cuda_stream
    monkeypatch.setattr(triton.runtime.driver, "_active", other)
    natively(call)
    assert driver.launches()[-1]["stream"] == stream.cuda_stream


def test_patched_driver_is_asked(driver, call, monkeypatch):
    stream = torch.cuda.Stream().cuda_stream
    monkeypatch.setattr(triton.runtime.driver.active, "get_current_stream", lambda device: stream)
    natively(call)
    assert driver.launches()[-1]["stream"] == stream


def test_current_stream_is_read_on_every_call(driver, call):
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        natively(call)
    natively(call)
    assert [launch["stream"] for launch in driver.launches()[-2:]] == [stream.cuda_stream, 0]


def test_each_device_has_its_own_kernels(driver, kernel, call):
    with torch.cuda.device(1):
        assert kernel[(1,)](zeros(1), 32) is not call.compiled
    assert natively(call) is call.compiled
    assert [launch["device"] for launch in driver.launches()[-2:]] == [1, 0]


def test_tensor_on_another_device_is_refused(kernel, call):
    with pytest.raises(ValueError, match="'x' is on cuda:1"):
        kernel[(1,)](torch.empty(4, device="cuda:1"), 32)


def test_thread_with_no_context_gets_one(driver):
    kernel = triton.jit(fixtures.holds_constant)
    warm(lambda: kernel[(1,)](None, 0), "holds_constant")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(natively, lambda: kernel[(1,)](None, 0), "holds_constant").result()
    assert len(driver.launches()) == 4


# Knobs and hooks.


def test_kernels_debug_flag_is_noticed(kernel, call):
    kernel.debug = True
    assert warm(call).metadata.debug


@pytest.mark.parametrize("where", ["object", "class", "new object"])
def test_debug_knob_is_noticed(call, monkeypatch, where):
    if where == "new object":
        other = knobs.runtime.copy()
        other.debug = True
        monkeypatch.setattr(knobs, "runtime", other)
    elif where == "class":
        monkeypatch.delitem(vars(knobs.runtime), "debug", raising=False)
        natively(call)
        monkeypatch.setattr(type(knobs.runtime), "debug", True)
    else:
        monkeypatch.setattr(knobs.runtime, "debug", True)
    assert warm(call).metadata.debug


def test_instrumentation_mode_is_noticed(call, monkeypatch):
    monkeypatch.setattr(knobs.compilation, "instrumentation_mode", "mine")
    assert warm(call).metadata.instrumentation_mode == "mine"


@pytest.mark.skipif(
    not any(knob.environment_mode for knob in stock.RELEASE.injected_options),
    reason="no knob is read live",
)
@pytest.mark.parametrize(("through", "mode"), [("os.environ", ""), ("C", "fpsan")])
def test_live_environment_knob_is_noticed(call, through, mode, monkeypatch):
    monkeypatch.setattr(knobs.compilation, "instrumentation_mode", mode)
    name = "TRITON_FPSAN_HOMOMORPHIC_CASTS"
    put = os.environ.__setitem__ if through == "os.environ" else os.putenv
    try:
        for value in "101":
            put(name, value)
            assert warm(call).metadata.fpsan_homomorphic_casts == (value == "1")
    finally:
        os.environ.pop(name, None)
        ctypes.CDLL(None).unsetenv(name.encode())
    monkeypatch.undo()
    assert call() is call.compiled


def test_inspection_hook_falls_back(call, monkeypatch):
    def hook(*args):
        return None if args else ("key", "hash")

    before = counts()["fallbacks"].get("inspection_hook", 0)
    monkeypatch.setattr(knobs.runtime, "add_stages_inspection_hook", hook)
    call()
    assert counts()["fallbacks"]["inspection_hook"] == before + 1


def test_pre_run_hook_added_later_runs(kernel, call):
    seen = []
    kernel.add_pre_run_hook(wrapping(lambda *args, **kwargs: None, seen))
    call()
    assert len(seen) == 1
    assert "debug" in seen[0]


@pytest.mark.parametrize("name", ["launch_enter_hook", "launch_exit_hook"])
@pytest.mark.parametrize("how", ["added", "new list", "replaced"])
def test_launch_hook_set_later_runs(call, x, monkeypatch, name, how):
    seen, chain = [], getattr(knobs.runtime, name)
    monkeypatch.setattr(chain, "calls", [])
    natively(call)
    if how == "added":
        chain.add(seen.append)
    elif how == "new list":
        monkeypatch.setattr(chain, "calls", [seen.append])
    else:
        monkeypatch.setattr(knobs.runtime, name, seen.append)
    natively(call)
    call.compiled[1, 1, 1](x, 32, 8)
    assert [metadata.get()["name"] for metadata in seen] == ["subject"] * 2


def test_chains_run_in_tritons_order_with_tritons_metadata(call, monkeypatch):
    seen, runtime = [], knobs.runtime
    for name in ("launch_enter_hook", "launch_exit_hook"):
        hooks = [lambda data, at=(name, i): seen.append((at, data.get())) for i in range(2)]
        monkeypatch.setattr(getattr(runtime, name), "calls", hooks)
    metadata = call.compiled.launch_metadata((1,), 0)
    runtime.launch_enter_hook(metadata)
    runtime.launch_exit_hook(metadata)
    natively(call)
    assert seen[4:] == seen[:4]


@pytest.mark.parametrize("name", ["launch_enter_hook", "launch_exit_hook"])
@pytest.mark.parametrize("edit", [list.clear, list.pop, lambda calls: calls.insert(0, calls[0])])
def test_hook_that_edits_its_chain_has_tritons_effect(call, monkeypatch, name, edit):
    chain = getattr(knobs.runtime, name)

    def order(start):
        seen = []
        hooks = [lambda _, i=i: seen.append(i) for i in range(4)]
        hooks[1] = lambda _: seen.append("edit") or seen.count("edit") > 1 or edit(hooks)
        monkeypatch.setattr(chain, "calls", hooks)
        start()
        return seen

    assert order(lambda: natively(call)) == order(lambda: chain(None))


def test_patched_hook_chain_is_called(call, monkeypatch):
    seen = []
    monkeypatch.setattr(knobs.HookChain, "__call__", lambda *args: seen.append(1))
    natively(call)
    assert seen == [1, 1]


def test_hook_that_a_grid_function_adds_runs(kernel, call, x, monkeypatch):
    seen = []

    def grid(meta):
        monkeypatch.setattr(knobs.runtime, "launch_enter_hook", seen.append)
        return (1,)

    kernel[grid](x, 32)
    assert len(seen) == 1


# Triton's caches, and the compiled kernel.


@pytest.mark.parametrize("what", ["all devices", "one device", "new dict"])
def test_cleared_cache_compiles_again(kernel, call, what):
    if what == "new dict":
        kernel.device_caches = type(kernel.device_caches)(kernel.create_binder)
    else:
        kept = kernel.device_caches[0]  # Alive, so that only its container shows the change.
        (kernel.device_caches if what == "all devices" else kept[0]).clear()
    assert warm(call) is not call.compiled


def test_overwritten_cache_entry_is_launched(driver, kernel, call, x):
    cache = kernel.device_caches[0][0]
    [key] = cache
    cache[key] = other = kernel[(1,)](x, 32, num_warps=1)
    assert call() is other
    assert driver.launches()[-1]["block"] == [32, 1, 1]


def test_overwritten_entry_of_other_types_converts_the_values_itself(driver, kernel, call, x):
    cache = kernel.device_caches[0][0]
    [key] = cache
    cache[key] = kernel[(1,)](x, 2.5)
    call()
    assert driver.values()[1] == 0x42000000


def test_new_binder_brings_its_own_rules(kernel, x):
    kernel.params[1].do_not_specialize = True
    loose = warm(lambda: kernel[(1,)](x, 32))
    assert natively(lambda: kernel[(1,)](x, 33)) is loose
    kernel.params[1].do_not_specialize = False
    kernel.device_caches.clear()
    kernel.device_caches[0]
    assert warm(lambda: kernel[(1,)](x, 32)) is not warm(lambda: kernel[(1,)](x, 33))


def test_replaced_launcher_is_called(call):
    seen = []
    call.compiled._run = lambda *args: seen.append(len(args))
    call()
    assert seen == [12]


def test_replaced_function_is_launched(driver, kernel, call, x):
    call.compiled.function = kernel[(1,)](x, 33).function
    call()
    *_, other, last = driver.launches()
    assert last["image"] == other["image"]


def test_replaced_packed_metadata_is_used(driver, call):
    call.compiled.packed_metadata = (4, 1, 1024)
    call()
    assert driver.launches()[-1]["shared"] == 1024


def test_launcher_attribute_set_later_is_used(driver, call):
    call.compiled.run.launch_pdl = True
    call()
    assert driver.launches()[-1]["attributes"] == {"programmatic": 1}


def test_patched_launch_metadata_is_called(call, monkeypatch):
    seen = []
    monkeypatch.setattr(type(call.compiled), "launch_metadata", lambda *args: seen.append(1))
    call()
    assert seen == [1]


def test_patched_run_property_is_used(call, monkeypatch):
    seen = []
    monkeypatch.setattr(type(call.compiled), "run", lambda *args: seen.append(1))
    call()
    assert seen == [1]


def test_kernel_outlives_a_cache_that_its_grid_function_clears(driver, kernel, x):
    reference = weakref.ref(warm(lambda: kernel[(1,)](x, 32)))
    result = kernel[lambda meta: kernel.device_caches.clear() or (7,)](x, 32)
    assert result is reference()
    assert driver.launches()[-1]["grid"] == [7, 1, 1]


def test_future_in_the_cache_is_left_to_triton(driver, kernel, x, call):
    cache = kernel.device_caches[0][0]
    key, _ = cache.popitem()
    driver.launches()
    with ThreadPoolExecutor(1) as pool, triton.AsyncCompileMode(pool):
        # Triton 3.6 resolves a future that it finds in the cache, but puts none there itself.
        future = cache[key] = kernel.warmup(x, 32, grid=(1,))
        before = counts()["fallbacks"].get("async_compile", 0)
        call()
        assert counts()["fallbacks"]["async_compile"] == before + 1
    assert warm(call) is future.result()
    assert len(driver.launches()) == 4


# Captured globals.


@pytest.mark.parametrize("how", ["rebound", "deleted", "edited"])
def test_changed_global_raises(driver, call, monkeypatch, how):
    if how == "rebound":
        monkeypatch.setattr(fixtures, "SCALE", tl.constexpr(3))
    elif how == "deleted":
        monkeypatch.delattr(fixtures, "SCALE")
    else:
        monkeypatch.setattr(fixtures.SCALE, "value", 3)
    driver.launches()
    with pytest.raises(RuntimeError, match="SCALE has changed"):
        call()
    assert not driver.launches()


def test_global_rebound_to_an_equal_value_stays_native(call, monkeypatch):
    monkeypatch.setattr(fixtures, "SCALE", tl.constexpr(2))
    natively(call)


def test_mutable_global_is_compared_every_time(kernel, call):
    scope = {"SIZES": [1]}
    kernel.used_global_vals["SIZES", id(scope)] = ([1], scope)
    natively(call)
    scope["SIZES"].append(2)
    with pytest.raises(RuntimeError, match="SIZES has changed"):
        call()


# The autotuner and heuristics.


@pytest.fixture
def tuner(kernel, x):
    tuner = tuned(kernel)
    warm(lambda: tuner[(1,)](x, 32))
    return tuner


def test_edited_tuning_cache_is_used(tuner, x):
    [key] = tuner.cache
    tuner.cache[key] = tuner.configs[1]
    assert constant(tuner[(1,)](x, 32)) == 16
    assert tuner.best_config is tuner.configs[1]


def test_single_config_wins_over_the_cache(tuner, x):
    del tuner.configs[0]
    assert constant(tuner[(1,)](x, 32)) == 16


def test_new_key_value_or_dtype_tunes_again(tuner, x):
    tuner[(1,)](x, 48)
    tuner[(1,)](x.view(torch.int32), 32)
    assert list(tuner.cache)[1:] == [(48, "torch.float32"), (32, "torch.int32")]


def test_edited_key_names_are_used(tuner, x):
    tuner.keys.clear()
    tuner[(1,)](x, 32)
    assert ("torch.float32",) in tuner.cache


def test_edited_config_kwargs_are_used(tuner, x):
    tuner.best_config.kwargs["C"] = 64
    assert constant(tuner[(1,)](x, 32)) == 64


def test_edited_config_field_is_used(tuner, x):
    tuner.best_config.num_warps = 2
    assert tuner[(1,)](x, 32).metadata.num_warps == 2


def test_config_that_its_own_hook_edits_is_read_afterwards(tuner, x):
    config = tuner.best_config
    config.pre_hook = lambda args: config.kwargs.update(C=args["C"] * 2)
    assert [constant(tuner[(1,)](x, 32)) for _ in range(2)] == [16, 32]


def test_config_subclass_is_asked_every_time(kernel, x):
    values = iter([2, 4, 8])
    mine = type("Mine", (triton.Config,), {"all_kwargs": lambda self: {"C": next(values)}})
    tuner = Autotuner(kernel, kernel.arg_names, [mine({})], [], None, None)
    assert [constant(tuner[(1,)](x, 32)) for _ in range(3)] == [2, 4, 8]


def test_edited_heuristics_are_used(kernel, x):
    top = triton.heuristics({"C": lambda _: 4})(kernel)
    warm(lambda: top[(1,)](x, 32))
    top.values["C"] = lambda _: 2
    assert constant(top[(1,)](x, 32)) == 2
    top.values = {"num_warps": lambda _: 1}
    assert top[(1,)](x, 32).metadata.num_warps == 1


def test_edited_argument_names_are_used(kernel, x):
    seen = []
    top = triton.heuristics({"C": lambda args: seen.append(list(args)[:2]) or 4})(kernel)
    top.arg_names = list(top.arg_names)
    warm(lambda: top[(1,)](x, 32))
    top.arg_names[1] = "size"
    top[(1,)](x, 32)
    assert seen[-1] == ["x", "size"]


# Falling back.


def test_warmup_launches_nothing(driver, kernel, call, x):
    driver.launches()
    assert kernel.run(x, 32, grid=(1,), warmup=True) is call.compiled
    assert not driver.launches()


def test_callbacks_run_once_a_call_cold_or_warm(kernel, x):
    seen = []
    config = triton.Config({}, pre_hook=lambda _: seen.append("hook"))
    top = triton.heuristics({"C": lambda _: seen.append("heuristic") or 4})(
        triton.autotune([config], key=[])(kernel)
    )
    for n in [32, 32, 32, 33, 33]:
        top[lambda meta: seen.append("grid") or (1,)](x, n)
    assert seen == ["heuristic", "hook", "grid"] * 5
