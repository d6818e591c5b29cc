"""CuPy on this library's allocator."""

from __future__ import annotations

import copy
import ctypes
import functools
import gc
from typing import Any

import cupy

from ._context import Device
from ._frameworks import LEGACY, stream_for
from ._library import address_of
from ._stream import Stream

__all__ = ["current_stream", "install", "malloc"]

_ALLOC, _FREE = address_of("cuh_cupy_alloc"), address_of("cuh_cupy_free")


def install() -> None:
    """Makes `malloc` CuPy's allocator. Arrays that exist already stay valid."""
    cupy.cuda.set_allocator(malloc)


def malloc(size: int) -> Any:
    """A `cupy.cuda.MemoryPointer`, allocated and freed in the order of CuPy's current stream."""
    device, raw = cupy.cuda.runtime.getDevice(), cupy.cuda.get_current_stream().ptr
    for is_last_try in (False, True):
        stream = _legacy_stream(device) if raw <= LEGACY else stream_for(raw, device)
        # CuPy takes `param` as a signed number, and a handle has its top bit set.
        param = ctypes.c_ssize_t(stream._as_parameter_).value
        memory = cupy.cuda.memory.CFunctionAllocator(param, _ALLOC, _FREE, stream).malloc(size)
        if memory.ptr or not size:
            return memory
        if not is_last_try:
            # Arrays may be waiting in cycles, or a reset may have ended the stream that we kept.
            gc.collect()
            _legacy_stream.cache_clear()
    raise cupy.cuda.memory.OutOfMemoryError(size, Device(device).memory_usage().live)


def current_stream() -> Stream:
    """CuPy's current stream."""
    return copy.copy(stream_for(cupy.cuda.get_current_stream().ptr, cupy.cuda.runtime.getDevice()))


@functools.cache
def _legacy_stream(device: int) -> Stream:
    """Kept, so that its cache lasts through moments when nothing is allocated."""
    return stream_for(LEGACY, device)
