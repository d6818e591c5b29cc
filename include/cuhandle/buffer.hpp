// Buffers, of bytes and of any type. A part of cuhandle.hpp.
// SPDX-License-Identifier: MIT OR Apache-2.0

#ifndef CUHANDLE_BUFFER_HPP
#define CUHANDLE_BUFFER_HPP

#include <cstddef>
#include <cstdint>
#include <string>
#include <type_traits>
#include <utility>

#include "call.hpp"

namespace cuh {

template <>
class Handle<cuh_device_ptr> : public Reference<cuh_device_ptr> {
public:
    using Reference::Reference;

    static Result<DevicePtrHandle> alloc(Borrowed<cuh_stream> stream, std::size_t size) {
        return call<cuh_device_ptr_alloc>(stream, size);
    }
    static Result<DevicePtrHandle> alloc_staging(Borrowed<cuh_stream> stream, std::size_t size) {
        return call<cuh_device_ptr_alloc_staging>(stream, size);
    }

    Result<uint64_t> address() const { return call<cuh_device_ptr_address>(get()); }
    Result<std::size_t> size() const { return call<cuh_device_ptr_size>(get()); }
    Result<DevicePtrHandle> view(std::size_t offset, std::size_t bytes) const {
        return call<cuh_device_ptr_view>(get(), offset, bytes);
    }
    Status record_use(Borrowed<cuh_stream> stream) const {
        return call<cuh_device_ptr_record_use>(get(), stream);
    }
    Status fill(std::size_t offset, std::size_t bytes, uint8_t value, Borrowed<cuh_stream> stream) const {
        return call<cuh_device_ptr_fill>(get(), offset, bytes, value, stream);
    }
    Status write(std::size_t offset, const void *from, std::size_t bytes, Borrowed<cuh_stream> stream) const {
        return call<cuh_device_ptr_write>(get(), offset, from, bytes, stream);
    }
    Status read(std::size_t offset, void *to, std::size_t bytes, Borrowed<cuh_stream> stream) const {
        return call<cuh_device_ptr_read>(get(), offset, to, bytes, stream);
    }
    Status write_async(std::size_t offset, const void *from, std::size_t bytes,
                       Borrowed<cuh_stream> stream) const {
        return call<cuh_device_ptr_write_async>(get(), offset, from, bytes, stream);
    }
    Result<DevicePtrHandle> read_async(std::size_t offset, std::size_t bytes,
                                       Borrowed<cuh_stream> stream) const {
        return call<cuh_device_ptr_read_async>(get(), offset, bytes, stream);
    }

    /// The handle is empty after a success, and unchanged after a failure.
    Status release_on(Borrowed<cuh_stream> stream, uint32_t flags = 0) {
        const Status status(cuh_device_ptr_release_on(get(), stream, flags));
        if (status.ok()) static_cast<void>(detach());
        return status;
    }
};

/// A DevicePtrHandle whose memory is an array of `T`. Copies share the memory, and no element is constructed. It
/// is a contiguous range, so a span can be made of it. The host may touch the elements only in host memory.
template <class T>
class Buffer {
    static_assert(std::is_trivially_destructible_v<T>, "a buffer's elements are copied as bytes");

public:
    using value_type = std::remove_cv_t<T>;

    Buffer() noexcept = default;
    Buffer(const Buffer &) noexcept = default;
    Buffer(Buffer &&other) noexcept { *this = std::move(other); }
    Buffer &operator=(const Buffer &) noexcept = default;
    Buffer &operator=(Buffer &&other) noexcept {
        handle_ = std::move(other.handle_);
        data_ = std::exchange(other.data_, nullptr);
        size_ = std::exchange(other.size_, 0);
        return *this;
    }

    static Result<Buffer> alloc(Borrowed<cuh_stream> stream, std::size_t count) {
        return of_output(call<cuh_device_ptr_alloc_aligned>(stream, bytes(count), alignof(T)));
    }
    static Result<Buffer> alloc_staging(Borrowed<cuh_stream> stream, std::size_t count) {
        return of_output(DevicePtrHandle::alloc_staging(stream, bytes(count)));
    }

    /// Gives any memory a type. It must be aligned for that, and hold a whole number of elements.
    static Result<Buffer> of(DevicePtrHandle memory) {
        uint64_t address = 0;
        std::size_t length = 0;
        Status status = call<cuh_device_ptr_address>(memory, &address);
        if (status.ok()) status = call<cuh_device_ptr_size>(memory, &length);
        if (status.ok() && (address % alignof(T) != 0 || length % sizeof(T) != 0)) {
            status = misfit(address % alignof(T) != 0 ? "the memory is not aligned for "
                                                      : "the size is not a multiple of that of ");
        }
        if (!status.ok()) return {status, Buffer()};
        return {status, Buffer(std::move(memory), reinterpret_cast<T *>(address), length / sizeof(T))};
    }

    T *data() const noexcept { return data_; }
    std::size_t size() const noexcept { return size_; }
    std::size_t size_bytes() const noexcept { return size_ * sizeof(T); }
    bool empty() const noexcept { return size_ == 0; }
    T *begin() const noexcept { return data_; }
    T *end() const noexcept { return data_ + size_; }

    const DevicePtrHandle &handle() const noexcept { return handle_; }
    /// It goes wherever a call borrows its handle.
    template <class C, detail::IfConverts<cuh_device_ptr, C> = 0>
    operator Borrowed<C>() const noexcept {
        return handle_;
    }

    Result<Buffer> view(std::size_t first, std::size_t count) const {
        return of_output(handle_.view(bytes(first), bytes(count)));
    }

    // These begin at the first element. For any other, take a view.
    Status fill_bytes(uint8_t value, Borrowed<cuh_stream> stream) const {
        return handle_.fill(0, size_bytes(), value, stream);
    }
    Status copy_from(const Buffer &from, Borrowed<cuh_stream> stream) const {
        return call<cuh_device_ptr_copy>(handle_, 0, from.handle_, 0, from.size_bytes(), stream);
    }
    Status write_async(const T *from, std::size_t count, Borrowed<cuh_stream> stream) const {
        return handle_.write_async(0, from, bytes(count), stream);
    }
    Result<Buffer> read_async(Borrowed<cuh_stream> stream) const {
        return of_output(handle_.read_async(0, size_bytes(), stream));
    }
    Status read(value_type *to, std::size_t count, Borrowed<cuh_stream> stream) const {
        return handle_.read(0, to, bytes(count), stream);
    }

private:
    Buffer(DevicePtrHandle memory, T *first, std::size_t count) noexcept
        : handle_(std::move(memory)), data_(first), size_(count) {}

    /// A count that would wrap around becomes a size that every call refuses.
    static constexpr std::size_t bytes(std::size_t count) noexcept {
        return count > SIZE_MAX / sizeof(T) ? SIZE_MAX : count * sizeof(T);
    }

    static Result<Buffer> of_output(Result<DevicePtrHandle> output) {
        return output.ok() ? of(std::move(output).value()) : Result<Buffer>(output, Buffer());
    }

    static Status misfit(const std::string &how) {
        const std::string type = detail::type_in(detail::signature<T>());
        return Status(detail::fail(CUH_ERROR_INVALID_ARGUMENT, "cuh::Buffer: " + how + type));
    }

    DevicePtrHandle handle_;
    T *data_ = nullptr;
    std::size_t size_ = 0;
};

}  // namespace cuh

#endif  // CUHANDLE_BUFFER_HPP
