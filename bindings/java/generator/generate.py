"""Writes the Java classes for the API from its description: generate.py JSON FOLDER."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from data import enum_record, struct_class
from downcalls import raw_class
from methods import Method
from model import Api, Json, block, javadoc, pascal
from upcalls import interfaces, upcalls_class

PREAMBLE = """// Generated from the API's description. Do not edit.
package cuhandle;

import static java.lang.foreign.ValueLayout.*;

import java.lang.foreign.*;
import java.lang.invoke.*;
import java.util.*;
"""


def methods(api: Api, class_: str | None) -> list[str]:
    return [line for f in api.functions if f["class"] == class_ for line in Method(api, f).lines()]


def handle_class(api: Api, handle: Json) -> list[str]:
    name = pascal(handle["name"])
    # The type that takes a handle of any kind has no kind.
    base = next(pascal(other["name"]) for other in api.handles.values() if not other["kind"])
    body = [
        *block(f"{name}(long value)", ["super(value);"]),
        *block(f"static {name} own(long value)", [f"return value == 0 ? null : new {name}(value);"]),
        "@Override",
        *block(f"{name} ofSameClass(long value)", ["return own(value);"]),
        "",
        *methods(api, handle["name"]),
    ]
    head = f"class {name} extends Resource" if name == base else f"final class {name} extends {base}"
    return [*javadoc(handle["doc"]), *block(f"public {head}", body)]


def main_class(api: Api) -> list[str]:
    body = ["private Cuhandle() { }"]
    for name, constant in api.constants.items():
        if "enum" not in constant:
            field = f"public static final long {name.removeprefix('CUH_')} = {constant['value']}L;"
            body += [*javadoc(constant["doc"]), field]
    doc = javadoc("The constants that are in no group, and the functions that are in no class.")
    return [*doc, *block("public final class Cuhandle", [*body, "", *methods(api, None)])]


def classes(api: Api) -> Iterator[tuple[str, list[str]]]:
    yield "Raw", raw_class(api)
    yield "Upcalls", upcalls_class(api)
    yield "Cuhandle", main_class(api)
    yield from interfaces(api)
    yield from ((pascal(enum["name"]), enum_record(api, enum)) for enum in api.enums)
    yield from ((pascal(name), struct_class(api, struct)) for name, struct in api.structs.items())
    yield from ((pascal(name), handle_class(api, handle)) for name, handle in api.handles.items())


def main() -> None:
    description, folder = map(Path, sys.argv[1:])
    package = folder / "cuhandle"
    package.mkdir(parents=True, exist_ok=True)
    for name, lines in classes(Api(json.loads(description.read_text()))):
        (package / f"{name}.java").write_text("\n".join([PREAMBLE, *lines, ""]), encoding="utf-8")


if __name__ == "__main__":
    main()
