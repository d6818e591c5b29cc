"""Streams and events."""

from __future__ import annotations

import enum
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any, Protocol, Self

from . import _compiled, _host, _waiting, native
from ._context import Context
from ._errors import Error
from ._graph import Capture, Graph, GraphMemory
from ._handle import Handle
from ._library import error_for, invalid, status_name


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
        """The driver's CUstream, valid while this handle is open."""
        return _compiled.raw_stream(self)

    @property
    def context(self) -> Context:
        """Its context. For an unbound default stream that is the current one."""
        return Context._take(native.cuh_stream_context(self))

    @property
    def device(self) -> int:
        """The number of its device."""
        return native.cuh_stream_device(self)

    @property
    def priority(self) -> int:
        """A lower one runs sooner."""
        return native.cuh_stream_priority(self)

    @property
    def is_capturing(self) -> bool:
        """Whether it is in a capture, whoever began that."""
        return _compiled.is_capturing(self)

    def query(self) -> bool:
        """Whether all the work queued so far is done."""
        return _compiled.query_stream(self)

    def synchronize(self) -> None:
        """Waits for the work queued so far. It is refused during a capture."""
        self._catch_up()
        native.cuh_stream_synchronize(self)

    def _catch_up(self) -> None:
        """Comes before a call that waits for the stream, and does that waiting where Ctrl-C can end it."""
        if _waiting.handles_signals() and not self.query():
            # Other threads may never let the stream be idle.
            reached = Event(self.context)
            reached.record(self)
            reached.synchronize()

    def _facts(self) -> str:
        return {1: "legacy", 2: "per-thread"}.get(self.raw) or f"on device {self.device}"

    def wait(self, other: Stream | Event) -> None:
        """Makes later work wait for an event, or for what another stream has queued so far."""
        wait = _compiled.wait_event if isinstance(other, Event) else _compiled.wait_stream
        wait(self, other)

    def hold(self, value: object) -> None:
        """Keeps any object alive until the work queued so far is done; in a capture, as long as the graph."""
        if (owner := _host.owner_of(value)) is not None:
            native.cuh_stream_hold(self, owner)

    def launch_host_function(self, function: Callable[[], object]) -> None:
        """Queues `function` for a thread of the driver's. It must not call CUDA, but may drop handles."""
        native.cuh_stream_launch_host_function(self, *_host.callback(function))

    def begin_capture(self, mode: CaptureMode = CaptureMode.GLOBAL) -> None:
        """Begins to record its work into a graph. `capture` also ends that after an exception."""
        native.cuh_stream_begin_capture(self, mode)

    def end_capture(self) -> Graph:
        """Ends the capture, and returns its graph."""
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
        _compiled.create_event(self, context, flags | blocking_sync * native.CUH_EVENT_BLOCKING_SYNC)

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
        """The driver's CUevent, valid while this handle is open."""
        return native.cuh_event_raw(self)

    @property
    def context(self) -> Context:
        """The context that it belongs to."""
        return Context._take(native.cuh_event_context(self))

    def record(self, stream: Stream) -> None:
        """Marks the work that `stream` has queued so far."""
        _compiled.record(self, stream)

    def query(self) -> bool:
        """Whether the marked work is done."""
        return _compiled.query_event(self)

    def synchronize(self) -> None:
        """Waits for the marked work. In a coroutine, await the event instead."""
        if _waiting.handles_signals() and not _waiting.ends_soon(self.query):
            _waiting.call(partial(native.cuh_event_synchronize, self))
        else:
            native.cuh_event_synchronize(self)

    def __await__(self) -> Generator[Any, None, None]:
        """Lets asyncio's loop go on until the marked work is done. It raises if a fault has ended that."""
        import asyncio

        if self.query():
            return
        ended: Future[int] = Future()
        ended.set_running_or_notify_cancel()
        with Stream(self.context) as behind:
            behind.wait(self)
            _host.notify(behind, ended.set_result)
        if status := (yield from asyncio.wrap_future(ended).__await__()):
            raise error_for(status, f"the event's work has failed [{status_name(status)} ({status})]")

    def _facts(self) -> str:
        return f"on device {self.context.device}"

    def __reduce__(self) -> tuple[Any, ...]:
        if not native.cuh_event_flags(self) & native.CUH_EVENT_INTERPROCESS:
            return super().__reduce__()
        return _import_event, (self.export(),)

    def milliseconds_since(self, start: Event) -> float:
        """Both must have been made with `timing`, and be done."""
        return native.cuh_event_elapsed_time(start, self)


def _import_event(descriptor: bytes) -> Event:
    _, device = native.cuh_ipc_descriptor_info(descriptor, len(descriptor))
    return Event.from_export(Context.primary(device), descriptor)
