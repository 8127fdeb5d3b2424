"""Repeats the steps of bench/operators.py or bench/hosts.py, and counts how warm launches went.

Under torchrun, each rank takes a device of its own, and the ranks meet between steps.
"""

import gc
import os
import sys
from collections import Counter

import torch
import torch.distributed as distributed

import kernlaunch
from harness import ROOT, report

sys.path.append(str(ROOT / "bench"))

from hosts import HOSTS
from operators import OPERATORS


def totals():
    counts = Counter(launches=0, fast_path=0, fallbacks=0)
    for row in kernlaunch.stats().values():
        counts.update({**row, "fallbacks": sum(row["fallbacks"].values())})
    return counts


def meet():
    if distributed.is_initialized():
        ranks = torch.ones(1)
        distributed.all_reduce(ranks)
        assert ranks.item() == 2


if "RANK" in os.environ:
    distributed.init_process_group("gloo")
    torch.cuda.set_device(distributed.get_rank())
# Autograd's thread lets go of tensors in its own time, which moves those that come later.
torch.autograd.set_multithreading_enabled("AUTOGRAD_THREAD" in os.environ)
gc.disable()  # A collection at another moment would give tensors other addresses.
warm = {}
for name, make in (OPERATORS | HOSTS).items():
    if not name.startswith(tuple(sys.argv[1:])):
        continue
    step = make()
    step()
    before = totals()
    for _ in range(10):
        result = step()
        meet()
    warm[name] = {kind: count - before[kind] for kind, count in totals().items()}
    if name == "Proton's hooks":
        assert result[1] == 11
    del step, result
    gc.collect()
report(list(warm), warm=warm)
if distributed.is_initialized():
    distributed.destroy_process_group()
