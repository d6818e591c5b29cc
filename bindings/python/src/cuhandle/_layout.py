"""Element types, and how elements lie in a buffer."""

from __future__ import annotations

import functools
import math
import re
from dataclasses import dataclass
from typing import NamedTuple, Self

from . import native
from ._library import invalid

# DLPack's codes, with the name and the array-interface letter of each.
_KINDS = {
    0: ("int", "i"),
    1: ("uint", "u"),
    2: ("float", "f"),
    4: ("bfloat", ""),
    5: ("complex", "c"),
    6: ("bool", "b"),
}


class DType(NamedTuple):
    """An element type, as DLPack describes it."""

    code: int
    bits: int
    lanes: int = 1

    @classmethod
    def of(cls, dtype: object) -> DType:
        """Takes a DType, a name such as "float32", or a dtype of NumPy, CuPy or PyTorch."""
        if isinstance(dtype, DType):
            return dtype
        name = dtype.__name__ if isinstance(dtype, type) else str(dtype).removeprefix("torch.")
        if name not in _BY_NAME:
            raise invalid(f"{dtype!r} is no element type: give one of {', '.join(_BY_NAME)}, or a DType")
        return _BY_NAME[name]

    @classmethod
    def from_typestr(cls, typestr: str) -> DType:
        """Takes a name of the array interface, such as "<f4"."""
        match = re.fullmatch(r"[<|=]([a-z])(\d+)", typestr)
        codes = [code for code, (_, letter) in _KINDS.items() if match and letter == match[1]]
        if not (match and codes):
            raise invalid(f"{typestr!r} is not the typestr of a little-endian number")
        return cls(codes[0], int(match[2]) * 8)

    @property
    def typestr(self) -> str | None:
        """Its name in the array interface, if it has one."""
        if self not in _BY_NAME.values() or not (letter := _KINDS[self.code][1]):
            return None
        return f"{'|' if self.bits == 8 else '<'}{letter}{self.bits // 8}"

    def __str__(self) -> str:
        return next((name for name, known in _BY_NAME.items() if known == self), repr(self))


_WIDTHS = {0: (8, 16, 32, 64), 1: (8, 16, 32, 64), 2: (16, 32, 64), 4: (16,), 5: (64, 128)}
_BY_NAME = {f"{_KINDS[code][0]}{n}": DType(code, n) for code, widths in _WIDTHS.items() for n in widths}
_BY_NAME["bool"] = DType(6, 8)


def row_major(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(max(n, 1) for n in shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(frozen=True)
class Layout:
    """The C API's cuh_tensor_layout. Strides count elements."""

    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0
    read_only: bool = False
    padded: bool = False

    def __post_init__(self) -> None:
        if len(self.shape) > native.CUH_TENSOR_MAX_DIMENSIONS or min(self.shape, default=0) < 0:
            raise invalid(f"{self.shape} is no shape")
        if len(self.strides) != len(self.shape):
            raise invalid(f"strides {self.strides} do not fit shape {self.shape}")
        if min(self.dtype.bits, self.dtype.lanes) <= 0:
            raise invalid(f"{self.dtype} is no element type")

    @property
    def element_bits(self) -> int:
        return (max(self.dtype.bits, 8) if self.padded else self.dtype.bits) * self.dtype.lanes

    def span(self) -> range:
        """The bytes of the buffer from the lowest element to the end of the highest."""
        if 0 in self.shape:
            return range(self.offset, self.offset)
        reaches = [(n - 1) * step * self.element_bits for n, step in zip(self.shape, self.strides)]
        start, end = sum(r for r in reaches if r < 0), sum(r for r in reaches if r > 0) + self.element_bits
        return range(self.offset + start // 8, self.offset + (end + 7) // 8)

    @functools.cached_property
    def as_native(self) -> bytes:
        flags = self.read_only * native.CUH_TENSOR_READ_ONLY | self.padded * native.CUH_TENSOR_PADDED
        layout = native.cuh_tensor_layout(
            *self.dtype,
            flags=flags | native.CUH_TENSOR_STRIDED,
            byte_offset=self.offset,
            dimensions=len(self.shape),
            shape=self.shape,
            strides=self.strides,
        )
        return bytes(layout)

    @classmethod
    def from_native(cls, layout: native.cuh_tensor_layout) -> Self:
        return cls(
            DType(layout.type_code, layout.type_bits, layout.type_lanes),
            tuple(layout.shape[: layout.dimensions]),
            tuple(layout.strides[: layout.dimensions]),
            layout.byte_offset,
            bool(layout.flags & native.CUH_TENSOR_READ_ONLY),
            bool(layout.flags & native.CUH_TENSOR_PADDED),
        )


@functools.lru_cache(maxsize=256)
def bytes_layout(size: int) -> Layout:
    return Layout(DType.of("uint8"), (size,), (1,))
