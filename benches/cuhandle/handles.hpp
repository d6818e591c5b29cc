// Owners for our handles, over the exported C calls of the shared library.
#pragma once
#include <cuhandle.h>

#include <memory>

#include "workloads/common.hpp"

struct Release {
    void operator()(cuh_handle handle) const { MUST(cuh_release(handle)); }
};
using Buffer = std::unique_ptr<const cuh_device_ptr_s, Release>;
using Stream = std::shared_ptr<const cuh_stream_s>;

inline cuh_context context() {
    static cuh_context primary = [] {
        cuh_context made;
        MUST(cuh_context_primary(0, &made));
        return made;
    }();
    return primary;
}

// Calls `make` with `arguments` and an output, for a stream.
template <class Make, class... Arguments>
Stream stream_from(Make make, Arguments... arguments) {
    cuh_stream stream;
    MUST(make(arguments..., &stream));
    return Stream(stream, Release{});
}

inline CUstream raw(const Stream& stream) {
    CUstream value;
    MUST(cuh_stream_raw(stream.get(), &value));
    return value;
}

// A stream that no other code knows.
inline Stream private_stream() { return stream_from(cuh_stream_create, context(), CUH_STREAM_NON_BLOCKING, 0); }

// A stream whose raw value is taken. Other code can capture it, so each call has to ask the driver.
inline Stream created_stream() {
    Stream stream = private_stream();
    raw(stream);
    return stream;
}

inline Buffer allocate(size_t size, const Stream& stream) {
    cuh_device_ptr buffer;
    MUST(cuh_device_ptr_alloc(stream.get(), size, &buffer));
    return Buffer(buffer);
}

inline Buffer allocate_from(cuh_pool pool, size_t size, const Stream& stream) {
    cuh_device_ptr buffer;
    MUST(cuh_device_ptr_alloc_from_pool(pool, stream.get(), size, &buffer));
    return Buffer(buffer);
}

inline CUdeviceptr address_of(cuh_device_ptr buffer) {
    uint64_t address;
    MUST(cuh_device_ptr_address(buffer, &address));
    return address;
}

// It reads each buffer's address, as anyone does who launches their own kernels.
inline auto alloc_on(const Stream& stream) {
    return [=](size_t size) {
        Buffer buffer = allocate(size, stream);
        address_of(buffer.get());
        return buffer;
    };
}

inline auto make_alloc() { return alloc_on(created_stream()); }
