"""Shows a race's results as a table and as a picture."""

import itertools
import math
import statistics
from dataclasses import dataclass


@dataclass(frozen=True)
class Case:
    """Copse's time for one step, and that of the fastest peer."""

    link: str
    ranks: int
    workload: str
    size: int
    us: float
    peer: str
    peer_us: float

    @property
    def speedup(self) -> float:
        return self.peer_us / self.us


def size_text(size: int) -> str:
    for shift, unit in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if size >= 1 << shift:
            return f"{size / (1 << shift):g} {unit}"
    return f"{size} B"


def time_text(us: float) -> str:
    """Three digits are more than the noise allows already."""
    return f"{float(f'{us:.3g}'):,g}"


def summarize(title: str, cases: list[Case]) -> str:
    speedups = [c.speedup for c in cases]
    mean = statistics.geometric_mean(speedups)
    return f"{title}: speed-up {mean:.2f} (geometric mean of {len(cases)} cases), and {min(speedups):.2f} at worst"


def tabulate(cases: list[Case]) -> str:
    """Returns a Markdown table for each workload. Lost cases are bold."""
    lines = []
    for workload in dict.fromkeys(c.workload for c in cases):
        own = [c for c in cases if c.workload == workload]
        sizes = [size_text(size) for size in dict.fromkeys(c.size for c in own)]
        lines += [f"| {workload} | {' | '.join(sizes)} |", "|---" + "|--:" * len(sizes) + "|"]
        for (link, ranks), row in itertools.groupby(own, lambda c: (c.link, c.ranks)):
            cells = []
            for c in row:
                text = f"{time_text(c.us)} / {time_text(c.peer_us)}"
                cells.append(f"**{text}**" if c.speedup < 1 else text)
            lines.append(f"| {link}, {ranks} tasks | {' | '.join(cells)} |")
        lines.append("")
    return "\n".join(lines)


CELL_WIDTH, CELL_HEIGHT, GAP, LEFT, TOP = 48, 28, 16, 96, 76
PANELS_ACROSS, PANEL_HEADING = 3, 40


def shade(speedup: float) -> str:
    """Blue for a win and orange for a loss, at full strength for a factor of four."""
    strength = min(abs(math.log2(speedup)) / 2, 1)
    full = (70, 145, 215) if speedup >= 1 else (235, 130, 50)
    return "#" + "".join(f"{round(244 + (part - 244) * strength):02x}" for part in full)


def label(x: float, y: float, text: str, style: str = 'text-anchor="middle"') -> str:
    return f'<text x="{x:g}" y="{y:g}" {style}>{text}</text>'


def draw(cases: list[Case]) -> str:
    """Returns an SVG heat map of the speed-ups, with a panel for each workload."""
    rows = list(dict.fromkeys((c.link, c.ranks) for c in cases))
    workloads = list(dict.fromkeys(c.workload for c in cases))
    sizes = list(dict.fromkeys(c.size for c in cases))
    panel_width, panel_height = len(sizes) * CELL_WIDTH + GAP, len(rows) * CELL_HEIGHT + GAP + PANEL_HEADING
    corners = {
        workload: (LEFT + i % PANELS_ACROSS * panel_width, TOP + i // PANELS_ACROSS * panel_height)
        for i, workload in enumerate(workloads)
    }
    width = max(left for left, _ in corners.values()) + panel_width
    height = max(top for _, top in corners.values()) + panel_height - PANEL_HEADING

    title = "How many times as fast as the fastest peer Copse is"
    parts = ['<rect width="100%" height="100%" fill="white"/>', label(LEFT, 22, title, 'font-size="15"')]
    for workload, (left, top) in corners.items():
        parts.append(label(left, top - 26, workload, 'font-weight="bold"'))
        for i, size in enumerate(sizes):
            middle = left + (i + 0.5) * CELL_WIDTH
            parts.append(label(middle, top - 7, size_text(size), 'text-anchor="middle" font-size="10"'))
        if left == LEFT:
            for i, (link, ranks) in enumerate(rows):
                parts.append(label(left - 8, top + i * CELL_HEIGHT + 18, f"{link}, {ranks} tasks", 'text-anchor="end"'))
    for c in cases:
        left, top = corners[c.workload]
        x, y = left + sizes.index(c.size) * CELL_WIDTH, top + rows.index((c.link, c.ranks)) * CELL_HEIGHT
        box = f'x="{x}" y="{y}" width="{CELL_WIDTH - 2}" height="{CELL_HEIGHT - 2}"'
        parts.append(f'<rect {box} fill="{shade(c.speedup)}"/>')
        parts.append(label(x + CELL_WIDTH / 2 - 1, y + 18, f"{c.speedup:.2f}"))
    head = f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
    return "\n".join([f'{head} font-family="sans-serif" font-size="12">', *parts, "</svg>\n"])
