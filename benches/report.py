#!/usr/bin/env python3
"""Prints the tables of a run's raw results, or puts them and the chart into docs/."""

import argparse
import re
from pathlib import Path

from chart import chart
from contenders import BASELINE
from results import Results
from tables import TABLES

DOCS = Path(__file__).resolve().parents[1] / "docs"


def text(results: Results) -> str:
    """Return every table that has figures."""
    return "\n\n".join([results.device, *filter(None, (table(results) for table in TABLES))])


def update_docs(results: Results) -> None:
    """Replace what stands between `<!-- NAME -->` and `<!-- end -->`, for each table that has figures."""
    path = DOCS / "performance.md"
    page = path.read_text()
    for table in TABLES:
        if lines := table(results):
            marker = f"<!-- {table.__name__} -->\n"
            page = re.sub(f"{marker}.*?(?=<!-- end -->)", f"{marker}{lines}\n", page, flags=re.DOTALL)
    path.write_text(page)
    if results.subjects("traces"):
        (DOCS / "performance.svg").write_text(chart(results))


def main() -> None:
    """Do as the arguments say."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the file that benches/run wrote")
    parser.add_argument("--update-docs", action="store_true", help="rewrite docs/performance.md and .svg")
    options = parser.parse_args()
    results = Results(options.results)
    if options.update_docs:
        results.forget(BASELINE)
        update_docs(results)
    else:
        print(text(results))


if __name__ == "__main__":
    main()
