# A kernel's arguments, as a launch and a graph node take them.


cdef inline long long as_count(given) except? -2:
    """The integer if it fits in 32 bits with no sign, or else -1."""
    cdef int overflow
    cdef long long value = PyLong_AsLongLongAndOverflow(given, &overflow)
    return value if 0 <= value <= UINT32_MAX else -1


cdef inline int read_length(uint32_t *length, part, shape, str role, int least) except -1:
    cdef long long value = as_count(part)
    if value < least:
        raise invalid(f"{role} cannot be {shape}")
    length[0] = value
    return 0


cdef inline int read_shape(uint32_t *lengths, given, str role, int least) except -1:
    lengths[1] = lengths[2] = 1
    if type(given) is int or not hasattr(given, "__len__"):
        return read_length(lengths, given, given, role, least)
    cdef tuple parts = tuple(given)
    cdef Py_ssize_t axis
    if not 1 <= len(parts) <= 3:
        raise invalid(f"{role} must be one to three numbers, not {given}")
    for axis, part in enumerate(parts):
        read_length(lengths + axis, part, given, role, least)
    return 0


# Types whose values have been passed as their bytes. Finding that out takes longer than the rest of a launch.
cdef set plain_types = set()
cdef enum:
    MOST_PLAIN_TYPES = 256
    # Words for a launch's three arrays, which is enough for 16 arguments. More go on the heap.
    ROOM = 48


cdef struct Packed:
    cuh_launch_config config
    void **parameters
    uint64_t *words
    handle *uses
    size_t use_count
    uint64_t room[ROOM]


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
        cdef handle kernel = <handle>atomic_read(&self.held), on = handle_of(stream, "stream")
        cdef cuh_launch_attributes attributes
        cdef int32_t status
        memset(&attributes, 0, sizeof(attributes))
        attributes.struct_size = sizeof(attributes)
        attributes.flags = cooperative * CUH_LAUNCH_COOPERATIVE | programmatic * CUH_LAUNCH_PROGRAMMATIC
        if cluster is not None:
            read_shape(attributes.cluster, cluster, "cluster", 1)
        cdef Packed packed
        kept = pack(&packed, self, stream, None, arguments, grid, block, shared_memory, uses)
        with nogil:
            status = kernel_launch_with(
                kernel, on, &packed.config, &attributes, packed.parameters, packed.uses, packed.use_count
            )
        if status:
            raise failure(status, self, stream, *arguments, *kept)

    def _for_graph(self, context, tuple arguments not None, grid, block, shared_memory, uses):
        cdef Launch launch = Launch.__new__(Launch)
        kept = pack(&launch.packed, self, None, context, arguments, grid, block, shared_memory, uses)
        launch.kept = arguments, kept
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
    """A graph node's arguments."""

    cdef Packed packed
    cdef tuple kept

    def addresses(self):
        cdef Packed *packed = &self.packed
        return <uintptr_t>&packed.config, <uintptr_t>packed.parameters, <uintptr_t>packed.uses, packed.use_count


cdef list pack(
    Packed *packed, Launcher kernel, stream, context, tuple arguments, grid, block, shared_memory, uses
):
    """It is for `stream`, or if that is None for a graph of `context`. Returns what else `packed` points to."""
    packed.config.struct_size, packed.config.flags = sizeof(cuh_launch_config), CUH_GRID_MAY_BE_EMPTY
    read_shape(packed.config.grid, grid, "grid", 0)
    read_shape(packed.config.block, block, "block", 1)
    cdef long long shared_bytes = as_count(shared_memory)
    if shared_bytes < 0:
        raise out_of_range("launch", "shared_memory", shared_memory)
    packed.config.shared_memory_bytes = shared_bytes

    cdef list kept = list(uses)
    cdef Py_ssize_t count = len(arguments), extra = len(kept), number
    packed.parameters = <void **>packed.room
    if 3 * count + extra > ROOM:
        room = bytearray(8 * (3 * count + extra))
        kept.append(room)
        packed.parameters = <void **>PyByteArray_AsString(room)
    packed.words, packed.uses = <uint64_t *>(packed.parameters + count), <handle *>(packed.parameters + 2 * count)
    packed.use_count = 0
    for number in range(extra):
        add_use(packed, handle_of(kept[number], "use"))

    cdef bytes known = kernel.known_sizes(stream, context)
    cdef size_t *sizes = NULL if known is None else <size_t *>PyBytes_AsString(known)
    if sizes and len(known) != count * sizeof(size_t):
        raise invalid(f"the kernel takes {len(known) // sizeof(size_t)} argument(s), not {count}")
    cdef size_t given
    for number in range(count):
        argument = arguments[number]
        packed.parameters[number] = &packed.words[number]
        if isinstance(argument, Allocation):
            given = add_buffer(packed, number, <Allocation>argument)
        elif type(argument) in plain_types:
            given = add_bytes(packed, number, argument, kept)
        else:
            given = add_other(packed, number, argument, kept, kernel, stream)
        if sizes and given != sizes[number]:
            raise invalid(
                f"argument {number + 1}, a {type(argument).__name__}, has {given} bytes, "
                f"and the kernel takes {sizes[number]} there"
            )
    return kept


cdef inline void add_use(Packed *packed, handle used) noexcept:
    packed.uses[packed.use_count] = used
    packed.use_count += 1


# Each of these three returns the argument's size.
cdef inline size_t add_buffer(Packed *packed, Py_ssize_t number, Allocation buffer) except 0:
    cdef handle held = <handle>atomic_read(&buffer.held)
    packed.words[number] = address_behind(held, buffer)
    add_use(packed, held)
    return sizeof(uint64_t)


cdef size_t add_bytes(Packed *packed, Py_ssize_t number, argument, list kept) except? 0:
    cdef Py_buffer view
    cdef size_t size
    # A scalar needs no copy on the heap.
    PyObject_GetBuffer(argument, &view, PyBUF_STRIDED_RO)
    size = view.len if view.ndim == 0 and view.len <= sizeof(uint64_t) else 0
    memcpy(&packed.words[number], view.buf, size)
    PyBuffer_Release(&view)
    if size:
        return size
    data = PyBytes_FromObject(argument)
    kept.append(data)
    packed.parameters[number] = PyBytes_AsString(data)
    return len(data)


cdef size_t add_other(Packed *packed, Py_ssize_t number, argument, list kept, kernel, stream) except? 0:
    is_array = hasattr(argument, "__dlpack_device__")
    if is_array:
        argument = kernel._borrow(argument, stream)
    if hasattr(argument, "_for_kernel"):
        packed.words[number], used = argument._for_kernel()
        kept.append(used)
        add_use(packed, handle_of(used, "use"))
        return sizeof(uint64_t)
    if not PyObject_CheckBuffer(argument):
        raise TypeError(f"{argument!r} has no size in C: pass it as, say, ctypes.c_int32")
    if not is_array and len(plain_types) < MOST_PLAIN_TYPES:
        plain_types.add(type(argument))
    return add_bytes(packed, number, argument, kept)
