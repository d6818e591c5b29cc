"""Pools for stream-ordered allocation."""

from __future__ import annotations

import enum
import os
from typing import Any, Self

from . import _host, native
from ._errors import Error
from ._handle import Handle


class PoolAttribute(enum.IntEnum):
    """The driver's CU_MEMPOOL_ATTR_ values."""

    REUSE_FOLLOW_EVENT_DEPENDENCIES = native.CUH_POOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES
    REUSE_ALLOW_OPPORTUNISTIC = native.CUH_POOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC
    REUSE_ALLOW_INTERNAL_DEPENDENCIES = native.CUH_POOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES
    RELEASE_THRESHOLD = native.CUH_POOL_ATTR_RELEASE_THRESHOLD
    RESERVED_MEM_CURRENT = native.CUH_POOL_ATTR_RESERVED_MEM_CURRENT
    RESERVED_MEM_HIGH = native.CUH_POOL_ATTR_RESERVED_MEM_HIGH
    USED_MEM_CURRENT = native.CUH_POOL_ATTR_USED_MEM_CURRENT
    USED_MEM_HIGH = native.CUH_POOL_ATTR_USED_MEM_HIGH


class Access(enum.IntEnum):
    """What a device may do with some memory."""

    NONE = native.CUH_ACCESS_NONE
    READ = native.CUH_ACCESS_READ
    READ_WRITE = native.CUH_ACCESS_READ_WRITE


class Pool(Handle):
    """A pool. It belongs to a device, not to a context, and all its calls are safe during a capture."""

    __slots__ = ()
    KIND = native.CUH_KIND_POOL

    def __init__(
        self,
        device: int = 0,
        *,
        pinned_host: bool = False,
        shareable: bool = False,
        cached: bool = False,
        max_size: int = 0,
    ) -> None:
        """It keeps its memory until it is trimmed or released. A `max_size` of 0 is the driver's limit."""
        flags = pinned_host * native.CUH_POOL_PINNED_HOST | shareable * native.CUH_POOL_SHAREABLE
        options = native.cuh_pool_options(flags=flags | cached * native.CUH_POOL_CACHED, max_size=max_size)
        self._own(native.cuh_pool_create(device, options))

    @classmethod
    def library(cls, device: int = 0) -> Self:
        """The library's own pool, which `Buffer` and the allocators for PyTorch and CuPy use."""
        return cls._take(native.cuh_pool_library(device))

    @classmethod
    def default(cls, device: int = 0) -> Self:
        """The driver's default pool."""
        return cls._take(native.cuh_pool_default(device))

    @classmethod
    def current(cls, device: int = 0) -> Self:
        """The pool that cuMemAllocAsync now uses."""
        return cls._take(native.cuh_pool_current(device))

    @classmethod
    def borrow(cls, device: int, raw: int, *, pinned_host: bool = False, keep_alive: object = None) -> Self:
        """A handle that never destroys the CUmemoryPool `raw`, and holds `keep_alive`."""
        flags = pinned_host * native.CUH_POOL_PINNED_HOST
        return cls._take(native.cuh_pool_borrow(device, raw, flags, _host.owner_of(keep_alive)))

    @classmethod
    def from_export(cls, descriptor: bytes, fd: int) -> Self:
        """Another process's pool, for `Buffer.from_export`. `fd` stays the caller's."""
        return cls._take(native.cuh_pool_import(bytes(descriptor), len(descriptor), fd))

    def export(self) -> tuple[bytes, int]:
        """Describes a shareable pool to other processes, with a file descriptor to close later."""
        descriptor, fd = native.cuh_pool_export(self)
        return bytes(descriptor), fd

    @classmethod
    def _known(cls, value: int) -> Self | None:
        """A new reference, if the C handle `value` still has one."""
        return None if native._cuh_retain(value) else cls._take(value)

    def __reduce__(self) -> tuple[Any, ...]:
        from multiprocessing.resource_sharer import DupFd

        try:
            descriptor, fd = self.export()
        except Error as error:
            raise TypeError(f"only a shareable Pool of this process can be pickled: {error}") from None
        try:
            return _import_pool, (descriptor, DupFd(fd))
        finally:
            os.close(fd)

    @property
    def raw(self) -> int:
        """The driver's CUmemoryPool, valid while this handle is open."""
        return native.cuh_pool_raw(self)

    def attribute(self, attribute: PoolAttribute) -> int:
        """Reads an attribute."""
        return native.cuh_pool_get_attribute(self, attribute)

    def set_attribute(self, attribute: PoolAttribute, value: int) -> None:
        """Sets a writable attribute."""
        native.cuh_pool_set_attribute(self, attribute, value)

    def access(self, device: int) -> Access:
        """What `device` may do with the pool's memory."""
        return Access(native.cuh_pool_get_access(self, device))

    def set_access(self, device: int, access: Access) -> None:
        """Says what `device` may do with the pool's memory."""
        native.cuh_pool_set_access(self, device, access)

    def trim(self, bytes_to_keep: int = 0) -> None:
        """Takes its blocks out of the caches, and gives unused memory back to the system."""
        native.cuh_pool_trim(self, bytes_to_keep)


def _import_pool(descriptor: bytes, sent: Any) -> Pool:
    fd = sent.detach()
    try:
        return Pool.from_export(descriptor, fd)
    finally:
        os.close(fd)
