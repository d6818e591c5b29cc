"""What the frameworks leave unsaid: how long their streams last, and which devices reach their memory.

A release that follows the work of a stream that we cannot keep alive waits for its whole context. Both
PyTorch and CuPy name their current stream, so its object can be found.
"""

from __future__ import annotations

import contextlib
import sys
import threading
from typing import Any

from . import _compiled
from ._context import Context, device_count
from ._errors import DriverError, InvalidArgumentError
from ._pool import Access, Pool
from ._stream import Stream

LEGACY, PER_THREAD = 1, 2
# CuPy leaves a stream alone if this attribute has an owner for it.
_CUPY_OWNER = "_foreign_stream_ref"

# PyTorch has a few dozen for each device, and never destroys them.
_of_torch: dict[int, Stream] = {}
_adopting = threading.RLock()


def stream_for(raw: int, device: int) -> Stream:
    """A handle for a stream as the CUDA runtime names it. It may be shared, so it must not be closed."""
    if raw <= PER_THREAD:
        return _compiled.default_stream(Stream.__new__(Stream), raw == PER_THREAD, device)
    return _of_torch.get(raw) or _from_torch(raw, device) or _from_cupy(raw) or Stream.borrow(raw)


def current_device(*, otherwise: int) -> int:
    """Whose default stream a framework means, for memory that every device can use."""
    context = Context.current()
    return context.device if context else otherwise


def _from_torch(raw: int, device: int) -> Stream | None:
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return None
    stream = torch.cuda.current_stream(device)
    # One that it has only wrapped has its address for an id.
    if stream.cuda_stream != raw or stream.stream_id == raw:
        return None
    return _of_torch.setdefault(raw, Stream.borrow(raw, keep_alive=stream))


def _from_cupy(raw: int) -> Stream | None:
    if (cupy := sys.modules.get("cupy")) is None or (stream := cupy.cuda.get_current_stream()).ptr != raw:
        return None
    share_cupy_stream(stream)
    is_its_own = isinstance(stream, cupy.cuda.Stream) and not hasattr(stream, _CUPY_OWNER)
    return Stream.borrow(raw, keep_alive=stream if is_its_own else None)


def share_cupy_stream(stream: Any) -> None:
    """Makes a stream that CuPy has created last as long as its object or our buffers, and no longer."""
    if getattr(stream, _CUPY_OWNER, stream) is None:
        with _adopting:
            if getattr(stream, _CUPY_OWNER) is None:
                setattr(stream, _CUPY_OWNER, Stream.adopt(stream.ptr))


def open_to_peers(device: int) -> None:
    """For a framework whose cudaDeviceEnablePeerAccess, which does not cover our memory, we cannot see."""
    pool = Pool.library(device)
    for peer in set(range(device_count())) - {device}:
        # Some pairs of devices cannot reach each other, and the framework then does not try.
        with contextlib.suppress(DriverError, InvalidArgumentError):
            pool.set_access(peer, Access.READ_WRITE)
