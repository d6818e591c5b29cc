"""The tables of docs/performance.md. A row with no figures is left out."""

import statistics
from collections.abc import Callable, Iterable, Sequence

from contenders import BASELINE, PEERS, PLAIN_GRAPHS, STREAM_COUNTS, US, Contender
from results import Results

Figure = float | None
Row = Sequence[str]

# Title, our part and case, and the peers' case.
LOOPS = [
    ("allocate + release", "buffers", "pair", "pair"),
    ("… with the address unread", "buffers", "pair_unread", ""),
    ("… and the raw stream not taken", "buffers", "pair_private", ""),
    ("churn", "buffers", "churn", "churn"),
    ("… with the address unread", "buffers", "churn_unread", ""),
    ("… and the raw stream not taken", "buffers", "churn_private", ""),
    ("allocate + release, per-thread stream", "streams", "per_thread", "per_thread"),
    ("allocate + release, one stream for all", "buffers", "shared", "shared"),
    ("allocate + release, legacy stream", "streams", "legacy", "legacy"),
    ("event", "buffers", "event", "event"),
    ("hand-over, 2 threads", "buffers", "hand_over", "hand_over"),
]
STREAMS = {
    "borrowed": "borrowed, with no keep-alive",
    "by_address": "another's stream, by address",
    "per_thread_unbound": "per-thread, unbound",
    "legacy_unbound": "legacy, unbound",
    "legacy_by_address": "legacy, by address",
}
# Title, what it is compared with, that one's case, and ours.
COSTS = [
    ("launch that names a buffer of its stream", "the bare launch", "launch_bare", "launch"),
    (
        "launch that names six of another stream",
        "… and an event record",
        "launch_and_record_bare",
        "launch_six",
    ),
    ("allocation from a pool with no heap", "the driver's", "plain_pool_bare", "plain_pool"),
    ("… with its release", "the driver's", "plain_pool_pair_bare", "plain_pool_pair"),
    ("stream creation", "the driver's", "stream_bare", "stream"),
    ("… with its release", "the driver's", "stream_pair_bare", "stream_pair"),
    ("retain + release", "`shared_ptr`", "retain_bare", "retain"),
    ("a handle among 1,000,000", "among 100,000", "among_100000", "among_1000000"),
]
SCALE = {
    "allocation": "a stream's first allocation, ns",
    "release": "its release, ns",
    "warm": "warm allocate + release, ns",
    "growth": "an allocation of 8 MiB that needs new memory, ns",
    "pool_release": "release of a cached pool that every stream has used, ns",
    "stream_release": "release of a stream, ns",
    "taken_mib": "memory with 4 KiB alive on each stream, MiB",
}


def show(figure: Figure, style: str = "{:,.0f}") -> str:
    """Return a cell, which is empty if nothing was measured."""
    return "" if figure is None else style.format(figure)


def ratio(above: Figure, below: Figure) -> Figure:
    """Divide, if both were measured."""
    return above / below if above and below else None


def least(figures: Iterable[Figure]) -> Figure:
    """Return the least of those that were measured."""
    return min((figure for figure in figures if figure is not None), default=None)


def markdown(header: Row, rows: Iterable[Row]) -> str:
    """Return a table without its empty rows and columns."""
    rows = [row for row in rows if any(row[1:])]
    columns = [index for index in range(len(header)) if any(row[index] for row in rows)]
    lines = [header, ["---", *["--:"] * len(header)], *rows] if rows else []
    return "\n".join("| " + " | ".join(line[index] for index in columns) + " |" for line in lines)


def by_trace(
    results: Results, part: str, title: str, cell: Callable[[Contender, str], str], *more: Row
) -> str:
    """Return a table with a row for each contender and a column for each trace."""
    traces = results.subjects(part)
    rows = [[who.title, *(cell(who, trace) for trace in traces)] for who in [*PEERS, US]]
    return markdown([title, *(f"`{trace}`" for trace in traces)], [*rows, *more])


def lead(results: Results, trace: str) -> Figure:
    """Return how many times faster than the fastest peer we replay a trace."""
    fastest = least(results.get(peer, "traces", "warm_ns", trace) for peer in PEERS)
    return ratio(fastest, results.get(US, "traces", "warm_ns", trace))


def overhead(results: Results, who: Contender, trace: str, case: str = "reserved_mib") -> Figure:
    """Return a contender's memory over the trace's live peak."""
    return ratio(results.get(who, "traces", case, trace), results.get(who, "traces", "live_mib", trace))


def traces(results: Results) -> str:
    def cells(trace: str) -> Row:
        allocations, live = (results.get(US, "traces", case, trace) for case in ["allocations", "live_mib"])
        return [f"`{trace}`", show(allocations), show(live)]

    return markdown(["Trace", "Allocations", "Live peak, MiB"], map(cells, results.subjects("traces")))


def warm(results: Results) -> str:
    def cell(who: Contender, trace: str) -> str:
        return show(results.get(who, "traces", "warm_ns", trace))

    leads = [lead(results, trace) for trace in results.subjects("traces")]
    last = ["fastest peer over cuhandle", *(show(each, "{:.2f}x") for each in leads)]
    table = by_trace(results, "traces", "ns to allocate and release", cell, last)
    if len(measured := [each for each in leads if each]) > 1:
        table += f"\n\nThe geometric mean of the last row is {statistics.geometric_mean(measured):.2f}x."
    return table


def reserved(results: Results) -> str:
    def cell(who: Contender, trace: str, case: str = "reserved_mib") -> str:
        return show(overhead(results, who, trace, case), "{:.3f}")

    last = [
        "cuhandle, by `cuMemGetInfo`",
        *(cell(US, each, "taken_mib") for each in results.subjects("traces")),
    ]
    return by_trace(results, "traces", "Peak reserved over peak live", cell, last)


def first_pass(results: Results) -> str:
    def cell(who: Contender, trace: str) -> str:
        return show(results.get(who, "traces", "first_ms", trace), "{:,.1f}")

    return by_trace(results, "traces", "First pass, ms", cell)


def tight(results: Results) -> str:
    def cell(who: Contender, trace: str) -> str:
        if results.get(who, "tight", "out_of_memory", trace):
            return "out of memory"
        return show(results.get(who, "tight", "first_ms", trace), "{:,.1f}")

    return by_trace(results, "tight", "First pass, ms", cell)


def loops(results: Results, title: str, thread_counts: list[int]) -> str:
    """Return the small loops that were run on one of these numbers of threads."""
    rows = []
    for name, part, our_case, their_case in LOOPS:
        for threads in thread_counts:
            peers = [results.get(peer, "buffers", their_case, threads=threads) for peer in PEERS]
            baseline, ours = (results.get(who, part, our_case, threads=threads) for who in [BASELINE, US])
            if (our_case, threads) != ("shared", 1):
                rows.append(
                    [name, *map(show, [*peers, baseline, ours]), show(ratio(least(peers), ours), "{:.1f}x")]
                )
    titles = [who.title for who in [*PEERS, BASELINE, US]]
    return markdown([title, *titles, "fastest peer over cuhandle"], rows)


def one_thread(results: Results) -> str:
    return loops(results, "ns on 1 thread", [1])


def many_threads(results: Results) -> str:
    return loops(results, "ns on each of 8 threads", [8, 2])


def churn_memory(results: Results) -> str:
    # RMM takes its memory beforehand.
    contenders = [who for who in [*PEERS, BASELINE, US] if who.program != "rmm"]
    rows = [
        [title, *(show(results.get(who, "buffers", "churn_mib", threads=threads)) for who in contenders)]
        for title, threads in [("1 thread", 1), ("then 8 threads", 8)]
    ]
    return markdown(["MiB that the churn takes", *(who.title for who in contenders)], rows)


def streams(results: Results) -> str:
    def cells(case: str, threads: int) -> Row:
        ours, created = (results.get(US, "streams", each, threads=threads) for each in [case, "created"])
        return [show(ours), show(ratio(ours, created), "{:.1f}x")]

    header = ["ns to allocate and release", "1 thread", "over created", "8 threads", "over created"]
    return markdown(header, ([title, *cells(case, 1), *cells(case, 8)] for case, title in STREAMS.items()))


def costs(results: Results) -> str:
    rows = []
    for title, other, *cases in COSTS:
        theirs, ours = (results.get(US, "costs", case) for case in cases)
        if ours:
            rows.append([title, show(ours), other, show(theirs), show(ratio(ours, theirs), "{:.2f}x")])
    return markdown(["Operation", "ns", "Beside", "ns", "Ratio"], rows)


def scale(results: Results) -> str:
    rows = []
    for case, title in SCALE.items():
        for who, name in [(US, title), (BASELINE, "… of the baseline")]:
            few, many = (results.get(who, "scale", case, count) for count in STREAM_COUNTS)
            rows.append([name, show(few), show(many), show(ratio(many, few), "{:.1f}x")])
    return markdown(["Among", *(f"{int(count):,} streams" for count in STREAM_COUNTS), "Ratio"], rows)


def graphs(results: Results) -> str:
    cases = ["one_graph_mib", "all_graphs_mib", "replay_us"]
    rows = [
        [who.title, *(show(results.get(who, "graphs", case)) for case in cases)]
        for who in [*PEERS, BASELINE, PLAIN_GRAPHS, US]
    ]
    return markdown(["Temporaries from", "One graph, MiB", "Eight graphs, MiB", "Replay, µs"], rows)


TABLES = [
    *[traces, warm, reserved, first_pass, tight],
    *[one_thread, many_threads, churn_memory, streams, costs, scale, graphs],
]
