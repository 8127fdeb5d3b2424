"""Patches classes until they get no more version tags, as from CPython 3.13 after 1,000 changes."""

import torch
import triton
from triton.runtime import JITFunction, KernelInterface

from harness import report
from scenarios.kernels import add, store, zeros

x, other = zeros(64), zeros(64)
guessed = triton.heuristics({"BLOCK": lambda args: 64})(add)
compiled = store[(1,)](x, 2.0)


def launch():
    for _ in range(3):
        store[(1,)](x, 2.0)
        guessed[(1,)](x, x, x, 64)
        compiled[1, 1, 1](x, 2.0)


launch()
for count in range(1100):
    for owner in KernelInterface, torch.Tensor, type(compiled), type(compiled.run):
        owner.count = count
        assert owner.count == count  # A lookup spends a tag.
launch()

seen, run, address = [], JITFunction.run, other.data_ptr()
JITFunction.run = lambda *args, **kwargs: (seen.append(args[0].__name__), run(*args, **kwargs))[1]
torch.Tensor.data_ptr = lambda self: address
launch()
report({"seen": seen, "address": address})
