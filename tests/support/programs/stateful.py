"""Launches kernels between seeded, random changes to everything that dispatch depends on.

It reports each callback that ran, and how each call ended.
"""

import gc
import os
import random
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import torch
import triton
import triton.language as tl

from harness import report

gc.disable()
rng = random.Random(int(sys.argv[1]))
knobs = triton.knobs
log = []
SCALE = tl.constexpr(2)


@triton.jit
def plain(x, n, extra=None, BLOCK: tl.constexpr = 16):
    tl.store(x, n * SCALE + BLOCK)


@triton.jit(do_not_specialize=["n"], do_not_specialize_on_alignment=["x"])
def loose(x, n, extra, BLOCK: tl.constexpr):
    tl.store(x, n + BLOCK)


@triton.jit
def inner(x, n, extra, BLOCK: tl.constexpr, GIVEN: tl.constexpr):
    tl.store(x, n + BLOCK + GIVEN)


def noting(name, function):
    def callback(*args, **kwargs):
        seen = [list(arg) if isinstance(arg, dict) else None for arg in args[:1]]
        log.append([name, seen, list(kwargs)])
        return function(*args, **kwargs)

    return callback


def bench(call, quantiles):
    call()
    return [rng.random()] * 3


class Subclassed(triton.runtime.Autotuner):
    def run(self, *args, **kwargs):
        log.append(["subclass", len(args), list(kwargs)])
        return super().run(*args, **kwargs)


configs = [triton.Config({"BLOCK": 16}), triton.Config({"BLOCK": 32})]
tuner = Subclassed(inner, inner.arg_names, configs, ["n"], None, None, do_bench=bench)
given = {"GIVEN": noting("heuristic", lambda args: args["extra"] is not None)}
stacked = triton.heuristics(given)(tuner)
other_way = triton.autotune(configs, key=[], do_bench=bench)(triton.heuristics(given)(inner))

DTYPES = [torch.float32, torch.int32]
memory = {(d, t): torch.empty(64, dtype=t, device=f"cuda:{d}") for d in (0, 1) for t in DTYPES}
streams = {d: [torch.cuda.default_stream(d), torch.cuda.Stream(d)] for d in (0, 1)}
CHOICES = {
    "dtype": DTYPES,
    "offset": [0, 0, 4, 1],
    "n": [1, 16, 32, 17, 2**35],
    "extra": ["none", "none", "tensor"],
    "options": [{}, {}, {}, {"num_warps": 2}, {"debug": True}],
    "device": [0, 0, 1],
    "stream": [0, 1],
    "thread": [False, False, True],
    "grid": ["tuple", "list", "function", "editing function", "empty"],
    "style": ["positional", "keywords", "run"],
}
state = {name: values[0] for name, values in CHOICES.items()}


def make_grid():
    size = rng.randint(1, 99)

    def editing(meta):
        if meta["n"] % 16 == 0:
            meta["n"] += 16
        return (size, 2)

    return {
        "tuple": (size,),
        "list": [size, 3, 2],
        "function": noting("grid", lambda meta: (triton.cdiv(size, meta["BLOCK"]),)),
        "editing function": noting("grid", editing),
        "empty": (0,),
    }[state["grid"]]


def launch(kernel):
    torch.cuda.set_device(state["device"])
    torch.cuda.set_stream(streams[state["device"]][state["stream"]])
    x = memory[state["device"], state["dtype"]][state["offset"] :]
    arguments = {"x": x, "n": state["n"], "extra": x if state["extra"] == "tensor" else None}
    if kernel is loose:
        arguments["BLOCK"] = 16
    options = state["options"] if kernel in (plain, loose) else {}
    try:
        if state["style"] == "positional":
            compiled = kernel[make_grid()](*arguments.values(), **options)
        elif state["style"] == "keywords":
            named = [*arguments.items(), *options.items()]
            compiled = kernel[make_grid()](**dict(rng.sample(named, len(named))))
        else:
            compiled = kernel.run(*arguments.values(), **options, grid=make_grid(), warmup=False)
        log.append([compiled.hash, str(getattr(tuner, "best_config", None))])
    except (RuntimeError, TypeError) as error:
        log.append(type(error).__name__)


def toggle(items, item):
    items.remove(item) if item in items else items.append(item)


def set_knob(group, name, values):
    setattr(group, name, rng.choice(values))


def set_global(value):
    globals()["SCALE"] = value


def swap_two_kernels():
    """Overwrites a cached kernel with another of the same signature."""
    cache = plain.device_caches[state["device"]][0]
    for first, second in zip(list(cache), list(cache)[1:], strict=False):
        if cache[first].src.signature == cache[second].src.signature:
            cache[first], cache[second] = cache[second], cache[first]
            return


def retune():
    for key in tuner.cache:
        tuner.cache[key] = rng.choice(configs)


hook = noting("launch hook", lambda metadata: log.append(metadata and metadata.get()["name"]))
pre_run = noting("pre-run hook", lambda *args, **kwargs: None)
pre_hook = noting("config hook", lambda args: None)
enter_chain = knobs.runtime.launch_enter_hook


def calm_down():
    set_global(tl.constexpr(2))
    plain.pre_run_hooks.clear()
    enter_chain.calls.clear()
    knobs.runtime.launch_exit_hook.calls.clear()
    knobs.runtime.launch_enter_hook = enter_chain
    knobs.runtime.debug = plain.debug = False
    os.environ.pop("TRITON_FPSAN_HOMOMORPHIC_CASTS", None)


CHANGES = [
    lambda: set_global(tl.constexpr(rng.choice([2, 3]))),
    lambda: setattr(SCALE, "value", rng.choice([2, 3])),
    lambda: toggle(enter_chain.calls, hook),
    lambda: toggle(knobs.runtime.launch_exit_hook.calls, hook),
    lambda: set_knob(knobs.runtime, "launch_enter_hook", [hook, None]),
    lambda: toggle(plain.pre_run_hooks, pre_run),
    lambda: set_knob(knobs.runtime, "debug", [True]),
    lambda: set_knob(plain, "debug", [True, None]),
    lambda: os.environ.update(TRITON_FPSAN_HOMOMORPHIC_CASTS="1"),
    lambda: rng.choice([plain, loose, inner]).device_caches.clear(),
    lambda: rng.choice([plain, loose, inner]).device_caches[state["device"]][0].clear(),
    swap_two_kernels,
    lambda: rng.choice([tuner, other_way]).cache.clear(),
    retune,
    lambda: set_knob(tuner, "configs", [configs, configs, configs[1:]]),
    lambda: set_knob(tuner, "keys", [["n"], []]),
    lambda: set_knob(rng.choice(configs), "num_warps", [4, 4, 2]),
    lambda: set_knob(rng.choice(configs), "pre_hook", [pre_hook, None]),
    lambda: configs[0].kwargs.update(BLOCK=rng.choice([16, 32])),
]

for kernel in (plain, stacked):
    launch(kernel)
for _ in range(int(sys.argv[2])):
    roll = rng.random()
    if roll < 0.25:
        name = rng.choice(list(CHOICES))
        state[name] = rng.choice(CHOICES[name])
    elif roll < 0.37:
        rng.choice(CHANGES)()
    elif roll < 0.5:
        calm_down()
    for kernel in rng.choices([plain, plain, loose, stacked, other_way], k=2):
        if state["thread"]:
            with ThreadPoolExecutor(1) as pool:
                pool.submit(launch, kernel).result()
        else:
            launch(kernel)

# In blocks, so that a difference can be found without printing the whole log.
report([zlib.crc32(repr(log[at : at + 50]).encode()) for at in range(0, len(log), 50)])
