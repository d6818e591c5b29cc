"""Compares the API with the committed baseline, or with --refresh makes it the baseline.

The baseline is a set of facts that compiled programs rely on. Each must stay true, and new ones may join.
"""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Iterator
from pathlib import Path

from c_header import Json
from spelling import spell

FORMAT_VERSION = 1
PROJECT = Path(__file__).resolve().parents[2]
BASELINE = PROJECT / "tests/abi/baseline.json"


def baseline_of(api: Json) -> Json:
    facts: Json = {}
    for constant in api["constants"]:
        if not constant["name"].startswith("CUH_VERSION"):
            facts[constant["name"]] = constant["value"]
    facts |= {alias["name"]: spell(alias["type"], api) for alias in api["aliases"]}
    facts |= {handle["name"]: f"handle of kind {handle['kind']}" for handle in api["handles"]}
    facts |= {callback["name"]: spell(callback, api, "(*)") for callback in api["callbacks"]}
    for function in api["functions"]:
        facts[function["name"]] = spell(function, api)
        for number, parameter in enumerate(function["parameters"], start=1):
            if parameter.get("ownership", "borrowed") != "borrowed":
                facts[f"{function['name']} parameter {number}"] = parameter["ownership"]
    for struct in api["structs"]:
        # New fields of a size-prefixed struct may only follow the end that old programs know.
        end = "grows from" if struct["size_prefixed"] else "size"
        facts[f"{struct['name']} {end}"] = struct["size"]
        facts[f"{struct['name']} alignment"] = struct["alignment"]
        for field in struct["fields"]:
            facts[f"{struct['name']}.{field['name']}"] = f"{spell(field['type'], api)} at {field['offset']}"
    return {"format_version": FORMAT_VERSION, "facts": dict(sorted(facts.items()))}


def breaks(baseline: Json, api: Json) -> Iterator[str]:
    if baseline["format_version"] != FORMAT_VERSION:
        raise ValueError(f"the baseline has format {baseline['format_version']}, not {FORMAT_VERSION}")
    old, new = baseline["facts"], baseline_of(api)["facts"]
    for subject, was in old.items():
        now = new.get(subject)
        if now is None:
            yield f"{subject} is gone; it was {was}"
        elif now != was and not (subject.endswith(" grows from") and now > was):
            yield f"{subject} was {was}, and is now {now}"
    for subject in sorted(new.keys() - old.keys()):
        if " parameter " in subject and subject.split()[0] in old:
            yield f"{subject} was borrowed, and is now {new[subject]}"
    for struct in api["structs"]:
        old_size = old.get(f"{struct['name']} grows from") or old.get(f"{struct['name']} size", 0)
        for field in struct["fields"]:
            subject = f"{struct['name']}.{field['name']}"
            if subject not in old and field["offset"] < old_size:
                yield f"{subject} is new, in bytes that old programs leave unset or use otherwise"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--refresh", action="store_true", help="accept the present API, breaks included")
    refresh = parser.parse_args().refresh
    api = json.loads((PROJECT / "include/cuhandle.json").read_text())
    broken = list(breaks(json.loads(BASELINE.read_text()), api))
    for problem in broken:
        print(f"{'accepted' if refresh else 'ABI break'}: {problem}", file=sys.stderr)
    if refresh:
        BASELINE.write_text(json.dumps(baseline_of(api), indent=2) + "\n")
    elif broken:
        sys.exit(1)


if __name__ == "__main__":
    main()
