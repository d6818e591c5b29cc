# PyTorch's plain allocator, for when the full one cannot be built.

ctypedef void (*thrower)(const char *, const char *, uint32_t, const char *) noexcept nogil
cdef thrower throw_in_torch


def set_torch_thrower(uintptr_t function):
    global throw_in_torch
    throw_in_torch = <thrower>function


# PyTorch does not look at what a pluggable allocator returns, so a failure must be a C++ exception.
cdef public void *cuhandle_torch_alloc(size_t size, int32_t device, void *stream) noexcept nogil:
    cdef uint64_t made = 0
    cdef char message[1024]
    cdef int32_t status = address_alloc(device, stream, size, 0, &made)
    if status:
        strcpy(message, b"CUDA out of memory. " if status == CUH_CUDA_ERROR_OUT_OF_MEMORY else b"")
        error_message(status, message + strlen(message), sizeof(message) - strlen(message))
        throw_in_torch(b"cuhandle_torch_alloc", b"cuhandle", 0, message)
    return <void *>made


cdef public void cuhandle_torch_free(void *pointer, size_t size, int32_t device, void *stream) noexcept nogil:
    torch_free(pointer, size, device, stream)
