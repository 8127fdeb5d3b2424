"""Launches kernels with seeded, random signatures and values, and reports how each call ended.

Values stay clear of the documented differences from stock, which have tests of their own.
"""

import collections
import gc
import importlib
import math
import random
import sys
from pathlib import Path

import numpy as np
import torch
from triton.tools.tensor_descriptor import TensorDescriptor

from harness import report
from scenarios.arguments import Duck, Subclass

gc.disable()
folder, seed, count = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
rng = random.Random(seed)
DTYPES = [torch.float32, torch.bfloat16, torch.int8, torch.int64, torch.bool, torch.float8_e5m2]
TENSORS = [torch.empty(4096, dtype=dtype, device="cuda") for dtype in DTYPES]
PINNED = torch.empty(64).pin_memory()
Point = collections.namedtuple("Point", "x y")


def integer(low, high):
    return lambda: rng.choice([low, high, 0, 1, 16, rng.randint(low, high), rng.randint(0, 99)])


def real(limit):
    special = [0.0, -0.0, math.inf, math.nan, 1e-7, 1e-42, 3, True]
    return lambda: rng.choice([rng.uniform(-limit, limit), rng.gauss(0, 1), rng.choice(special)])


ANNOTATED = {
    "tl.int1": lambda: rng.random() < 0.5,
    "tl.int8": integer(0, 127),
    **{f"tl.int{n}": integer(-(2 ** (n - 1)), 2 ** (n - 1) - 1) for n in (16, 32, 64)},
    **{f"tl.uint{n}": integer(0, 2**n - 1) for n in (8, 16, 32, 64)},
    "tl.float16": real(65504),
    **{f"tl.{name}": real(1e39) for name in ("bfloat16", "float32", "float64")},
}


def pointer():
    tensor = rng.choice([*TENSORS, PINNED])
    offset = rng.choice([0, 0, 1])
    wrap = rng.choice([lambda t: t] * 3 + [Duck, lambda t: t.as_subclass(Subclass)])
    return lambda: wrap(tensor[offset + 16 * rng.randrange(3) :])


def descriptor():
    base = rng.choice(TENSORS[:3])
    return lambda: TensorDescriptor(base, [rng.randint(1, 40), 64], [64, 1], [8, 32])


def inferred(depth=0):
    """Returns a maker of values that mostly, but not always, share one compiled variant."""
    kind = rng.choice(["pointer"] * 4 + ["int"] * 3 + ["float", "fixed"] + ["tuple"] * (depth < 2))
    if kind == "pointer":
        return pointer()
    if kind == "int":
        scale, rest = rng.choice([16, 16, 2**35, -(2**35)]), rng.choice([0, 3])
        return lambda: rng.randint(1, 2**20) * scale + rest
    if kind == "float":
        return lambda: rng.gauss(0, 100)
    if kind == "fixed":
        value = rng.choice([None, 1, True, False, 2**63 + 5])
        return lambda: value
    members = [inferred(depth + 1) for _ in range(rng.randrange(4))]
    build = Point._make if len(members) == 2 and rng.random() < 0.5 else tuple
    return lambda: build(member() for member in members)


def parameter():
    roll = rng.random()
    if roll < 0.3:
        return rng.choice(list(ANNOTATED.items()))
    if roll < 0.4:
        value = rng.choice([7, "text", 2.5, None, (1, 2)])
        return "tl.constexpr", lambda: value
    return None, descriptor() if roll < 0.45 else inferred()


kernels = [[parameter() for _ in range(rng.choice([1, 3, 8, 20, 40]))] for _ in range(count)]
source = ["import triton", "import triton.language as tl"]
for number, parameters in enumerate(kernels):
    listed = ", ".join(f"p{i}: {a}" if a else f"p{i}" for i, (a, _) in enumerate(parameters))
    # Annotated ints are left unspecialised, or nearly every call would compile.
    chance = {None: 0.1, "tl.constexpr": 0}
    loose = [i for i, (a, _) in enumerate(parameters) if rng.random() < chance.get(a, 1)]
    source += [f"@triton.jit(do_not_specialize={loose})", f"def k{number}({listed}):", "    pass"]
(folder / "generated.py").write_text("\n".join(source) + "\n")
sys.path.insert(0, str(folder))
module = importlib.import_module("generated")

BAD = ["text", 2.5, None, [], 2**70, np.int64(3), np.float32(2), torch.zeros(4), TENSORS[0].device]
outcomes = []


def attempt(launch, values):
    try:
        launch(*values)
    except Exception as error:
        return type(error).__name__
    return "launched"


for number, parameters in enumerate(kernels):
    kernel = getattr(module, f"k{number}")
    for _ in range(6):
        grid = (rng.randint(1, 10**4), rng.randint(1, 99), rng.randint(1, 99))
        values = [make() for _, make in parameters]
        split = rng.randint(0, len(values))
        named = [(f"p{i}", values[i]) for i in range(split, len(values))]
        rng.shuffle(named)
        compiled = kernel[grid](*values[:split], **dict(named))
        compiled[grid](*values)
    for index, kind in enumerate(compiled.src.signature.values()):
        bad = rng.choice(BAD)
        # Stock 3.6 launches before it reports these two, and wraps an unsigned int.
        out_of_range = type(bad) is int and isinstance(kind, str) and kind[0] in "*uf"
        if isinstance(kind, str) and not kind.startswith("tensordesc") and not out_of_range:
            changed = [*values[:index], bad, *values[index + 1 :]]
            outcomes.append([kind, type(bad).__name__, attempt(compiled[grid], changed)])
report(outcomes)
