"""PyTorch on this library's allocator."""

from __future__ import annotations

import copy
import functools
from typing import Any

import torch

from ._frameworks import stream_for
from ._library import NAME, address_of
from ._stream import Stream

__all__ = ["allocator", "current_stream", "install", "mem_pool"]


@functools.cache
def allocator() -> Any:
    """A `torch.cuda.memory.CUDAPluggableAllocator`, which honours `Tensor.record_stream`."""
    plugged = torch.cuda.memory.CUDAPluggableAllocator(NAME, "cuh_torch_alloc", "cuh_torch_free")
    plugged.allocator().set_record_stream_fn(address_of("cuh_torch_record_stream"))
    return plugged


def install() -> None:
    """Replaces PyTorch's allocator for good. It must come before PyTorch first uses CUDA.

    PyTorch then has no memory statistics, and does not check for running out of memory.
    """
    torch.cuda.memory.change_current_allocator(allocator())


def mem_pool() -> Any:
    """A `torch.cuda.MemPool` for `torch.cuda.use_mem_pool`: PyTorch's own allocator, on our memory."""
    return torch.cuda.MemPool(allocator().allocator())


def current_stream() -> Stream:
    """PyTorch's current stream."""
    stream = torch.cuda.current_stream()
    return copy.copy(stream_for(stream.cuda_stream, stream.device_index))
