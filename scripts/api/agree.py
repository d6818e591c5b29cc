"""Fails unless the description agrees with the headers and the library: agree.py JSON HEADER LIBRARY CUDA_H.

It reads the headers through the C compiler only, so that it also catches a mistake of describe.py.
"""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from c_header import Json
from spelling import spell

CC = os.environ.get("CC", "cc")


def claims(api: Json) -> Iterator[str]:
    """What the description says, as C expressions that must be true."""

    def same(expression: str, type_: str) -> str:
        return f"__builtin_types_compatible_p(__typeof__({expression}), {type_})"

    for constant in api["constants"]:
        yield f"{constant['name']} == {constant['value']}{'u' * (constant['value'] >= 2**63)}"
    for alias in api["aliases"]:
        yield same(alias["name"], spell(alias["type"], api))
    for handle in api["handles"]:
        yield f"sizeof({handle['name']}) == sizeof(void *)"
    for callback in api["callbacks"]:
        yield same(callback["name"], spell(callback, api, "(*)"))
    for function in api["functions"]:
        yield same(function["name"], spell(function, api))
    for struct in api["structs"]:
        name = struct["name"]
        yield f"sizeof({name}) == {struct['size']} && _Alignof({name}) == {struct['alignment']}"
        for field in struct["fields"]:
            member = f"(({name} *)0)->{field['name']}"
            yield f"offsetof({name}, {field['name']}) == {field['offset']}"
            yield f"sizeof({member}) == {field['size']} && {same(member, spell(field['type'], api))}"


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def differences(described: set[str], found: set[str], where: str) -> Iterator[str]:
    yield from (f"{name} is described, but is not in the {where}" for name in sorted(described - found))
    yield from (f"{name} is in the {where}, but is not described" for name in sorted(found - described))


def refutations(expressions: Iterable[str], header: Path) -> Iterator[str]:
    program = "".join(f'_Static_assert({claim}, "described: {claim}");\n' for claim in expressions)
    command = [CC, "-std=c11", "-fsyntax-only", "-include", str(header), "-xc", "-"]
    compiled = subprocess.run(command, input=program, text=True, capture_output=True, check=False)
    if compiled.returncode:
        yield compiled.stderr


def disagreements(api: Json, header: Path, library: Path) -> Iterator[str]:
    def names(*sections: str) -> set[str]:
        return {item["name"] for section in sections for item in api[section]}

    symbols = output("nm", "--dynamic", "--defined-only", "--format=posix", library)
    yield from differences(names("functions"), {line.split()[0] for line in symbols.splitlines()}, "library")

    macros = re.findall(r"^#define (CUH_\w+)", output(CC, "-E", "-dM", header), re.MULTILINE)
    yield from differences(names("constants"), set(macros), "header")

    identifiers = re.findall(r"\bcuh_\w+(?<!_s)\b", output(CC, "-E", "-P", header))
    declared = names("functions", "aliases", "handles", "callbacks", "structs")
    yield from differences({name for name in declared if name.startswith("cuh_")}, set(identifiers), "header")

    yield from refutations(claims(api), header)


def disagreements_with_cuda(api: Json, cuda_header: Path) -> Iterator[str]:
    copied = [constant for constant in api["constants"] if "cuda_name" in constant]
    return refutations(
        (f"{constant['cuda_name']} == {constant['value']}" for constant in copied), cuda_header
    )


if __name__ == "__main__":
    description_file, header_file, library_file, cuda_file = map(Path, sys.argv[1:])
    description = json.loads(description_file.read_text())
    problems = [
        *disagreements(description, header_file, library_file),
        *disagreements_with_cuda(description, cuda_file),
    ]
    sys.exit("\n".join(problems) or None)
