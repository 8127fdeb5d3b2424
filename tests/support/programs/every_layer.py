"""Use each layer of Triton three times, and report which of them kernlaunch has replaced."""

import sys

import torch
import triton
import triton.language as tl

from harness import report


@triton.jit
def fill(out, value, BLOCK: tl.constexpr):
    tl.store(out + tl.arange(0, BLOCK), value)


def launch():
    out = torch.empty(64, device="cuda")
    tuned = triton.autotune([triton.Config({"BLOCK": 16})], key=[])(fill)
    guessed = triton.heuristics({"BLOCK": lambda _: 16})(fill)
    for _ in range(3):
        compiled = fill[(100,)](out, 2.0, 16)
    for _ in range(3):
        compiled[(triton.cdiv(9, 2), 1, 1)](out, 2.0, 16)
        tuned[(triton.next_power_of_2(3),)](out, 2.0)
        guessed[(2,)](out, 2.0)


def layers_in_place():
    if (layers := sys.modules.get("kernlaunch._triton.layers")) is None:
        return []
    return [layer.name for layer in layers.LAYERS if layers.is_in_place(layer)]


if __name__ == "__main__":
    launch()
    report(layers_in_place())
