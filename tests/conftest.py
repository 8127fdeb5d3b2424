import os
import tempfile

import pytest

from kernlaunch import _native, dryrun

pytest.register_assert_rewrite("harness")


def pytest_configure(config):
    # One cache for the whole run: never the user's, and shared so that each kernel compiles once.
    folder = tempfile.TemporaryDirectory(prefix="kernlaunch-tests-")
    config.add_cleanup(folder.cleanup)
    os.environ["TRITON_CACHE_DIR"] = os.environ.setdefault(
        "TEST_TRITON_CACHE", f"{folder.name}/triton"
    )
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{folder.name}/inductor"
    os.environ.setdefault("TRITON_DEFAULT_FP_FUSION", "1")


@pytest.fixture
def gpu():
    """Skips without a GPU. REHEARSE_GPU_TESTS=1 runs the test on the dry-run driver all the same,
    which shows whether it gets as far as its numbers."""
    if dryrun.is_loaded() and not os.environ.get("REHEARSE_GPU_TESTS"):
        pytest.skip("needs a GPU, and this is a dry run")
    try:
        _native.device_count()
    except RuntimeError:
        pytest.skip("needs a GPU")
