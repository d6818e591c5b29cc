# DLPack's capsules. Their destructor may run after modules are gone.

cdef extern from "Python.h":
    object PyCapsule_New(void *pointer, const char *name, void (*destructor)(PyObject *) noexcept)
    bint PyCapsule_IsValid(PyObject *capsule, const char *name)
    void *PyCapsule_GetPointer(PyObject *capsule, const char *name)
    int PyCapsule_SetName(PyObject *capsule, const char *name) except -1

# Each is indexed by whether the struct is the versioned one.
cdef const char *NAMES[2]
cdef const char *USED_NAMES[2]
cdef size_t[2] DELETER_OFFSETS = [56, 16]
NAMES[0], NAMES[1] = b"dltensor", b"dltensor_versioned"
USED_NAMES[0], USED_NAMES[1] = b"used_dltensor", b"used_dltensor_versioned"


cdef void delete_tensor(void *tensor, bint versioned) noexcept:
    delete_while_unwinding((<deleter *>(<char *>tensor + DELETER_OFFSETS[versioned]))[0], tensor)


cdef void destroy_capsule(PyObject *capsule) noexcept:
    # A consumer that has taken the tensor has renamed the capsule.
    cdef int versioned
    for versioned in range(2):
        if PyCapsule_IsValid(capsule, NAMES[versioned]):
            delete_tensor(PyCapsule_GetPointer(capsule, NAMES[versioned]), versioned)


def lend(buffer, bytes layout not None, producer, consumer, bint versioned):
    cdef handle lent = handle_of(buffer, "buffer")
    cdef handle made_by = handle_of(producer, "stream"), used_by = handle_of(consumer, "stream")
    cdef const void *described = PyBytes_AsString(layout)
    cdef void *tensor = NULL
    cdef int32_t status
    with nogil:
        status = export(lent, described, made_by, used_by, versioned, &tensor)
    return capsule_of(tensor, versioned, status, buffer, producer)


def dlpack(self, *, stream=None, max_version=None, dl_device=None, copy=None):
    """Lends the memory. `stream` waits for the producer's, and the free waits for `stream`."""
    contents = self._contents()
    if copy or (dl_device is not None and tuple(dl_device) != self.__dlpack_device__()):
        raise BufferError("the memory can only be lent where it is, and not copied")
    cdef bint versioned = max_version is not None and max_version[0] >= 1
    if stream is None or stream == 1:
        buffer, layout, producer = contents
        if producer is None and (lent := lend_to_legacy(buffer, layout.as_native, versioned)) is not None:
            return lent
    return self._lend_to(contents, stream, versioned)


cdef lend_to_legacy(buffer, bytes layout, bint versioned):
    """The usual export, to the legacy stream of the buffer's device. None if the host can access the buffer."""
    cdef handle lent = handle_of(buffer, "buffer"), legacy = NULL
    cdef const void *described = PyBytes_AsString(layout)
    cdef void *tensor = NULL
    cdef int32_t device = 0
    cdef uint32_t access = 0
    cdef int32_t status = device_ptr_location(lent, &device, &access)
    if status or device < 0 or access & CUH_HOST_ACCESSIBLE:
        return None
    with nogil:
        status = find_default_stream(False, device, &legacy)
        if not status:
            status = export(lent, described, NULL, legacy, versioned, &tensor)
            release(legacy)
    return capsule_of(tensor, versioned, status, buffer, None)


cdef inline int32_t export(
    handle buffer, const void *layout, handle producer, handle consumer, bint versioned, void **tensor
) noexcept nogil:
    if versioned:
        return dlpack_export(buffer, layout, producer, consumer, <void *>tensor)
    return dlpack_export_legacy(buffer, layout, producer, consumer, <void *>tensor)


cdef capsule_of(void *tensor, bint versioned, int32_t status, buffer, producer):
    if status:
        error = failure(status, buffer, producer)
        if status == CUH_ERROR_INVALID_ARGUMENT:
            raise BufferError(str(error)) from error
        raise error
    try:
        return PyCapsule_New(tensor, NAMES[versioned], destroy_capsule)
    except MemoryError:
        delete_tensor(tensor, versioned)
        raise


def take_tensor(capsule):
    cdef int versioned
    cdef void *tensor
    for versioned in range(2):
        if PyCapsule_IsValid(<PyObject *>capsule, NAMES[versioned]):
            tensor = PyCapsule_GetPointer(<PyObject *>capsule, NAMES[versioned])
            PyCapsule_SetName(<PyObject *>capsule, USED_NAMES[versioned])
            return <uintptr_t>tensor, versioned == 1
    raise BufferError(f"{capsule!r} is no DLPack capsule, or has been used")
