"""A memory resource for cuda.core, on this library's allocator."""

from __future__ import annotations

from typing import Any

from cuda import core

from . import native
from ._frameworks import open_to_peers

__all__ = ["MemoryResource"]


class MemoryResource(core.MemoryResource):  # type: ignore[misc]
    """Stream-ordered memory of one device. Use it as it is, or set it as a `Device.memory_resource`."""

    is_device_accessible = True
    is_host_accessible = False
    is_managed = False

    def __init__(self, device: int = 0) -> None:
        self._device = device
        open_to_peers(device)

    @property
    def device_id(self) -> int:
        """The device that the memory is on."""
        return self._device

    def allocate(self, size: int, *, stream: Any) -> Any:
        """A `cuda.core.Buffer`, allocated in the order of `stream`, and by default freed in it."""
        address = native.cuh_address_alloc(self._device, stream.__cuda_stream__()[1], size, 0)
        return core.Buffer.from_handle(address, size, self, stream=stream)

    def deallocate(self, ptr: Any, size: int, *, stream: Any) -> None:
        """Frees in the order of `stream`, which must follow all the memory's uses."""
        native.cuh_address_free(int(ptr), stream.__cuda_stream__()[1])
