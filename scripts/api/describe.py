"""Prints the description of the API: describe.py HEADER, where cbindgen has just made HEADER from src/.

The header gives the declarations, the Rust source and meanings.toml what C cannot say, the C compiler the
numbers, and include/cuhandle.json the version that added each function.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import table
from c_header import ApiError, Declaration, Json, Type, declarations
from calls import add_methods, add_statuses
from contract import describe_function, target
from enums import add_enums
from values import add_values
from versions import add_cuda_versions, add_since, newer_entry_points

FORMAT_VERSION = 1
SOURCE = Path(__file__).resolve().parents[2] / "src"
PREVIOUS = SOURCE.parent / "include/cuhandle.json"


def rust_items(pattern: str) -> Iterator[tuple[str, re.Match[str]]]:
    """Each match in the files that the header comes from, with the name of its module."""
    for path in [SOURCE / "status.rs", SOURCE / "kind.rs", *sorted(SOURCE.glob("ffi/**/*.rs"))]:
        module = path.relative_to(SOURCE).with_suffix("").parts[:2][-1]
        yield from ((module, match) for match in re.finditer(pattern, path.read_text(), re.DOTALL))


def measure(header: Path, items: list[Declaration]) -> dict[str, int]:
    """Asks the C compiler for each constant, size, alignment and offset, keyed by the expression."""
    expressions = [item.name for item in items if item.kind == "constant"]
    for struct in (item for item in items if item.kind == "struct"):
        expressions += [f"sizeof({struct.name})", f"_Alignof({struct.name})"]
        for field in struct.fields:
            expressions += [f"offsetof({struct.name}, {field.name})", f"WIDTH({struct.name}, {field.name})"]
    program = [
        f'#include "{header.resolve()}"\n#include <stdio.h>',
        "#define WIDTH(type, field) sizeof(((type *)0)->field)",
        '#define SHOW(x) ((x) < 0 ? printf("%lld ", (long long)(x)) : printf("%llu ", (long long)(x)));',
        "int main(void) {",
        *(f"SHOW({expression})" for expression in expressions),
        "}",
    ]
    with tempfile.TemporaryDirectory() as folder:
        command = [os.environ.get("CC", "cc"), "-std=c11", "-xc", "-", "-o", f"{folder}/measure"]
        built = subprocess.run(command, input="\n".join(program), text=True, capture_output=True, check=False)
        if built.returncode:
            raise ApiError(f"the header does not compile:\n{built.stderr}")
        values = subprocess.check_output(f"{folder}/measure").split()
    return dict(zip(expressions, map(int, values), strict=True))


def kind_of(item: Declaration) -> str:
    if item.kind != "typedef":
        return item.kind
    if item.name == "cuh_handle" or target(item.type) == f"{item.name}_s":
        return "handle"
    if isinstance(target(item.type), dict) and "returns" in target(item.type):
        return "callback"
    return "pointer" if target(item.type) else "number"


def resolve_lengths(type_: Type, numbers: dict[str, int]) -> Type:
    if not isinstance(type_, dict) or "array" not in type_:
        return type_
    length = type_["length"]
    return {"array": resolve_lengths(type_["array"], numbers), "length": numbers.get(length, length)}


def describe_struct(struct: Declaration, numbers: dict[str, int]) -> Json:
    fields = [
        {
            "name": field.name,
            "type": resolve_lengths(field.type, numbers),
            "offset": numbers[f"offsetof({struct.name}, {field.name})"],
            "size": numbers[f"WIDTH({struct.name}, {field.name})"],
            "doc": field.doc,
        }
        for field in struct.fields
    ]
    return {
        "size": numbers[f"sizeof({struct.name})"],
        "alignment": numbers[f"_Alignof({struct.name})"],
        "size_prefixed": fields[0]["name"] == "struct_size",
        "fields": fields,
    }


def describe_functions(items: list[Declaration], kinds: dict[str, str]) -> list[Json]:
    export = r'#\[unsafe\(no_mangle\)\][^{;]*?extern "C" fn (\w+)(.*?)\{'
    exports = {match[1]: (module, match[2]) for module, match in rust_items(export)}
    declared = {item.name: item for item in items if item.kind == "function"}
    problems = [f"{name}: it is not in both the header and src/ffi" for name in exports.keys() ^ declared]
    functions = []
    for name, item in declared.items():
        module, parameters = exports.get(name, ("", ""))
        outputs = set(re.findall(r"(\w+): Option<\s*&mut MaybeUninit<", parameters))
        try:
            contract = describe_function(item.doc, item.type, outputs, kinds)
            functions.append({"name": name, "module": module, **contract})
        except ApiError as error:
            problems.append(f"{name} in src/ffi/{module}: {error}")
    if problems:
        raise ApiError("\nerror: ".join(problems))
    return functions


def describe_declarations(header: Path) -> Json:
    items = list(declarations(header.read_text()))
    numbers = measure(header, items)
    kinds = {"void": "void"} | {item.name: kind_of(item) for item in items}
    modules = {match[1]: module for module, match in rust_items(r"pub const (\w+):")}

    def each(*wanted: str) -> list[tuple[Declaration, Json]]:
        chosen = [item for item in items if kind_of(item) in wanted]
        return [(item, {"name": item.name, "doc": item.doc}) for item in chosen]

    structs = {item.name for item, _ in each("struct")}
    return {
        "format_version": FORMAT_VERSION,
        "version": ".".join(str(numbers[f"CUH_VERSION_{part}"]) for part in ("MAJOR", "MINOR", "PATCH")),
        "constants": [
            {"name": item.name, "value": numbers[item.name], "module": modules[item.name], "doc": item.doc}
            for item, _ in each("constant")
        ],
        "aliases": [head | {"type": item.type} for item, head in each("number", "pointer")],
        "opaque_structs": [item.name for item, _ in each("opaque") if item.name not in structs],
        "handles": [
            head | {"kind": numbers.get(item.name.upper().replace("CUH_", "CUH_KIND_"), 0)}
            for item, head in each("handle")
        ],
        "callbacks": [head | target(item.type) for item, head in each("callback")],
        "structs": [head | describe_struct(item, numbers) for item, head in each("struct")],
        "functions": describe_functions(items, kinds),
    }


def add_meanings(api: Json, header: str, meanings: Json, previous: Json) -> Json:
    add_enums(api, meanings)
    add_values(api, meanings)
    add_methods(api)
    add_statuses(api, header)
    add_since(api, previous)
    add_cuda_versions(api, meanings, newer_entry_points())
    return api


def describe(header: Path) -> Json:
    previous = json.loads(PREVIOUS.read_text())
    return add_meanings(describe_declarations(header), header.read_text(), table.load(), previous)


def dump(value: Any, depth: int = 0) -> str:
    """JSON with a line for each constant, field and parameter, so that a change makes a small diff."""
    if isinstance(value, list) and value:
        lines, brackets = [dump(element, depth + 1) for element in value], "[]"
    elif isinstance(value, dict) and value.keys() & {"constants", "parameters", "fields"}:
        lines, brackets = [f'"{key}": {dump(element, depth + 1)}' for key, element in value.items()], "{}"
    else:
        return json.dumps(value)
    indent = "\n" + "  " * depth
    return brackets[0] + ",".join(f"{indent}  {line}" for line in lines) + indent + brackets[1]


if __name__ == "__main__":
    try:
        print(dump(describe(Path(sys.argv[1]))))
    except ApiError as error:
        sys.exit(f"error: {error}")
