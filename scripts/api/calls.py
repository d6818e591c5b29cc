"""Says of each function which class it is a method of, and which statuses it returns."""

from __future__ import annotations

import re

from c_header import ApiError, Json

STATUS = re.compile(r"\b(?:CUH|CUDA)_ERROR_\w+")
PHRASES = {"a bad handle": "CUH_ERROR_INVALID_HANDLE", "2^32 - 1 references": "CUH_ERROR_TOO_MANY_HANDLES"}


def add_methods(api: Json) -> None:
    for function in api["functions"]:
        name, parameters = function["name"], function["parameters"]
        classes = [handle["name"] for handle in api["handles"] if name.startswith(f"{handle['name']}_")]
        class_ = max(classes, key=len, default=None)
        first = parameters[0] if parameters else None
        receiver = first["name"] if first and first["type"] == class_ and not first["nullable"] else None
        function |= {
            "class": class_,
            "method": name.removeprefix(f"{class_ or 'cuh'}_"),
            "receiver": receiver,
        }
        if "valid while the handle is held" in function["notes"]["owns"]:
            if not receiver:
                raise ApiError(f"{name}: its `Owns:` line speaks of the handle, but it is no method of one")
            for parameter in parameters:
                if parameter["direction"] == "out" and not parameter.keys() & {"length", "length_of"}:
                    parameter["valid_while"] = receiver


def add_statuses(api: Json, header: str) -> None:
    known = {constant["name"] for constant in api["constants"]}
    fails = {function["name"]: function["notes"]["fails"] for function in api["functions"]}

    def named_in(text: str, where: str) -> list[str]:
        names = [name if name.startswith("CUH_") else f"CUH_{name}" for name in STATUS.findall(text)]
        if unknown := [name for name in names if name not in known]:
            raise ApiError(f"{where} names a status that the header lacks: {unknown[0]}")
        return names

    def statuses(name: str, askers: tuple[str, ...] = ()) -> set[str]:
        found = set(named_in(fails[name], f"{name}: its `Fails:` line"))
        found |= {status for phrase, status in PHRASES.items() if phrase in fails[name]}
        for other in re.findall(r"\b[Aa]s (cuh_\w+) does", fails[name]):
            if other not in fails or other in askers:
                raise ApiError(f"{name}: its `Fails:` line refers to {other}, which has no statuses to give")
            found |= statuses(other, (*askers, name))
        return found

    common = re.search(r'Besides those after "Fails:"(.*?)\n \*  - ', header, re.DOTALL)
    if not common:
        raise ApiError("the comment that opens the header must list the common statuses")
    api["common_statuses"] = sorted(named_in(common[1], "the comment that opens the header"))
    for function in api["functions"]:
        if function["returns"] == "cuh_status":
            function["statuses"] = sorted(statuses(function["name"]))
