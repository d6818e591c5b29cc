"""The description, with the Java name and the Java form of each thing in it."""

from __future__ import annotations

import html
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

Json = dict[str, Any]
# A name, or an object with "pointer", "array" or "returns".
Type = Any

FORMAT_VERSION = 1
NUMBERS = {
    "uint8_t": "byte",
    "uint16_t": "short",
    "int32_t": "int",
    "uint32_t": "int",
    "int64_t": "long",
    "uint64_t": "long",
    "size_t": "long",
    "float": "float",
}
# Java's keywords, and the methods that every object has.
RESERVED = {"default", "import", "new", "class", "native", "switch", "clone", "notify", "wait", "close"}


@dataclass(frozen=True)
class Scalar:
    """A value that fits a register: its type in the API and in C, and how one becomes the other."""

    java: str
    native: str
    to_native: str = "{}"
    from_native: str = "{}"

    @property
    def layout(self) -> str:
        return "ADDRESS" if self.native == "MemorySegment" else f"JAVA_{self.native.upper()}"

    @property
    def boxed(self) -> str:
        return {"int": "Integer"}.get(self.java, self.java[0].upper() + self.java[1:])

    def read(self, segment: str, offset: object = 0) -> str:
        return self.from_native.format(f"{segment}.get({self.layout}, {offset})")

    def write(self, segment: str, offset: object, value: str) -> str:
        return f"{segment}.set({self.layout}, {offset}, {self.to_native.format(value)});"


POINTER = Scalar("MemorySegment", "MemorySegment", "Native.pointer({})")
STRING = Scalar("String", "MemorySegment", "call.string({})", "Native.string({})")


def pascal(name: str) -> str:
    return "".join(word.capitalize() for word in name.removeprefix("cuh_").replace(".", "_").split("_"))


def camel(name: str) -> str:
    words = pascal(name)
    return words[0].lower() + words[1:]


def method_name(function: Json) -> str:
    name = camel(function["method"])
    return name + pascal(function["class"] or "it") if name in RESERVED else name


def is_leaf(function: Json) -> bool:
    return not function["may_wait"] and not function["may_call_back"]


def javadoc(*paragraphs: str) -> list[str]:
    text = html.escape("\n".join(filter(None, paragraphs)), quote=False).replace("*/", "*&#47;")
    return ["/**", *(f" * {line}" for line in text.splitlines()), " */"] if text else []


def block(head: str, body: Iterable[str]) -> list[str]:
    return [f"{head} {{", *(f"    {line}" if line else "" for line in body), "}"]


class Api:
    def __init__(self, description: Json) -> None:
        if description["format_version"] != FORMAT_VERSION:
            raise ValueError(f"the description has format {description['format_version']}")
        self.functions: list[Json] = description["functions"]
        self.enums: list[Json] = description["enums"]
        self.constants, self.handles, self.structs, self.callbacks, self.aliases = (
            {item["name"]: item for item in description[section]}
            for section in ("constants", "handles", "structs", "callbacks", "aliases")
        )

    def scalar(self, item: Json, type_: Type) -> Scalar:
        """`type_` is that of `item`, or of what `item` points to or is an array of."""
        if item.get("content") == "string":
            return STRING
        if item.get("content") == "user":
            return Scalar("long", "long")
        if not isinstance(type_, str) or type_ in self.callbacks:
            return POINTER
        if type_ in self.handles:
            return Scalar(pascal(type_), "long", "call.handle({})", pascal(type_) + ".own({})")
        native = NUMBERS[self.aliases[type_]["type"] if type_ in self.aliases else type_]
        if "enum" in item:
            return Scalar(pascal(item["enum"]), native, "{}.value()", f"new {pascal(item['enum'])}({{}})")
        if item.get("meaning") == "boolean":
            return Scalar("boolean", native, "{} ? 1 : 0", "{} != 0")
        return Scalar(native, native)

    def argument(self, parameter: Json) -> Scalar:
        scalar = self.scalar(parameter, parameter["type"])
        if scalar.native in ("byte", "short"):
            # Java would extend the sign, and C expects zeros above an unsigned argument.
            return replace(scalar, native="int", to_native=scalar.boxed + ".toUnsignedInt({})")
        return scalar

    def result(self, signature: Json) -> Scalar | None:
        returns = signature["returns"]
        return None if returns == "void" else self.scalar(signature.get("result", {}), returns)

    def descriptor(self, signature: Json) -> str:
        layouts = [self.argument(parameter).layout for parameter in signature["parameters"]]
        if result := self.result(signature):
            return f"FunctionDescriptor.of({', '.join([result.layout, *layouts])})"
        return f"FunctionDescriptor.ofVoid({', '.join(layouts)})"

    def native_head(self, name: str, signature: Json) -> str:
        result = self.result(signature)
        parameters = ", ".join(
            f"{self.argument(p).native} {camel(p['name'])}" for p in signature["parameters"]
        )
        return f"static {result.native if result else 'void'} {name}({parameters})"

    def callback_type(self, owner: Json, item: Json) -> tuple[str, Json]:
        """The name of a callback's interface, and its signature."""
        if isinstance(item["type"], str):
            return pascal(item["type"]), self.callbacks[item["type"]]
        return pascal(f"{owner['name']}.{item['name']}"), item["type"]["pointer"] | {
            "doc": item.get("doc", "")
        }
