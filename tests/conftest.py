import os
import tempfile

import pytest

pytest.register_assert_rewrite("harness")


def pytest_configure(config):
    # One cache for the whole run: never the user's, and shared so that each kernel compiles once.
    folder = tempfile.TemporaryDirectory(prefix="kernlaunch-tests-")
    config.add_cleanup(folder.cleanup)
    os.environ["TRITON_CACHE_DIR"] = os.environ.get("TEST_TRITON_CACHE", f"{folder.name}/triton")
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{folder.name}/inductor"
    os.environ.setdefault("TRITON_DEFAULT_FP_FUSION", "1")
