"""The library as a whole: deferred releases, idle memory and diagnostics."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Literal

from . import _host, _waiting, native
from ._handle import Handle
from ._library import invalid, read_text

_FLUSH_ROUNDS = 16


def flush(timeout: float | None = None) -> None:
    """Waits for the releases that went to the background, and drops the Python objects that they kept.

    It does not wait for what an open capture or a live graph holds. `timeout` is in seconds.
    """
    started, dropped = time.monotonic(), None
    # A dropped object can release more. The bound is for when other threads never stop releasing.
    for _ in range(_FLUSH_ROUNDS):
        left = None if timeout is None else max(0.0, started + timeout - time.monotonic())
        _waiting.call(partial(native.cuh_flush, -1 if left is None else math.ceil(left * 1000)))
        if dropped == (dropped := _host.let_go()):
            return


@contextmanager
def deferred_releases() -> Iterator[None]:
    """Makes releases on every thread only queue. Put it around other code's capture if one may race it."""
    native.cuh_defer_begin()
    try:
        yield
    finally:
        native.cuh_defer_end()


def live_count(kind: type[Handle] = Handle) -> int:
    """How many resources of a class, or of all, are not gone yet, deferred releases included."""
    own_host = kind.KIND == native.CUH_KIND_ANY and _host.is_started()
    return native.cuh_live_count(kind.KIND) - own_host


def report(*, graphviz: bool = False) -> str:
    """Describes what is alive and what holds it."""
    layout = native.CUH_REPORT_GRAPHVIZ if graphviz else native.CUH_REPORT_TEXT
    return read_text(partial(native.cuh_report, layout))


def set_log_level(level: Literal["off", "error", "warn", "info", "debug"]) -> None:
    """Sets which messages go to stderr."""
    if (number := getattr(native, f"CUH_LOG_{level.upper()}", None)) is None:
        raise invalid(f"{level!r} is no log level")
    native.cuh_log_set_level(number)


def set_cache_limits(*, stream_bytes: int, device_bytes: int) -> None:
    """Sets the most idle memory that one stream, and that all the streams of one device, may keep."""
    native.cuh_cache_set_limits(stream_bytes, device_bytes)
