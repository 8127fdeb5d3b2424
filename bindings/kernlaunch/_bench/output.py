"""Benchmark results as a Markdown table, and as a chart."""

import math
from collections.abc import Sequence
from html import escape
from typing import Any

from kernlaunch._profile.table import duration


def _source(results: dict[str, Any]) -> str:
    return "Dry-run driver" if results["dry_run"] else f"Real GPU: {results['device']}"


def _line(cells: Sequence[str], widths: Sequence[int]) -> str:
    padded = [cells[0].ljust(widths[0]), *map(str.rjust, cells[1:], widths[1:])]
    return f"| {' | '.join(padded)} |"


def _markdown(rows: list[list[str]], widths: Sequence[int] = ()) -> str:
    widths = widths or [max(map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    return "\n".join(_line(row, widths) for row in [rows[0], rule, *rows[1:]])


def _cells(row: dict[str, Any]) -> list[str]:
    ours, bare = row["ours"]["total"], f"{row['floor']:.0f}"
    if "theirs" not in row:
        return [row["call"], "", f"{ours:.0f}", "", "", bare]
    theirs, (low, ratio, high) = row["theirs"]["total"], row["ratio"]
    times = [f"{time:.0f}" for time in (theirs, ours, theirs - ours)]
    return [row["call"], *times, f"{ratio:.1f}x ({low:.1f}-{high:.1f})", bare]


def _table_of_calls(results: dict[str, Any], other: str) -> str:
    timed = {row["call"]: _cells(row) for row in results["rows"]}
    failed = {name: [name, "", "failed", "", "", ""] for name in results.get("errors", {})}
    names = results.get("calls", timed)
    ratio = "Ratio (quartiles)" if results["dry_run"] else "Ratio of totals"
    headings = ["Call", f"{other}, ns", "kernlaunch, ns", "Saved, ns", ratio, "Bare, ns"]
    rows = [cells for name in names if (cells := timed.get(name) or failed.get(name))]
    return _markdown([headings, *rows], [max(map(len, names)), 9, 14, 9, 19, 10])


def as_text(results: dict[str, Any], other: str = "Stock") -> str:
    """As a run's results grow, this text grows only at its end, so it can be printed in pieces."""
    parts = [
        f"{_source(results)}; {results['cpu']}; {results['software']}. "
        "Times are the host's total for each launch."
    ]
    if reason := results.get("without_stock"):
        parts.append(f"kernlaunch is timed alone, since stock Triton cannot launch: {reason}")
    if costs := results.get("driver"):
        whose = "The dry-run driver's" if results["dry_run"] else "The driver's"
        cells = [[name, duration(cost)] for name, cost in costs.items()]
        parts.append(_markdown([[f"{whose} own calls", "Each"], *cells]))
    parts.append(_table_of_calls(results, other))
    if once := results.get("once"):
        cells = [[name, *map(duration, times)] for name, times in once.items()]
        parts.append(_markdown([["Once", other, "kernlaunch"], *cells]))
    return "\n\n".join(parts)


def as_chart(results: dict[str, Any], other: str = "stock Triton") -> str:
    """Each row has a dot for either side, on a logarithmic axis."""
    rows, left, width, step, top = results["rows"], 360, 440, 22, 76
    part = "overhead" if results["dry_run"] else "total"
    scope = "above the bare driver call" if results["dry_run"] else "with the driver's"
    sides = [side for side in ("theirs", "ours") if side in rows[0]]
    times = [row[side][part] for row in rows for side in sides]
    first = math.floor(math.log10(min(times)))
    last = max(math.ceil(math.log10(max(times))), first + 1)
    bottom = top + step * len(rows)

    def x(nanoseconds: float) -> str:
        return f"{left + (math.log10(nanoseconds) - first) / (last - first) * width:.1f}"

    def text(at: object, y: int, words: str, style: str = "") -> str:
        return f'<text x="{at}" y="{y}" {style}>{escape(words)}</text>'

    def dot(at: object, y: int, side: str) -> str:
        colour = "#1769aa" if side == "ours" else "#d9730d"
        return f'<circle cx="{at}" cy="{y}" r="5" fill="{colour}"/>'

    parts = [
        '<rect width="100%" height="100%" fill="white"/>',
        text(12, 24, f"Host time per launch, {scope}", 'font-size="16" font-weight="600"'),
        text(12, 44, f"{_source(results)}; {results['cpu']}. Less is better.", 'fill="#555"'),
        *(dot(left + 160, 40, "ours"), text(left + 170, 44, "kernlaunch")),
        *(dot(left + 270, 40, "theirs"), text(left + 280, 44, other)),
    ]
    for power in range(first, last + 1):
        at = x(10**power)
        parts.append(f'<path d="M{at} {top - 14}V{bottom - 8}" stroke="#ddd"/>')
        parts.append(text(at, bottom + 8, duration(10**power), 'text-anchor="middle" fill="#555"'))
    for index, row in enumerate(rows):
        y = top + step * index
        ends = {side: x(row[side][part]) for side in sides}
        parts.append(text(left - 14, y + 4, row["call"], 'text-anchor="end"'))
        if "ratio" in row:
            line = f'd="M{ends["ours"]} {y}H{ends["theirs"]}"'
            ratio = f"{row['ratio'][1]:.1f}x"
            parts.append(f'<path {line} stroke="#aaa" stroke-width="2"/>')
            parts.append(text(left + width + 66, y + 4, ratio, 'text-anchor="end"'))
        parts += [dot(at, y, side) for side, at in ends.items()]
    size = f'width="{left + width + 80}" height="{bottom + 22}"'
    style = 'font-family="sans-serif" font-size="12"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>'
    return "\n".join([opening, *parts, "</svg>\n"])
