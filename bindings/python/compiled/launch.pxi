# A kernel's arguments, as a launch and a graph node take them.


cdef inline long long as_count(given) except? -2:
    """The integer if it fits in 32 bits with no sign, or else -1."""
    cdef int overflow
    cdef long long value = PyLong_AsLongLongAndOverflow(given, &overflow)
    return value if 0 <= value <= UINT32_MAX else -1


cdef int read_shape(uint32_t *lengths, given, str role, int least) except -1:
    cdef bint is_one = type(given) is int or not hasattr(given, "__len__")
    cdef tuple parts = None if is_one else tuple(given)
    cdef Py_ssize_t count = 1 if is_one else len(parts), axis
    cdef long long length
    if not 1 <= count <= 3:
        raise invalid(f"{role} must be one to three numbers, not {given}")
    for axis in range(3):
        length = 1 if axis >= count else as_count(given if is_one else parts[axis])
        if length < least:
            raise invalid(f"{role} cannot be {given}")
        lengths[axis] = length
    return 0


# Types whose values have been passed as their bytes. Finding that out takes longer than the rest of a launch.
cdef set plain_types = set()
cdef enum:
    MOST_PLAIN_TYPES = 256


cdef class Launcher(Reference):
    """Kernel's launches."""

    # The size of each parameter, or None if the driver cannot tell.
    cdef bytes sizes
    cdef uintptr_t has_asked

    def launch(
        self, stream, *arguments, grid=1, block=1, shared_memory=0, uses=(), bint cooperative=False,
        bint programmatic=False, cluster=None
    ):
        """Queues the kernel, unless the grid is empty. From CUDA 12.4 on, `arguments` are checked for size.

        A Buffer, a Tensor or an array of PyTorch or CuPy is passed as its address, and a Texture or a Surface
        as its object. These outlive the launch, as each of `uses` does. A ctypes value, a NumPy scalar or the
        like is passed as its bytes. The last three are the driver's launch attributes.
        """
        cdef handle kernel = handle_of(self, "kernel"), on = handle_of(stream, "stream")
        cdef Launch launch = Launch.__new__(Launch)
        launch.prepare(self, stream, None, arguments, grid, block, shared_memory, uses)
        cdef cuh_launch_attributes attributes
        cdef int32_t status
        memset(&attributes, 0, sizeof(attributes))
        attributes.struct_size = sizeof(attributes)
        attributes.flags = cooperative * CUH_LAUNCH_COOPERATIVE | programmatic * CUH_LAUNCH_PROGRAMMATIC
        if cluster is not None:
            read_shape(attributes.cluster, cluster, "cluster", 1)
        with nogil:
            status = kernel_launch_with(
                kernel, on, &launch.config, &attributes, launch.parameters, launch.uses, launch.use_count
            )
        if status:
            raise failure(status, self, stream, *arguments, *launch.kept)

    def _for_graph(self, context, tuple arguments not None, grid, block, shared_memory, uses):
        cdef Launch launch = Launch.__new__(Launch)
        launch.prepare(self, None, context, arguments, grid, block, shared_memory, uses)
        return launch

    cdef bytes known_sizes(self, stream, context):
        if not atomic_read(&self.has_asked):
            sizes = self._packed_sizes(stream, context)
            with cython.critical_section(self):
                if not self.has_asked:
                    self.sizes = sizes
                    atomic_swap(&self.has_asked, True)
        return self.sizes


@cython.final
@cython.no_gc
cdef class Launch:
    cdef cuh_launch_config config
    cdef void **parameters
    cdef uint64_t *words
    cdef handle *uses
    cdef size_t use_count
    cdef tuple arguments
    # What else the parameters and the uses point to.
    cdef list kept

    def __dealloc__(self):
        PyMem_Free(self.parameters)

    cdef prepare(self, Launcher kernel, stream, context, tuple arguments, grid, block, shared_memory, uses):
        """It is for `stream`, or if that is None for a graph of `context`."""
        cdef Py_ssize_t count = len(arguments), number
        self.arguments, self.kept = arguments, list(uses)
        self.config.struct_size, self.config.flags = sizeof(cuh_launch_config), CUH_GRID_MAY_BE_EMPTY
        read_shape(self.config.grid, grid, "grid", 0)
        read_shape(self.config.block, block, "block", 1)
        cdef long long shared_bytes = as_count(shared_memory)
        if shared_bytes < 0:
            raise out_of_range("launch", "shared_memory", shared_memory)
        self.config.shared_memory_bytes = shared_bytes

        # One block has the three arrays, whose elements are all 8 bytes.
        self.parameters = <void **>PyMem_Malloc(8 * (3 * count + len(self.kept) + 1))
        if not self.parameters:
            raise MemoryError
        self.words = <uint64_t *>(self.parameters + count)
        self.uses = <handle *>(self.parameters + 2 * count)
        for used in self.kept:
            self.use(used)

        cdef bytes packed = kernel.known_sizes(stream, context)
        cdef size_t *sizes = NULL if packed is None else <size_t *>PyBytes_AsString(packed)
        if sizes and len(packed) != count * sizeof(size_t):
            raise invalid(f"the kernel takes {len(packed) // sizeof(size_t)} argument(s), not {count}")
        cdef size_t given
        for number in range(count):
            given = self.add(number, arguments[number], kernel, stream)
            if sizes and given != sizes[number]:
                raise invalid(
                    f"argument {number + 1}, a {type(arguments[number]).__name__}, has {given} bytes, "
                    f"and the kernel takes {sizes[number]} there"
                )

    cdef int use(self, used) except -1:
        self.uses[self.use_count] = handle_of(used, "use")
        self.use_count += 1
        return 0

    cdef size_t add(self, Py_ssize_t number, argument, kernel, stream) except? 0:
        self.parameters[number] = &self.words[number]
        if isinstance(argument, Allocation):
            self.words[number] = address(argument)
            self.use(argument)
            return sizeof(uint64_t)
        if type(argument) in plain_types:
            return self.add_bytes(number, argument)
        is_array = hasattr(argument, "__dlpack_device__")
        if is_array:
            argument = kernel._borrow(argument, stream)
        if hasattr(argument, "_for_kernel"):
            self.words[number], used = argument._for_kernel()
            self.kept.append(used)
            self.use(used)
            return sizeof(uint64_t)
        if not PyObject_CheckBuffer(argument):
            raise TypeError(f"{argument!r} has no size in C: pass it as, say, ctypes.c_int32")
        if not is_array and len(plain_types) < MOST_PLAIN_TYPES:
            plain_types.add(type(argument))
        return self.add_bytes(number, argument)

    cdef size_t add_bytes(self, Py_ssize_t number, argument) except? 0:
        cdef Py_buffer view
        cdef size_t size
        # A scalar needs no copy on the heap.
        PyObject_GetBuffer(argument, &view, PyBUF_STRIDED_RO)
        size = view.len if view.ndim == 0 and view.len <= sizeof(uint64_t) else 0
        memcpy(&self.words[number], view.buf, size)
        PyBuffer_Release(&view)
        if size:
            return size
        data = PyBytes_FromObject(argument)
        self.kept.append(data)
        self.parameters[number] = PyBytes_AsString(data)
        return len(data)

    def addresses(self):
        return <uintptr_t>&self.config, <uintptr_t>self.parameters, <uintptr_t>self.uses, self.use_count
