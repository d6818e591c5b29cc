"""The class Raw, which has each function as C declares it."""

from __future__ import annotations

from model import Api, Json, block, camel, is_leaf


def downcall(api: Api, function: Json) -> list[str]:
    name, result = function["name"], api.result(function)
    link = f'Native.link("{name}", {api.descriptor(function)}, {str(is_leaf(function)).lower()})'
    invoke = f"Linked.TARGET.invokeExact({', '.join(camel(p['name']) for p in function['parameters'])});"
    return block(
        api.native_head(name, function),
        [
            # A class for each, so that it is linked at its first use and is a constant to the JIT.
            *block("final class Linked", [f"static final MethodHandle TARGET = {link};"]),
            *block("try", [f"return ({result.native}) {invoke}" if result else invoke]),
            *block("catch (Throwable thrown)", ["throw Native.unchecked(thrown);"]),
        ],
    )


def raw_class(api: Api) -> list[str]:
    return block("final class Raw", (line for function in api.functions for line in downcall(api, function)))
