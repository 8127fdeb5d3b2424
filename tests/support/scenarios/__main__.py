"""Runs the named scenarios, or all that this machine can, without looking at their results."""

import gc
import sys

import torch

import scenarios
from harness import report

gc.disable()  # A collection at another moment would give tensors other addresses.
known = scenarios.load()
ran = []
for name in sys.argv[1:] or known:
    if sys.argv[1:] or not known[name].unmet_need():
        torch.manual_seed(0)
        ran.append([name, sum(1 for _ in known[name].run())])
        gc.collect()
report(ran)
