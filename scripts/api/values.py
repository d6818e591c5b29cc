"""Says what each integer, pointer and callback means, among parameters, results and fields."""

from __future__ import annotations

import re

from c_header import ApiError, Json, Type
from contract import direction, target
from table import Rules

# The keys with which a pointer names the integer that measures it.
LENGTH_KEYS = {"length": "length", "total": "total", "written": "written", "result_length": "written"}


class Values:
    def __init__(self, api: Json, table: Json) -> None:
        self.handles = {handle["name"] for handle in api["handles"]}
        self.callback_types = {callback["name"] for callback in api["callbacks"]}
        self.opaque = set(api["opaque_structs"])
        grouped = [
            (place, {"meaning": meaning, "enum": name})
            for section, meaning in (("enums", "enum"), ("flags", "flags"))
            for name, group in table[section].items()
            for place in group.get("at", [])
        ]
        plain = [(place, {"meaning": word}) for word, places in table["integers"].items() for place in places]
        self.integers = Rules("[enums], [flags] or [integers]", grouped + plain)
        self.pointers, self.callbacks, self.used_lengths, self.nullable_fields = (
            Rules(f"[{section}]", table[section].items())
            for section in ("pointers", "callbacks", "used_lengths", "nullable_fields")
        )

    def check_all_used(self) -> None:
        for rules in (self.integers, self.pointers, self.callbacks, self.used_lengths, self.nullable_fields):
            rules.check_all_used()

    def is_handle(self, type_: Type) -> bool:
        return isinstance(type_, str) and type_ in self.handles

    def is_callback(self, type_: Type) -> bool:
        if isinstance(type_, str):
            return type_ in self.callback_types
        return isinstance(target(type_), dict) and "returns" in target(type_)

    def describe_signature(self, owner: str, signature: Json) -> None:
        result = {"name": "return", "type": signature["returns"]}
        self.describe(owner, [*signature["parameters"], result])
        if facts := {key: fact for key, fact in result.items() if key not in ("name", "type", "lifetime")}:
            signature["result"] = facts

    def describe_callback_type(self, owner: str, signature: Json) -> None:
        for parameter in signature["parameters"]:
            parameter["direction"] = direction(parameter, "")
        self.describe_signature(owner, signature)

    def describe_struct(self, struct: Json) -> None:
        for field in struct["fields"]:
            place, type_ = f"{struct['name']}.{field['name']}", field["type"]
            if target(type_) or self.is_handle(type_) or self.is_callback(type_):
                field |= {"nullable": self.nullable_fields.require(place), "ownership": "borrowed"}
            if length := self.used_lengths.get(place):
                field |= {"length": length, "length_unit": "elements"}
        self.describe(struct["name"], struct["fields"])

    def describe(self, owner: str, items: list[Json]) -> None:
        by_name = {item["name"]: item for item in items}
        for item in items:
            place = f"{owner}.{item['name']}"
            if self.is_callback(item["type"]):
                item["callback"] = self.callback(place, by_name)
                if target(item["type"]):
                    self.describe_callback_type(place, target(item["type"]))
            elif target(item["type"]):
                item |= self.pointer(place, item)
            for key in ("keep_alive", *LENGTH_KEYS):
                if key in item and item[key] not in by_name:
                    raise ApiError(f"{place}: its {key} is `{item[key]}`, which is not beside it")
            for key, meaning in LENGTH_KEYS.items():
                if key in item and item.get("content") != "address":
                    by_name[item[key]]["meaning"] = meaning
                    by_name[item[key]].setdefault("length_of", []).append(item["name"])
        for item in items:
            type_ = item["type"]
            element = type_ if isinstance(type_, str) else type_.get("pointer") or type_["array"]
            if element == "cuh_status":
                item |= {"meaning": "enum", "enum": "status"}
            elif "meaning" not in item and re.fullmatch(r"u?int\d*(_t)?|size_t", str(element)):
                item |= self.integers.require(f"{owner}.{item['name']}")

    def pointer(self, place: str, item: Json) -> Json:
        pointee, const, is_output = (
            target(item["type"]),
            item["type"]["const"],
            item.get("direction") == "out",
        )
        facts: Json
        if isinstance(pointee, str) and pointee in self.opaque:
            facts = {"content": "opaque"}
        elif pointee == "char" and const:
            facts = {"content": "string"}
        elif "length" in item and pointee == "void" and (const or is_output):
            facts = {"content": "bytes"}
        elif "length" in item and const:
            facts = {"content": "array"}
        elif "length" not in item and (target(pointee) or pointee) not in ("void", "char"):
            facts = {"content": "value"}
        else:
            facts = dict(self.pointers.require(place))
        if facts["content"] not in ("opaque", "user", "address"):
            facts.setdefault("lifetime", "call")
            if "length" in item:
                facts["length_unit"] = "elements" if facts["content"] == "array" else "bytes"
        return facts

    def callback(self, place: str, beside: dict[str, Json]) -> Json:
        facts: Json = self.callbacks.require(place)
        needed = ["user", "keep_alive"] if facts["lifetime"] == "keep_alive" else ["user"]
        if missing := [name for name in needed if name not in beside]:
            raise ApiError(f"{place}: this callback needs a `{missing[0]}` beside it")
        return facts | {name: name for name in (*needed, "host") if name in beside}


def add_values(api: Json, table: Json) -> None:
    values = Values(api, table)
    for callback in api["callbacks"]:
        values.describe_callback_type(callback["name"], callback)
    for struct in api["structs"]:
        values.describe_struct(struct)
    for function in api["functions"]:
        values.describe_signature(function["name"], function)
    values.check_all_used()
