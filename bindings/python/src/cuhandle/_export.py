"""The producer's side of DLPack and of the CUDA array interface."""

from __future__ import annotations

from typing import Any, NamedTuple

from . import _capsule, native
from ._errors import InvalidArgumentError
from ._frameworks import LEGACY, stream_for
from ._handle import Handle
from ._layout import Layout
from ._stream import Stream

CPU, CUDA, CUDA_HOST, CUDA_MANAGED = 1, 2, 3, 13
_NO_SYNCHRONIZATION = -1


class Contents(NamedTuple):
    buffer: Handle
    layout: Layout
    producer: Stream | None


class Exporter:
    """Gives a class both protocols."""

    __slots__ = ()
    _interface_loan: object

    def _contents(self) -> Contents:
        raise NotImplementedError

    def __dlpack_device__(self) -> tuple[int, int]:
        device, access = native.cuh_device_ptr_location(self._contents().buffer)
        if not access & native.CUH_DEVICE_ACCESSIBLE:
            return CPU, 0
        if device < 0:
            return CUDA_HOST, 0
        return (CUDA_MANAGED, 0) if access & native.CUH_HOST_ACCESSIBLE else (CUDA, device)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """Lends the memory. `stream` waits for the producer's, and the free waits for `stream`."""
        contents = self._contents()
        if copy or (dl_device is not None and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError("the memory can only be lent where it is, and not copied")
        if stream is not None and (stream == 0 or stream < _NO_SYNCHRONIZATION):
            raise ValueError(f"DLPack has no stream {stream}: the legacy default stream is 1")
        versioned = max_version is not None and max_version[0] >= 1
        if stream == _NO_SYNCHRONIZATION:
            return _lend(contents, None, versioned)

        device, access = native.cuh_device_ptr_location(contents.buffer)
        producer = contents.producer
        if device < 0:
            device = producer.device if producer else 0
        consumer = stream_for(stream or LEGACY, device)
        # Host code follows no stream, and a capture cannot wait for one outside it.
        is_for_host = stream is None and access & native.CUH_HOST_ACCESSIBLE
        if producer and (is_for_host or (consumer.is_capturing and not producer.is_capturing)):
            producer.synchronize()
            contents = contents._replace(producer=consumer)
        return _lend(contents, consumer, versioned)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        contents = self._contents()
        buffer, layout, producer = contents
        if (typestr := layout.dtype.typestr) is None:
            raise AttributeError(f"the CUDA array interface has no name for {layout.dtype}: use DLPack")
        # The consumer holds this object, and says neither which stream it uses nor when it is done. A loan
        # to no stream in particular lasts as long as this object, and ends after all the work in the context.
        if not hasattr(self, "_interface_loan"):
            self._interface_loan = _lend(contents, None, versioned=True)  # type: ignore[misc]
        address = native.cuh_device_ptr_address(buffer) + layout.offset if layout.span() else 0
        return {
            "version": 3,
            "shape": layout.shape,
            "typestr": typestr,
            "data": (address, layout.read_only),
            "strides": tuple(step * layout.element_bits // 8 for step in layout.strides),
            "stream": producer.raw if producer else None,
        }


def _lend(contents: Contents, consumer: Stream | None, versioned: bool) -> object:
    export = native.cuh_dlpack_export if versioned else native.cuh_dlpack_export_legacy
    try:
        tensor = export(contents.buffer, contents.layout.to_native(), contents.producer, consumer)
    except InvalidArgumentError as error:
        raise BufferError(str(error)) from error
    return _capsule.wrap(tensor, versioned=versioned)
