"""We hold nothing that stock frees, and each loaded module has one owner."""

import collections
import copy
import gc
import tracemalloc
import weakref

import pytest
import torch
import triton

from fixtures import holds_constant, subject, tuned, warm
from kernlaunch import dryrun
from kernlaunch._triton import stock
from scenarios.kernels import zeros

pytestmark = pytest.mark.in_process

unloads = pytest.mark.skipif(not stock.RELEASE.unloads_modules, reason="Triton never unloads")


@pytest.fixture(autouse=True)
def no_cyclic_collection():
    gc.disable()
    yield
    gc.enable()


class Held:
    def __call__(self, *args):
        pass


@pytest.mark.parametrize("failing", ["call", "warmup"])
def test_arguments_of_a_call_that_failed_to_tune_are_freed(kernel, x, failing):
    def prune(configs, arguments, **keywords):
        if arguments["n"] == 64:
            raise torch.OutOfMemoryError
        return configs

    tuner = tuned(kernel, prune_configs_by={"early_config_prune": prune})
    warm(lambda: tuner[(1,)](x, 32))
    large = zeros(64)
    reference = weakref.ref(large)
    with pytest.raises(torch.OutOfMemoryError):
        tuner[(1,)](large, 64) if failing == "call" else tuner.warmup(large, 64, grid=(1,))
    del large
    tuner[(1,)](x, 32)
    assert reference() is None


@pytest.mark.parametrize("wrapper", ["heuristics", "autotune"])
def test_wrapper_made_for_one_call_is_freed_with_what_it_holds(kernel, wrapper):
    def launch(tensor):
        if wrapper == "heuristics":
            top = triton.heuristics({"C": lambda args: 8 * tensor.ndim})(kernel)
        else:
            config = triton.Config({"C": 8}, pre_hook=lambda args: tensor.ndim)
            top = triton.autotune([config], key=[])(kernel)
        top[(1,)](tensor, 32)
        return weakref.ref(tensor)

    launch(zeros(8))  # Compiling makes cycles of Triton's own.
    assert [launch(zeros(8))() for _ in range(3)] == [None] * 3


def test_wrapper_at_the_address_of_a_dead_one_starts_afresh(kernel, x):
    other, kept = triton.jit(holds_constant), []
    for below, argument in [(kernel, {"n": 32}), (other, {})] * 20:
        top = triton.heuristics({"C": lambda args: 8})(below)
        assert top[(1,)](x, **argument).name == below.__name__
        kept.append(vars(top).copy())
        del top


@pytest.mark.parametrize("clear", ["device_caches", "both caches"])
def test_constexpr_object_is_freed_with_tritons_caches(clear):
    kernel, held = triton.jit(holds_constant), Held()
    warm(lambda held=held: kernel[(1,)](None, held), "holds_constant")
    reference = weakref.ref(held)
    del held
    for cache in kernel.device_caches[0][:2] if clear == "both caches" else [kernel.device_caches]:
        cache.clear()
    gc.collect()
    assert reference() is None


def test_replaced_config_is_freed(kernel, x):
    tuner = triton.autotune([triton.Config({"C": 8}, pre_hook=Held())], key=[])(kernel)
    warm(lambda: tuner[(1,)](x, 32))
    reference = weakref.ref(tuner.configs[0].pre_hook)
    tuner.configs = [triton.Config({"C": 8})]
    tuner[(1,)](x, 32)
    assert reference() is None


def test_removed_launch_hook_is_freed(kernel, x):
    warm(lambda: kernel[(1,)](x, 32))
    with triton.knobs.runtime.scope():
        triton.knobs.runtime.launch_exit_hook = Held()
        reference = weakref.ref(triton.knobs.runtime.launch_exit_hook)
        kernel[(1,)](x, 32)
    assert reference() is None


def test_namedtuple_class_made_for_each_call_is_freed():
    kernel = triton.jit(holds_constant)

    def launch():
        kind = collections.namedtuple("Pair", "a b")
        kernel[(1,)](kind(2, 3), 0)
        return weakref.ref(kind)

    references = [launch() for _ in range(20)]
    gc.collect()
    assert [reference() for reference in references[1:]] == [None] * 19


def test_memo_that_is_emptied_after_each_call_leaks_nothing():
    kernel, held = triton.jit(holds_constant), Held()

    def exercise():
        with dryrun.instant():
            for _ in range(5000):
                kernel[lambda meta: (1,)](None, held)
                kernel.device_caches[0][1].clear()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    kernel[(1,)](None, held)
    tracemalloc.start()
    try:
        assert -exercise() + exercise() < 400_000
    finally:
        tracemalloc.stop()


@unloads
@pytest.mark.parametrize("enter_hook", ["an empty chain", None])
@pytest.mark.parametrize("way", ["kernel[grid]", "compiled[grid]"])
def test_kernel_that_was_unloaded_is_loaded_again(driver, kernel, x, monkeypatch, way, enter_hook):
    if enter_hook is None:
        monkeypatch.setattr(triton.knobs.runtime, "launch_enter_hook", None)
    compiled = warm(lambda: kernel[(1,)](x, 32))
    launch = (kernel if way == "kernel[grid]" else compiled)[(1, 1, 1)]
    warm(lambda: launch(x, 32, 8))
    driver.all()
    compiled.__del__()
    launch(x, 32, 8)
    assert [event["event"] for event in driver.all()] == ["unload", "load", "launch"]


def test_deep_copy_of_a_warm_kernel_has_its_own_module(driver, x):
    kernel = triton.jit(subject)
    compiled = warm(lambda: kernel[(1,)](x, 32))
    kernel.fn = kernel.__globals__ = kernel._hash_lock = None  # as Inductor does, to pickle it
    kernel.used_global_vals = {}
    unused, used = copy.deepcopy(kernel), copy.deepcopy(kernel)
    assert used[(1,)](x, 32).module not in (None, compiled.module)
    del unused, used
    gc.collect()
    driver.all()
    kernel[(1,)](x, 48)
    assert driver.values() == [x.data_ptr(), 48]


def test_shallow_copy_of_a_compiled_kernel_leaves_the_original_loaded(driver, kernel, x):
    compiled = warm(lambda: kernel[(1,)](x, 32))
    twin = copy.copy(compiled)
    assert twin.function is not None
    twin[(1, 1, 1)](x, 32, 8)
    del twin
    kernel[(1,)](x, 48)
    assert driver.values() == [x.data_ptr(), 48]
