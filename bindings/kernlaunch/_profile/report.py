"""A finished profile: the processes' records, merged."""

import json
import os
import struct
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from kernlaunch import _native, _outputs
from kernlaunch._profile import page, table
from kernlaunch._profile.figures import VERSION, Figures, KernelProfile

_EVENT = struct.Struct("5Q2I")  # ProfileFile::Event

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


class Event(NamedTuple):
    kernel: str
    process: int
    thread: int
    start: float
    total: float
    callbacks: float
    driver: float
    cold: bool


class _PackedEvents(NamedTuple):
    """One process's calls. As objects they take many times the memory, and few reports use them."""

    process: int
    names: list[str]
    data: bytes
    start_tick: int
    rate: float

    def unpack(self) -> Iterator[Event]:
        for start, *durations, kernel, thread, cold in _EVENT.iter_unpack(self.data):
            times = (ticks * self.rate for ticks in (start - self.start_tick, *durations))
            yield Event._make((self.names[kernel], self.process, thread, *times, bool(cold)))


@dataclass
class Report(Figures):
    _packed_events: list[_PackedEvents] = field(default_factory=list, repr=False)
    dropped_events: int = 0

    @cached_property
    def events(self) -> list[Event]:
        """The last 131,072 calls of each process."""
        return [event for packed in self._packed_events for event in packed.unpack()]

    def compare_with(self, stock: Figures) -> None:
        by_name = {kernel.name: kernel for kernel in stock.kernels}
        for kernel in self.kernels:
            if kernel.name in by_name:
                kernel.compare_with(by_name[kernel.name])
        self.incomplete = self.incomplete or stock.incomplete

    def __str__(self) -> str:
        return table.as_text(self)

    def save_json(self, path: str | os.PathLike[str]) -> None:
        kernels = [asdict(kernel) for kernel in self.kernels]
        _outputs.save(path, json.dumps({**self._header("profile"), "kernels": kernels}, indent=1))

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
        metadata = {**self._header("timeline"), "dropped_events": self.dropped_events}
        trace = {"metadata": metadata, "displayTimeUnit": "ns", "traceEvents": events}
        _outputs.save(path, json.dumps(trace))

    def save_html(self, path: str | os.PathLike[str]) -> None:
        _outputs.save(path, page.render(self).encode(errors="backslashreplace"))

    def _header(self, kind: str) -> dict[str, Any]:
        return {
            "format": f"kernlaunch-{kind}",
            "version": VERSION,
            "dry_run": self.dry_run,
            "incomplete": self.incomplete,
        }


def _quantile(histogram: list[tuple[float, float, int]], fraction: float) -> float:
    totals = list(accumulate(count for *_, count in histogram))
    pairs = zip(histogram, totals, strict=True)
    return next(((a + b) / 2 for (a, b, _), seen in pairs if seen >= fraction * totals[-1]), 0)


def _merge(name: str, records: list[dict[str, Any]], rate: float) -> KernelProfile:
    def added(key: str) -> int:
        return sum(record[key] for record in records)

    buckets: Counter[tuple[int, int]] = Counter()
    causes: Counter[str] = Counter()
    entry_points: dict[str, tuple[int, float]] = {}
    for record in records:
        for entry_point, (launches, ticks) in record["entry_points"].items():
            earlier = entry_points.get(entry_point, (0, 0))
            entry_points[entry_point] = earlier[0] + launches, earlier[1] + ticks * rate
        buckets.update({(low, high): count for low, high, count in record["buckets"]})
        for reason, count in record["fallbacks"].items():
            if reason in _FALLBACK_CAUSES:
                causes[f"fell back: {_FALLBACK_CAUSES[reason]}"] += count
    histogram = [(low * rate, high * rate, n) for (low, high), n in sorted(buckets.items())]
    total = sum(time for _, time in entry_points.values())
    return KernelProfile(
        name,
        launches=sum(launches for launches, _ in entry_points.values()),
        total=total,
        median=_quantile(histogram, 0.5),
        p99=_quantile(histogram, 0.99),
        binding=total - (added("callbacks") + added("driver")) * rate,
        callbacks=added("callbacks") * rate,
        driver=added("driver") * rate,
        cold_calls=added("cold_calls"),
        cold_total=added("cold_total") * rate,
        histogram=histogram,
        causes=dict(causes),
        stand_in=added("stand_in") * rate,
        entry_points=entry_points,
    )


def collect(folder: str, start_tick: int, rate: float, dry_run: bool) -> Report:
    records: dict[str, list[dict[str, Any]]] = {}
    events, dropped = [], 0
    # The folders inside are those of profiles that ran within this one.
    for path in sorted(Path(folder).rglob("*.kernels")):
        kernels, calls, count = _native.read_profile(str(path))
        names = [kernel["name"].decode(errors="backslashreplace") for kernel in kernels]
        for name, kernel in zip(names, kernels, strict=True):
            records.setdefault(name, []).append(kernel)
        process = int(path.name.split("-")[0])
        events.append(_PackedEvents(process, names, calls, start_tick, rate))
        dropped += count - len(calls) // _EVENT.size

    merged = {name: _merge(name, parts, rate) for name, parts in records.items()}
    for path in sorted(Path(folder).rglob("*.causes")):
        for line in path.read_text().splitlines():
            with suppress(ValueError):  # It was cut short, by a full disk or the process's end.
                name, cause = json.loads(line)
                causes = merged.setdefault(name, KernelProfile(name)).causes
                causes[cause] = causes.get(cause, 0) + 1
    ranked = sorted(merged.values(), key=lambda k: (k.total, k.cold_total), reverse=True)
    failures = {os.strerror(int(path.stem)) for path in Path(folder).rglob("*.incomplete")}
    # A child may be a dry run, though this process is not.
    dry_run = dry_run or any(kernel.stand_in for kernel in ranked)
    return Report(ranked, dry_run, "; ".join(sorted(failures)) or None, events, dropped)
