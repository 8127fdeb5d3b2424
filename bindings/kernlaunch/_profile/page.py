"""A profile as one self-contained page, with no script."""

import math
from html import escape

from kernlaunch._profile import table
from kernlaunch._profile.figures import VERSION, Figures, KernelProfile

_STYLE = """
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif }
body { max-width: 80rem; margin: 2rem auto; padding: 0 1rem }
.wide { overflow-x: auto }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { padding: .35rem .5rem; text-align: right; white-space: nowrap }
tr { border-bottom: 1px solid #8884 }
tr > :first-child { text-align: left; white-space: normal; min-width: 7rem }
th { white-space: normal }
tr > :first-child, h2, li { overflow-wrap: anywhere }
h2 { font: 600 1rem ui-monospace, monospace; margin: 2rem 0 .5rem }
svg { width: 100%; max-width: 46rem; font-size: 11px; fill: currentColor }
rect { fill: #3b82c4 } line { stroke: #8886 } line.mark { stroke: #d9730d; stroke-dasharray: 3 }
"""
_WIDTH, _HEIGHT, _MARGIN = 700, 90, 24


def _histogram(kernel: KernelProfile, first: int, last: int) -> str:
    def x(nanoseconds: float) -> float:
        return _MARGIN + (math.log10(max(nanoseconds, 10**first)) - first) / (last - first) * _WIDTH

    def rule(at: float, kind: str = "") -> str:
        return f'<line class="{kind}" x1="{at:.1f}" x2="{at:.1f}" y1="16" y2="{16 + _HEIGHT}"/>'

    parts = []
    for power in range(first, last + 1):
        at, label = x(10**power), table.duration(10**power)
        parts.append(rule(at))
        parts.append(f'<text x="{at:.1f}" y="{_HEIGHT + 30}" text-anchor="middle">{label}</text>')
    tallest = math.log1p(max(count for *_, count in kernel.histogram))
    for low, high, count in kernel.histogram:
        height = math.log1p(count) / tallest * _HEIGHT
        parts.append(
            f'<rect x="{x(low):.1f}" y="{16 + _HEIGHT - height:.1f}" height="{height:.1f}" '
            f'width="{max(x(high) - x(low), 1):.1f}">'
            f"<title>{table.duration(low)} to {table.duration(high)}: {count:,}</title></rect>"
        )
    marks = [("median&nbsp;", x(kernel.median), "end"), ("&nbsp;p99", x(kernel.p99), "start")]
    for label, at, anchor in marks:
        parts.append(rule(at, "mark"))
        parts.append(f'<text x="{at:.1f}" y="11" text-anchor="{anchor}">{label}</text>')
    box = f"0 0 {_WIDTH + 2 * _MARGIN} {_HEIGHT + 36}"
    return f'<svg viewBox="{box}" role="img" aria-label="Latency histogram">{"".join(parts)}</svg>'


def render(report: Figures) -> str:
    edges = [edge for k in report.kernels for bucket in k.histogram for edge in bucket[:2]] or [1]
    first = math.floor(math.log10(max(min(edges), 1)))
    last = max(math.ceil(math.log10(max(edges))), first + 1)

    headings, *rows = table.rows(report)
    lines = [
        '<!doctype html><html lang="en"><meta charset="utf-8"><title>kernlaunch profile</title>',
        '<meta name="viewport" content="width=device-width">',
        f'<meta name="kernlaunch-profile-version" content="{VERSION}">',
        f"<style>{_STYLE}</style><h1>kernlaunch profile</h1>",
        f"<p>{escape(' '.join(table.notes(report)))} "
        "Histograms show warm calls, and both of their axes are logarithmic.</p>",
        '<div class="wide"><table><tr>' + "".join(f"<th>{heading}" for heading in headings),
        *("<tr>" + "".join(f"<td>{escape(cell)}" for cell in row) for row in rows),
        "</table></div>",
    ]
    for kernel in report.kernels:
        lines.append(f"<h2>{escape(kernel.name)}</h2>")
        lines.append(
            _histogram(kernel, first, last) if kernel.histogram else "<p>No warm calls.</p>"
        )
        lines.append("<ul>" + "".join(f"<li>{escape(c)}" for c in table.causes(kernel)) + "</ul>")
    return "\n".join(lines)
