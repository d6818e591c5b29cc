"""The producer's side of DLPack and of the CUDA array interface."""

from __future__ import annotations

from typing import Any, TypeAlias

from . import _compiled, native
from ._frameworks import LEGACY, PER_THREAD, current_device, stream_for
from ._handle import Handle
from ._layout import Layout
from ._stream import Stream

CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13
_NO_SYNCHRONIZATION = -1

# A buffer, its layout, and the stream that makes it, where None is its deallocation stream.
Contents: TypeAlias = tuple[Handle, Layout, Stream | None]


class Exporter:
    """Gives a class both protocols."""

    __slots__ = ()
    _interface_loan: object

    def _contents(self) -> Contents:
        raise NotImplementedError

    def _producer(self) -> Stream | None:
        """One that any thread can wait for. The legacy stream waits for every thread's own."""
        buffer, _, producer = self._contents()
        producer = producer or Stream._take_optional(native.cuh_device_ptr_deallocation_stream(buffer))
        return stream_for(LEGACY, producer.device) if producer and producer.raw == PER_THREAD else producer

    def _device(self) -> int:
        """For memory that is on none."""
        return producer.device if (producer := self._producer()) else 0

    def __dlpack_device__(self) -> tuple[int, int]:
        device, access = _compiled.location(self._contents()[0])
        if not access & native.CUH_DEVICE_ACCESSIBLE:
            return CPU, 0
        if device < 0:
            # Registered memory can have an address that only devices can use.
            return (CUDA_HOST, 0) if access & native.CUH_HOST_ACCESSIBLE else (CUDA, self._device())
        return (CUDA_MANAGED, 0) if access & native.CUH_HOST_ACCESSIBLE else (CUDA, device)

    __dlpack__ = _compiled.dlpack

    def _lend_to(self, contents: Contents, stream: int | None, versioned: bool) -> object:
        """The less usual cases of `__dlpack__`."""
        if stream == _NO_SYNCHRONIZATION:
            return _lend(contents, None, versioned)
        if stream is not None and stream <= 0:
            raise ValueError(f"DLPack has no stream {stream}: the legacy default stream is 1")

        device, access = _compiled.location(contents[0])
        is_shared_with_host = access & native.CUH_HOST_ACCESSIBLE
        if is_shared_with_host or device < 0:
            device = current_device(otherwise=self._device() if device < 0 else 0)
        consumer = stream_for(stream or LEGACY, device)
        if contents[2] is not None and contents[2].raw == PER_THREAD and not contents[2].is_capturing:
            contents = *contents[:2], self._producer()
        # Host code follows no stream, and a capture cannot wait for one outside it.
        is_for_host = stream is None and is_shared_with_host
        if is_for_host or (stream != LEGACY and _compiled.is_capturing(consumer)):
            producer = self._producer()
            if producer and (is_for_host or not producer.is_capturing):
                producer.synchronize()
                contents = *contents[:2], consumer
        return _lend(contents, consumer, versioned)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        contents = self._contents()
        (buffer, layout, _), producer = contents, self._producer()
        if (typestr := layout.dtype.typestr) is None:
            raise AttributeError(f"the CUDA array interface has no name for {layout.dtype}: use DLPack")
        # The consumer holds this object, and says neither which stream it uses nor when it is done. A loan
        # to no stream in particular lasts as long as this object, and ends after all the work in the context.
        if not hasattr(self, "_interface_loan"):
            self._interface_loan = _lend(contents, None, versioned=True)  # type: ignore[misc]
        address = _compiled.address(buffer) + layout.offset if layout.span() else 0
        return {
            "version": 3,
            "shape": layout.shape,
            "typestr": typestr,
            "data": (address, layout.read_only),
            "strides": tuple(step * layout.element_bits // 8 for step in layout.strides),
            "stream": producer.raw if producer else None,
        }


def _lend(contents: Contents, consumer: Stream | None, versioned: bool) -> object:
    buffer, layout, producer = contents
    return _compiled.lend(buffer, layout.as_native, producer, consumer, versioned)
