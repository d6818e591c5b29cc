"""Buffers, and memory resources."""

from __future__ import annotations

import enum
from typing import Any, Self

from . import _host, native
from ._context import Context
from ._export import Contents, Exporter
from ._handle import Handle
from ._layout import DType, Layout
from ._library import invalid, readable_bytes, writable_bytes
from ._pool import Pool
from ._stream import Stream


class Buffer(Handle, Exporter):
    """Device, pinned or managed memory. Other libraries see it as an array of bytes.

    After its last release, the memory is reused only after the work that its deallocation stream has queued
    by then, and after every use on other streams. That stream is the default wherever one is optional.
    """

    __slots__ = ("_interface_loan",)
    KIND = native.CUH_KIND_DEVICE_PTR

    def __init__(self, stream: Stream, size: int, *, pool: Pool | None = None) -> None:
        """Allocates in the order of `stream`: another stream must wait for that one before using it."""
        if pool is None:
            self._own(native.cuh_device_ptr_alloc(stream, size))
        else:
            self._own(native.cuh_device_ptr_alloc_from_pool(pool, stream, size))

    @classmethod
    def synchronous(cls, context: Context, size: int, *, stream: Stream | None = None) -> Self:
        """Device memory that any stream can use at once."""
        return cls._take(native.cuh_device_ptr_alloc_sync(context, stream, size))

    @classmethod
    def pinned(cls, context: Context, size: int, *, stream: Stream | None = None) -> Self:
        return cls._take(native.cuh_device_ptr_alloc_pinned(context, stream, size))

    @classmethod
    def managed(cls, context: Context, size: int, *, stream: Stream | None = None) -> Self:
        return cls._take(native.cuh_device_ptr_alloc_managed(context, stream, size))

    @classmethod
    def register(cls, context: Context, memory: Any, *, stream: Stream | None = None) -> Self:
        """Pins a writable bytes-like object, and holds it until the buffer is gone."""
        array = writable_bytes(memory)
        owner = _host.owner_of(array)
        return cls._take(native.cuh_device_ptr_register_host(context, stream, array, len(array), 0, owner))

    @classmethod
    def borrow(cls, address: int, size: int, *, keep_alive: object = None) -> Self:
        """A buffer over others' memory. It holds `keep_alive` until its uses are done."""
        return cls._take(native.cuh_device_ptr_borrow(address, size, _host.owner_of(keep_alive)))

    @classmethod
    def growable(cls, stream: Stream, size: int, *, capacity: int = 0) -> Self:
        """Virtual memory that can `grow`, in place up to `capacity` bytes. Any stream may use it at once."""
        return cls._take(native.cuh_device_ptr_alloc_virtual(stream, size, capacity, 0))

    @classmethod
    def from_export(cls, pool: Pool, stream: Stream, descriptor: bytes) -> Self:
        """Another process's buffer, from its imported pool."""
        return cls._take(native.cuh_device_ptr_import(pool, stream, bytes(descriptor), len(descriptor)))

    def export(self) -> bytes:
        """Describes a buffer of a shareable pool to other processes, which must let go of it first."""
        return bytes(native.cuh_device_ptr_export(self))

    def grow(self, size: int) -> Buffer:
        """A larger buffer that begins with the memory of this growable one. Nothing is copied."""
        return Buffer._take(native.cuh_device_ptr_grow(self, size))

    @property
    def address(self) -> int:
        return native.cuh_device_ptr_address(self)

    @property
    def size(self) -> int:
        return native.cuh_device_ptr_size(self)

    @property
    def device(self) -> int | None:
        """The device that the memory is on, or None for the host."""
        device, _ = native.cuh_device_ptr_location(self)
        return device if device >= 0 else None

    @property
    def is_host_accessible(self) -> bool:
        return bool(native.cuh_device_ptr_location(self)[1] & native.CUH_HOST_ACCESSIBLE)

    @property
    def deallocation_stream(self) -> Stream | None:
        """A borrowed buffer has none until one is set. After a change, the free follows the old one too."""
        return Stream._take_optional(native.cuh_device_ptr_deallocation_stream(self))

    @deallocation_stream.setter
    def deallocation_stream(self, stream: Stream) -> None:
        native.cuh_device_ptr_set_deallocation_stream(self, stream, 0)

    def view(self, offset: int, size: int | None = None) -> Buffer:
        """A part of the buffer, which holds the whole."""
        return Buffer._take(native.cuh_device_ptr_view(self, offset, self._rest(offset, size)))

    def record_use(self, stream: Stream) -> None:
        """Call after queuing work with the raw address: the free waits for what `stream` has queued."""
        native.cuh_device_ptr_record_use(self, stream)

    def fill(
        self, byte: int, stream: Stream | None = None, *, offset: int = 0, size: int | None = None
    ) -> None:
        native.cuh_device_ptr_fill(self, offset, self._rest(offset, size), byte, self._on(stream))

    def copy_from(self, source: Buffer, stream: Stream | None = None, *, offset: int = 0) -> None:
        """Queues a copy of all of `source`."""
        native.cuh_device_ptr_copy(self, offset, source, 0, source.size, self._on(stream))

    def write(self, data: Any, stream: Stream | None = None, *, offset: int = 0) -> None:
        """Copies a bytes-like object in, and waits for the stream."""
        source = readable_bytes(data)
        native.cuh_device_ptr_write(self, offset, source, len(source), self._on(stream))

    def read(self, stream: Stream | None = None, *, offset: int = 0, size: int | None = None) -> bytearray:
        """Waits for the stream, and copies the bytes out."""
        data = bytearray(self.view(offset, size).size)
        self.read_into(data, stream, offset=offset)
        return data

    def read_into(self, target: Any, stream: Stream | None = None, *, offset: int = 0) -> None:
        """Waits for the stream, and fills a writable bytes-like object."""
        array = writable_bytes(target)
        native.cuh_device_ptr_read(self, offset, array, len(array), self._on(stream))

    def _for_kernel(self) -> tuple[int, Handle]:
        return self.address, self

    def _rest(self, offset: int, size: int | None) -> int:
        return max(self.size - offset, 0) if size is None else size

    def _on(self, stream: Stream | None) -> Stream:
        if stream is None and (stream := self.deallocation_stream) is None:
            raise invalid("the buffer has no deallocation stream, so a stream must be given")
        return stream

    def _contents(self) -> Contents:
        return Contents(self, Layout(DType.of("uint8"), (self.size,), (1,)), self.deallocation_stream)


class MemoryKind(enum.IntEnum):
    """The kinds of memory that the driver allocates synchronously."""

    DEVICE = native.CUH_MEMORY_DEVICE
    PINNED = native.CUH_MEMORY_PINNED
    MANAGED = native.CUH_MEMORY_MANAGED


class MemoryResource(Handle):
    """A source of buffers, for code that should not care which."""

    __slots__ = ()
    KIND = native.CUH_KIND_MEMORY_RESOURCE

    @classmethod
    def for_device(cls, device: int = 0, kind: MemoryKind = MemoryKind.DEVICE) -> Self:
        return cls._take(native.cuh_memory_resource_for_device(device, kind))

    @classmethod
    def for_context(cls, context: Context, kind: MemoryKind = MemoryKind.DEVICE) -> Self:
        return cls._take(native.cuh_memory_resource_for_context(context, kind))

    @classmethod
    def for_pool(cls, pool: Pool) -> Self:
        return cls._take(native.cuh_memory_resource_for_pool(pool))

    def allocate(self, size: int, stream: Stream | None = None) -> Buffer:
        """`stream` becomes the deallocation stream, by default the legacy one of its context."""
        return Buffer._take(native.cuh_memory_resource_alloc(self, stream, size))
