"""A kernel's arguments, as a launch and a graph node take them."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any, TypeAlias

from . import native
from ._handle import Handle
from ._library import handle_array, integers, invalid

Shape: TypeAlias = int | Sequence[int]


class Launch:
    """`native` is the config, the parameters, the uses and their count, valid while this lives."""

    def __init__(
        self, arguments: Sequence[Any], grid: Shape, block: Shape, shared_memory: int, uses: Sequence[Handle]
    ) -> None:
        self._uses = list(uses)
        self._values = [self._value_of(argument) for argument in arguments]
        config = native.cuh_launch_config(
            grid=_dimensions("grid", grid),
            block=_dimensions("block", block),
            shared_memory_bytes=shared_memory,
        )
        pointers = (ctypes.c_void_p * len(self._values))(*map(ctypes.addressof, self._values))
        self.native = (config, pointers, *handle_array(self._uses))

    def _value_of(self, argument: Any) -> Any:
        if hasattr(argument, "_for_kernel"):
            value, used = argument._for_kernel()
            self._uses.append(used)
            return ctypes.c_uint64(value)
        try:
            data = memoryview(argument).tobytes()
        except TypeError:
            raise TypeError(f"{argument!r} has no size in C: pass it as, say, ctypes.c_int32") from None
        return ctypes.create_string_buffer(data, len(data))


def _dimensions(name: str, given: Shape) -> tuple[int, ...]:
    lengths = integers(given)
    # The C API would take 0 for 1, and run a kernel that has nothing to work on.
    if not 1 <= len(lengths) <= 3 or min(lengths) < 1:
        raise invalid(f"{name} must be one to three positive numbers, not {given}")
    return lengths
