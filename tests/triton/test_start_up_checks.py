"""A layout or a rule that fails its start-up test is not relied on."""

import pytest

from harness import run

PROGRAM = """
import torch, kernlaunch
from kernlaunch import _native
from kernlaunch._triton import assumptions
{sabotage}
kernlaunch.install()
from harness import report
from scenarios.kernels import store, zeros
for _ in range(3):
    store[(1,)](zeros(1), 2.0)
report(kernlaunch.is_active())
"""


def run_with(sabotage):
    result = run("-c", PROGRAM.format(sabotage=sabotage), on=False)
    assert len(result.launches) == 3
    return result


@pytest.mark.parametrize(
    ("sabotage", "reason"),
    [
        (
            "_native.notices_change = lambda watched, change: not isinstance(watched, list)",
            "guards would miss a list growing",
        ),
        ("_native.reads_int = lambda number: number < 2**31", "lays out an int"),
    ],
)
def test_cpython_layout_that_does_not_hold_leaves_stock_triton(sabotage, reason):
    result = run_with(sabotage)
    assert result.process.stderr.count(reason) == 1
    assert (result.value, result.callers) == (False, {"stock"})


def test_specialiser_with_other_rules_leaves_only_dispatch_to_triton():
    result = run_with("assumptions._Pointer.data_ptr = lambda self: self._address * 2")
    assert result.process.stderr.count("Triton specialises the address") == 1
    assert result.callers == {"kernlaunch"}
    assert result.stats["store"]["fast_path"] == 0
