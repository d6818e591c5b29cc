"""Buffers with a shape, and the consumer's side of DLPack and of the CUDA array interface."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

from . import _compiled, _host, native
from ._buffer import Buffer
from ._export import CPU, CUDA, CUDA_MANAGED, Contents, Exporter
from ._frameworks import LEGACY, PER_THREAD, current_device, stream_for
from ._layout import DType, Layout, row_major
from ._library import integers, invalid
from ._stream import Stream

_NEWEST_DLPACK = (1, 1)


class Tensor(Exporter):
    """A buffer with a type and a shape, to exchange with other libraries. It does no arithmetic."""

    __slots__ = ("__weakref__", "_buffer", "_interface_loan", "_layout", "stream")

    stream: Stream | None
    """Whose work makes the contents, and so what a consumer waits for. None is the deallocation stream."""

    def __init__(
        self,
        buffer: Buffer,
        dtype: object,
        shape: int | Sequence[int],
        *,
        strides: Sequence[int] | None = None,
        offset: int = 0,
        read_only: bool = False,
        stream: Stream | None = None,
    ) -> None:
        """It takes its own reference to `buffer`. `strides` count elements, and `offset` bytes."""
        lengths = integers(shape)
        steps = row_major(lengths) if strides is None else integers(strides)
        self._set(copy.copy(buffer), Layout(DType.of(dtype), lengths, steps, offset, read_only), stream)

    def _set(self, buffer: Buffer, layout: Layout, stream: Stream | None = None) -> Self:
        span = layout.span()
        if span.start < 0 or span.stop > buffer.size:
            raise invalid(f"the tensor spans bytes {span.start} to {span.stop} of a buffer of {buffer.size}")
        self._buffer, self._layout, self.stream = buffer, layout, copy.copy(stream)
        return self

    @classmethod
    def empty(cls, stream: Stream, dtype: object, shape: int | Sequence[int]) -> Self:
        """Allocates a row-major tensor in the order of `stream`."""
        layout = Layout(DType.of(dtype), integers(shape), row_major(integers(shape)))
        return cls.__new__(cls)._set(Buffer(stream, layout.span().stop), layout)

    @property
    def buffer(self) -> Buffer:
        """The memory that its elements are in."""
        return self._buffer

    @property
    def dtype(self) -> DType:
        """The type of its elements."""
        return self._layout.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        """Its length along each axis."""
        return self._layout.shape

    @property
    def strides(self) -> tuple[int, ...]:
        """In elements."""
        return self._layout.strides

    @property
    def read_only(self) -> bool:
        """Whether consumers must not write to it."""
        return self._layout.read_only

    @property
    def address(self) -> int:
        """Of the element with all indices 0."""
        return self._buffer.address + self._layout.offset

    def close(self) -> None:
        """Gives up its references. What it has lent stays valid."""
        self._buffer.close()
        self.stream = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return (
            f"<cuhandle.Tensor {self.dtype} {self.shape} in {repr(self._buffer).removeprefix('<cuhandle.')}"
        )

    def _for_kernel(self) -> tuple[int, Buffer]:
        return self.address, self._buffer

    def _contents(self) -> Contents:
        return self._buffer, self._layout, self.stream


def from_dlpack(source: Any, stream: Stream | None = None) -> Tensor:
    """Borrows another library's tensor, or takes a DLPack capsule, with no copy.

    `stream`, by default the legacy stream of the tensor's device, is made to wait for the producer, and
    becomes the deallocation stream. The producer gets its memory back once all the uses are done.
    """
    if not isinstance(stream, Stream | None):
        raise TypeError(f"a {type(stream).__name__} is no cuhandle.Stream: see Stream.borrow")
    capsule = source
    if hasattr(source, "__dlpack__"):
        device_type, device = source.__dlpack_device__()
        raw = None
        if device_type == CUDA_MANAGED:
            device = current_device(otherwise=device)
        if device_type in (CUDA, CUDA_MANAGED):
            stream = stream or stream_for(LEGACY, device)
            raw = stream.raw
        try:
            capsule = source.__dlpack__(stream=raw, max_version=_NEWEST_DLPACK)
        except TypeError:
            capsule = source.__dlpack__(stream=raw)
        if stream and raw and raw <= PER_THREAD:
            # The producer has taken that number for the default stream of this device.
            stream.wait(stream_for(raw, device))
    host = _host.host()
    tensor, versioned = _compiled.take_tensor(capsule)
    take_over = native.cuh_dlpack_import if versioned else native.cuh_dlpack_import_legacy
    layout, buffer = take_over(tensor, stream, host)
    return _with_stream(Buffer._take(buffer), Layout.from_native(layout))


def as_argument(array: Any, stream: Stream | None) -> Any:
    """Another library's array, for a kernel that is launched on `stream`, or with None put into a graph."""
    if isinstance(array, Tensor) or array.__dlpack_device__()[0] == CPU:
        return array
    if getattr(array, "requires_grad", False):
        array = array.detach()
    if stream is None or stream.is_capturing:
        # A graph cannot wait for work outside it.
        return from_dlpack(array.__dlpack__(stream=-1))
    return from_dlpack(array, stream)


def from_cuda_array_interface(source: Any, stream: Stream | None = None) -> Tensor:
    """Like `from_dlpack`, for an object with `__cuda_array_interface__`. The buffer holds that object."""
    interface = source.__cuda_array_interface__
    if interface["version"] not in (2, 3) or interface.get("mask") is not None:
        raise invalid("only versions 2 and 3 of the CUDA array interface are known, and with no mask")
    if (producer := interface.get("stream")) == 0:
        raise invalid("the CUDA array interface has no stream 0")
    dtype, shape = DType.from_typestr(interface["typestr"]), integers(interface["shape"])
    (address, read_only), element_size = interface["data"], max(dtype.bits // 8, 1)
    strides = row_major(shape)
    if (in_bytes := interface.get("strides")) is not None:
        if any(step % element_size for step in in_bytes):
            raise invalid(f"strides {in_bytes} are not whole elements of {element_size} bytes")
        strides = tuple(step // element_size for step in integers(in_bytes))

    layout = Layout(dtype, shape, strides, read_only=bool(read_only))
    if not (span := layout.span()):
        return Tensor.__new__(Tensor)._set(Buffer(stream or stream_for(LEGACY, 0), 0), layout)
    buffer = Buffer.borrow(address + span.start, span.stop - span.start, keep_alive=source)
    device = buffer.device or 0
    buffer.deallocation_stream = stream = stream or stream_for(LEGACY, device)
    if producer is not None:
        stream.wait(stream_for(producer, device))
    return _with_stream(buffer, replace(layout, offset=-span.start))


def _with_stream(buffer: Buffer, layout: Layout) -> Tensor:
    if buffer.deallocation_stream is None:
        buffer.deallocation_stream = stream_for(LEGACY, buffer.device or 0)
    return Tensor.__new__(Tensor)._set(buffer, layout)
