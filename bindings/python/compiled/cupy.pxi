# CuPy's allocator, which it calls at every operation. It keeps the interpreter's lock where it can: with other
# threads about, each letting go costs a turn.

cdef extern from "Python.h":
    ctypedef struct PyType_Slot:
        int slot
        void *pfunc

    ctypedef struct PyType_Spec:
        const char *name
        int basicsize
        int itemsize
        unsigned int flags
        PyType_Slot *slots

    enum:
        Py_TPFLAGS_DEFAULT
        Py_tp_finalize

    object PyType_FromSpecWithBases(PyType_Spec *, object bases)
    object PyType_GenericAlloc(PyTypeObject *, Py_ssize_t items)

cdef enum:
    MAX_DEVICES = 64
    SMALL = 1 << 20


cdef struct CupyDevice:
    bint is_known
    size_t in_use
    # What was in use when the limit last allowed an allocation.
    size_t allowed


cdef CupyDevice cupy_devices[MAX_DEVICES]


# The fields of CuPy's BaseMemory, from its `memory.pxd`. Setting them by name costs a loop of small arrays 1.5%.
cdef struct CupyFields:
    uintptr_t ptr
    size_t size
    int device_id


cdef inline CupyFields *fields_of(memory) noexcept:
    return <CupyFields *>(<char *><PyObject *>memory + sizeof(PyObject))


cdef bint has_known_fields(base) except -1:
    if base.__basicsize__ != sizeof(PyObject) + sizeof(CupyFields):
        return False
    sample = base()
    sample.ptr, sample.size, sample.device_id = 1, 2, 3
    return (fields_of(sample).ptr, fields_of(sample).size, fields_of(sample).device_id) == (1, 2, 3)


# What our subclass adds to them.
cdef struct CupyAllocation:
    uint64_t address
    size_t size
    CupyDevice *device
    void *raw
    # It must outlast the free. The collector does not see it, or in a cycle it would finalize the stream first.
    PyObject *stream


cdef Py_ssize_t allocation_offset


cdef inline CupyAllocation *allocation_in(PyObject *memory) noexcept:
    return <CupyAllocation *>(<char *>memory + allocation_offset)


cdef void free_slowly(void *address) noexcept:
    with nogil:
        torch_free(address, 0, 0, NULL)


cdef void free_cupy_memory(PyObject *memory) noexcept:
    cdef CupyAllocation freed = allocation_in(memory)[0]
    memset(allocation_in(memory), 0, sizeof(CupyAllocation))
    if freed.stream:
        atomic_add(&freed.device.in_use, -freed.size)
        if address_try_free(freed.address, freed.raw):
            delete_while_unwinding(free_slowly, <void *>freed.address)
        Py_XDECREF(freed.stream)


cdef subclass_memory(base):
    """An UnownedMemory and an owner would be two objects. Cython cannot derive from a class that it has not seen."""
    global allocation_offset
    allocation_offset = base.__basicsize__
    cdef PyType_Slot[2] slots = [PyType_Slot(Py_tp_finalize, <void *>free_cupy_memory), PyType_Slot(0, NULL)]
    cdef PyType_Spec spec = PyType_Spec(
        b"cuhandle.cupy.Memory", allocation_offset + sizeof(CupyAllocation), 0, Py_TPFLAGS_DEFAULT, &slots[0]
    )
    return PyType_FromSpecWithBases(&spec, base)


@cython.final
cdef class CupyAllocator:
    cdef object count_devices, get_device, get_stream, get_limit, memory, pointer, out_of_memory
    cdef object null_stream, on_device, on_stream
    cdef bint has_one_device, knows_fields

    def __init__(self, cupy, on_device, on_stream):
        self.count_devices, self.get_device = cupy.cuda.runtime.getDeviceCount, cupy.cuda.runtime.getDevice
        self.get_stream, self.get_limit = cupy.cuda.get_current_stream, cupy.get_default_memory_pool().get_limit
        self.memory, self.pointer = subclass_memory(cupy.cuda.BaseMemory), cupy.cuda.MemoryPointer
        self.knows_fields = has_known_fields(cupy.cuda.BaseMemory)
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
        memory = PyType_GenericAlloc(<PyTypeObject *>self.memory, 0) if self.knows_fields else self.memory()
        cdef CupyAllocation *made = allocation_in(<PyObject *>memory)
        cdef int32_t device = PyLong_AsSize_t(ordinal)
        if not self.attempt(made, device, raw, count):
            # Arrays may be waiting in cycles.
            gc.collect()
            if not self.attempt(made, device, raw, count):
                raise self.out_of_memory(size, cupy_devices[device].in_use, self.get_limit())
        Py_INCREF(stream)
        made.stream = <PyObject *>stream
        if self.knows_fields:
            fields_of(memory)[0] = CupyFields(made.address, count, device)
        else:
            memory.ptr, memory.size, memory.device_id = made.address, count, ordinal
        return self.pointer(memory, 0)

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
        made.device, made.raw, made.size = &cupy_devices[device], <void *>raw, size
        cdef size_t in_use = atomic_add(&made.device.in_use, size)
        try:
            if self.is_within_limit(made.device, in_use, size):
                status = address_try_alloc(device, made.raw, size, 0, &made.address)
                if status:
                    with nogil:
                        status = address_alloc(device, made.raw, size, 0, &made.address)
        finally:
            if status:
                atomic_add(&made.device.in_use, -size)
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
