"""Reads the declarations out of the header. It knows only the C that cbindgen writes."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]
# A name, or an object with "pointer", "array" or "returns". docs/api-description.md has the format.
Type = Any

DECLARATION = re.compile(
    r"(?P<doc>(?:^ *///.*\n)*)"
    r"^ *(?:#define (?P<constant>\w+) .*|(?P<code>\w[^;{}#/]*(?:\{(?s:.*?)^\}[^;]*)?);)",
    re.MULTILINE,
)


class ApiError(Exception):
    """The source breaks a convention that the description relies on."""


@dataclass
class Declaration:
    """`kind` is constant, opaque, struct, typedef or function."""

    kind: str
    name: str
    doc: str
    type: Type = None
    fields: tuple[Declaration, ...] = ()


def declarations(text: str) -> Iterator[Declaration]:
    for match in DECLARATION.finditer(text):
        doc = "\n".join(line.strip()[4:] for line in match["doc"].splitlines())
        code = match["code"]
        if match["constant"]:
            yield Declaration("constant", match["constant"], doc)
        elif struct := re.fullmatch(r"(?:typedef )?struct (\w+) \{\n(.*)\}.*", code, re.DOTALL):
            yield Declaration("struct", struct[1], doc, fields=tuple(declarations(struct[2])))
        elif opaque := re.fullmatch(r"struct (\w+)|typedef struct (\w+) \2", code):
            yield Declaration("opaque", opaque[1] or opaque[2], doc)
        elif "{" in code:
            raise ApiError(f"the ABI has no enums or unions: {code.splitlines()[0]}")
        else:
            name, type_ = parse(re.findall(r"\w+|\S", code.removeprefix("typedef ")))
            yield Declaration("typedef" if code.startswith("typedef ") else "function", name, doc, type_)


def parse(tokens: list[str]) -> tuple[str, Type]:
    """The name that `tokens` declare, which may be empty, and its type."""
    tokens = [token for token in tokens if token != "struct"]
    const = tokens[0] == "const"
    words = 2 if tokens[const] in ("unsigned", "signed") else 1
    return declarator(" ".join(tokens[const : const + words]), const, tokens[const + words :])


def declarator(type_: Type, const: bool, tokens: list[str]) -> tuple[str, Type]:
    if not tokens or (len(tokens) == 1 and tokens[0].isidentifier()):
        return "".join(tokens), type_
    if tokens[0] == "*":
        const_pointer = tokens[1:2] == ["const"]
        return declarator({"pointer": type_, "const": const}, const_pointer, tokens[1 + const_pointer :])
    if tokens[-1] == "]":
        length = int(tokens[-2]) if tokens[-2].isdigit() else tokens[-2]
        return declarator({"array": type_, "length": length}, const, tokens[:-3])
    if tokens[-1] != ")":
        raise ApiError(f"cannot read the declaration: {' '.join(tokens)}")
    start, groups = last_parentheses(tokens)
    if start == 0:
        return declarator(type_, const, tokens[1:-1])
    parameters = [parse(group) for group in groups if group != ["void"]]
    function = {"returns": type_, "parameters": [{"name": name, "type": t} for name, t in parameters]}
    return declarator(function, False, tokens[:start])


def last_parentheses(tokens: list[str]) -> tuple[int, list[list[str]]]:
    """Where the parentheses that end `tokens` open, and what their commas separate."""
    groups: list[list[str]] = []
    depth, end = 0, len(tokens) - 1
    for index in reversed(range(len(tokens))):
        depth += (tokens[index] == ")") - (tokens[index] == "(")
        if depth == 0 or (depth == 1 and tokens[index] == ","):
            groups.insert(0, tokens[index + 1 : end])
            end = index
        if depth == 0:
            return index, groups
    raise ApiError(f"unbalanced parentheses: {' '.join(tokens)}")
