"""Devices and contexts."""

from __future__ import annotations

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from functools import partial
from typing import NamedTuple, Self

from . import _host, _waiting, native
from ._handle import Handle
from ._library import read_text


def driver_version() -> int:
    """The CUDA version that the driver supports, as 1000 * major + 10 * minor."""
    return native.cuh_driver_version()


def driver_path() -> str:
    """The file that the driver was loaded from."""
    return read_text(native.cuh_driver_path)


def device_count() -> int:
    """How many devices there are. They are numbered from 0."""
    return native.cuh_device_count()


class MemoryUsage(NamedTuple):
    """The bytes in the buffers that the library owns."""

    live: int
    awaiting_release: int


class CacheStatistics(NamedTuple):
    """How often a device's streams have reused their own memory, and the bytes that are idle now."""

    hits: int
    misses: int
    bytes: int


@dataclass(frozen=True)
class MemoryStatistics:
    """The state of a device's memory, in bytes. Each field is the CUH_STATISTIC_ of its name."""

    free: int
    live: int
    reserved: int
    idle: int
    in_graph_memory: int
    peak_live: int
    peak_reserved: int


@dataclass(frozen=True)
class Device:
    """Questions about a device, which is no resource and so has no handle."""

    number: int = 0

    @property
    def name(self) -> str:
        """The product name."""
        return read_text(partial(native.cuh_device_name, self.number))

    @property
    def uuid(self) -> uuid.UUID:
        """Unlike its number, this is the same in every process."""
        return uuid.UUID(bytes=bytes(native.cuh_device_uuid(self.number)))

    @property
    def total_memory(self) -> int:
        """How many bytes of memory it has."""
        return native.cuh_device_total_memory(self.number)

    def attribute(self, attribute: int) -> int:
        """One of the driver's CU_DEVICE_ATTRIBUTE_ values."""
        return native.cuh_device_get_attribute(self.number, attribute)

    def memory_usage(self) -> MemoryUsage:
        """The bytes in the library's buffers. It is cheap, and calls no driver."""
        return MemoryUsage(*native.cuh_device_memory_usage(self.number))

    def memory_statistics(self) -> MemoryStatistics:
        """Where its memory is."""
        codes = (getattr(native, f"CUH_STATISTIC_{field.name.upper()}") for field in fields(MemoryStatistics))
        return MemoryStatistics(*(native.cuh_memory_statistic(self.number, code) for code in codes))

    def reset_memory_peaks(self) -> None:
        """Lowers the peaks to the present figures."""
        native.cuh_memory_reset_peaks(self.number)

    def set_memory_limit(self, size: int | None) -> None:
        """Sets the most that the library may reserve on it, or with None removes the limit."""
        native.cuh_memory_set_limit(self.number, 2**64 - 1 if size is None else size)

    def cache_statistics(self) -> CacheStatistics:
        """How well its streams reuse their own memory."""
        return CacheStatistics(*native.cuh_cache_statistics(self.number))


class Context(Handle):
    """A context. Calls on it, and on what was made in it, work whichever context is current."""

    __slots__ = ()
    KIND = native.CUH_KIND_CONTEXT

    @classmethod
    def primary(cls, device: int = 0) -> Self:
        """The context that the CUDA runtime, PyTorch and CuPy use too."""
        return cls._take(native.cuh_context_primary(device))

    @classmethod
    def green(cls, device: int, min_sm_count: int, partition: int = 0) -> Self:
        """A context whose kernels run on one of the device's equal partitions of at least `min_sm_count`."""
        return cls._take(native.cuh_context_create_green(device, min_sm_count, partition))

    @classmethod
    def current(cls) -> Self | None:
        """This thread's context, if it has one."""
        return cls._take_optional(native.cuh_context_current())

    @classmethod
    def borrow(cls, raw: int, *, keep_alive: object = None) -> Self:
        """A handle that never destroys the CUcontext `raw`, and holds `keep_alive`."""
        return cls._take(native.cuh_context_borrow(raw, _host.owner_of(keep_alive)))

    @property
    def raw(self) -> int:
        """The driver's CUcontext, valid while this handle is open."""
        return native.cuh_context_raw(self)

    @property
    def device(self) -> int:
        """The number of its device."""
        return native.cuh_context_device(self)

    @property
    def sm_count(self) -> int:
        """How many multiprocessors its kernels run on."""
        return native.cuh_context_sm_count(self)

    @property
    def stream_priority_range(self) -> tuple[int, int]:
        """The least and the greatest priority. The greatest is the lower number."""
        return native.cuh_context_stream_priority_range(self)

    def synchronize(self) -> None:
        """Waits for all its work. It is refused during a capture."""
        if native.cuh_context_raw_green(self):
            # It may be current on this thread, and then must not be on another.
            native.cuh_context_synchronize(self)
        else:
            _waiting.call(partial(native.cuh_context_synchronize, self))

    def _facts(self) -> str:
        return f"on device {self.device}"

    @contextmanager
    def made_current(self) -> Iterator[Self]:
        """Makes it this thread's context for a `with` block, for code that needs one."""
        previous = Context._take_optional(native.cuh_context_set_current(self))
        try:
            yield self
        finally:
            Context._take_optional(native.cuh_context_set_current(previous))
