"""Other people's kernels and frameworks launch the same bytes, natively."""

from importlib.metadata import version

import pytest

from harness import PROGRAMS, UNCACHED, assert_same_as_stock, run

PROGRAM = PROGRAMS / "real_steps.py"


def assert_native(warm):
    assert warm
    for name, counts in warm.items():
        assert counts["fallbacks"] == 0, name
        # Inductor calls a launcher itself, ours or its own, and never Triton's dispatch.
        assert "Inductor" in name or counts["fast_path"] == counts["launches"] >= 10, name


def run_with_autograds_thread(*arguments, env, **options):
    """This comes first: a real compile leaves cycles that hold tensors, which moves others."""
    ranks = run(*arguments, env={**env, "AUTOGRAD_THREAD": "1"}, **options).reports
    assert ranks
    for rank in ranks:
        assert_native(rank["warm"])


@pytest.mark.slow
def test_liger_and_fla_operators():
    run_with_autograds_thread(PROGRAM, "Liger", "FLA", env=UNCACHED)
    ours = assert_same_as_stock(PROGRAM, "Liger", "FLA", env=UNCACHED)
    assert len(ours.value) >= 25
    assert_native(ours.reports[0]["warm"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("library", "operators"), [("FlagGems", 7), ("Pointwise FlagGems", 3), ("Helion", 4)]
)
def test_flag_gems_and_helion_operators(library, operators):
    if library == "Pointwise FlagGems" and not version("triton").startswith("3.6."):
        pytest.skip("its block pointers do not compile on the newest Triton")
    run_with_autograds_thread(PROGRAM, library, env=UNCACHED)
    ours = assert_same_as_stock(PROGRAM, library, env=UNCACHED)
    assert len(ours.value) == operators
    assert_native(ours.reports[0]["warm"])


def test_compile_custom_operators_capture_and_proton():
    hosts = "torch.compile", "triton_op", "CUDA graph", "Proton"
    ours = assert_same_as_stock(PROGRAM, *hosts, env=UNCACHED)
    assert len(ours.value) == 5
    assert_native(ours.reports[0]["warm"])
    assert sum(launch["captured"] for launch in ours.launches) == 11 * 16


@pytest.mark.slow
def test_two_ranks_under_torchrun():
    command = "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"
    arguments = *command, "--nproc-per-node=2", PROGRAM, "Liger rms_norm", "FLA gla", "triton_op"
    env = {**UNCACHED, "GLOO_SOCKET_IFNAME": "lo"}
    run_with_autograds_thread(*arguments, env=env, devices=2)
    stock, ours = (run(*arguments, on=on, env=env, devices=2) for on in (False, True))
    assert (stock.callers, ours.callers) == ({"stock"}, {"kernlaunch"})
    for device in (0, 1):
        theirs, mine = (
            [e for e in side.without_callers() if e["event"] == "launch" and e["device"] == device]
            for side in (stock, ours)
        )
        assert len(mine) >= 44
        assert mine == theirs
    assert len(ours.reports) == 2
    for rank in ours.reports:
        assert_native(rank["warm"])
