"""The classes for groups of constants and for structs."""

from __future__ import annotations

from inputs import Inputs
from model import Api, Json, block, camel, javadoc, pascal


def enum_record(api: Api, enum: Json) -> list[str]:
    """A record and not a Java enum, since a newer library or driver may give other values."""
    name, body, names = pascal(enum["name"]), [], {}
    for constant in (api.constants[member] for member in enum["constants"]):
        short = names[constant["value"]] = constant["name"].removeprefix(enum["prefix"])
        body += [
            *javadoc(constant["doc"]),
            f"public static final {name} {short} = new {name}({constant['value']});",
        ]
    if enum["flags"]:
        body += [
            f"public static final {name} NONE = new {name}(0);",
            *block(f"public {name} or({name} other)", [f"return new {name}(value | other.value);"]),
            *block(f"public boolean has({name} other)", ["return (value & other.value) == other.value;"]),
        ]
    else:
        cases = [*(f'case {value} -> "{short}";' for value, short in names.items()), 'default -> "" + value;']
        body += [
            "@Override",
            *block("public String toString()", [*block("return switch (value)", cases)[:-1], "};"]),
        ]
    return block(f"public record {name}(int value)", body)


def struct_class(api: Api, struct: Json) -> list[str]:
    name, inputs = pascal(struct["name"]), Inputs(api, struct, struct["fields"])
    fields, writes, reads = [], [], []
    for field in struct["fields"]:
        java, type_, offset = camel(field["name"]), field["type"], field["offset"]
        is_array = isinstance(type_, dict) and "array" in type_
        scalar = api.scalar(field, type_["array"] if is_array else type_)
        zero = scalar.from_native.format(0) if "enum" in field else None
        if field.get("meaning") == "struct_size":
            writes.append(scalar.write("segment", offset, f"{struct['size']}L"))
        elif is_array:
            fields += [
                *javadoc(field["doc"]),
                f"public final {scalar.java}[] {java} = new {scalar.java}[{type_['length']}];",
            ]
            fields += [f"{{ Arrays.fill({java}, {zero}); }}"] if zero else []
            each, place = (
                f"for (int i = 0; i < {java}.length; i++)",
                f"{offset} + i * {scalar.layout}.byteSize()",
            )
            writes += block(each, [scalar.write("segment", place, f"{java}[i]")])
            reads += block(each, [f"{java}[i] = {scalar.read('segment', place)};"])
        else:
            inputs.add(field)
            writes.append(f"segment.set({scalar.layout}, {offset}, {inputs.natives[field['name']]});")
            if declared := inputs.declared.get(field["name"]):
                fields += [*javadoc(field["doc"]), f"public {declared} {java}{f' = {zero}' if zero else ''};"]
                reads.append(f"{java} = {scalar.read('segment', offset)};")

    allocate = f"MemorySegment segment = call.allocate({struct['size']}, {struct['alignment']});"
    body = [
        *fields,
        *block("MemorySegment write(Call call)", [allocate, *inputs.steps, *writes, "return segment;"]),
    ]
    outputs = [
        p["type"]["pointer"] for f in api.functions for p in f["parameters"] if p["direction"] == "out"
    ]
    if struct["name"] in outputs:
        body += block(f"static {name} read(MemorySegment segment)", [f"return new {name}().fill(segment);"])
        body += block(f"private {name} fill(MemorySegment segment)", [*reads, "return this;"])
    return [*javadoc(struct["doc"]), *block(f"public final class {name}", body)]
