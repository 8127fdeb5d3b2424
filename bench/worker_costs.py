"""A local worker's round trip, transfer rates and extra memory, on the dry-run driver."""

import statistics
import timeit
from functools import partial
from pathlib import Path

import kernlaunch
from kernlaunch import dryrun

SIZE = 256 << 20


def peak_megabytes(pid: int | str) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


with kernlaunch.connect(env=dryrun.environment()) as worker:
    launch = worker.load(Path(__file__).parent.parent / "examples/saxpy.ptx")["saxpy"][1, 32]
    x = worker.Buffer(16)
    trips = timeit.repeat(lambda: launch(4, 2.0, x, x), number=1000, repeat=21)
    print(f"Dry-run driver. A launch's round trip: {statistics.median(trips) * 1e3:.0f} us")

    host = bytearray(b"\1") * SIZE
    before = peak_megabytes("self"), peak_megabytes(worker.pid)
    buffer = worker.Buffer(SIZE)
    for move in (buffer.write, buffer.read_into):
        seconds = timeit.repeat(partial(move, host), number=1, repeat=5)
        print(f"{move.__name__} of 256 MiB: {SIZE / statistics.median(seconds) / 1e6:.0f} MB/s")
    # The dry-run driver keeps device memory in the worker.
    extra = peak_megabytes("self") - before[0], peak_megabytes(worker.pid) - before[1] - 256
    print(f"Extra memory: {extra[0]:.0f} MiB in the client, {extra[1]:.0f} MiB in the worker")
