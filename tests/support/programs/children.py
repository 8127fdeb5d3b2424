"""Launches in two child processes, and then in this one. With `late`, this one launches first."""

import multiprocessing
import sys

import kernlaunch
from harness import report
from scenarios.kernels import store, zeros


def launch(_=None):
    """Return how many of three calls were native, or the error."""
    try:
        for _ in range(3):
            store[(1,)](zeros(1), 2.0)
    except RuntimeError as error:
        return str(error)
    return kernlaunch.stats()["store"]["fast_path"]


if __name__ == "__main__":
    if "late" in sys.argv:
        launch()
    with multiprocessing.get_context(sys.argv[1]).Pool(2, maxtasksperchild=1) as pool:
        children = pool.map(launch, range(2))
    report({"children": children, "parent": launch()})
