"""Device code."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any, Self

from . import _host, native
from ._handle import Handle
from ._launch import Launch, Shape
from ._stream import Stream


class Kernel(Handle):
    """A kernel, which runs in the context of whichever stream it is launched on. It holds its library."""

    __slots__ = ()
    KIND = native.CUH_KIND_KERNEL

    @classmethod
    def borrow(cls, raw: int, *, keep_alive: object = None) -> Self:
        """A handle for the CUkernel `raw`, which holds `keep_alive`."""
        return cls._take(native.cuh_kernel_borrow(raw, _host.owner_of(keep_alive)))

    @property
    def raw(self) -> int:
        return native.cuh_kernel_raw(self)

    def attribute(self, device: int, attribute: int) -> int:
        """One of the driver's CU_FUNC_ATTRIBUTE_ values."""
        return native.cuh_kernel_get_attribute(self, device, attribute)

    def set_attribute(self, device: int, attribute: int, value: int) -> None:
        native.cuh_kernel_set_attribute(self, device, attribute, value)

    def launch(
        self,
        stream: Stream,
        *arguments: Any,
        grid: Shape = 1,
        block: Shape = 1,
        shared_memory: int = 0,
        uses: Sequence[Handle] = (),
    ) -> None:
        """Queues the kernel. `arguments` must match its parameters in number and size, which nothing checks.

        A Buffer or a Tensor is passed as its address, and a Texture or a Surface as its object. These outlive
        the launch, as each of `uses` does. A ctypes value, a NumPy scalar or the like is passed as its bytes.
        """
        launch = Launch(arguments, grid, block, shared_memory, uses)
        native.cuh_kernel_launch(self, stream, *launch.native)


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
        return cls._take(native.cuh_library_load_file(os.fspath(path), None, 0))

    @classmethod
    def borrow(cls, raw: int, *, keep_alive: object = None) -> Self:
        """A handle that never unloads the CUlibrary `raw`, and holds `keep_alive`."""
        return cls._take(native.cuh_library_borrow(raw, _host.owner_of(keep_alive)))

    @property
    def raw(self) -> int:
        return native.cuh_library_raw(self)

    def kernel(self, name: str) -> Kernel:
        """The kernel of this name, as the compiler mangled it."""
        return Kernel._take(native.cuh_library_kernel(self, name))
