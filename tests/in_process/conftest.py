"""These run inside a dry run with two devices, which tests/conftest.py starts for them."""

import json
import os

import pytest

from kernlaunch import dryrun

collect_ignore_glob = [] if dryrun.is_loaded() else ["test_*.py"]


class Driver:
    """What has reached the driver since the test began, or since it was last asked."""

    def __init__(self, trace):
        self._trace = trace
        trace.seek(0, os.SEEK_END)

    def all(self):
        return list(map(json.loads, self._trace))

    def events(self, kind):
        return [event for event in self.all() if event["event"] == kind]

    def launches(self):
        launches = self.events("launch")
        assert all(launch["caller"].startswith("_native") for launch in launches)
        return launches

    def values(self):
        """The last launch's parameters as unsigned ints, less the two scratch pointers."""
        params = self.launches()[-1]["params"][:-2]
        return [int.from_bytes(bytes.fromhex(param), "little") for param in params]


@pytest.fixture
def driver():
    with open(os.environ["KERNLAUNCH_DRY_RUN_TRACE"]) as trace:
        yield Driver(trace)


@pytest.fixture
def kernel():
    import triton
    from fixtures import subject

    return triton.jit(subject)


@pytest.fixture
def x():
    import torch

    return torch.empty(64, device="cuda")


def pytest_pyfunc_call(pyfuncitem):
    # pytest sets an environment variable after the fixtures have run. Under Triton 3.9 that makes
    # the next call read every guard afresh, which would hide a missing one.
    if call := pyfuncitem.funcargs.get("call"):
        call()
