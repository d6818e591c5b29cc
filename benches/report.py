"""Turns result lines on stdin into Markdown tables, and optionally a chart: report.py [CHART.svg]."""

import math
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

Key = tuple[str, str, int]
Results = dict[Key, float]

US = "cuhandle"
# Us again, on streams whose raw value was taken.
US_RAW = "cuhandle_raw"
PEERS = ["driver", "cuda.core", "RMM", "PyTorch"]
COLOURS = ["#6b7280", "#65a30d", "#9333ea", "#ea580c", "#0284c7", "#7dd3fc"]
# Title, case, threads, and how many times faster than the fastest peer we aim to be.
RACES = [
    ("allocate + release, 1 thread", "pair", 1, 4),
    ("mixed-size churn, 1 thread", "churn", 1, 6),
    ("allocate + release, 8 threads", "pair", 8, 100),
    ("mixed-size churn, 8 threads", "churn", 8, 50),
    ("event create + release, 1 thread", "event", 1, 2),
    ("event create + release, 8 threads", "event", 8, 50),
    ("hand-over to another thread and stream", "hand_over", 2, 1),
]


def against(baseline: str, case: str, threads: int = 1) -> tuple[Key, Key]:
    """Return the keys of a baseline's result and of ours."""
    return (baseline, case, threads), (US, case, threads)


# Title, the baseline's result, ours, and the most that we aim for: a factor, or an amount if that is larger.
COSTS = [
    ("uncached allocation, ns", *against("baseline", "uncached"), 1.15, 100),
    ("the same with its release, ns", *against("baseline", "uncached_pair"), 1.15, 100),
    ("uncached allocation with the raw stream taken, ns", *against("baseline", "uncached_raw"), 1.15, 100),
    ("the same with its release, ns", *against("baseline", "uncached_raw_pair"), 1.15, 100),
    ("stream creation, ns", *against("baseline", "stream"), 1.15, 100),
    ("the same with its release, ns", *against("baseline", "stream_pair"), 1.15, 100),
    ("kernel launch with one buffer, ns", *against("baseline", "launch"), 1.15, 100),
    ("retain + release against `shared_ptr`, ns", *against("baseline", "retain"), 1.5, 0),
    ("peak reserved in churn, 1 thread, MiB", *against("driver", "reserved"), 1.5, 0),
    ("peak reserved in churn, 8 threads, MiB", *against("driver", "reserved", 8), 1.5, 0),
    ("a handle among 1M against 100k, ns", (US, "among_100000", 1), (US, "among_1000000", 1), 1.1, 0),
]


def read(lines: Iterable[str]) -> Results:
    """Return the median of each result's repetitions."""
    samples: dict[Key, list[float]] = defaultdict(list)
    for line in lines:
        contender, case, threads, value = line.split()
        samples[contender, case, int(threads)].append(float(value))
    return {key: statistics.median(values) for key, values in samples.items()}


def row(*cells: str) -> str:
    """Return a row of a Markdown table."""
    return "| " + " | ".join(cells) + " |"


def verdict(met: bool) -> str:
    """Return the last cell of a row."""
    return "met" if met else "**missed**"


def tables(results: Results) -> Iterable[str]:
    """Yield the lines of both tables."""
    yield row("ns per operation", *PEERS, US, "faster by", "aim", "")
    yield row("---", *["--:"] * (len(PEERS) + 3), "---")
    for title, case, threads, aim in RACES:
        peers = [results.get((peer, case, threads)) for peer in PEERS]
        variants = {title: results[US, case, threads]}
        if raw := results.get((US_RAW, case, threads)):
            variants["the same, with the raw stream taken"] = raw
        for name, ours in variants.items():
            ratio = min(time for time in peers if time) / ours
            times = [f"{time:,.0f}" if time else "" for time in [*peers, ours]]
            yield row(name, *times, f"{ratio:.1f}x", f"{aim}x", verdict(ratio >= aim))
    yield ""
    yield row("cost", "baseline", US, "ratio", "aim", "")
    yield row("---", *["--:"] * 4, "---")
    for title, baseline_key, our_key, factor, amount in COSTS:
        baseline, ours = results[baseline_key], results[our_key]
        met = ours <= max(baseline * factor, baseline + amount)
        yield row(
            title, f"{baseline:,.0f}", f"{ours:,.0f}", f"{ours / baseline:.2f}x", f"{factor}x", verdict(met)
        )


def chart(results: Results) -> str:
    """Return an SVG with a bar for each contender in each race, on a logarithmic axis from 10 ns."""
    left, decade, bar = 110, 130, 15
    shapes, y = [], 24
    shapes.append(f'<text x="8" y="{y}">Nanoseconds per operation, logarithmic. Shorter is better.</text>')
    for title, case, threads, _ in RACES:
        y += 28
        shapes.append(f'<text x="8" y="{y}" font-weight="bold">{title}</text>')
        for contender, colour in zip([*PEERS, US, US_RAW], COLOURS, strict=True):
            if time := results.get((contender, case, threads)):
                y += bar + 2
                width = round(decade * (math.log10(time) - 1))
                shapes += [
                    f'<text x="{left - 6}" y="{y}" text-anchor="end">{contender}</text>',
                    f'<rect x="{left}" y="{y - 12}" width="{width}" height="{bar}" fill="{colour}"/>',
                    f'<text x="{left + width + 6}" y="{y}">{time:,.0f}</text>',
                ]
    size = f'width="760" height="{y + 16}"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    return "\n".join([head, f'<rect {size} fill="white"/>', *shapes, "</svg>\n"])


def main() -> None:
    """Print the tables, and write the chart if a path is given."""
    results = read(sys.stdin)
    print(*tables(results), sep="\n")
    for path in sys.argv[1:]:
        Path(path).write_text(chart(results))


if __name__ == "__main__":
    main()
