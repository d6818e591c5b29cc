# Buffers, events and streams.


cdef class Allocation(Reference):
    """Buffer's constructor."""

    def __init__(self, stream, size, *, pool=None):
        if pool is not None:
            self._allocate_from(pool, stream, size)
            return
        cdef handle on = handle_of(stream, "stream"), made = NULL
        cdef size_t count = size_from(size, "size")
        cdef int32_t status
        with nogil:
            status = device_ptr_alloc(on, count, <void *>&made)
            if status == CUH_CUDA_ERROR_OUT_OF_MEMORY:
                with gil:
                    gc.collect()
                status = device_ptr_alloc(on, count, <void *>&made)
        if status:
            raise failure(status, stream)
        self.own(made)


cpdef uint64_t address(buffer) except? 0:
    return address_behind(handle_of(buffer, "buffer"), buffer)


cdef inline uint64_t address_behind(handle held, buffer) except? 0:
    cdef uint64_t value = 0
    cdef int32_t status = device_ptr_address(held, &value)
    if status:
        raise failure(status, buffer)
    return value


def size(buffer):
    cdef size_t value = 0
    cdef int32_t status = device_ptr_size(handle_of(buffer, "buffer"), &value)
    if status:
        raise failure(status, buffer)
    return value


def location(buffer):
    cdef int32_t device = 0
    cdef uint32_t access = 0
    cdef int32_t status = device_ptr_location(handle_of(buffer, "buffer"), &device, &access)
    if status:
        raise failure(status, buffer)
    return device, access


def raw_stream(stream):
    cdef uintptr_t value = 0
    cdef int32_t status = stream_raw(handle_of(stream, "stream"), <void *>&value)
    if status:
        raise failure(status, stream)
    return value


def create_event(Reference event not None, context, uint32_t flags):
    cdef handle where = handle_of(context, "context"), made = NULL
    cdef int32_t status
    with nogil:
        status = event_create(where, flags, <void *>&made)
    if status:
        raise failure(status, context)
    event.own(made)


cdef int32_t find_default_stream(bint per_thread, int32_t device, handle *out) noexcept nogil:
    cdef handle context = NULL
    cdef int32_t status = context_primary(device, <void *>&context)
    if not status:
        status = stream_per_thread(context, <void *>out) if per_thread else stream_legacy(context, <void *>out)
        release(context)
    return status


def default_stream(Reference stream not None, bint per_thread, int32_t device):
    cdef handle made = NULL
    cdef int32_t status
    with nogil:
        status = find_default_stream(per_thread, device, &made)
    if status:
        raise failure(status)
    stream.own(made)
    return stream


ctypedef int32_t (*order_call)(handle, handle) noexcept nogil
ctypedef int32_t (*question)(handle, int32_t *) noexcept nogil


cdef order(order_call call, own, other, str role):
    cdef handle first = handle_of(own, "handle"), second = handle_of(other, role)
    cdef int32_t status
    with nogil:
        status = call(first, second)
    if status:
        raise failure(status, own, other)


cdef bint ask(question call, about) except -1:
    cdef handle value = handle_of(about, "handle")
    cdef int32_t status, answer = 0
    with nogil:
        status = call(value, &answer)
    if status:
        raise failure(status, about)
    return answer != 0


def record(event, stream):
    order(<order_call>event_record, event, stream, "stream")


def wait_event(stream, event):
    order(<order_call>stream_wait_event, stream, event, "event")


def wait_stream(stream, other):
    order(<order_call>stream_wait_stream, stream, other, "stream")


def query_event(event):
    return ask(<question>event_query, event)


def query_stream(stream):
    return ask(<question>stream_query, stream)


def is_capturing(stream):
    return ask(<question>stream_is_capturing, stream)
