"""A profile's table, as cells and as text."""

from kernlaunch._profile.figures import Figures, KernelProfile

_CAUSES_SHOWN = 10


def duration(nanoseconds: float) -> str:
    for unit, size in (("s", 1e9), ("ms", 1e6), ("us", 1e3)):
        if abs(nanoseconds) >= size * 0.9995:
            value = nanoseconds / size
            return f"{value:.0f} {unit}" if abs(value) >= 100 else f"{value:.3g} {unit}"
    return f"{nanoseconds:.0f} ns"


def _cells(kernel: KernelProfile, compared: bool, drivers: list[str]) -> list[str]:
    times = [kernel.median, kernel.p99, kernel.total, kernel.binding, kernel.callbacks]
    times += [kernel.driver if column == "driver" else kernel.stand_in for column in drivers]
    cells = [f"{kernel.launches:,}", *(duration(t) if kernel.launches else "-" for t in times)]
    cells += [f"{kernel.cold_calls:,}", duration(kernel.cold_total) if kernel.cold_calls else "-"]
    if compared and kernel.saved is not None and kernel.total:
        stock = kernel.total + kernel.saved
        cells += [duration(stock), f"{duration(kernel.saved)} ({stock / kernel.total:.1f}x)"]
    elif compared:
        cells += ["-", "-"]
    return [kernel.name, *cells]


def rows(report: Figures) -> list[list[str]]:
    """Return the headings, and then a row for each kernel."""
    compared = any(kernel.stock_mean is not None for kernel in report.kernels)
    drivers = ["driver"] if not report.dry_run or any(k.driver for k in report.kernels) else []
    drivers += ["stand-in"] if report.dry_run else []
    headings = ["kernel", "launches", "median", "p99", "total", "binding", "callbacks", *drivers]
    headings += ["cold calls", "cold time", *(["stock total", "saved"] if compared else [])]
    return [headings, *(_cells(kernel, compared, drivers) for kernel in report.kernels)]


def notes(report: Figures) -> list[str]:
    """Return what a reader has to know about the figures."""
    source = "Host time on a real GPU's driver."
    if report.dry_run:
        source = "Host time on the dry-run driver, whose own (stand-in) is in no other column."
    lines = [source, "Cold calls compile, load or tune, and stand apart."] if report.kernels else []
    if report.incomplete:
        lines.append(
            f"This profile is incomplete: writing to the temporary folder failed "
            f"({report.incomplete}). Set TMPDIR to another."
        )
    return lines


def causes(kernel: KernelProfile) -> list[str]:
    return [f"{text} ({n:,} times)" if n > 1 else text for text, n in kernel.causes.items()]


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def as_text(report: Figures) -> str:
    if not report.kernels:
        reason = "".join(notes(report)) or "no kernel was launched through kernlaunch."
        return f"kernlaunch profile: {reason}"
    table = [[*cells, _printable(name)] for name, *cells in rows(report)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)][:-1]
    lines = notes(report)
    lines += ["  ".join([*map(str.rjust, row, widths), row[-1]]) for row in table]
    for kernel in report.kernels:
        if listed := causes(kernel):
            lines += ["", _printable(kernel.name)]
            lines += [f"  {_printable(cause)}" for cause in listed[:_CAUSES_SHOWN]]
        if len(listed) > _CAUSES_SHOWN:
            lines.append(f"  and {len(listed) - _CAUSES_SHOWN} more, which --json and --html list")
    return "\n".join(lines)
