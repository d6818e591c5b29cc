"""Checks that the probe, linked against the simulator, prints what hardware did.

Usage: probe.py PROBE RECORDING...    The allowances are those of tests/driver-facts/README.md.
"""

from __future__ import annotations

import os
import re
import subprocess
import sys
from pathlib import Path

# The simulator writes these to stderr, in the middle of a row. They are reduced to <kind>.
MESSAGE = re.compile(r"cuhandle-sim: ([^:\n]*).*\n")
MARK = re.compile(r"<[^>]*>")
FATAL = re.compile(r" (HANG|CRASH)\b")
ALLOWED = {
    "callback=0": "callback=800",
    "event_address=0": "event_address=1",
    "breaks_at_once=1": "breaks_at_once=0",
}


def cells_agree(recorded: str, printed: str) -> bool:
    expected, actual = recorded.split(), MARK.sub("", printed).split()
    return len(expected) == len(actual) and all(
        got in (wanted, ALLOWED.get(wanted)) for wanted, got in zip(expected, actual, strict=True)
    )


def agrees(recorded: str, printed: str) -> bool:
    """Where hardware hung or crashed, and only there, the simulator must say that it would."""
    wanted, got = FATAL.search(recorded), re.search("<(hang|crash)>", printed)
    if wanted is None or got is None:
        return wanted is None and got is None and cells_agree(recorded, printed)
    return (
        got[1] == wanted[1].lower()
        and cells_agree(recorded[: wanted.start()], printed[: got.start()])
        and FATAL.search(printed) is None
    )


def main(probe: str, *recordings: str) -> int:
    recorded = [row for file in recordings for row in Path(file).read_text().splitlines()]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("CUHSIM_")}
    environment["CUHSIM_QUEUE_DEPTH"] = "1024"
    output = subprocess.check_output([probe], stderr=subprocess.STDOUT, env=environment, text=True)
    printed = MESSAGE.sub(r"<\1>", output).splitlines()

    expected, actual = ({MARK.sub("", row).split()[0]: row for row in rows} for rows in (recorded, printed))
    names = list(expected | actual)
    wrong = [name for name in names if not agrees(expected.get(name, ""), actual.get(name, ""))]
    for name in wrong:
        print(f"hardware:  {expected.get(name, 'no such row')}\nsimulator: {actual.get(name, 'no such row')}")
    if not wrong and (list(expected) != list(actual) or len(recorded) != len(printed)):
        print("The rows are recorded in another order than they are printed in, or one is repeated")
        return 1
    print(f"{len(names)} rows, {len(wrong)} differ")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
