"""A run as a bar chart: for each row, the best peer's time over ours."""

import math
from html import escape

from benchmarks import rows
from benchmarks.results import OURS, TITLES, Run, milliseconds

GROUPS = ("peer", "shapes", "training", "models")
WIDTH, TOP, LINE = 760, 74, 19
LEVEL_X, DOUBLING = 250, 72  # Where a ratio of 1 lies, and the pixels for each factor of 2.
TICKS = (0.5, 1, 2, 4, 8, 16, 32)
AHEAD, BEHIND, INK, FAINT = "#2563c9", "#c2570c", "#1f2430", "#667085"


def as_svg(run: Run) -> str:
    bars = [
        (task, milliseconds(peer) / milliseconds(ours), TITLES[peer["library"]])
        for group in GROUPS
        for task in rows.GROUPS[group].rows(run.small)
        if (peer := run.best_peer(task)) and (ours := run.fastest(OURS, task))
    ]
    bars.sort(key=lambda bar: -bar[1])
    height = TOP + LINE * len(bars) + 12
    card = run.about.get("ort", "").partition(" on ")[2] or "one GPU"
    parts = [
        f'<rect width="{WIDTH}" height="{height}" rx="8" fill="white"/>',
        _text(16, 26, "How many times faster than the best JavaScript library", size=16),
        _text(16, 44, f"Wall time, from Python in Pyodide in Chromium, on {card}", FAINT, size=11),
    ]
    for tick in TICKS:
        color = INK if tick == 1 else "#e4e7ec"
        parts.append(f'<path d="M{_x(tick)} {TOP - 4}V{height - 10}" stroke="{color}"/>')
        parts.append(_text(_x(tick), TOP - 9, f"{tick:g}x", FAINT, "middle"))
    for line, (task, ratio, peer_name) in enumerate(bars):
        y, end = TOP + line * LINE, _x(ratio)
        parts += [
            _text(16, y + 12, task),
            f'<rect x="{min(end, LEVEL_X)}" y="{y + 2}" width="{abs(end - LEVEL_X)}" height="13" '
            f'fill="{AHEAD if ratio >= 1 else BEHIND}"/>',
            _text(max(end, LEVEL_X) + 6, y + 12, f"{ratio:.2f}  {peer_name}", FAINT, size=11),
        ]
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" '
        f'width="{WIDTH}" font-family="system-ui, sans-serif">'
    )
    return "\n".join([opening, "<title>Speed against the peers</title>", *parts, "</svg>\n"])


def _x(ratio: float) -> int:
    return round(LEVEL_X + DOUBLING * math.log2(min(max(ratio, TICKS[0]), TICKS[-1])))


def _text(
    x: int, y: int, words: str, color: str = INK, anchor: str = "start", size: int = 12
) -> str:
    return (
        f'<text x="{x}" y="{y}" font-size="{size}" fill="{color}" text-anchor="{anchor}">'
        f"{escape(words)}</text>"
    )
