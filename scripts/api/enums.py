"""Sorts the constants into groups, and names the namesakes that they have in cuda.h."""

from __future__ import annotations

import re

from c_header import ApiError, Json
from table import Rules


def groups(table: Json) -> Json:
    return {**table["enums"], **table["flags"]}


def cuda_name(constant: Json, prefixes: dict[str, str]) -> str | None:
    for ours, theirs in prefixes.items():
        if constant["name"].startswith(ours):
            return theirs + str(constant["name"]).removeprefix(ours)
    if constant["module"] == "cuda_values":
        raise ApiError(f"{constant['name']}: meanings.toml needs its prefix in [cuda_names]")
    named = re.match(r"The driver's (CU_\w+)", constant["doc"])
    return named[1] if named else None


def add_enums(api: Json, table: Json) -> None:
    named = [(pattern, name) for name, group in groups(table).items() for pattern in group.get("members", [])]
    members = Rules("`members` or `ungrouped`", named + [(pattern, "") for pattern in table["ungrouped"]])
    prefixes = {group["prefix"]: name for name, group in groups(table).items() if "members" not in group}
    enums = {
        name: {"name": name, "flags": name in table["flags"], "prefix": group["prefix"], "constants": []}
        for name, group in groups(table).items()
    }
    for constant in api["constants"]:
        name = constant["name"]
        group = members.get(name)
        if group is None:
            fitting = [prefix for prefix in prefixes if name.startswith(prefix)]
            if not fitting:
                raise ApiError(f"{name}: meanings.toml needs a group for it, or to list it in `ungrouped`")
            group = prefixes[max(fitting, key=len)]
        if group:
            if enums[group]["flags"] and constant["value"].bit_count() != 1:
                raise ApiError(f"{name}: it is not one bit, so it cannot be one of {group}")
            constant["enum"] = group
            enums[group]["constants"].append(name)
        if namesake := cuda_name(constant, table["cuda_names"]):
            constant["cuda_name"] = namesake
    members.check_all_used()
    if empty := [name for name, enum in enums.items() if not enum["constants"]]:
        raise ApiError(f"{empty[0]}: this group of meanings.toml has no constants")
    api["enums"] = list(enums.values())
