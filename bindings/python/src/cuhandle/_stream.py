"""Streams and events."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Protocol, Self

from . import _host, native
from ._context import Context
from ._errors import Error
from ._graph import Capture, Graph, GraphMemory
from ._handle import Handle
from ._library import invalid


class SupportsCudaStream(Protocol):
    """A stream of another library."""

    def __cuda_stream__(self) -> tuple[int, int]: ...


class CaptureMode(enum.IntEnum):
    """Which threads' unsafe driver calls void a capture. This library's calls are safe in every mode."""

    GLOBAL = native.CUH_CAPTURE_GLOBAL
    THREAD_LOCAL = native.CUH_CAPTURE_THREAD_LOCAL
    RELAXED = native.CUH_CAPTURE_RELAXED


class Stream(Handle):
    """A stream. It holds its context."""

    __slots__ = ()
    KIND = native.CUH_KIND_STREAM

    def __init__(self, context: Context, *, non_blocking: bool = True, priority: int = 0) -> None:
        """A lower `priority` runs sooner."""
        self._own(native.cuh_stream_create(context, non_blocking * native.CUH_STREAM_NON_BLOCKING, priority))

    @classmethod
    def legacy(cls, context: Context | None = None) -> Self:
        """The legacy default stream of `context`, or of whichever is current at each use."""
        return cls._take(native.cuh_stream_legacy(context))

    @classmethod
    def per_thread(cls, context: Context | None = None) -> Self:
        """The per-thread default stream of `context`, or of whichever is current at each use."""
        return cls._take(native.cuh_stream_per_thread(context))

    @classmethod
    def borrow(cls, stream: SupportsCudaStream | int, *, keep_alive: object = None) -> Self:
        """A handle that never destroys another library's stream, or a raw CUstream.

        It holds `keep_alive`, which by default is the other library's object. The stream must last as long.
        """
        if isinstance(stream, Stream):
            return cls._take(stream._retained())
        if isinstance(stream, int):
            raw = stream
        elif not callable(getattr(stream, "__cuda_stream__", None)):
            raise TypeError(f"a {type(stream).__name__} has no method __cuda_stream__")
        else:
            version, raw = stream.__cuda_stream__()
            if version != 0:
                raise invalid(f"__cuda_stream__ gave version {version}, and only 0 is known")
            keep_alive = stream if keep_alive is None else (stream, keep_alive)
        return cls._take(native.cuh_stream_borrow(raw, _host.owner_of(keep_alive)))

    @classmethod
    def adopt(cls, raw: int) -> Self:
        """A handle that destroys the CUstream `raw` at its last release."""
        return cls._take(native.cuh_stream_adopt(raw))

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.raw

    @property
    def raw(self) -> int:
        return native.cuh_stream_raw(self)

    @property
    def context(self) -> Context:
        return Context._take(native.cuh_stream_context(self))

    @property
    def device(self) -> int:
        return native.cuh_stream_device(self)

    @property
    def priority(self) -> int:
        return native.cuh_stream_priority(self)

    @property
    def is_capturing(self) -> bool:
        return bool(native.cuh_stream_is_capturing(self))

    def query(self) -> bool:
        """Whether all the work queued so far is done."""
        return bool(native.cuh_stream_query(self))

    def synchronize(self) -> None:
        native.cuh_stream_synchronize(self)

    def wait(self, other: Stream | Event) -> None:
        """Makes later work wait for an event, or for what another stream has queued so far."""
        wait = native.cuh_stream_wait_event if isinstance(other, Event) else native.cuh_stream_wait_stream
        wait(self, other)

    def hold(self, value: object) -> None:
        """Keeps any object alive until the work queued so far is done; in a capture, as long as the graph."""
        if (owner := _host.owner_of(value)) is not None:
            native.cuh_stream_hold(self, owner)

    def launch_host_function(self, function: Callable[[], object]) -> None:
        """Queues `function` for a thread of the driver's. It must not call CUDA, but may drop handles."""
        native.cuh_stream_launch_host_function(self, *_host.callback(function))

    def begin_capture(self, mode: CaptureMode = CaptureMode.GLOBAL) -> None:
        native.cuh_stream_begin_capture(self, mode)

    def end_capture(self) -> Graph:
        return Graph._take(native.cuh_stream_end_capture(self))

    def cancel_capture(self) -> None:
        """Ends the capture, if there is one, and lets go of what it has recorded."""
        native.cuh_stream_cancel_capture(self)

    @property
    def graph_memory(self) -> GraphMemory | None:
        """What this stream's captures allocate from, whoever begins them."""
        return GraphMemory._take_optional(native.cuh_stream_graph_memory(self))

    @graph_memory.setter
    def graph_memory(self, memory: GraphMemory | None) -> None:
        native.cuh_stream_set_graph_memory(self, memory)

    @contextmanager
    def capture(
        self, mode: CaptureMode = CaptureMode.GLOBAL, *, memory: GraphMemory | None = None
    ) -> Iterator[Capture]:
        """Records the work of a `with` block into a graph. An exception cancels the capture.

        `memory` is the stream's `graph_memory` meanwhile.
        """
        capture = Capture()
        with ExitStack() as afterwards:
            if memory is not None:
                afterwards.callback(native.cuh_stream_set_graph_memory, self, self.graph_memory)
                self.graph_memory = memory
            self.begin_capture(mode)
            try:
                yield capture
            except BaseException:
                with suppress(Error):
                    self.cancel_capture()
                raise
            capture._graph = self.end_capture()


class Event(Handle):
    """An event. It holds its context."""

    __slots__ = ()
    KIND = native.CUH_KIND_EVENT

    def __init__(
        self, context: Context, *, timing: bool = False, blocking_sync: bool = False, shareable: bool = False
    ) -> None:
        flags = (not timing) * native.CUH_EVENT_DISABLE_TIMING | shareable * native.CUH_EVENT_INTERPROCESS
        self._own(native.cuh_event_create(context, flags | blocking_sync * native.CUH_EVENT_BLOCKING_SYNC))

    @classmethod
    def borrow(cls, context: Context, raw: int, *, keep_alive: object = None) -> Self:
        """A handle that never destroys the CUevent `raw`, and holds `keep_alive`."""
        return cls._take(native.cuh_event_borrow(context, raw, _host.owner_of(keep_alive)))

    @classmethod
    def adopt(cls, context: Context, raw: int) -> Self:
        """A handle that destroys the CUevent `raw` at its last release."""
        return cls._take(native.cuh_event_adopt(context, raw))

    @classmethod
    def from_export(cls, context: Context, descriptor: bytes) -> Self:
        """Another process's event."""
        return cls._take(native.cuh_event_import(context, bytes(descriptor), len(descriptor)))

    def export(self) -> bytes:
        """Describes a shareable event to other processes. Keep it for as long as they use it."""
        return bytes(native.cuh_event_export(self))

    @property
    def raw(self) -> int:
        return native.cuh_event_raw(self)

    @property
    def context(self) -> Context:
        return Context._take(native.cuh_event_context(self))

    def record(self, stream: Stream) -> None:
        native.cuh_event_record(self, stream)

    def query(self) -> bool:
        """Whether the marked work is done."""
        return bool(native.cuh_event_query(self))

    def synchronize(self) -> None:
        native.cuh_event_synchronize(self)

    def milliseconds_since(self, start: Event) -> float:
        """Both must have been made with `timing`, and be done."""
        return native.cuh_event_elapsed_time(start, self)
