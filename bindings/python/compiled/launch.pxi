# A kernel's arguments, as a launch and a graph node take them.


cdef int read_shape(uint32_t *lengths, given, str role, uint32_t least) except -1:
    cdef tuple parts = (given,) if type(given) is int or not hasattr(given, "__len__") else tuple(given)
    cdef Py_ssize_t axis
    if not 1 <= len(parts) <= 3:
        raise invalid(f"{role} must be one to three numbers, not {given}")
    lengths[0] = lengths[1] = lengths[2] = 1
    for axis in range(len(parts)):
        try:
            lengths[axis] = index(parts[axis])
        except OverflowError:
            raise invalid(f"{role} cannot be {given}") from None
        if lengths[axis] < least:
            raise invalid(f"{role} cannot be {given}")
    return 0


# Types whose values have been passed as their bytes. Finding that out takes longer than the rest of a launch.
cdef set plain_types = set()
cdef enum:
    MOST_PLAIN_TYPES = 256


cdef class Launch:
    cdef cuh_launch_config config
    cdef void **parameters
    cdef uint64_t *words
    cdef size_t *sizes
    cdef handle *uses
    cdef size_t use_count
    cdef object kernel
    cdef list kept, used

    def __cinit__(self, kernel, tuple arguments not None, grid, block, shared_memory, uses, borrow, stream, context):
        """It is for `stream`, or if that is None for a graph of `context`."""
        cdef Py_ssize_t count = len(arguments), number
        self.kernel, self.kept, self.used = kernel, [], list(uses)
        self.config.struct_size, self.config.flags = sizeof(cuh_launch_config), CUH_GRID_MAY_BE_EMPTY
        read_shape(self.config.grid, grid, "grid", 0)
        read_shape(self.config.block, block, "block", 1)
        try:
            self.config.shared_memory_bytes = index(shared_memory)
        except OverflowError:
            raise out_of_range("launch", "shared_memory", shared_memory) from None

        # One block has the four arrays, whose elements are all 8 bytes.
        self.parameters = <void **>PyMem_Malloc(8 * (4 * count + len(self.used) + 1))
        if not self.parameters:
            raise MemoryError
        self.words = <uint64_t *>(self.parameters + count)
        self.sizes = <size_t *>(self.parameters + 2 * count)
        self.uses = <handle *>(self.parameters + 3 * count)

        cdef bint has_sizes = self.read_sizes(count, stream, context)
        cdef size_t given
        for number in range(count):
            given = self.add(number, arguments[number], borrow, stream)
            if has_sizes and given != self.sizes[number]:
                raise invalid(
                    f"argument {number + 1}, a {type(arguments[number]).__name__}, has {given} bytes, "
                    f"and the kernel takes {self.sizes[number]} there"
                )
        for used in self.used:
            self.uses[self.use_count] = handle_of(used, "use")
            self.use_count += 1

    def __dealloc__(self):
        PyMem_Free(self.parameters)

    cdef bint read_sizes(self, size_t count, stream, context) except -1:
        cdef handle kernel = handle_of(self.kernel, "kernel"), on = handle_of(stream, "stream")
        cdef handle given = handle_of(context, "context"), found = NULL
        cdef size_t taken = 0
        cdef int32_t status = 0
        with nogil:
            if not given:
                status = stream_context(on, <void *>&found)
            if not status:
                status = kernel_parameters(kernel, given if given else found, self.sizes, count, &taken)
                release(found)
        if status == CUH_ERROR_UNSUPPORTED:
            return False
        if status:
            raise failure(status, self.kernel, stream)
        if taken != count:
            raise invalid(f"the kernel takes {taken} argument(s), not {count}")
        return True

    cdef size_t add(self, Py_ssize_t number, argument, borrow, stream) except? 0:
        self.parameters[number] = &self.words[number]
        if isinstance(argument, Allocation):
            self.words[number] = address(argument)
            self.used.append(argument)
            return sizeof(uint64_t)
        if type(argument) in plain_types:
            return self.add_bytes(number, argument)
        is_array = hasattr(argument, "__dlpack_device__")
        if is_array:
            argument = borrow(argument, stream)
        if hasattr(argument, "_for_kernel"):
            self.words[number], used = argument._for_kernel()
            self.used.append(used)
            return sizeof(uint64_t)
        if not PyObject_CheckBuffer(argument):
            raise TypeError(f"{argument!r} has no size in C: pass it as, say, ctypes.c_int32")
        if not is_array and len(plain_types) < MOST_PLAIN_TYPES:
            plain_types.add(type(argument))
        return self.add_bytes(number, argument)

    cdef size_t add_bytes(self, Py_ssize_t number, argument) except? 0:
        data = PyBytes_FromObject(argument)
        self.kept.append(data)
        self.parameters[number] = PyBytes_AsString(data)
        return len(data)

    def queue(self, stream, uint32_t flags, cluster):
        cdef handle kernel = handle_of(self.kernel, "kernel"), on = handle_of(stream, "stream")
        cdef cuh_launch_attributes attributes
        cdef int32_t status
        memset(&attributes, 0, sizeof(attributes))
        attributes.struct_size, attributes.flags = sizeof(attributes), flags
        if cluster is not None:
            read_shape(attributes.cluster, cluster, "cluster", 1)
        with nogil:
            status = kernel_launch_with(
                kernel, on, &self.config, &attributes, self.parameters, self.uses, self.use_count
            )
        if status:
            raise failure(status, self.kernel, stream, *self.used)

    def addresses(self):
        return <uintptr_t>&self.config, <uintptr_t>self.parameters, <uintptr_t>self.uses, self.use_count
