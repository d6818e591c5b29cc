// Thrust on our streams and our heap. Running out of memory throws std::bad_alloc, and other failures Error.
// SPDX-License-Identifier: MIT OR Apache-2.0

#ifndef CUHANDLE_THRUST_HPP
#define CUHANDLE_THRUST_HPP

#include <thrust/device_ptr.h>
#include <thrust/device_reference.h>
#include <thrust/system/cuda/execution_policy.h>

#include <cstddef>
#include <cstdint>
#include <new>
#include <type_traits>
#include <utility>

#include "address.hpp"

namespace cuh {

namespace detail {

/// For an algorithm's temporaries. Thrust copies it freely, so it holds no reference.
struct ThrustScratch {
    using value_type = char;

    explicit ThrustScratch(const StreamHandle &on)
        : device(call<cuh_stream_device>(on).value()), stream(on.raw().value()) {
        // The heap takes a raw default stream for the primary context's.
        const bool is_default = reinterpret_cast<uintptr_t>(stream) <= 2;
        if (is_default && on.context().value() != call<cuh_context_primary>(device).value()) {
            Status(fail(CUH_ERROR_WRONG_CONTEXT, "Thrust needs a created stream outside the primary context")).check();
        }
    }

    char *allocate(std::size_t bytes) const {
        return static_cast<char *>(allocate_address(device, stream, bytes, 0));
    }
    void deallocate(char *pointer, std::size_t) const noexcept { free_address(pointer, stream); }

    int32_t device;
    CUstream_st *stream;
};

}  // namespace detail

/// Runs an algorithm on `stream`, with its temporaries from the heap, or in a capture from the graph memory. As
/// with thrust::cuda::par_nosync, it waits only if it must return a result. Use it inside StreamHandle::submit,
/// which makes the context current and records the buffers.
inline auto thrust_policy(const StreamHandle &stream) {
    return thrust::cuda::par_nosync(detail::ThrustScratch(stream)).on(stream.raw().value());
}

/// Gives a thrust::device_vector memory from the heap, which is reused only after the work that `stream` has
/// queued when the vector frees it. It holds the stream.
template <class T>
class ThrustAllocator {
public:
    using value_type = T;
    using pointer = thrust::device_ptr<T>;
    using const_pointer = thrust::device_ptr<const T>;
    using reference = thrust::device_reference<T>;
    using const_reference = thrust::device_reference<const T>;
    // The stream goes with the memory.
    using propagate_on_container_move_assignment = std::true_type;
    using propagate_on_container_swap = std::true_type;

    explicit ThrustAllocator(StreamHandle stream) noexcept : stream_(std::move(stream)) {}
    template <class Other>
    ThrustAllocator(const ThrustAllocator<Other> &other) noexcept : stream_(other.stream()) {}
    // There is no move, since a vector that was moved from can be used again.
    ThrustAllocator(const ThrustAllocator &other) noexcept : stream_(other.stream_) {}
    ThrustAllocator &operator=(const ThrustAllocator &other) noexcept {
        stream_ = other.stream_;
        return *this;
    }
    // Not defaulted, or nvcc would infer that the device can call it.
    ~ThrustAllocator() {}

    /// It waits for the stream. A vector fills and copies its elements on the default stream, which would
    /// otherwise overtake the work of the memory's last owner.
    pointer allocate(std::size_t count) const {
        const detail::ThrustScratch on(stream_);
        const std::size_t bytes = count > SIZE_MAX / sizeof(T) ? SIZE_MAX : count * sizeof(T);
        void *memory = detail::allocate_address(on.device, on.stream, bytes, alignof(T));
        const Status status = stream_.synchronize();
        if (!status.ok()) detail::free_address(memory, on.stream);
        status.check();
        return pointer(static_cast<T *>(memory));
    }

    void deallocate(pointer memory, std::size_t) const noexcept {
        CUstream_st *raw = nullptr;
        cuh_stream_raw(stream_.get(), &raw);
        detail::free_address(memory.get(), raw);
    }

    const StreamHandle &stream() const noexcept { return stream_; }

    friend bool operator==(const ThrustAllocator &a, const ThrustAllocator &b) noexcept {
        return a.stream_ == b.stream_;
    }
    friend bool operator!=(const ThrustAllocator &a, const ThrustAllocator &b) noexcept { return !(a == b); }

private:
    StreamHandle stream_;
};

}  // namespace cuh

#endif  // CUHANDLE_THRUST_HPP
