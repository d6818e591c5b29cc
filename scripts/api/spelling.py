"""Writes the description's types as C."""

from __future__ import annotations

from c_header import Json, Type


def spell(type_: Type, api: Json, declarator: str = "", const: bool = False) -> str:
    """`type_` as in a cast."""
    if isinstance(type_, str):
        is_tag = type_ in api["opaque_structs"]
        return f"{'const ' * const}{'struct ' * is_tag}{type_} {declarator}".strip()
    if "pointer" in type_:
        declarator = f"*{'const ' * const}{declarator}"
        binds_tighter = not isinstance(type_["pointer"], str) and "pointer" not in type_["pointer"]
        return spell(
            type_["pointer"], api, f"({declarator})" if binds_tighter else declarator, type_["const"]
        )
    if "array" in type_:
        return spell(type_["array"], api, f"{declarator}[{type_['length']}]", const)
    parameters = ", ".join(spell(parameter["type"], api) for parameter in type_["parameters"])
    return spell(type_["returns"], api, f"{declarator}({parameters or 'void'})")
