"""Draws the traces' results: time on the left, and memory on the right."""

from collections.abc import Iterator

from contenders import PEERS, US
from results import Results
from tables import overhead

WIDTH, LINE, BAR = 780, 17, 14
TIME_LEFT, MEMORY_LEFT, LONGEST = 150, 480, 250
OUR_COLOUR, PEER_COLOUR = "#0284c7", "#9ca3af"


def bar(left: int, y: int, share: float, label: str, colour: str) -> Iterator[str]:
    """Yield a bar that is `share` of the longest, with a label after it."""
    width = round(LONGEST * share)
    yield f'<rect x="{left}" y="{y - 12}" width="{width}" height="{BAR}" fill="{colour}"/>'
    yield f'<text x="{left + width + 6}" y="{y}">{label}</text>'


def chart(results: Results) -> str:
    """Return an SVG. Both axes are linear and begin at 0, and each trace has its own scale."""
    y = 24
    shapes = [
        f'<text x="{TIME_LEFT}" y="{y}">ns to allocate and release</text>',
        f'<text x="{MEMORY_LEFT}" y="{y}">Peak reserved over peak live</text>',
    ]
    for trace in results.subjects("traces"):
        figures = [
            (who, time, memory)
            for who in [*PEERS, US]
            if (time := results.get(who, "traces", "warm_ns", trace))
            if (memory := overhead(results, who, trace))
        ]
        y += 28
        shapes.append(f'<text x="8" y="{y}" font-weight="bold">{trace}</text>')
        for who, time, memory in figures:
            y += LINE
            colour = OUR_COLOUR if who is US else PEER_COLOUR
            shapes.append(f'<text x="{TIME_LEFT - 6}" y="{y}" text-anchor="end">{who.title}</text>')
            shapes += bar(TIME_LEFT, y, time / max(row[1] for row in figures), f"{time:,.0f}", colour)
            shapes += bar(MEMORY_LEFT, y, memory / max(row[2] for row in figures), f"{memory:.2f}", colour)
    size = f'width="{WIDTH}" height="{y + 16}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])
