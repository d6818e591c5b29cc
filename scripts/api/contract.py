"""Turns the lines that end an export's doc comment into facts about the call and its parameters."""

from __future__ import annotations

import re

from c_header import ApiError, Json, Type

LABELS = ("Optional", "Owns", "Waits", "Calls back", "Fails")
NAMES = r"((?:`\w+`(?:,? and |, )?)+)"


def split_doc(doc: str) -> tuple[str, dict[str, str]]:
    """The prose, and the text after each label."""
    prose, *rest = re.split(rf"^({'|'.join(LABELS)}): ", doc, flags=re.MULTILINE)
    lines = {label: " ".join(text.split()) for label, text in zip(rest[::2], rest[1::2], strict=True)}
    if missing := [f"`{label}:`" for label in ("Owns", "Waits", "Fails") if label not in lines]:
        raise ApiError(f"its doc comment needs a line that begins with each of {', '.join(missing)}")
    if not re.match(r"(yes|no)\b", lines["Waits"]):
        raise ApiError("`Waits:` must begin with yes or no")
    return prose.strip(), lines


def names_in(text: str) -> list[str]:
    return re.findall(r"`(\w+)`", text)


def optional_parameters(line: str) -> dict[str, str]:
    """Each optional parameter, with the condition under which it is, if any."""
    optional: dict[str, str] = {}
    for match in re.finditer(rf"{NAMES}(?: if ((?:[^,.]|\.(?! |$))*))?", line):
        *always, last = names_in(match[1])
        together = " and " in match[1]
        optional |= dict.fromkeys(always, (match[2] or "") if together else "") | {last: match[2] or ""}
    return optional


def transfers(owns: str, names: list[str]) -> dict[str, str]:
    """The inputs whose ownership the call changes."""
    phrases = {
        "consumed": rf"takes (?:a|the caller's) reference to {NAMES}",
        "retained": rf"gains a reference to {NAMES}",
        "adopted": rf"takes {NAMES} over",
    }
    found = {
        name: ownership
        for ownership, phrase in phrases.items()
        for match in re.finditer(phrase, owns)
        for name in names_in(match[1])
    }
    if re.search(r"takes the \w+( over|\.)", owns):
        # The thing itself has no name, as memory has none, so it is the parameter that locates it.
        locators = [name for name in names if name in ("address", "pointer")]
        if not locators:
            raise ApiError("`Owns:` must name what the call adopts: takes `name` over")
        found[locators[0]] = "adopted"
    return found


def target(type_: Type) -> Type:
    return type_.get("pointer") if isinstance(type_, dict) else None


def direction(parameter: Json, kind_of_target: str) -> str:
    """For a raw pointer, which unlike `MaybeUninit` does not say."""
    name, type_ = parameter["name"], parameter["type"]
    if target(type_) is None or type_["const"]:
        return "in"
    if name in ("to", "buffer", "out") or name.startswith("out_") or kind_of_target in ("number", "handle"):
        return "out"
    return "inout" if kind_of_target == "struct" else "in"


def length_parameter(parameter: Json, later: list[Json]) -> str | None:
    """The parameter that counts an array's elements. It follows the array, or a run of arrays."""
    if target(parameter["type"]) in ("void", "char", "uint8_t"):
        pattern, candidates = r"(\w+_)?size", later[:1]
    else:
        pattern, candidates = r"(\w+_)?(count|capacity)", [p for p in later if not target(p["type"])][:1]
        if later and target(later[0]["type"]) and target(later[0]["type"]) != target(parameter["type"]):
            return None
    counts = [p["name"] for p in candidates if p["type"] == "size_t" and re.fullmatch(pattern, p["name"])]
    return counts[0] if counts else None


def describe_function(doc: str, signature: Json, outputs: set[str], kinds: dict[str, str]) -> Json:
    """`outputs` are the parameters that Rust declares as such, and `kinds` classifies the named types."""

    def kind(type_: Type) -> str:
        return kinds.get(type_, "number") if isinstance(type_, str) else "pointer"

    prose, lines = split_doc(doc)
    parameters = signature["parameters"]
    names = [parameter["name"] for parameter in parameters]
    optional = optional_parameters(lines.get("Optional", ""))
    owns = lines["Owns"]
    changed = transfers(owns, names)
    if unknown := sorted((optional.keys() | changed.keys()) - set(names)):
        raise ApiError(f"its `Optional:` or `Owns:` line names `{unknown[0]}`, which is not a parameter")

    for index, parameter in enumerate(parameters):
        name, type_ = parameter["name"], parameter["type"]
        pointee = kind(target(type_))
        way = "out" if name in outputs else "in" if name in changed else direction(parameter, pointee)
        parameter["direction"] = way
        if kind(type_) != "number":
            parameter["nullable"] = name in optional
        if optional.get(name):
            parameter["nullable_if"] = optional[name]
        may_be_array = target(type_) and name not in outputs and pointee != "opaque"
        if may_be_array and (length := length_parameter(parameter, parameters[index + 1 :])):
            parameter["length"] = length

        if way != "out":
            if name in changed or kind(type_) != "number":
                parameter["ownership"] = changed.get(name, "borrowed")
            if name in changed and "even if it fails" in owns:
                parameter["even_on_failure"] = True
        elif pointee == "handle":
            if owns.startswith("nothing"):
                raise ApiError(f"`Owns:` must say that `{name}` carries a reference")
            parameter["ownership"] = "new_reference"
            parameter["result_nullable"] = "unless it is NULL" in owns
        elif name in names_in(owns) and not owns.startswith("nothing"):
            parameter["ownership"] = "owned"
        elif pointee == "pointer":
            parameter["ownership"] = "borrowed"

    result = {"returns": signature["returns"]}
    if target(signature["returns"]):
        result["result_ownership"] = "borrowed" if owns.startswith("nothing") else "owned"
    return {
        "doc": prose,
        **result,
        "parameters": parameters,
        "may_wait": lines["Waits"].startswith("yes"),
        "may_call_back": not re.match(r"no\b|never\b", lines.get("Calls back", "the log")),
        "notes": {label.lower().replace(" ", "_"): text for label, text in lines.items()},
    }
