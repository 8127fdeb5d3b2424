"""The same programs under stock Triton and under kernlaunch launch the same bytes."""

import pytest

from harness import PROGRAMS, UNCACHED, assert_same_as_stock, run

DESCRIPTORS = ["tma_kernel", "descriptor_nan_padding", "descriptor_ranks"]


def test_every_scenario_on_hopper():
    ours = assert_same_as_stock("-m", "scenarios", devices=2, env=UNCACHED)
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
    ours = assert_same_as_stock(PROGRAMS / "generated_signatures.py", tmp_path, seed, 20)
    assert len(ours.launches) >= 240
    assert {"launched", "TypeError", "ValueError"} <= {outcome for *_, outcome in ours.value}


def test_launcher_only_mode(tmp_path):
    program = (PROGRAMS / "generated_signatures.py", tmp_path, 1, 20)
    ours = assert_same_as_stock(*program, env={"KERNLAUNCH_LAUNCHER_ONLY": "1"})
    assert not any(row["fast_path"] for row in ours.stats.values())


@pytest.mark.parametrize("seed", [1, 2])
def test_launches_interleaved_with_changes(seed):
    ours = assert_same_as_stock(PROGRAMS / "stateful.py", seed, 1500, devices=2)
    assert len(ours.launches) > 2000
    reasons = {reason for row in ours.stats.values() for reason in row["fallbacks"]}
    assert reasons >= {"compile", "autotune", "changed_global", "pre_run_hook"}


@pytest.mark.parametrize("program", ["scenarios", "generated_signatures.py", "stateful.py"])
def test_verify_mode_finds_nothing_and_changes_nothing(program, tmp_path):
    arguments = {
        "scenarios": ["-m", "scenarios", *DESCRIPTORS, "pointer_kinds", "tuples", "global_scratch"],
        "generated_signatures.py": [PROGRAMS / program, tmp_path, 2, 20],
        "stateful.py": [PROGRAMS / program, 1, 1500],
    }[program]
    plain = run(*arguments, devices=2)
    verified = run(*arguments, devices=2, env={"KERNLAUNCH_VERIFY": "1"})
    assert verified.value == plain.value
    assert verified.events == plain.events
