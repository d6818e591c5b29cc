// Allocation for other libraries' interfaces, which have a pointer and a raw stream, and throw. It is what
// cuda_mr.hpp and thrust.hpp share.
// SPDX-License-Identifier: MIT OR Apache-2.0

#ifndef CUHANDLE_ADDRESS_HPP
#define CUHANDLE_ADDRESS_HPP

#include <cstddef>
#include <cstdio>
#include <new>

#include "../cuhandle.hpp"

namespace cuh::detail {

class OutOfMemory : public std::bad_alloc {
public:
    explicit OutOfMemory(Status status) : error_(status.code(), status.message()) {}
    const char *what() const noexcept override { return error_.what(); }

private:
    Error error_;
};

inline void *allocate_address(int32_t device, CUstream_st *stream, std::size_t size, std::size_t alignment) {
    uint64_t address;
    const Status status(cuh_address_alloc(device, stream, size, alignment, &address));
#ifdef __cpp_exceptions
    if (status.code() == CUH_CUDA_ERROR_OUT_OF_MEMORY) throw OutOfMemory(status);
#endif
    status.check();
    return reinterpret_cast<void *>(address);
}

/// Destructors call it, so a failure has nowhere to go but stderr.
inline void free_address(void *pointer, CUstream_st *stream) noexcept {
    const cuh_status status = cuh_address_free(reinterpret_cast<uint64_t>(pointer), stream);
    // At exit and in a forked child, there is nothing left to give the memory back to.
    if (status == CUH_OK || status == CUH_CUDA_ERROR_DEINITIALIZED || status == CUH_ERROR_FORKED) return;
    char message[512];
    cuh_error_message(status, message, sizeof message);
    std::fprintf(stderr, "cuhandle: %s\n", message);
}

}  // namespace cuh::detail

#endif  // CUHANDLE_ADDRESS_HPP
