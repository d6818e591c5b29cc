"""Buffers, and memory resources."""

from __future__ import annotations

import copy
import ctypes
import enum
import os
from typing import Any, Self

from . import _compiled, _host, native
from ._context import Context
from ._errors import Error
from ._export import Contents, Exporter
from ._frameworks import LEGACY, stream_for
from ._handle import Handle
from ._layout import bytes_layout
from ._library import invalid, readable_bytes, writable_bytes
from ._pool import Pool
from ._stream import Stream


class Buffer(_compiled.Allocation, Handle, Exporter):
    """Device, pinned or managed memory. Other libraries see it as an array of bytes.

    `Buffer(stream, size, *, pool=None)` allocates in the order of `stream`: another stream must wait for that
    one before using it.

    After its last release, the memory is reused only after the work that its deallocation stream has queued
    by then, and after every use on other streams. That stream is the default wherever one is optional.
    """

    __slots__ = ("_interface_loan", "_pool")
    KIND = native.CUH_KIND_DEVICE_PTR

    def _allocate_from(self, pool: Pool, stream: Stream, size: int) -> None:
        self._own(native.cuh_device_ptr_alloc_from_pool(pool, stream, size))
        self._pool = getattr(pool, "_value", pool)

    @classmethod
    def synchronous(cls, context: Context, size: int, *, stream: Stream | None = None) -> Self:
        """Device memory that any stream can use at once."""
        return cls._take(native.cuh_device_ptr_alloc_sync(context, stream, size))

    @classmethod
    def pinned(cls, context: Context, size: int, *, stream: Stream | None = None) -> Self:
        """Pinned host memory."""
        return cls._take(native.cuh_device_ptr_alloc_pinned(context, stream, size))

    @classmethod
    def staging(cls, stream: Stream, size: int) -> Self:
        """Pinned memory that the host may write at once, through `memory`. Drop it once it is queued."""
        return cls._take(native.cuh_device_ptr_alloc_staging(stream, size))

    @classmethod
    def managed(cls, context: Context, size: int, *, stream: Stream | None = None) -> Self:
        """Memory that moves between the host and the devices as they use it."""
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
        """The address of the first byte."""
        return _compiled.address(self)

    @property
    def size(self) -> int:
        """The size in bytes."""
        return _compiled.size(self)

    @property
    def device(self) -> int | None:
        """The device that the memory is on, or None for the host."""
        device, _ = _compiled.location(self)
        return device if device >= 0 else None

    @property
    def is_host_accessible(self) -> bool:
        """Whether host code can use its addresses."""
        return bool(_compiled.location(self)[1] & native.CUH_HOST_ACCESSIBLE)

    @property
    def memory(self) -> memoryview:
        """The bytes of a buffer that the host can access. It holds the buffer, and waits for no work."""
        if not self.is_host_accessible:
            raise invalid("the host cannot access this buffer: use read or read_async")
        array: Any = (ctypes.c_ubyte * self.size).from_address(self.address)
        array.buffer = copy.copy(self)
        return memoryview(array).cast("B")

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
        """Queues setting the bytes to one value."""
        native.cuh_device_ptr_fill(self, offset, self._rest(offset, size), byte, self._on(stream))

    def copy_from(self, source: Buffer, stream: Stream | None = None, *, offset: int = 0) -> None:
        """Queues a copy of all of `source`."""
        native.cuh_device_ptr_copy(self, offset, source, 0, source.size, self._on(stream))

    def write(self, data: Any, stream: Stream | None = None, *, offset: int = 0) -> None:
        """Copies a bytes-like object in, and waits for the stream."""
        source = readable_bytes(data)
        native.cuh_device_ptr_write(self, offset, source, len(source), self._caught_up(stream))

    def write_async(self, data: Any, stream: Stream | None = None, *, offset: int = 0) -> None:
        """Queues a copy of a bytes-like object, as it is now."""
        source = readable_bytes(data)
        native.cuh_device_ptr_write_async(self, offset, source, len(source), self._on(stream))

    def read_async(self, stream: Stream | None = None, *, offset: int = 0, size: int | None = None) -> Buffer:
        """Queues a copy into a new staging buffer, whose `memory` has it once the stream has got this far."""
        count = self._rest(offset, size)
        return Buffer._take(native.cuh_device_ptr_read_async(self, offset, count, self._on(stream)))

    def read(self, stream: Stream | None = None, *, offset: int = 0, size: int | None = None) -> bytearray:
        """Waits for the stream, and copies the bytes out."""
        data = bytearray(self.view(offset, size).size)
        self.read_into(data, stream, offset=offset)
        return data

    def read_into(self, target: Any, stream: Stream | None = None, *, offset: int = 0) -> None:
        """Waits for the stream, and fills a writable bytes-like object."""
        array = writable_bytes(target)
        native.cuh_device_ptr_read(self, offset, array, len(array), self._caught_up(stream))

    def _rest(self, offset: int, size: int | None) -> int:
        return max(self.size - offset, 0) if size is None else size

    def _on(self, stream: Stream | None) -> Stream:
        if stream is None and (stream := self.deallocation_stream) is None:
            raise invalid("the buffer has no deallocation stream, so a stream must be given")
        return stream

    def _caught_up(self, stream: Stream | None) -> Stream:
        if isinstance(stream := self._on(stream), Stream):
            stream._catch_up()
        return stream

    def _contents(self) -> Contents:
        return self, bytes_layout(self.size), None

    def _facts(self) -> str:
        return f"of {self.size} bytes on {'the host' if self.device is None else f'device {self.device}'}"

    def __reduce__(self) -> tuple[Any, ...]:
        if (pool := Pool._known(getattr(self, "_pool", 0))) is None:
            raise TypeError("a Buffer can be pickled only while the shareable Pool that it is from is open")
        # The other process cannot wait for our stream.
        self._on(None).synchronize()
        try:
            # The driver exports a buffer only after its pool, which is pickled after this returns.
            os.close(pool.export()[1])
            return _import_buffer, (pool, self.export())
        except Error as error:
            raise TypeError(f"only a Buffer of a shareable Pool can be pickled: {error}") from None


def _import_buffer(pool: Pool, descriptor: bytes) -> Buffer:
    _, device = native.cuh_ipc_descriptor_info(descriptor, len(descriptor))
    return Buffer.from_export(pool, stream_for(LEGACY, max(device, 0)), descriptor)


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
        """Memory of the device's primary context."""
        return cls._take(native.cuh_memory_resource_for_device(device, kind))

    @classmethod
    def for_context(cls, context: Context, kind: MemoryKind = MemoryKind.DEVICE) -> Self:
        """Memory of `context`."""
        return cls._take(native.cuh_memory_resource_for_context(context, kind))

    @classmethod
    def for_pool(cls, pool: Pool) -> Self:
        """Memory from `pool`, in stream order."""
        return cls._take(native.cuh_memory_resource_for_pool(pool))

    def allocate(self, size: int, stream: Stream | None = None) -> Buffer:
        """`stream` becomes the deallocation stream, by default the legacy one of its context."""
        return Buffer._take(native.cuh_memory_resource_alloc(self, stream, size))
