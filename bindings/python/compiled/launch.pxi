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


cdef class Launcher(Reference):
    """Kernel's launches."""

    # The size of each parameter, or None if the driver cannot tell.
    cdef bytes sizes
    cdef bint has_asked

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
        with cython.critical_section(self):
            if not self.has_asked:
                self.sizes = self._packed_sizes(stream, context)
                self.has_asked = True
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
        try:
            self.config.shared_memory_bytes = index(shared_memory)
        except OverflowError:
            raise out_of_range("launch", "shared_memory", shared_memory) from None

        # One block has the three arrays, whose elements are all 8 bytes.
        self.parameters = <void **>PyMem_Malloc(8 * (3 * count + len(self.kept) + 1))
        if not self.parameters:
            raise MemoryError
        self.words = <uint64_t *>(self.parameters + count)
        self.uses = <handle *>(self.parameters + 2 * count)
        for used in self.kept:
            self.use(used)

        cdef bytes packed = kernel.known_sizes(stream, context)
        cdef const size_t *sizes = NULL if packed is None else <const size_t *>PyBytes_AsString(packed)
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
        data = PyBytes_FromObject(argument)
        self.kept.append(data)
        self.parameters[number] = PyBytes_AsString(data)
        return len(data)

    def addresses(self):
        return <uintptr_t>&self.config, <uintptr_t>self.parameters, <uintptr_t>self.uses, self.use_count
