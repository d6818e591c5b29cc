# CuPy's allocator, which it calls at every operation. It keeps the interpreter's lock where it can: with other
# threads about, each letting go costs a turn.

cdef enum:
    MAX_DEVICES = 64
    SMALL = 1 << 20


cdef struct CupyDevice:
    bint is_known
    size_t in_use
    # What was in use when the limit last allowed an allocation.
    size_t allowed


cdef CupyDevice cupy_devices[MAX_DEVICES]


@cython.final
cdef class CupyAllocator:
    cdef object count_devices, get_device, get_stream, get_limit, out_of_memory
    cdef object null_stream, on_device, on_stream
    cdef CupyClasses classes
    cdef bint has_one_device

    def __init__(self, cupy, on_device, on_stream):
        self.count_devices, self.get_device = cupy.cuda.runtime.getDeviceCount, cupy.cuda.runtime.getDevice
        self.get_stream, self.get_limit = cupy.cuda.get_current_stream, cupy.get_default_memory_pool().get_limit
        self.classes = CupyClasses(cupy.cuda.BaseMemory, cupy.cuda.MemoryPointer)
        self.out_of_memory = cupy.cuda.memory.OutOfMemoryError
        self.null_stream, self.on_device, self.on_stream = cupy.cuda.Stream.null, on_device, on_stream

    @cython.always_allow_keywords(True)
    def malloc(self, size):
        """A `cupy.cuda.MemoryPointer`, allocated and freed in the order of CuPy's current stream."""
        cdef size_t count = size_from(size, "size")
        ordinal = 0 if self.has_one_device else self.current_device()
        stream = self.get_stream(ordinal)
        cdef uintptr_t raw = 0 if stream is self.null_stream else PyLong_AsSize_t(stream.ptr)
        if raw > 2:
            self.on_stream(stream)
        memory = self.classes.empty_memory()
        cdef CupyAllocation *made = allocation_in(<PyObject *>memory)
        cdef int32_t device = PyLong_AsSize_t(ordinal)
        if not self.attempt(made, device, raw, count):
            # Arrays may be waiting in cycles.
            gc.collect()
            if not self.attempt(made, device, raw, count):
                raise self.out_of_memory(size, cupy_devices[device].in_use, self.get_limit())
        Py_INCREF(stream)
        made.stream = <PyObject *>stream
        return self.classes.pointer_to(memory, device)

    cdef current_device(self):
        ordinal = self.get_device()
        cdef int32_t device = ordinal
        if device >= MAX_DEVICES or not cupy_devices[device].is_known:
            self.on_device(ordinal)
            cupy_devices[device].is_known = True
            self.has_one_device = self.count_devices() == 1
        return ordinal

    cdef bint attempt(self, CupyAllocation *made, int32_t device, uintptr_t raw, size_t size) except -1:
        cdef int32_t status = CUH_CUDA_ERROR_OUT_OF_MEMORY
        made.in_use, made.raw, made.size = &cupy_devices[device].in_use, <void *>raw, size
        cdef size_t in_use = atomic_add(made.in_use, size)
        try:
            if self.is_within_limit(&cupy_devices[device], in_use, size):
                status = address_try_alloc(device, made.raw, size, 0, &made.address)
                if status:
                    with nogil:
                        status = address_alloc(device, made.raw, size, 0, &made.address)
        finally:
            if status:
                atomic_add(made.in_use, -size)
        if status and status != CUH_CUDA_ERROR_OUT_OF_MEMORY:
            raise failure(status)
        return not status

    cdef bint is_within_limit(self, CupyDevice *device, size_t in_use, size_t size) except -1:
        """Asking is slow. CuPy's pool asks only when it grows, and we skip it for small arrays that come and go."""
        cdef size_t allowed = atomic_read(&device.allowed)
        if size < SMALL and in_use <= allowed < in_use + SMALL:
            return True
        cdef size_t limit = PyLong_AsSize_t(self.get_limit())
        cdef bint is_within = not limit or in_use <= limit
        atomic_swap(&device.allowed, in_use if is_within else 0)
        return is_within
