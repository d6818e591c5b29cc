"""Turns Java values into the inputs of a function, or into the fields of a struct."""

from __future__ import annotations

from model import Api, Json, camel, pascal
from upcalls import callbacks_among, stub_class

KEEPERS = {"call": "during", "until_called": "untilCalled", "until_replaced": "untilReplaced"}


class Inputs:
    """`declared` is what the caller gives, `steps` prepare it, and `natives` has each item's C value."""

    def __init__(self, api: Api, owner: Json, items: list[Json]) -> None:
        self.api, self.owner = api, owner
        self.by_name = {item["name"]: item for item in items}
        self.declared: dict[str, str] = {}
        self.steps: list[str] = []
        self.natives: dict[str, str] = {}
        if callbacks := callbacks_among(items):
            self.keep(callbacks)

    def local(self, name: str, type_: str, value: str) -> str:
        self.natives[name] = variable = f"{camel(name)}Native"
        self.steps.append(f"{type_} {variable} = {value};")
        return variable

    def keep(self, callbacks: list[Json]) -> None:
        """Supplies the user pointer, the keep-alive and the host that go with callbacks."""
        facts, functions = callbacks[0]["callback"], [camel(item["name"]) for item in callbacks]
        if facts["lifetime"] == "keep_alive":
            user = self.local(facts["user"], "long", f"Callbacks.add({', '.join(functions)})")
            self.local(facts["keep_alive"], "long", f"call.owner(() -> Callbacks.remove({user}))")
        else:
            site = [f'"{self.owner["name"]}"'] if facts["lifetime"] == "until_replaced" else []
            self.local(
                facts["user"], "long", f"call.{KEEPERS[facts['lifetime']]}({', '.join(site + functions)})"
            )
        if "host" in facts and self.by_name[facts["host"]]["nullable"]:
            self.natives[facts["host"]] = "Jvm.host()"
        elif facts["lifetime"] != "call":
            self.steps.append("Jvm.expectCallbacksWithoutHost();")

    def add(self, item: Json) -> None:
        name, type_, content = item["name"], item["type"], item.get("content")
        java = "this" if name == self.owner.get("receiver") else camel(name)
        if "callback" in item:
            self.declared[name] = self.api.callback_type(self.owner, item)[0]
            stub = f"Upcalls.{stub_class(self.owner, item)}.STUB"
            self.natives[name] = f"{java} == null ? MemorySegment.NULL : {stub}"
        elif content == "bytes":
            self.add_bytes(item)
        elif content == "array":
            if type_["pointer"] not in self.api.handles:
                raise ValueError(f"{self.owner['name']}: only arrays of handles can go in")
            self.declared[name] = f"List<? extends {pascal(type_['pointer'])}>"
            array = self.local(name, "MemorySegment", f"call.handles({java})")
            self.natives[item["length"]] = f"{array}.byteSize() / Long.BYTES"
        elif content == "arguments":
            self.declared[name] = "List<MemorySegment>"
            self.natives[name] = f"call.arguments({java})"
        elif content == "value":
            self.declared[name] = pascal(type_["pointer"])
            self.natives[name] = f"{java} == null ? MemorySegment.NULL : {java}.write(call)"
        elif self.is_supplied(item):
            return
        else:
            scalar = self.api.argument(item) if "direction" in item else self.api.scalar(item, type_)
            self.declared[name] = scalar.java
            if item.get("ownership") == "consumed":
                self.natives[name] = f"call.consume({java})"
            elif item.get("ownership") == "retained":
                self.local(name, scalar.native, scalar.to_native.format(java))
            else:
                self.natives.setdefault(name, scalar.to_native.format(java))

    def is_supplied(self, item: Json) -> bool:
        """A keep-alive of memory is the exception: the caller may give one too."""
        keeps_memory = any(other.get("keep_alive") == item["name"] for other in self.by_name.values())
        return item["name"] in self.natives and not keeps_memory

    def add_bytes(self, item: Json) -> None:
        name, java = item["name"], camel(item["name"])
        self.declared[name] = "MemorySegment"
        if item["lifetime"] == "keep_alive":
            # The call refuses memory on the Java heap, which moves.
            segment = self.local(name, "MemorySegment", f"Native.pointer({java})")
            self.local(item["keep_alive"], "long", f"call.keep({java}, {camel(item['keep_alive'])})")
        else:
            way = "output" if item["direction"] == "out" else "input"
            segment = self.local(name, "MemorySegment", f"call.{way}({java})")
        self.natives[item["length"]] = f"{segment}.byteSize()"
