"""The Java method for a function: it returns the outputs, and throws for a status."""

from __future__ import annotations

from dataclasses import dataclass

from inputs import Inputs
from model import Api, Json, block, camel, is_leaf, javadoc, method_name, pascal

FIRST_CAPACITY = 64


@dataclass
class Output:
    name: str
    java: str
    value: str


class Method:
    def __init__(self, api: Api, function: Json) -> None:
        self.api, self.function = api, function
        self.inputs = Inputs(api, function, function["parameters"])
        self.allocations: list[str] = []
        self.outputs: list[Output] = []
        # The output whose size only the call can tell.
        self.growing: Json | None = None
        for parameter in function["parameters"]:
            if parameter["direction"] == "out" and parameter["content"] != "bytes":
                self.add_output(parameter)
            else:
                self.inputs.add(parameter)
            if parameter.get("ownership") == "retained":
                name = camel(parameter["name"])
                self.inputs.declared[parameter["name"]] = "T"
                self.outputs.append(Output(name, "T", f"Resource.another({name}, {name}Native)"))
        self.result = api.result(function)
        self.fails = function.get("result", {}).get("enum") == "status"
        if self.result and not self.fails and "length_of" not in function.get("result", {}):
            self.outputs.append(
                Output("result", self.result.java, self.result.from_native.format("returned"))
            )

    @staticmethod
    def measure(name: str) -> str:
        return "returned" if name == "return" else f"{camel(name)}Native.get(JAVA_LONG, 0)"

    def add_output(self, parameter: Json) -> None:
        name, pointee, content = parameter["name"], parameter["type"]["pointer"], parameter["content"]
        natives, segment = self.inputs.natives, f"{camel(name)}Native"
        if content == "log":
            # The exception's message has it.
            natives |= {name: "MemorySegment.NULL", parameter["length"]: "0"}
            return
        if "total" in parameter:
            self.growing = parameter
            natives[parameter["length"]] = "room"

        if content == "text":
            size, java, value = "room", "String", f"{segment}.getString(0)"
        elif content == "array":
            scalar = self.api.scalar(parameter, pointee)
            capacity = "room" if "total" in parameter else camel(parameter["length"])
            count = f"Math.min({self.measure(parameter.get('total') or parameter['written'])}, {capacity})"
            size, java = f"{scalar.layout}, {capacity}", f"List<{scalar.boxed}>"
            value = f"Call.list({count}, i -> {scalar.read(segment, f'i * {scalar.layout}.byteSize()')})"
        elif "result_length" in parameter:
            size, java = "ADDRESS", "MemorySegment"
            value = f"Native.copy({segment}.get(ADDRESS, 0), {self.measure(parameter['result_length'])})"
        elif isinstance(pointee, str) and (struct := self.api.structs.get(pointee)):
            size, java = f"{struct['size']}, {struct['alignment']}", pascal(pointee)
            value = f"{java}.read({segment})"
        else:
            scalar = self.api.scalar(parameter, pointee)
            size, java, value = scalar.layout, scalar.java, scalar.read(segment)
        natives[name] = segment
        self.allocations.append(f"MemorySegment {segment} = call.allocate({size});")
        if "length_of" not in parameter:
            self.outputs.append(
                Output("value" if name == "out" else camel(name.removeprefix("out_")), java, value)
            )

    @property
    def returns(self) -> str:
        if len(self.outputs) > 1:
            return pascal(self.function["method"]) + "Result"
        return self.outputs[0].java if self.outputs else "void"

    def attempt(self) -> list[str]:
        function = self.function
        arguments = ", ".join(self.inputs.natives[parameter["name"]] for parameter in function["parameters"])
        invoke = f"Raw.{function['name']}({arguments})"
        if self.fails:
            invoke = f"call.check({invoke})"
        elif self.result:
            invoke = f"{self.result.native} returned = {invoke}"
        return [*self.allocations, f"{invoke};"]

    def body(self) -> list[str]:
        values = ", ".join(output.value for output in self.outputs)
        if self.growing:
            (only,) = self.outputs
            total = self.measure(self.growing["total"])
            again = [
                f"{only.java} found = {only.value};",
                *block(f"if ({total} < room)", ["return found;"]),
                *(["found.forEach(Resource::close);"] if "ownership" in self.growing else []),
                f"room = {total} + 1;",
            ]
            steps = block(f"for (long room = {FIRST_CAPACITY};;)", self.attempt() + again)
        elif len(self.outputs) > 1:
            steps = [*self.attempt(), f"return new {self.returns}({values});"]
        else:
            steps = self.attempt() + ([f"return {values};"] if values else [])
        steps = self.inputs.steps + steps
        if not any("call." in step for step in steps):
            return steps
        return block(f"try (Call call = Call.{'leaf' if is_leaf(self.function) else 'ordinary'}())", steps)

    def documentation(self) -> list[str]:
        function = self.function
        major, minor = divmod(function["cuda_version"] // 10, 100)
        statuses = ", ".join(name.removeprefix("CUH_") for name in function.get("statuses", []))
        return javadoc(
            function["doc"],
            f"It is {function['name']}, and needs CUDA {major}.{minor}. Waits: {function['notes']['waits']}",
            f"@throws CudaException with {statuses}, or a common status" if statuses else "",
            f"@since {function['since']}",
        )

    def lines(self) -> list[str]:
        function, declared = self.function, self.inputs.declared
        shown = [
            p["name"] for p in function["parameters"] if p["name"] in declared.keys() - {function["receiver"]}
        ]
        callbacks = [p["callback"] for p in function["parameters"] if "callback" in p]
        head = [
            "public",
            "" if function["receiver"] else "static",
            # Java and the library must agree about which callback came last.
            "synchronized" if any(facts["lifetime"] == "until_replaced" for facts in callbacks) else "",
            "<T extends Resource>" if "T" in declared.values() else "",
            self.returns,
            f"{method_name(function)}({', '.join(f'{declared[name]} {camel(name)}' for name in shown)})",
        ]
        lines = [*self.documentation(), *block(" ".join(filter(None, head)), self.body())]
        if len(self.outputs) > 1:
            components = ", ".join(f"{output.java} {output.name}" for output in self.outputs)
            lines.append(f"public record {self.returns}({components}) {{ }}")
        return [*lines, ""]
