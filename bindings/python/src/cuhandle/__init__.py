"""Shared handles to CUDA resources that can be released anywhere, the garbage collector included.

`cuhandle.native` has all of the C API, and `cuhandle.torch`, `cuhandle.cupy`, `cuhandle.numba` and
`cuhandle.cuda_core` the allocators.
"""

from . import native
from ._buffer import Buffer, MemoryKind, MemoryResource
from ._code import Kernel, Library
from ._context import (
    CacheStatistics,
    Context,
    Device,
    MemoryStatistics,
    MemoryUsage,
    device_count,
    driver_path,
    driver_version,
)
from ._errors import (
    CapturingError,
    ContextLostError,
    DriverError,
    Error,
    ForkedError,
    InvalidArgumentError,
    InvalidHandleError,
    NoDriverError,
    OutOfMemoryError,
    TimedOutError,
    UnsupportedError,
    WrongContextError,
)
from ._graph import Capture, Graph, GraphExec, GraphMemory, GraphNode
from ._handle import Handle
from ._layout import DType
from ._library import address_of
from ._pool import Access, Pool, PoolAttribute
from ._runtime import deferred_releases, flush, live_count, report, set_cache_limits, set_log_level
from ._stream import CaptureMode, Event, Stream, SupportsCudaStream
from ._tensor import Tensor, from_cuda_array_interface, from_dlpack
from ._texture import Array, Format, MipmappedArray, Surface, Texture

__version__ = f"{native.CUH_VERSION_MAJOR}.{native.CUH_VERSION_MINOR}.{native.CUH_VERSION_PATCH}"

__all__ = [
    "Access",
    "Array",
    "Buffer",
    "CacheStatistics",
    "Capture",
    "CaptureMode",
    "CapturingError",
    "Context",
    "ContextLostError",
    "DType",
    "Device",
    "DriverError",
    "Error",
    "Event",
    "ForkedError",
    "Format",
    "Graph",
    "GraphExec",
    "GraphMemory",
    "GraphNode",
    "Handle",
    "InvalidArgumentError",
    "InvalidHandleError",
    "Kernel",
    "Library",
    "MemoryKind",
    "MemoryResource",
    "MemoryStatistics",
    "MemoryUsage",
    "MipmappedArray",
    "NoDriverError",
    "OutOfMemoryError",
    "Pool",
    "PoolAttribute",
    "Stream",
    "SupportsCudaStream",
    "Surface",
    "Tensor",
    "Texture",
    "TimedOutError",
    "UnsupportedError",
    "WrongContextError",
    "address_of",
    "deferred_releases",
    "device_count",
    "driver_path",
    "driver_version",
    "flush",
    "from_cuda_array_interface",
    "from_dlpack",
    "live_count",
    "native",
    "report",
    "set_cache_limits",
    "set_log_level",
]
