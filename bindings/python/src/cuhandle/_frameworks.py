"""Streams that PyTorch and CuPy name by their raw value alone.

Without a keep-alive, a stream has no cache, and a release that follows its work waits for its whole context.
Both frameworks name their current stream, so its object can be found, and kept.
"""

from __future__ import annotations

import sys
from typing import Any

from ._context import Context
from ._stream import Stream

LEGACY, PER_THREAD = 1, 2
_MOST_REMEMBERED = 128

# Each borrow adds a keep-alive to the stream's handle, so a stream in steady use is borrowed only once.
_remembered: dict[tuple[int, int], Stream] = {}


def stream_for(raw: int, device: int) -> Stream:
    """A handle for a stream as the CUDA runtime names it. It may be shared, so it must not be closed."""
    if raw <= PER_THREAD:
        return (Stream.per_thread if raw == PER_THREAD else Stream.legacy)(Context.primary(device))
    if (known := _remembered.get((device, raw))) is not None:
        return known
    if (owner := _torch_owner(raw, device) or _cupy_owner(raw)) is None:
        return Stream.borrow(raw)
    stream = _remembered[device, raw] = Stream.borrow(raw, keep_alive=owner)
    for oldest in list(_remembered)[:-_MOST_REMEMBERED]:
        _remembered.pop(oldest, None)
    return stream


def _torch_owner(raw: int, device: int) -> Any:
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return None
    stream = torch.cuda.current_stream(device)
    # PyTorch never destroys its own streams. One that it has only wrapped has its address for an id.
    return stream if stream.cuda_stream == raw and stream.stream_id != raw else None


def _cupy_owner(raw: int) -> Any:
    if (cupy := sys.modules.get("cupy")) is None:
        return None
    stream = cupy.cuda.get_current_stream()
    # One that CuPy has only wrapped may be closed by its real owner, or be ours, which would make a cycle.
    is_own = isinstance(stream, cupy.cuda.Stream) and getattr(stream, "_foreign_stream_ref", None) is None
    return stream if is_own and stream.ptr == raw else None
