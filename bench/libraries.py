"""Host time of real operators: under stock Triton, under kernlaunch, and with no launch at all.

Run it with `kernlaunch run`, and `--dry-run` where there is no GPU. Words choose the rows.
"""

import gc
import os
import statistics
import sys
import timeit
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, nullcontext
from functools import cache, partial
from importlib.util import find_spec
from itertools import cycle
from multiprocessing import get_context
from typing import Any
from unittest.mock import patch

import kernlaunch
from kernlaunch import dryrun

ROUNDS, STEPS = 41, 10
Calls = list[Callable[[], object]]

_nothing = "".format  # Takes any arguments, and runs no Python.


def _cases() -> dict[str, Any]:
    # Not at the top: each side imports Triton only once it has switched kernlaunch on or off.
    from hosts import HOSTS
    from operators import OPERATORS

    if not find_spec("transformers"):
        return OPERATORS | HOSTS
    from models import MODELS

    return OPERATORS | HOSTS | MODELS


def _can_be_stubbed(name: str) -> bool:
    """The stubs replace a Triton kernel's `[grid]`, which these go round."""
    return not any(library in name for library in ("Inductor", "FlagGems", "Helion"))


def _own_python(step: Callable[[], object]) -> list[Calls]:
    """Run a step, and return the calls that each launch made into the library's own code."""
    import triton

    launches: list[Calls] = []

    def noting(function: Any) -> Any:
        def noted(*args: Any, **kwargs: Any) -> Any:
            launches[-1].append(partial(function, *args, **kwargs))
            return function(*args, **kwargs)

        return noted

    def subscript(kernel: Any, grid: Any) -> Any:
        def launch(*args: Any, **kwargs: Any) -> Any:
            launches.append([])
            with ExitStack() as patches:
                layer = kernel
                while not isinstance(layer, triton.JITFunction):
                    if isinstance(layer, triton.runtime.Heuristics):
                        noted = {name: noting(f) for name, f in layer.values.items()}
                        patches.enter_context(patch.dict(layer.values, noted))
                    elif type(layer) is not triton.runtime.Autotuner:
                        patches.enter_context(patch.object(layer, "run", noting(layer.run)))
                    layer = layer.fn
                sizes = noting(grid) if callable(grid) else grid
                return kernel.run(*args, grid=sizes, warmup=False, **kwargs)

        return launch

    with ExitStack() as undo:
        undo.enter_context(patch.object(triton.KernelInterface, "__getitem__", subscript))
        for chain in triton.knobs.runtime.launch_enter_hook, triton.knobs.runtime.launch_exit_hook:
            undo.enter_context(patch.object(chain, "calls", list(map(noting, chain.calls))))
        step()
    return launches


def _seconds(step: Callable[[], object]) -> float:
    step()
    return min(timeit.repeat(step, number=STEPS, repeat=4)) / STEPS


def _stubbed_seconds(step: Callable[[], object], launches: list[Calls]) -> float:
    """Time the step with each launch replaced by its calls into the library."""
    import triton

    def stub(kernel: object, grid: object) -> Any:
        for call in next(turns):
            call()
        return _nothing

    def stubs_alone() -> None:
        for _ in launches:
            stub(None, None)

    with (
        patch.object(triton.KernelInterface, "__getitem__", stub),
        patch.object(triton.runtime.Autotuner, "run", _nothing),
    ):
        turns = cycle(launches)
        stubbed = _seconds(step)
    turns = cycle([[_nothing] * len(calls) for calls in launches])
    return stubbed - _seconds(stubs_alone)


def _launches() -> int:
    return sum(row["launches"] for row in kernlaunch.stats().values())


@cache
def _warm(name: str) -> tuple[Callable[[], object], list[Calls]]:
    import torch

    torch.autograd.set_multithreading_enabled(False)  # Waking a thread would drown the rest.
    step = _cases()[name]()
    step()
    before = _launches()
    step()
    assert "Inductor" in name or (_launches() > before) == kernlaunch.is_active()
    own = _own_python(step) if _can_be_stubbed(name) else []
    gc.collect()
    return step, own


def measure(name: str) -> tuple[float, float]:
    step, own = _warm(name)
    with dryrun.instant() if dryrun.is_loaded() else nullcontext():
        whole, before = _seconds(step), _launches()
        stubbed = _stubbed_seconds(step, own) if own else whole
    assert _launches() == before, "a launch got past the stub"
    return whole, stubbed


_side = partial(ProcessPoolExecutor, 1, get_context("spawn"))


def _rounds(name: str) -> list[list[float]]:
    """Each row has new processes. After 1,000 patches of a class, CPython 3.13 misses some."""
    with _side(kernlaunch.uninstall) as stock, _side(kernlaunch.install) as ours:
        return [
            [time for pool in (stock, ours) for time in pool.submit(measure, name).result()]
            for _ in range(ROUNDS)
        ]


def main() -> None:
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    os.environ.setdefault("TRITON_DEFAULT_FP_FUSION", "1")
    print("| Operator | Stock | kernlaunch | Stubbed | Faster | Dispatch removed |")
    print("|---|--:|--:|--:|--:|--:|")
    dispatches, lefts = [], []
    for name in _cases():
        if sys.argv[1:] and not any(word in name for word in sys.argv[1:]):
            continue
        rounds = _rounds(name)
        before, _, after, floor = (statistics.median(r) * 1e6 for r in zip(*rounds, strict=True))
        cells = [name, f"{before:.1f}", f"{after:.1f}", "", f"{before / after:.2f}x", ""]
        if _can_be_stubbed(name):
            dispatches.append(statistics.median(r[0] - r[1] for r in rounds))
            lefts.append(statistics.median(r[2] - r[3] for r in rounds))
            cells[3], cells[5] = f"{floor:.1f}", f"{1 - lefts[-1] / dispatches[-1]:.0%}"
        print("|", " | ".join(cells), "|", flush=True)
    if dispatches:
        print(f"| All | | | | | {1 - sum(lefts) / sum(dispatches):.0%} |")


if __name__ == "__main__":
    main()
