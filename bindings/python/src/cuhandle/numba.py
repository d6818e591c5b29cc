"""Numba on this library's allocator, as a memory-manager plugin."""

from __future__ import annotations

import ctypes
import weakref
from typing import Any, NoReturn

from numba import cuda

from ._buffer import Buffer
from ._context import Context, Device
from ._frameworks import open_to_peers
from ._stream import Event, Stream

__all__ = ["MemoryManager", "install"]


class MemoryManager(cuda.HostOnlyCUDAMemoryManager):  # type: ignore[misc]
    """Numba names no stream, so this orders memory on the legacy one, which all of Numba's own follow."""

    interface_version = 1

    def initialize(self) -> None:
        """Numba calls it in each context, before any allocation."""
        self._device = int(self.context.device.id)
        open_to_peers(self._device)

    def memalloc(self, size: int) -> Any:
        """Allocates device memory."""
        stream = Stream.legacy(Context.primary(self._device))
        buffer = Buffer(stream, size)

        def free() -> None:
            # Work on the legacy stream makes all later work on Numba's streams wait for all earlier work.
            with buffer:
                Event(stream.context).record(stream)

        address = ctypes.c_void_p(buffer.address)
        pointer = cuda.MemoryPointer(weakref.proxy(self.context), address, size, finalizer=free)
        pointer._finalizer.atexit = False
        return pointer

    def get_memory_info(self) -> Any:
        """What can still be allocated, and the device's total."""
        device = Device(self._device)
        now = device.memory_statistics()
        return cuda.MemoryInfo(free=now.free + now.idle, total=device.total_memory)

    def get_ipc_handle(self, memory: Any) -> NoReturn:
        """It is refused."""
        raise NotImplementedError("cuhandle's heap has no IPC handles: use a Buffer of a shareable Pool")


# What NUMBA_CUDA_MEMORY_MANAGER=cuhandle.numba looks for.
_numba_memory_manager = MemoryManager


def install() -> None:
    """Makes `MemoryManager` Numba's. It must come before Numba first uses CUDA."""
    cuda.set_memory_manager(MemoryManager)
