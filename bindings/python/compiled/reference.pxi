# One reference to a resource, which exactly one thread gives up.


cdef class Reference:
    cdef readonly uintptr_t _value
    cdef uintptr_t held
    cdef object __weakref__

    def __cinit__(self):
        self.held = CUH_CLOSED_HANDLE

    def __dealloc__(self):
        self.replace(CUH_CLOSED_HANDLE)

    cdef void replace(self, uintptr_t value) noexcept:
        cdef uintptr_t before = atomic_swap(&self.held, value)
        if before != CUH_CLOSED_HANDLE:
            with nogil:
                release(<handle>before)

    cdef void own(self, handle value) noexcept:
        self._value = <uintptr_t>value
        self.replace(self._value)

    def _own(self, uintptr_t value):
        self.own(<handle>value)
        return self

    @property
    def _as_parameter_(self):
        return atomic_read(&self.held)

    @property
    def closed(self):
        """Whether this reference has been given up."""
        return atomic_read(&self.held) == CUH_CLOSED_HANDLE

    def close(self):
        """Gives up this reference. It never waits for the GPU, and does nothing the second time."""
        self.replace(CUH_CLOSED_HANDLE)


cdef handle handle_of(object given, str role) except? NULL:
    if isinstance(given, Reference):
        return <handle>atomic_read(&(<Reference>given).held)
    if given is None or isinstance(given, int):
        return <handle><uintptr_t>(given or 0)
    if hasattr(given, "_as_parameter_"):
        return handle_of(given._as_parameter_, role)
    raise TypeError(f"the {role} must be a handle of cuhandle's, not a {type(given).__name__}")


cdef size_t size_from(object given, str role) except? 0:
    try:
        return PyLong_AsSize_t(given if type(given) is int else index(given))
    except OverflowError:
        raise out_of_range("cuhandle", role, given) from None


ctypedef void (*deleter)(void *) noexcept


cdef void delete_while_unwinding(deleter delete, void *resource) noexcept:
    """A release may run Python callbacks, which must not meet an exception that is on its way."""
    cdef PyObject *kind
    cdef PyObject *value
    cdef PyObject *traceback
    PyErr_Fetch(&kind, &value, &traceback)
    delete(resource)
    PyErr_Restore(kind, value, traceback)
