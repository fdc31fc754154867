"""The curve of cost against level, as SVG, so that a report needs no plotting library."""

import html
import math
from collections.abc import Sequence

from labelsure._reports.survey import Cost

_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM, _RIGHT = 640, 250, 40, 44, 46, 40


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"


def cost_curve(costs: Sequence[Cost], chosen: object, unit: str) -> str:
    """Each point carries its value, so there is no vertical axis to read."""
    sizes = [cost.mean_size for cost in costs]
    is_wide = min(sizes) > 0 and max(sizes) > 30 * min(sizes) and max(sizes) > 100
    heights = [math.log(size / min(1, *sizes)) for size in sizes] if is_wide else sizes
    logs = [math.log(cost.significance) for cost in costs]
    span, top, floor = logs[-1] - logs[0] or 1, max(heights) or 1, _HEIGHT - _BOTTOM
    points = [
        (_LEFT + (x - logs[0]) / span * (_WIDTH - _LEFT - _RIGHT), floor - y / top * (floor - _TOP))
        for x, y in zip(logs, heights, strict=True)
    ]
    title = html.escape(f"{unit.capitalize()} per row" + ", on a log scale" * is_wide)
    line = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
    parts = [
        f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{title}, by level">',
        f'<text x="0" y="14" font-weight="600">{title}</text>',
        f'<path d="M0 {floor}H{_WIDTH}" stroke="#888"/>',
        f'<polyline fill="none" stroke="#1f5fa8" stroke-width="2" points="{line}"/>',
        '<g text-anchor="middle">',
    ]
    for (x, y), cost in zip(points, costs, strict=True):
        is_chosen = isinstance(chosen, float) and cost.significance == chosen
        size = "≥ " * (cost.cut_share > 0) + figure(cost.mean_size)
        parts += [
            f'<circle cx="{x:.1f}" cy="{y:.1f}" r="{7 if is_chosen else 4}" stroke="#1f5fa8" '
            f'stroke-width="2" fill="{"#fff" if cost.warned else "#1f5fa8"}"/>',
            f'<text x="{x:.1f}" y="{y - 12:.1f}">{size}</text>',
            f'<text x="{x:.1f}" y="{floor + 20}" font-weight="{700 if is_chosen else 400}">'
            f"{cost.significance:g}</text>",
        ]
    caption = "significance: a stricter promise to the left"
    return "".join([*parts, f'<text x="{_WIDTH / 2}" y="{_HEIGHT - 5}">{caption}</text></g></svg>'])
