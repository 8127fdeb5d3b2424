"""What the GPU tests share, and their rehearsal on the dry-run driver.

With REHEARSE_GPU_TESTS=1 they run in a dry run, where no kernel does. A test that gets through all
but its numeric checks is then reported as xfailed. Any other failure is a failure, and so are
numeric checks that all hold, since they would hold on a GPU that ran nothing.
"""

import os
from contextlib import contextmanager

import pytest

import kernlaunch
from kernlaunch import _native, dryrun

REHEARSING = dryrun.is_loaded() and bool(os.environ.get("REHEARSE_GPU_TESTS"))
REACHED = "reached its numeric checks"

_CUDA_ERROR_NO_DEVICE = 100
_checks_held = []


@contextmanager
def numeric_check():
    """Holds an assertion that only a kernel that really ran can satisfy, and nothing else.

    Copy the result to the host first. A failed assertion prints its operands, and printing a
    device tensor allocates by a count that a kernel should have computed.
    """
    try:
        yield
    except (AssertionError, pytest.fail.Exception):
        if not REHEARSING:
            raise
        _checks_held.append(False)
    else:
        _checks_held.append(True)


@contextmanager
def judging_numeric_checks():
    _checks_held.clear()
    yield
    if REHEARSING and _checks_held:
        if all(_checks_held):
            pytest.fail("its numeric checks hold though no kernel ran", pytrace=False)
        pytest.xfail(REACHED)


def require_gpu():
    """Skip where there is no GPU. A driver that is installed and does not work is an error."""
    if dryrun.is_loaded() and not REHEARSING:
        pytest.skip("needs a GPU, and this is a dry run")
    try:
        _native.device_count()
    except kernlaunch.DriverError as error:
        if error.code != _CUDA_ERROR_NO_DEVICE:
            raise
        pytest.skip("needs a GPU, and the driver sees none")
    except RuntimeError as error:
        if "system folders: libcuda.so.1: cannot open shared object file" not in str(error):
            raise
        pytest.skip("needs a GPU, and no driver is installed")


def require_architecture(architecture):
    if _native.current_architecture() < architecture:
        pytest.skip(f"needs sm_{architecture}")


def ptx_header(architecture=70):
    return f".version 8.1\n.target sm_{architecture}\n.address_size 64\n"
