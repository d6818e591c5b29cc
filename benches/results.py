"""Reads the raw results of a run.

The first line names the device. Each other has a contender, a part, a subject, a case, a number of threads
and a value, with tabs between them.
"""

import statistics
from collections import defaultdict
from pathlib import Path

from contenders import Contender


class Results:
    """The median of each figure's repetitions, or of a trace's warm time the best."""

    def __init__(self, path: Path) -> None:
        header, *lines = path.read_text().splitlines()
        self.device = header.removeprefix("# ")
        self._samples: dict[tuple[str, str, str, str, int], list[float]] = defaultdict(list)
        for line in lines:
            contender, part, subject, case, threads, value = line.split("\t")
            self._samples[contender, part, subject, case, int(threads)].append(float(value))

    def get(self, who: Contender, part: str, case: str, subject: str = "", threads: int = 1) -> float | None:
        """Return a figure, if it was measured."""
        samples = self._samples.get((who.name, part, subject, case, threads))
        if not samples:
            return None
        return min(samples) if case == "warm_ns" else statistics.median(samples)

    def forget(self, who: Contender) -> None:
        """Drop a contender's figures."""
        for key in [key for key in self._samples if key[0] == who.name]:
            del self._samples[key]

    def subjects(self, part: str) -> list[str]:
        """Return a part's subjects, in the order of the run."""
        return list(dict.fromkeys(subject for _, its_part, subject, *_ in self._samples if its_part == part))

    def failures(self) -> list[str]:
        """Name the processes that failed, except those that a tight device had no room for."""
        return [
            f"{contender} {part} {subject}".strip()
            for contender, part, subject, case, _ in self._samples
            if case == "failed" or (case == "out_of_memory" and part != "tight")
        ]
