"""`utils.launch` of Triton 3.7 and later, which stock's launcher class calls."""

import pytest
import triton

from kernlaunch._triton import stock
from scenarios.kernels import add, zeros

pytestmark = [
    pytest.mark.in_process,
    pytest.mark.skipif(not stock.RELEASE.generic_launch, reason="Triton has no such call"),
]


def test_only_a_missing_run_time_value_is_refused(driver):
    x = zeros(64)
    compiled = triton.jit(add.fn)[(1,)](x, x, x, 7, 64)
    launcher = stock.CudaLauncher(compiled.src, compiled.metadata)
    head = 1, 1, 1, 0, compiled.function, compiled.packed_metadata, None, None, None
    launcher(*head, x, x, x, 7)
    launcher(*head, x, x, x, 7, 64, "surplus")
    with pytest.raises(TypeError, match="takes 5 values, and was given 3"):
        launcher(*head, x, x, x)
    whole, short, long = driver.launches()
    assert whole == short == long
