"""Writes the module `cuhandle.native` from the API's description: generate_native.py JSON OUTPUT."""

from __future__ import annotations

import json
import keyword
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

Json = dict[str, Any]
# A name, or an object with "pointer", "array" or "returns".
Type = Any

FORMAT_VERSION = 1
# The ctypes name of each integer, with its least and its greatest value.
INTEGERS = {
    **{f"int{n}_t": (f"c_int{n}", -(2 ** (n - 1)), 2 ** (n - 1) - 1) for n in (8, 16, 32, 64)},
    **{f"uint{n}_t": (f"c_uint{n}", 0, 2**n - 1) for n in (8, 16, 32, 64)},
    "int": ("c_int32", -(2**31), 2**31 - 1),
    "size_t": ("c_size_t", 0, 2**64 - 1),
}
FLOATS = {"float": "c_float", "double": "c_double"}
STRING = {"pointer": "char", "const": True}

PREAMBLE = '''"""All of the C API, generated from its description. Do not edit.

Each function has its name in C. It returns its outputs, apart from arrays, which the caller passes, and
raises `cuhandle.Error` for a status. A handle comes out as an integer, which carries a reference, or as 0
for NULL. It goes in as that integer or as a `cuhandle.Handle`, and other pointers as ctypes takes them.
"""

from __future__ import annotations

import ctypes
import gc
from typing import Any, Final

from ._library import HandleLike, Options, Struct, bind, encode, failure, out_of_range, wrong_type
'''


class Generator:
    def __init__(self, api: Json) -> None:
        if api["format_version"] != FORMAT_VERSION:
            raise ValueError(f"the description has format {api['format_version']}, not {FORMAT_VERSION}")
        self.api = api
        self.aliases = {alias["name"]: alias["type"] for alias in api["aliases"]}
        self.handles = {handle["name"] for handle in api["handles"]}
        self.callbacks = {callback["name"] for callback in api["callbacks"]}
        self.structs = {struct["name"] for struct in api["structs"]}

    def kind(self, type_: Type) -> str:
        if isinstance(type_, dict):
            is_function = isinstance(type_.get("pointer"), dict) and "returns" in type_["pointer"]
            return "array" if "array" in type_ else "function" if is_function else "pointer"
        if type_ in self.aliases:
            return self.kind(self.aliases[type_])
        named = {"handle": self.handles, "callback": self.callbacks, "struct": self.structs}
        kinds = (kind for kind, names in (named | {"integer": set(INTEGERS)}).items() if type_ in names)
        return next(kinds, "float" if type_ in FLOATS else "opaque")

    def integer(self, name: str) -> tuple[str, int, int]:
        return self.integer(self.aliases[name]) if name in self.aliases else INTEGERS[name]

    def ctype(self, type_: Type) -> str:
        match self.kind(type_):
            case "integer":
                return f"ctypes.{self.integer(type_)[0]}"
            case "float":
                return f"ctypes.{FLOATS[type_]}"
            case "struct" | "callback":
                return str(type_)
            case "array":
                return f"({self.ctype(type_['array'])} * {type_['length']})"
            case "function":
                return self.function_type(type_["pointer"])
            case "handle" | "pointer":
                return "ctypes.c_char_p" if type_ == STRING else "ctypes.c_void_p"
            case _:
                return {"void": "None", "char": "ctypes.c_char"}[type_]

    def function_type(self, signature: Json) -> str:
        types = [signature["returns"], *(parameter["type"] for parameter in signature["parameters"])]
        return f"ctypes.CFUNCTYPE({', '.join(map(self.ctype, types))})"

    def hint(self, type_: Type) -> str:
        """The Python type of an output or a field."""
        hints = {"integer": "int", "handle": "int", "pointer": "int", "float": "float", "struct": str(type_)}
        return hints.get(self.kind(type_), "Any")

    def struct(self, struct: Json) -> Iterator[str]:
        yield f"\n\nclass {struct['name']}({'Options' if struct['size_prefixed'] else 'Struct'}):"
        yield docstring(struct["doc"])
        fields = [(identifier(field["name"]), field["type"]) for field in struct["fields"]]
        for name, type_ in fields:
            yield f"    {name}: {'Any' if self.kind(type_) in ('handle', 'pointer') else self.hint(type_)}"
        yield "    _fields_ = ("
        yield from (f'        ("{name}", {self.ctype(type_)}),' for name, type_ in fields)
        yield "    )"

    def pointee(self, parameter: Json) -> Type:
        return parameter["type"].get("pointer") if isinstance(parameter["type"], dict) else None

    def is_returned(self, parameter: Json) -> bool:
        is_single = "length" not in parameter and self.kind(self.pointee(parameter)) != "opaque"
        return parameter["direction"] == "out" and is_single

    def argument_type(self, parameter: Json) -> str:
        if self.kind(pointee := self.pointee(parameter)) == "struct":
            return f"ctypes.POINTER({pointee})"
        # A function type would refuse None.
        is_function = self.kind(parameter["type"]) in ("callback", "function")
        return "ctypes.c_void_p" if is_function else self.ctype(parameter["type"])

    def argument_hint(self, parameter: Json) -> str:
        type_, pointee = parameter["type"], self.pointee(parameter)
        if type_ == STRING:
            hint = "str | bytes"
        elif self.kind(pointee) == "struct" and "length" not in parameter:
            hint = pointee
        else:
            hint = {"integer": "int", "float": "float", "handle": "HandleLike"}.get(self.kind(type_), "Any")
        return f"{hint} | None" if parameter.get("nullable") and hint != "Any" else hint

    def checked(self, function: Json, call: str) -> list[str]:
        names = [identifier(each["name"]) for each in function["parameters"]]
        handles = [name for name, p in zip(names, function["parameters"]) if self.kind(p["type"]) == "handle"]
        attempt = [f"_status = {call}"]
        if "CUH_CUDA_ERROR_OUT_OF_MEMORY" in function["statuses"]:
            # Unreachable objects may have the memory.
            attempt += [
                "if _status == CUH_CUDA_ERROR_OUT_OF_MEMORY:",
                "    gc.collect()",
                f"    _status = {call}",
            ]
        given = ", ".join(f"{name}={name}" for name in names)
        return [
            "try:",
            *(f"    {line}" for line in attempt),
            "except ctypes.ArgumentError as _error:",
            f'    raise wrong_type("{function["name"]}", _error, dict({given})) from None',
            "if _status:",
            f"    raise failure({', '.join(['_status', *handles])})",
        ]

    def function(self, function: Json) -> Iterator[str]:
        name, returns, parameters = function["name"], function["returns"], function["parameters"]
        types = ", ".join([self.ctype(returns), *map(self.argument_type, parameters)])
        yield f'\n\n_{name} = bind("{name}", {types})'

        inputs, body, arguments, results = [], [], [], []
        for parameter in parameters:
            variable, type_ = identifier(parameter["name"]), parameter["type"]
            if self.is_returned(parameter):
                pointee = self.pointee(parameter)
                is_address = self.kind(pointee) in ("handle", "pointer")
                body.append(f"{variable} = {'ctypes.c_size_t' if is_address else self.ctype(pointee)}()")
                arguments.append(f"ctypes.byref({variable})")
                is_whole = self.kind(pointee) in ("struct", "array")
                results.append((variable if is_whole else f"{variable}.value", self.hint(pointee)))
                continue
            inputs.append(f"{variable}: {self.argument_hint(parameter)}")
            arguments.append(f"encode({variable})" if type_ == STRING else variable)
            if self.kind(type_) == "integer":
                _, least, greatest = self.integer(type_)
                body.append(f"if not {least} <= {variable} <= {greatest}:")
                body.append(f'    raise out_of_range("{name}", "{variable}", {variable})')

        call = f"_{name}({', '.join(arguments)})"
        if returns == "cuh_status":
            body += self.checked(function, call)
        elif returns == "void":
            body.append(call)
        else:
            hint, value = ("str", f"{call}.decode()") if returns == STRING else ("int", f"{call} or 0")
            body.append(f"_result: {hint} = {value}")
            results.insert(0, ("_result", hint))
        if results:
            body.append(f"return {', '.join(value for value, _ in results)}")
        hints = ", ".join(hint for _, hint in results) or "None"

        yield f"\n\ndef {name}({', '.join(inputs)}) -> {f'tuple[{hints}]' if len(results) > 1 else hints}:"
        notes = (
            f"{label.replace('_', ' ').capitalize()}: {text}" for label, text in function["notes"].items()
        )
        yield docstring("\n".join([function["doc"], "", *notes]))
        yield from (f"    {line}" for line in body)

    def module(self) -> Iterator[str]:
        yield PREAMBLE
        yield from (f"{constant['name']}: Final = {constant['value']}" for constant in self.api["constants"])
        yield from (f"{each['name']} = {self.function_type(each)}" for each in self.api["callbacks"])
        for struct in self.api["structs"]:
            yield from self.struct(struct)
        for function in self.api["functions"]:
            yield from self.function(function)


def identifier(name: str) -> str:
    return f"{name}_" if keyword.iskeyword(name) else name


def docstring(text: str) -> str:
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    return textwrap.indent(f'"""{escaped}\n"""', "    ")


if __name__ == "__main__":
    description, output = map(Path, sys.argv[1:])
    output.write_text("\n".join(Generator(json.loads(description.read_text())).module()) + "\n")
