"""PyTorch on this library's allocator."""

from __future__ import annotations

import copy
import ctypes
import functools
import warnings
from pathlib import Path
from typing import Any

import torch

from . import _compiled, _torch_allocator
from ._context import device_count
from ._frameworks import open_to_peers, stream_for
from ._library import NAME, address_of
from ._stream import Stream

__all__ = ["allocator", "current_stream", "install", "mem_pool"]

# c10::detail::torchCheckFail(const char *, const char *, unsigned, const char *), which throws.
_CHECK_FAIL = "_ZN3c106detail14torchCheckFailEPKcS2_jS2_"


@functools.cache
def allocator() -> Any:
    """A `torch.cuda.memory.CUDAPluggableAllocator`, which honours `Tensor.record_stream`."""
    return _pluggable(NAME, "cuh_torch")


def install() -> None:
    """Replaces PyTorch's allocator for good. It must come before PyTorch first uses CUDA.

    The first call on a machine compiles a small class against your PyTorch. If that fails, it warns, and
    installs an allocator that has no statistics, snapshots, memory fraction or graph pools.
    """
    if torch.cuda.is_initialized():
        raise RuntimeError("PyTorch has used CUDA already, so its allocator cannot be replaced")
    try:
        _torch_allocator.load(torch).cuhandle_install(NAME.encode())
    except _torch_allocator.BuildError as error:
        warnings.warn(
            "cuhandle's allocator has no memory statistics, snapshots, empty_cache, memory fraction, "
            f"cudnn.benchmark or graph pools, and runs out of memory with a RuntimeError, because {error}",
            RuntimeWarning,
            stacklevel=2,
        )
        _install_plain()


def mem_pool() -> Any:
    """A `torch.cuda.MemPool` for `torch.cuda.use_mem_pool`: PyTorch's own allocator, on our memory."""
    pool = torch.cuda.MemPool(allocator().allocator())
    open_to_peers(torch.cuda.current_device())
    return pool


def current_stream() -> Stream:
    """PyTorch's current stream."""
    stream = torch.cuda.current_stream()
    return copy.copy(stream_for(stream.cuda_stream, stream.device_index))


def _install_plain() -> None:
    c10 = ctypes.CDLL(str(Path(torch.__file__).with_name("lib") / "libc10.so"))
    _compiled.set_torch_thrower(ctypes.cast(c10[_CHECK_FAIL], ctypes.c_void_p).value or 0)
    torch.cuda.memory.change_current_allocator(_pluggable(_compiled.__file__, "cuhandle_torch"))
    # Not now, since a child that is forked after the driver is loaded cannot use it.
    torch.cuda._lazy_call(_open_all_to_peers)


def _open_all_to_peers() -> None:
    for device in range(device_count()):
        open_to_peers(device)


def _pluggable(library: str, prefix: str) -> Any:
    plugged = torch.cuda.memory.CUDAPluggableAllocator(library, f"{prefix}_alloc", f"{prefix}_free")
    plugged.allocator().set_record_stream_fn(address_of("cuh_torch_record_stream"))
    return plugged
