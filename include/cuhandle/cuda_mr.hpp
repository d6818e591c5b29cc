// The heap as a cuda::mr resource, for the containers of RMM and CCCL. It needs CCCL 3.2, which comes with
// CUDA 13.2 and with RMM.
// SPDX-License-Identifier: MIT OR Apache-2.0

#ifndef CUHANDLE_CUDA_MR_HPP
#define CUHANDLE_CUDA_MR_HPP

#include <cuda/version>
#if defined(CCCL_VERSION) && CCCL_VERSION < 3002000
#error "cuhandle/cuda_mr.hpp needs CCCL 3.2 or later"
#endif

#include <cstddef>
#include <cuda/memory_resource>
#include <cuda/stream>

#include "address.hpp"

namespace cuh {

/// The heap of one device, on any of its streams, ours or not. It has no state besides the device's number, so
/// copies are equal and any thread may use one. Running out throws std::bad_alloc, and other failures Error.
class HeapResource {
public:
    using default_queries = cuda::mr::properties_list<cuda::mr::device_accessible>;

    constexpr explicit HeapResource(int32_t device) noexcept : device_(device) {}

    /// As cudaMallocAsync.
    [[nodiscard]] void *allocate(cuda::stream_ref stream, std::size_t bytes, std::size_t alignment = 256) const {
        return detail::allocate_address(device_, stream.get(), bytes, alignment);
    }

    /// As cudaFreeAsync: `stream` must have been ordered after every use of the memory.
    void deallocate(cuda::stream_ref stream, void *pointer, std::size_t, std::size_t = 256) const noexcept {
        detail::free_address(pointer, stream.get());
    }

    /// Any stream may use the memory at once. It waits for the legacy stream.
    [[nodiscard]] void *allocate_sync(std::size_t bytes, std::size_t alignment = 256) const {
        const StreamHandle legacy = call<cuh_stream_legacy>(ContextHandle::primary(device_).value()).value();
        void *pointer = detail::allocate_address(device_, nullptr, bytes, alignment);
        const Status status = legacy.synchronize();
        if (!status.ok()) detail::free_address(pointer, nullptr);
        status.check();
        return pointer;
    }

    /// The work that uses the memory must be done, or ordered before that of the legacy stream.
    void deallocate_sync(void *pointer, std::size_t, std::size_t = 256) const noexcept {
        detail::free_address(pointer, nullptr);
    }

    friend constexpr void get_property(const HeapResource &, cuda::mr::device_accessible) noexcept {}
    friend constexpr bool operator==(HeapResource a, HeapResource b) noexcept { return a.device_ == b.device_; }
    friend constexpr bool operator!=(HeapResource a, HeapResource b) noexcept { return !(a == b); }

private:
    int32_t device_;
};

}  // namespace cuh

#endif  // CUHANDLE_CUDA_MR_HPP
