"""Marks that tests in several folders share."""

import os

import pytest

needs_low_addresses = pytest.mark.skipif(
    "asan" in os.environ.get("LD_PRELOAD", ""), reason="ASan keeps its shadow memory there"
)
