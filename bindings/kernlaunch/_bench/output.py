"""Benchmark results as a Markdown table, and as a chart."""

import math
from html import escape
from typing import Any

from kernlaunch._profile.table import duration


def _source(results: dict[str, Any]) -> str:
    return "Dry-run driver" if results["dry_run"] else f"Real GPU: {results['device']}"


def _markdown(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    padded = [[row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in [padded[0], rule, *padded[1:]])


def _cells(row: dict[str, Any]) -> list[str]:
    times = [
        f"{row[side][part]:.0f}" for side in ("theirs", "ours") for part in ("total", "overhead")
    ]
    low, ratio, high = row["ratio"]
    target = row["target"] and f"{row['target']}x" + " missed" * (ratio < row["target"])
    return [row["call"], *times, f"{ratio:.1f}x ({low:.1f}-{high:.1f})", target or ""]


def as_text(results: dict[str, Any], other: str = "Stock") -> str:
    rows = results["rows"]
    floor = sorted(row["floor"] for row in rows)[len(rows) // 2]
    headings = ["Call", f"{other}, ns", "overhead", "kernlaunch, ns", "overhead"]
    parts = [
        f"{_source(results)}; {results['cpu']}; {results['software']}. "
        f"The bare driver call takes {floor:.1f} ns.",
        _markdown([[*headings, "Ratio (quartiles)", "Target"], *map(_cells, rows)]),
    ]
    if once := results.get("once"):
        cells = [[name, *map(duration, times)] for name, times in once.items()]
        parts.append(_markdown([["Once", other, "kernlaunch"], *cells]))
    if costs := results.get("driver"):
        cells = [[name, duration(cost)] for name, cost in costs.items()]
        parts.append(_markdown([["The driver's own calls", "Each"], *cells]))
    return "\n\n".join(parts)


def as_chart(results: dict[str, Any], other: str = "stock Triton") -> str:
    """Each row has a dot for either side, on a logarithmic axis."""
    rows, left, width, step, top = results["rows"], 360, 440, 22, 76
    times = [row[side]["overhead"] for row in rows for side in ("theirs", "ours")]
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
        text(
            12,
            24,
            "Host time per launch, above the bare driver call",
            'font-size="16" font-weight="600"',
        ),
        text(12, 44, f"{_source(results)}; {results['cpu']}. Less is better.", 'fill="#555"'),
        *(dot(left + 160, 40, "ours"), text(left + 170, 44, "kernlaunch")),
        *(dot(left + 270, 40, "theirs"), text(left + 280, 44, other)),
    ]
    for power in range(first, last + 1):
        at = x(10**power)
        parts.append(f'<path d="M{at} {top - 14}V{bottom - 8}" stroke="#ddd"/>')
        parts.append(text(at, bottom + 8, duration(10**power), 'text-anchor="middle" fill="#555"'))
    for index, row in enumerate(rows):
        y, ends = (
            top + step * index,
            {side: x(row[side]["overhead"]) for side in ("theirs", "ours")},
        )
        parts.append(text(left - 14, y + 4, row["call"], 'text-anchor="end"'))
        parts.append(
            f'<path d="M{ends["ours"]} {y}H{ends["theirs"]}" stroke="#aaa" stroke-width="2"/>'
        )
        parts += [dot(at, y, side) for side, at in ends.items()]
        parts.append(text(left + width + 66, y + 4, f"{row['ratio'][1]:.1f}x", 'text-anchor="end"'))
    size = f'width="{left + width + 80}" height="{bottom + 22}"'
    style = 'font-family="sans-serif" font-size="12"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>\n'
        + "\n".join(parts)
        + "\n</svg>\n"
    )
