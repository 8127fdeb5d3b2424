"""The figures of a profile, from which its table and its page are made."""

from dataclasses import dataclass, field

VERSION = 1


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
    #: The mean time of the same launches under stock Triton, after a comparison.
    stock_mean: float | None = None
    #: Spent inside the dry-run driver, and left out of every other time.
    stand_in: float = 0
    #: The launches and their total time, by how they were called.
    entry_points: dict[str, tuple[int, float]] = field(default_factory=dict)

    @property
    def saved(self) -> float | None:
        return None if self.stock_mean is None else self.stock_mean * self.launches - self.total

    def compare_with(self, stock: "KernelProfile") -> None:
        """Price each launch as stock's through the same entry point. Others count as no saving."""
        means = {
            entry_point: total / launches
            for entry_point, (launches, total) in stock.entry_points.items()
            if launches and entry_point != "standalone"
        }
        if self.launches and means.keys() & self.entry_points.keys():
            stock_total = sum(
                means[entry_point] * launches if entry_point in means else total
                for entry_point, (launches, total) in self.entry_points.items()
            )
            self.stock_mean = stock_total / self.launches


@dataclass
class Figures:
    #: The costliest first.
    kernels: list[KernelProfile]
    dry_run: bool
    #: Why some launches or causes could not be recorded, if any could not.
    incomplete: str | None
