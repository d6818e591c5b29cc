"""CuPy on this library's allocator."""

from __future__ import annotations

import copy

import cupy

from ._compiled import CupyAllocator
from ._frameworks import open_to_peers, share_cupy_stream, stream_for
from ._stream import Stream

__all__ = ["current_stream", "install", "malloc"]

malloc = CupyAllocator(cupy, open_to_peers, share_cupy_stream).malloc


def install() -> None:
    """Makes `malloc` CuPy's allocator, within its default pool's limit. Existing arrays stay valid."""
    cupy.cuda.set_allocator(malloc)


def current_stream() -> Stream:
    """CuPy's current stream."""
    return copy.copy(stream_for(cupy.cuda.get_current_stream().ptr, cupy.cuda.runtime.getDevice()))
