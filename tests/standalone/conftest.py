"""Fixtures for the tests of the standalone API."""

import gc

import pytest

import kernlaunch
from harness import BY_HAND
from standalone_helpers import HEADER


@pytest.fixture
def module():
    return kernlaunch.load(BY_HAND)


@pytest.fixture
def pack(driver):
    """Launches a kernel of one parameter, and returns the bytes that the driver got."""

    def launch(declared, value, signature=None, name="k"):
        kernel = kernlaunch.load(f"{HEADER}.entry {name}(.param {declared}) {{ ret; }}")[name]
        kernel.bind(1, 1, signature=signature)(value)
        return bytes.fromhex(driver.launches()[-1]["params"][0])

    return launch


@pytest.fixture
def settled(driver):
    gc.collect()
    kernlaunch.synchronize()
    driver.all()
