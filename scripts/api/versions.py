"""Says which version of the library added each function, and which version of CUDA things need."""

from __future__ import annotations

import re
from pathlib import Path

from c_header import ApiError, Json
from table import Rules

OLDEST_CUDA = 12000
DRIVER_API = Path(__file__).resolve().parents[2] / "src/driver/api"


def add_since(api: Json, previous: Json) -> None:
    """A function that the previous description lacks is new in this version."""
    since = {function["name"]: function["since"] for function in previous["functions"]}
    for function in api["functions"]:
        function["since"] = since.get(function["name"], api["version"])


def newer_entry_points() -> dict[str, int]:
    source = "".join(path.read_text() for path in sorted(DRIVER_API.glob("*.rs")))
    declared = re.findall(r"\bfn (cu\w+)\((?:[^;]|; \d+\])*?\) = (\d+);", source)
    return {name: int(version) for name, version in declared if int(version) > OLDEST_CUDA}


def stated_versions(text: str) -> list[int]:
    stated = re.findall(r"(?:needs|before)\s+CUDA\s+(\d+)\.(\d+)", text)
    return [1000 * int(major) + 10 * int(minor) for major, minor in stated]


def add_cuda_versions(api: Json, table: Json, entry_points: dict[str, int]) -> None:
    needed_by, sometimes = table["needed_by"], table["cuda_version_if"]
    if odd := entry_points.keys() ^ needed_by.keys():
        raise ApiError(f"{min(odd)}: [needed_by] of meanings.toml must list just the newer entry points")
    functions = {function["name"]: function for function in api["functions"]}
    if unknown := {name for names in (*needed_by.values(), sometimes) for name in names} - functions.keys():
        raise ApiError(f"{min(unknown)}: meanings.toml gives it a CUDA version, but it is no function")

    for name, function in functions.items():
        needs = [version for entry, version in entry_points.items() if name in needed_by[entry]]
        versions = [max(needs, default=OLDEST_CUDA)]
        function["cuda_version"] = versions[0]
        if name in sometimes:
            function["cuda_version_if"] = sometimes[name]
            versions.append(sometimes[name]["version"])
        if set(stated_versions(f"{function['doc']} {function['notes']['fails']}")) - set(versions):
            raise ApiError(f"{name}: its comment and meanings.toml disagree about the CUDA version")

    listed = Rules("[cuda_versions]", table["cuda_versions"].items())
    places = {constant["name"]: constant for constant in api["constants"]}
    places |= {f"{s['name']}.{field['name']}": field for s in api["structs"] for field in s["fields"]}
    for place, item in places.items():
        if version := listed.get(place) or max(stated_versions(item["doc"]), default=0):
            item["cuda_version"] = version
    listed.check_all_used()
