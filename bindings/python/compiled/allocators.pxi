# The frameworks' allocations, which they make at every operation.

cdef enum:
    MAX_DEVICES = 64

cdef size_t cupy_bytes[MAX_DEVICES]


# In a cycle the collector would finalize the stream first.
@cython.no_gc
cdef class CupyAllocation:
    cdef uint64_t address
    cdef size_t size
    cdef int32_t device
    # It must outlast the free.
    cdef object stream

    def __dealloc__(self):
        atomic_add(&cupy_bytes[self.device], -self.size)
        with nogil:
            torch_free(<void *>self.address, 0, 0, NULL)


@cython.final
cdef class CupyAllocator:
    """Gives a `cupy.cuda.MemoryPointer`, allocated and freed in the order of CuPy's current stream."""

    cdef object get_device, get_stream, get_limit, memory, pointer, out_of_memory, on_device, on_stream
    cdef bint knows_device[MAX_DEVICES]

    def __init__(self, cupy, on_device, on_stream):
        self.get_device, self.get_stream = cupy.cuda.runtime.getDevice, cupy.cuda.get_current_stream
        self.get_limit = cupy.get_default_memory_pool().get_limit
        self.memory, self.pointer = cupy.cuda.UnownedMemory, cupy.cuda.MemoryPointer
        self.out_of_memory = cupy.cuda.memory.OutOfMemoryError
        self.on_device, self.on_stream = on_device, on_stream

    def __call__(self, size):
        cdef size_t count = size_from(size, "size")
        ordinal = self.get_device()
        cdef int32_t device = ordinal
        if device >= MAX_DEVICES or not self.knows_device[device]:
            self.on_device(ordinal)
            self.knows_device[device] = True
        stream = self.get_stream(ordinal)
        cdef uintptr_t raw = PyLong_AsSize_t(stream.ptr)
        if raw > 2:
            self.on_stream(stream)
        cdef size_t limit = PyLong_AsSize_t(self.get_limit())
        cdef CupyAllocation made = CupyAllocation.__new__(CupyAllocation)
        made.device, made.stream = device, stream
        if not self.attempt(made, raw, count, limit):
            # Arrays may be waiting in cycles.
            gc.collect()
            if not self.attempt(made, raw, count, limit):
                raise self.out_of_memory(size, cupy_bytes[device], limit)
        return self.pointer(self.memory(made.address, size, made, ordinal), 0)

    cdef bint attempt(self, CupyAllocation made, uintptr_t raw, size_t size, size_t limit) except -1:
        cdef int32_t status = CUH_CUDA_ERROR_OUT_OF_MEMORY
        cdef size_t in_use = atomic_add(&cupy_bytes[made.device], size)
        if not limit or in_use <= limit:
            with nogil:
                status = address_alloc(made.device, <void *>raw, size, 0, &made.address)
        if not status:
            made.size = size
            return True
        atomic_add(&cupy_bytes[made.device], -size)
        if status != CUH_CUDA_ERROR_OUT_OF_MEMORY:
            raise failure(status)
        return False


ctypedef void (*thrower)(const char *, const char *, uint32_t, const char *) noexcept nogil
cdef thrower throw_in_torch


def set_torch_thrower(uintptr_t function):
    global throw_in_torch
    throw_in_torch = <thrower>function


# PyTorch does not look at what a pluggable allocator returns, so a failure must be a C++ exception.
cdef public void *cuhandle_torch_alloc(size_t size, int32_t device, void *stream) noexcept nogil:
    cdef uint64_t made = 0
    cdef char message[1024]
    cdef int32_t status = address_alloc(device, stream, size, 0, &made)
    if status:
        strcpy(message, b"CUDA out of memory. " if status == CUH_CUDA_ERROR_OUT_OF_MEMORY else b"")
        error_message(status, message + strlen(message), sizeof(message) - strlen(message))
        throw_in_torch(b"cuhandle_torch_alloc", b"cuhandle", 0, message)
    return <void *>made


cdef public void cuhandle_torch_free(void *pointer, size_t size, int32_t device, void *stream) noexcept nogil:
    torch_free(pointer, size, device, stream)
