"""What differs between drivers: green contexts, and the tensor map bit that must be cleared."""

import pytest

from harness import PROGRAMS, run

SMALL_TENSORS = """
import kernlaunch
from harness import report

def has_bit_85(shape):
    made = kernlaunch.TensorMap(4096, (8, 64), shape=shape, dtype="float16")
    return int.from_bytes(made, "little") >> 85 & 1

report([has_bit_85(shape) for shape in [(64, 64), (512, 256), (40000, 32768), (65536, 32768)]])
"""


@pytest.mark.parametrize(("version", "small"), [(13000, 0), (13030, 0), (13040, 1)])
def test_only_small_tensors_lose_the_faulty_bit(version, small):
    assert run("-c", SMALL_TENSORS, on=False, driver_version=version).value == [small, 1, 1, 1]


def test_green_contexts_on_cuda_12():
    result = run(PROGRAMS / "green_context.py", on=False, driver_version=12080)
    assert [launch["stream"] for launch in result.launches] == [result.value, 0]
    events = [event["event"] for event in result.events]
    assert (events.count("unload"), events.count("free")) == (2, 1)
