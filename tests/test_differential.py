"""The same programs under stock Triton and under kernlaunch launch the same bytes."""

import pytest

from harness import TESTS, assert_same_as_stock

DESCRIPTORS = ["tma_kernel", "descriptor_nan_padding", "descriptor_ranks"]


def test_every_scenario_on_hopper():
    # Inductor would autotune in the first run only, and then read its choice from the cache.
    # Line information would put its temporary folder's name into the image.
    env = {
        "TORCHINDUCTOR_FORCE_DISABLE_CACHES": "1",
        "TORCHINDUCTOR_COMPILE_THREADS": "1",
        "TRITON_DISABLE_LINE_INFO": "1",
    }
    ours = assert_same_as_stock("-m", "scenarios", devices=2, env=env)
    assert len(ours.value) >= 25
    assert all(results > 0 for _, results in ours.value)


def test_descriptors_on_ampere_where_they_are_decomposed():
    ours = assert_same_as_stock("-m", "scenarios", *DESCRIPTORS, arch=80)
    assert all(len(param) <= 16 for launch in ours.launches for param in launch["params"])


def test_blackwell_with_a_newer_driver():
    names = ["tma_kernel", "padded_fp4_descriptor", "large_shared_memory"]
    ours = assert_same_as_stock("-m", "scenarios", *names, arch=100, driver_version=13020)
    assert any(len(param) == 256 for launch in ours.launches for param in launch["params"])


@pytest.mark.parametrize("seed", [1, 2])
def test_generated_signatures_and_values(seed, tmp_path):
    ours = assert_same_as_stock(TESTS / "programs/generated_signatures.py", tmp_path, seed, 20)
    assert len(ours.launches) >= 240
    assert {"launched", "TypeError", "ValueError"} <= {outcome for *_, outcome in ours.value}
