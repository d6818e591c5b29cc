"""An interface for each type of callback, and the class Upcalls, with a C function for each use of one."""

from __future__ import annotations

from collections.abc import Iterator

from model import Api, Json, Scalar, block, camel, javadoc, pascal


def callbacks_among(items: list[Json]) -> list[Json]:
    """They share a user pointer, and so an entry of Callbacks, in which they are in this order."""
    return [item for item in items if "callback" in item]


def uses(api: Api) -> Iterator[tuple[Json, int, Json]]:
    for owner in [*api.functions, *api.structs.values()]:
        for slot, item in enumerate(callbacks_among(owner.get("parameters") or owner.get("fields", []))):
            yield owner, slot, item


def stub_class(owner: Json, item: Json) -> str:
    return pascal(f"{owner['name']}.{item['name']}_stub")


def inputs(signature: Json) -> list[Json]:
    return [p for p in signature["parameters"] if p["direction"] == "in" and p.get("content") != "user"]


def output(api: Api, signature: Json) -> tuple[str, Scalar] | None:
    """A callback's one output is what its Java method returns."""
    outputs = [p for p in signature["parameters"] if p["direction"] == "out"]
    if not outputs:
        return None
    (only,) = outputs
    return camel(only["name"]), api.scalar(only, only["type"]["pointer"])


def interfaces(api: Api) -> Iterator[tuple[str, list[str]]]:
    for name, signature in dict(api.callback_type(owner, item) for owner, _, item in uses(api)).items():
        parameters = ", ".join(f"{api.argument(p).java} {camel(p['name'])}" for p in inputs(signature))
        out = output(api, signature)
        failing = "In Java it returns no status, and throws to fail." if api.result(signature) else ""
        body = block(f"public interface {name}", [f"{out[1].java if out else 'void'} call({parameters});"])
        yield name, [*javadoc(signature["doc"], failing), "@FunctionalInterface", *body]


def stub(api: Api, owner: Json, slot: int, item: Json) -> list[str]:
    interface, signature = api.callback_type(owner, item)
    user = next(camel(p["name"]) for p in signature["parameters"] if p.get("content") == "user")
    arguments = ", ".join(api.argument(p).from_native.format(camel(p["name"])) for p in inputs(signature))
    step = f"(({interface}) functions[{slot}]).call({arguments})"
    if out := output(api, signature):
        name, scalar = out
        step = scalar.write(f"Native.sized({name}, {scalar.layout}.byteSize())", 0, step).removesuffix(";")
    run = "runLast" if item["callback"]["lifetime"] == "until_called" else "run"
    body = f"{'return ' if api.result(signature) else ''}Callbacks.{run}({user}, functions -> {step});"
    address = f"Native.upcall(MethodHandles.lookup(), {api.descriptor(signature)})"
    return block(
        f"static final class {stub_class(owner, item)}",
        [
            f"static final MemorySegment STUB = {address};",
            *block(api.native_head("enter", signature), [body]),
        ],
    )


def upcalls_class(api: Api) -> list[str]:
    return block("final class Upcalls", (line for use in uses(api) for line in stub(api, *use)))
