# The two objects that CuPy wants for each allocation. Where their fields are as its `memory.pxd` has them, they are
# made and freed directly, which a loop of small arrays notices. Any other CuPy gets them by name.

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
        Py_tp_dealloc
        Py_tp_finalize
        Py_tp_new

    object PyType_FromSpecWithBases(PyType_Spec *, object bases)
    object PyType_GenericAlloc(PyTypeObject *, Py_ssize_t items)
    void *PyType_GetSlot(PyTypeObject *, int slot)
    void PyObject_Free(void *)
    PyTypeObject *Py_TYPE(PyObject *)

ctypedef object (*constructor)(object kind, object arguments, PyObject *keywords)


cdef struct MemoryFields:
    uintptr_t ptr
    size_t size
    int device_id


cdef struct PointerFields:
    void *methods
    uintptr_t ptr
    int device_id
    PyObject *mem


cdef inline void *fields_of(instance) noexcept:
    return <char *><PyObject *>instance + sizeof(PyObject)


cdef bint has_known_fields(base, pointer) except -1:
    sizes = base.__basicsize__ - sizeof(PyObject), pointer.__basicsize__ - sizeof(PyObject)
    if sizes != (sizeof(MemoryFields), sizeof(PointerFields)):
        return False
    memory = base()
    memory.ptr, memory.size, memory.device_id = 1, 2, 3
    sample = pointer(memory, 4)
    cdef MemoryFields *inner = <MemoryFields *>fields_of(memory)
    cdef PointerFields *outer = <PointerFields *>fields_of(sample)
    numbers = inner.ptr, inner.size, inner.device_id, outer.ptr, outer.device_id
    return numbers == (1, 2, 3, 5, 3) and outer.mem == <PyObject *>memory


# What our subclass of BaseMemory adds to it.
cdef struct CupyAllocation:
    uint64_t address
    size_t size
    # The bytes that CuPy has on its device.
    size_t *in_use
    void *raw
    # It must outlast the free. The collector does not see it, or in a cycle it would finalize the stream first.
    PyObject *stream


cdef Py_ssize_t allocation_offset


cdef inline CupyAllocation *allocation_in(PyObject *memory) noexcept:
    return <CupyAllocation *>(<char *>memory + allocation_offset)


cdef void free_slowly(void *address) noexcept:
    with nogil:
        torch_free(address, 0, 0, NULL)


cdef void finalize_memory(PyObject *memory) noexcept:
    cdef CupyAllocation freed = allocation_in(memory)[0]
    memset(allocation_in(memory), 0, sizeof(CupyAllocation))
    if freed.stream:
        atomic_add(freed.in_use, -freed.size)
        if address_try_free(freed.address, freed.raw):
            delete_while_unwinding(free_slowly, <void *>freed.address)
        Py_XDECREF(freed.stream)


cdef void destroy_memory(PyObject *memory) noexcept:
    """For a base that is only numbers."""
    cdef PyTypeObject *kind = Py_TYPE(memory)
    finalize_memory(memory)
    PyObject_Free(memory)
    Py_XDECREF(<PyObject *>kind)


@cython.final
cdef class CupyClasses:
    cdef object memory, pointer
    # NULL unless the fields are known.
    cdef constructor new_pointer

    def __init__(self, base, pointer):
        # An UnownedMemory and an owner would be two objects. Cython cannot derive from a class that it has not seen.
        global allocation_offset
        allocation_offset = base.__basicsize__
        cdef PyType_Slot[2] slots = [PyType_Slot(Py_tp_finalize, <void *>finalize_memory), PyType_Slot(0, NULL)]
        if has_known_fields(base, pointer):
            slots[0] = PyType_Slot(Py_tp_dealloc, <void *>destroy_memory)
            self.new_pointer = <constructor>PyType_GetSlot(<PyTypeObject *>pointer, Py_tp_new)
        cdef PyType_Spec spec = PyType_Spec(
            b"cuhandle.cupy.Memory", allocation_offset + sizeof(CupyAllocation), 0, Py_TPFLAGS_DEFAULT, &slots[0]
        )
        self.memory, self.pointer = PyType_FromSpecWithBases(&spec, base), pointer

    cdef empty_memory(self):
        return PyType_GenericAlloc(<PyTypeObject *>self.memory, 0) if self.new_pointer else self.memory()

    cdef pointer_to(self, memory, int32_t device):
        """For a memory that has got its allocation."""
        cdef CupyAllocation *made = allocation_in(<PyObject *>memory)
        if not self.new_pointer:
            memory.ptr, memory.size, memory.device_id = made.address, made.size, device
            return self.pointer(memory, 0)
        (<MemoryFields *>fields_of(memory))[0] = MemoryFields(made.address, made.size, device)
        pointer = self.new_pointer(self.pointer, (), NULL)
        cdef PointerFields *fields = <PointerFields *>fields_of(pointer)
        Py_INCREF(memory)
        Py_XDECREF(fields.mem)
        fields.ptr, fields.device_id, fields.mem = made.address, device, <PyObject *>memory
        return pointer
