"""A finished profile: the processes' records, merged."""

from __future__ import annotations

import json
import os
from collections import Counter
from dataclasses import asdict, dataclass, field
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from kernlaunch import _native

VERSION = 1

# Fallbacks for the other reasons are cold, and have causes of their own.
_FALLBACK_CAUSES = {
    "skipped": "it is skipped by name",
    "bad_call": "Triton refused the call's arguments",
    "changed_global": "a global that it captured has changed",
    "argument": "an argument changed while it was read, or nests too deeply",
    "signature": "it has a parameter that Triton overwrites, such as `debug`",
    "pre_run_hook": "it has a pre-run hook",
    "inspection_hook": "knobs.runtime.add_stages_inspection_hook is set",
    "patched": "a part of Triton that `run` reads has been replaced",
    "async_compile": "it is still being compiled in the background",
}


@dataclass
class KernelProfile:
    """One kernel's host time. All but the `cold` fields are of warm calls. Times are in ns."""

    name: str
    launches: int = 0
    total: float = 0
    median: float = 0
    p99: float = 0
    binding: float = 0
    callbacks: float = 0
    driver: float = 0
    cold_calls: int = 0
    cold_total: float = 0
    #: From, to, and the number of calls.
    histogram: list[tuple[float, float, int]] = field(default_factory=list)
    #: Why it recompiled, retuned or fell back, and how often.
    causes: dict[str, int] = field(default_factory=dict)
    #: The mean time of a launch under stock Triton, after a comparison.
    stock_mean: float | None = None

    @property
    def saved(self) -> float | None:
        return None if self.stock_mean is None else self.stock_mean * self.launches - self.total


class Event(NamedTuple):
    kernel: str
    process: int
    thread: int
    start: float
    total: float
    callbacks: float
    driver: float
    cold: bool


@dataclass
class Report:
    #: The costliest first.
    kernels: list[KernelProfile]
    #: The last 131,072 calls of each process.
    events: list[Event] = field(repr=False)
    dropped_events: int
    dry_run: bool

    @property
    def source(self) -> str:
        return "the dry-run driver" if self.dry_run else "a real GPU's driver"

    def compare_with(self, stock: Report) -> None:
        means = {k.name: k.total / k.launches for k in stock.kernels if k.launches}
        for kernel in self.kernels:
            kernel.stock_mean = means.get(kernel.name)

    def __str__(self) -> str:
        from kernlaunch._profile import table

        return table.as_text(self)

    def save_json(self, path: str | os.PathLike[str]) -> None:
        kernels = [asdict(kernel) for kernel in self.kernels]
        Path(path).write_text(json.dumps({**self._header("profile"), "kernels": kernels}, indent=1))

    def save_timeline(self, path: str | os.PathLike[str]) -> None:
        """Save the calls in the Trace Event format, which Perfetto opens."""
        events = [
            {
                **{"name": e.kernel, "cat": "cold" if e.cold else "warm", "ph": "X"},
                **{"pid": e.process, "tid": e.thread, "ts": e.start / 1e3, "dur": e.total / 1e3},
                "args": {"callbacks_ns": round(e.callbacks), "driver_ns": round(e.driver)},
            }
            for e in self.events
        ]
        about = {**self._header("timeline"), "dropped_events": self.dropped_events}
        trace = {"traceEvents": events, "displayTimeUnit": "ns", "metadata": about}
        Path(path).write_text(json.dumps(trace))

    def save_html(self, path: str | os.PathLike[str]) -> None:
        from kernlaunch._profile import page

        Path(path).write_text(page.render(self), encoding="utf-8")

    def _header(self, kind: str) -> dict[str, Any]:
        return {"format": f"kernlaunch-{kind}", "version": VERSION, "dry_run": self.dry_run}


def _quantile(histogram: list[tuple[float, float, int]], fraction: float) -> float:
    totals = list(accumulate(count for *_, count in histogram))
    pairs = zip(histogram, totals, strict=True)
    return next(((a + b) / 2 for (a, b, _), seen in pairs if seen >= fraction * totals[-1]), 0)


def _merge(name: str, records: list[dict[str, Any]], rate: float) -> KernelProfile:
    def added(key: str) -> int:
        return sum(record[key] for record in records)

    buckets: Counter[tuple[int, int]] = Counter()
    causes: Counter[str] = Counter()
    for record in records:
        buckets.update({(low, high): count for low, high, count in record["buckets"]})
        for reason, count in record["fallbacks"].items():
            if reason in _FALLBACK_CAUSES:
                causes[f"fell back: {_FALLBACK_CAUSES[reason]}"] += count
    histogram = [(low * rate, high * rate, n) for (low, high), n in sorted(buckets.items())]
    return KernelProfile(
        name,
        launches=added("launches"),
        total=added("total") * rate,
        median=_quantile(histogram, 0.5),
        p99=_quantile(histogram, 0.99),
        binding=(added("total") - added("callbacks") - added("driver")) * rate,
        callbacks=added("callbacks") * rate,
        driver=added("driver") * rate,
        cold_calls=added("cold_calls"),
        cold_total=added("cold_total") * rate,
        histogram=histogram,
        causes=dict(causes),
    )


def collect(folder: str, start_tick: int, rate: float, dry_run: bool) -> Report:
    records: dict[str, list[dict[str, Any]]] = {}
    events, dropped = [], 0
    for path in sorted(Path(folder).glob("*.bin")):
        kernels, calls, count = _native.read_profile(str(path))
        names = [kernel["name"].decode(errors="replace") for kernel in kernels]
        for name, kernel in zip(names, kernels, strict=True):
            records.setdefault(name, []).append(kernel)
        process = int(path.name.split("-")[0])
        for slot, thread, start, total, callbacks, driver, cold in calls:
            times = (ticks * rate for ticks in (start - start_tick, total, callbacks, driver))
            events.append(Event._make((names[slot], process, thread, *times, cold)))
        dropped += count - len(calls)

    merged = {name: _merge(name, parts, rate) for name, parts in records.items()}
    for path in sorted(Path(folder).glob("*.causes")):
        for name, cause in map(json.loads, path.read_text().split("\n")[:-1]):
            causes = merged.setdefault(name, KernelProfile(name)).causes
            causes[cause] = causes.get(cause, 0) + 1
    ranked = sorted(merged.values(), key=lambda k: (k.total, k.cold_total), reverse=True)
    return Report(ranked, events, dropped, dry_run)
