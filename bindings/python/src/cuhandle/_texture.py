"""Arrays, and the textures and surfaces through which kernels use them."""

from __future__ import annotations

import enum
from typing import Any

from . import native
from ._context import Context
from ._handle import Handle
from ._library import Shape, integers, invalid, readable_bytes, writable_bytes
from ._stream import Stream


class Format(enum.IntEnum):
    """The type of each channel of an array's elements."""

    U8 = native.CUH_FORMAT_U8
    U16 = native.CUH_FORMAT_U16
    U32 = native.CUH_FORMAT_U32
    I8 = native.CUH_FORMAT_I8
    I16 = native.CUH_FORMAT_I16
    I32 = native.CUH_FORMAT_I32
    F16 = native.CUH_FORMAT_F16
    F32 = native.CUH_FORMAT_F32


def _shape(element: Format, extent: Shape, channels: int, surface: bool) -> native.cuh_array_shape:
    if len(lengths := integers(extent)) > 3:
        raise invalid(f"an array has a width, a height and a depth at most, not {extent}")
    flags = surface * native.CUH_ARRAY_SURFACE
    return native.cuh_array_shape(format=element, channels=channels, flags=flags, extent=lengths)


class Array(Handle):
    """An array. Its free stalls its context, as that of synchronous memory does."""

    __slots__ = ()
    KIND = native.CUH_KIND_ARRAY

    def __init__(
        self, context: Context, element: Format, extent: Shape, *, channels: int = 1, surface: bool = False
    ) -> None:
        """`extent` is the width, and any height and depth. A Surface needs `surface`."""
        self._own(native.cuh_array_create(context, _shape(element, extent, channels, surface)))

    @property
    def raw(self) -> int:
        """The driver's CUarray, valid while this handle is open."""
        return native.cuh_array_raw(self)

    @property
    def extent(self) -> tuple[int, int, int]:
        """The width, height and depth, with 0 for an axis that it lacks."""
        return native.cuh_array_extent(self)

    def write(self, data: Any, stream: Stream) -> None:
        """Fills the array from a bytes-like object, and waits for the stream."""
        source = readable_bytes(data)
        stream._catch_up()
        native.cuh_array_write(self, None, source, len(source), stream)

    def read_into(self, target: Any, stream: Stream) -> None:
        """Waits for the stream, and copies the array to a writable bytes-like object."""
        array = writable_bytes(target)
        stream._catch_up()
        native.cuh_array_read(self, None, array, len(array), stream)


class MipmappedArray(Handle):
    """Arrays of which each is half as large as the one before, along each axis."""

    __slots__ = ()
    KIND = native.CUH_KIND_MIPMAPPED_ARRAY

    def __init__(
        self,
        context: Context,
        element: Format,
        extent: Shape,
        levels: int,
        *,
        channels: int = 1,
        surface: bool = False,
    ) -> None:
        self._own(
            native.cuh_mipmapped_array_create(context, _shape(element, extent, channels, surface), levels)
        )

    @property
    def raw(self) -> int:
        """The driver's CUmipmappedArray, valid while this handle is open."""
        return native.cuh_mipmapped_array_raw(self)

    def level(self, level: int) -> Array:
        """One level, counted from 0. It holds the whole."""
        return Array._take(native.cuh_mipmapped_array_level(self, level))


class Texture(Handle):
    """A texture object for the kernels of one context. It holds its array."""

    __slots__ = ()
    KIND = native.CUH_KIND_TEXTURE

    def __init__(
        self,
        context: Context,
        array: Array | MipmappedArray,
        options: native.cuh_texture_options | None = None,
    ) -> None:
        if isinstance(array, MipmappedArray):
            self._own(native.cuh_texture_create_from_mipmapped_array(context, array, options))
        else:
            self._own(native.cuh_texture_create_from_array(context, array, options))

    @property
    def raw(self) -> int:
        """The driver's CUtexObject, valid while this handle is open."""
        return native.cuh_texture_raw(self)

    def _for_kernel(self) -> tuple[int, Handle]:
        return self.raw, self


class Surface(Handle):
    """A surface object for the kernels of one context. It holds its array."""

    __slots__ = ()
    KIND = native.CUH_KIND_SURFACE

    def __init__(self, context: Context, array: Array) -> None:
        self._own(native.cuh_surface_create(context, array))

    @property
    def raw(self) -> int:
        """The driver's CUsurfObject, valid while this handle is open."""
        return native.cuh_surface_raw(self)

    def _for_kernel(self) -> tuple[int, Handle]:
        return self.raw, self
