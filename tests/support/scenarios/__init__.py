"""Small Triton programs, one for each launch feature.

Each yields (result, expected) pairs. A GPU checks the numbers. Under the dry-run driver the same
programs are run with and without kernlaunch, and what they launch is compared.
"""

import importlib
from collections.abc import Callable
from typing import NamedTuple

MODULES = ("arguments", "attributes", "calls", "descriptors", "frameworks", "gluon_kernels")


class Scenario(NamedTuple):
    run: Callable
    triton: tuple[int, int]
    arch: int
    devices: int

    def unmet_need(self):
        import torch
        import triton

        major, minor = torch.cuda.get_device_capability()
        if tuple(map(int, triton.__version__.split(".")[:2])) < self.triton:
            return f"needs Triton {self.triton}"
        if major * 10 + minor < self.arch:
            return f"needs sm_{self.arch}"
        if torch.cuda.device_count() < self.devices:
            return f"needs {self.devices} devices"
        return None


_registry = {}


def scenario(triton=(3, 6), arch=80, devices=1):
    def register(function):
        _registry[function.__name__] = Scenario(function, triton, arch, devices)
        return function

    return register


def load():
    for module in MODULES:
        importlib.import_module(f"{__name__}.{module}")
    return _registry
