"""Device code."""

from __future__ import annotations

import ctypes
import os
import struct
from typing import Self

from . import _host, native
from ._buffer import Buffer
from ._compiled import Launcher
from ._context import Context
from ._errors import UnsupportedError
from ._handle import Handle
from ._stream import Stream
from ._tensor import as_argument


class Kernel(Launcher, Handle):
    """A kernel, which runs in the context of whichever stream it is launched on. It holds its library."""

    __slots__ = ()
    KIND = native.CUH_KIND_KERNEL
    _borrow = staticmethod(as_argument)

    @classmethod
    def borrow(cls, raw: int, *, keep_alive: object = None) -> Self:
        """A handle for the CUkernel `raw`, which holds `keep_alive`."""
        return cls._take(native.cuh_kernel_borrow(raw, _host.owner_of(keep_alive)))

    @property
    def raw(self) -> int:
        """The driver's CUkernel, valid while this handle is open."""
        return native.cuh_kernel_raw(self)

    def attribute(self, device: int, attribute: int) -> int:
        """One of the driver's CU_FUNC_ATTRIBUTE_ values."""
        return native.cuh_kernel_get_attribute(self, device, attribute)

    def set_attribute(self, device: int, attribute: int, value: int) -> None:
        """Sets a writable attribute, such as the limit of dynamic shared memory."""
        native.cuh_kernel_set_attribute(self, device, attribute, value)

    def parameter_sizes(self, context: Context) -> tuple[int, ...]:
        """The size of each parameter. It loads the kernel into `context`, and needs CUDA 12.4."""
        sizes = (ctypes.c_size_t * native.cuh_kernel_parameters(self, context, None, 0))()
        native.cuh_kernel_parameters(self, context, sizes, len(sizes))
        return tuple(sizes)

    def _packed_sizes(self, stream: Stream | None, context: Context | None) -> bytes | None:
        try:
            sizes = self.parameter_sizes(context or Context._take(native.cuh_stream_context(stream or 0)))
        except UnsupportedError:
            return None
        return struct.pack(f"{len(sizes)}N", *sizes)


class Library(Handle):
    """Device code, usable in every context."""

    __slots__ = ()
    KIND = native.CUH_KIND_LIBRARY

    def __init__(self, code: str | bytes) -> None:
        """Loads PTX, a cubin or a fatbin. If it does not compile, the exception has the compiler's log."""
        data = code.encode() if isinstance(code, str) else bytes(memoryview(code))
        self._own(native.cuh_library_load(data, len(data), None, 0))

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Self:
        """Loads PTX, a cubin or a fatbin from a file."""
        return cls._take(native.cuh_library_load_file(os.fspath(path), None, 0))

    @classmethod
    def borrow(cls, raw: int, *, keep_alive: object = None) -> Self:
        """A handle that never unloads the CUlibrary `raw`, and holds `keep_alive`."""
        return cls._take(native.cuh_library_borrow(raw, _host.owner_of(keep_alive)))

    @property
    def raw(self) -> int:
        """The driver's CUlibrary, valid while this handle is open."""
        return native.cuh_library_raw(self)

    def kernel(self, name: str) -> Kernel:
        """The kernel of this name, as the compiler mangled it."""
        return Kernel._take(native.cuh_library_kernel(self, name))

    def variable(self, context: Context, name: str) -> Buffer:
        """A buffer over the global variable of this name, of which each context has its own."""
        return Buffer._take(native.cuh_library_global(self, context, name))
