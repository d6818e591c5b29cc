# cython: language_level=3, freethreading_compatible=True, auto_pickle=False, always_allow_keywords=False
"""The frequent calls, compiled. Each that can wait lets go of the interpreter's lock meanwhile."""

cimport cython
from cpython.buffer cimport PyBUF_STRIDED_RO, PyBuffer_Release, PyObject_CheckBuffer, PyObject_GetBuffer
from cpython.bytearray cimport PyByteArray_AsString
from cpython.bytes cimport PyBytes_AsString, PyBytes_FromObject
from cpython.exc cimport PyErr_Fetch, PyErr_Restore
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.number cimport PyNumber_Index as index
from cpython.object cimport PyObject, PyTypeObject
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport UINT32_MAX, int32_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memset, strcpy, strlen

import gc

from ._library import address_of, failure, invalid, out_of_range

ctypedef const void *handle

cdef extern from "Python.h":
    # In the stable ABI, Cython's own conversion to an unsigned type takes several times as long.
    size_t PyLong_AsSize_t(object) except? -1

cdef extern from "calls.h" nogil:
    enum:
        CUH_CLOSED_HANDLE
        CUH_CUDA_ERROR_OUT_OF_MEMORY
        CUH_ERROR_INVALID_ARGUMENT
        CUH_GRID_MAY_BE_EMPTY
        CUH_HOST_ACCESSIBLE
        CUH_LAUNCH_COOPERATIVE
        CUH_LAUNCH_PROGRAMMATIC

    ctypedef struct cuh_launch_config:
        size_t struct_size
        uint32_t grid[3]
        uint32_t block[3]
        uint32_t shared_memory_bytes
        uint32_t flags

    ctypedef struct cuh_launch_attributes:
        size_t struct_size
        uint32_t flags
        uint32_t cluster[3]

    int find_calls(void *(*find)(const char *) except NULL with gil) except -1
    uintptr_t atomic_read(uintptr_t *)
    uintptr_t atomic_swap(uintptr_t *, uintptr_t)
    size_t atomic_add(size_t *, size_t)

    int32_t address_alloc "cuh.address_alloc"(int32_t, void *, size_t, size_t, uint64_t *)
    int32_t address_try_alloc "cuh.address_try_alloc"(int32_t, void *, size_t, size_t, uint64_t *)
    int32_t address_try_free "cuh.address_try_free"(uint64_t, void *)
    int32_t context_primary "cuh.context_primary"(int32_t, void *)
    int32_t device_ptr_address "cuh.device_ptr_address"(handle, uint64_t *)
    int32_t device_ptr_alloc "cuh.device_ptr_alloc"(handle, size_t, void *)
    int32_t device_ptr_location "cuh.device_ptr_location"(handle, int32_t *, uint32_t *)
    int32_t device_ptr_size "cuh.device_ptr_size"(handle, size_t *)
    int32_t dlpack_export "cuh.dlpack_export"(handle, const void *, handle, handle, void *)
    int32_t dlpack_export_legacy "cuh.dlpack_export_legacy"(handle, const void *, handle, handle, void *)
    size_t error_message "cuh.error_message"(int32_t, char *, size_t)
    int32_t event_create "cuh.event_create"(handle, uint32_t, void *)
    int32_t event_query "cuh.event_query"(handle, int32_t *)
    int32_t event_record "cuh.event_record"(handle, handle)
    int32_t kernel_launch_with "cuh.kernel_launch_with"(
        handle, handle, const cuh_launch_config *, const cuh_launch_attributes *, void **, handle *, size_t
    )
    int32_t release "cuh.release"(handle)
    int32_t stream_is_capturing "cuh.stream_is_capturing"(handle, int32_t *)
    int32_t stream_legacy "cuh.stream_legacy"(handle, void *)
    int32_t stream_per_thread "cuh.stream_per_thread"(handle, void *)
    int32_t stream_query "cuh.stream_query"(handle, int32_t *)
    int32_t stream_raw "cuh.stream_raw"(handle, void *)
    int32_t stream_wait_event "cuh.stream_wait_event"(handle, handle)
    int32_t stream_wait_stream "cuh.stream_wait_stream"(handle, handle)
    void torch_free "cuh.torch_free"(void *, size_t, int32_t, void *)


cdef void *find(const char *name) except NULL with gil:
    return <void *><uintptr_t>address_of(name.decode())


find_calls(find)

include "reference.pxi"
include "calls.pxi"
include "launch.pxi"
include "capsule.pxi"
include "cupy_memory.pxi"
include "cupy.pxi"
include "torch.pxi"
