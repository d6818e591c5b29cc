// Libraries, modules, their kernels, and launches. A part of cuhandle.hpp.
// SPDX-License-Identifier: MIT OR Apache-2.0

#ifndef CUHANDLE_KERNEL_HPP
#define CUHANDLE_KERNEL_HPP

#include <cstddef>
#include <memory>
#include <string>
#include <type_traits>

#include "buffer.hpp"
#include "context.hpp"

namespace cuh {

/// The extent of a grid or a block.
struct Dimensions {
    uint32_t x = 1, y = 1, z = 1;
};

/// A grid with an extent of 0 is empty, and its launch does nothing.
inline cuh_launch_config launch_config(Dimensions grid, Dimensions block, uint32_t shared_memory_bytes = 0) {
    return {sizeof(cuh_launch_config),
            {grid.x, grid.y, grid.z},
            {block.x, block.y, block.z},
            shared_memory_bytes,
            CUH_GRID_MAY_BE_EMPTY};
}

/// `flags` are CUH_LAUNCH_ ones. By default there are no clusters.
inline cuh_launch_attributes launch_attributes(uint32_t flags, Dimensions cluster = {0, 0, 0}) {
    return {sizeof(cuh_launch_attributes), flags, {cluster.x, cluster.y, cluster.z}};
}

namespace detail {

/// The 64 bits by which a kernel knows a resource.
inline Result<uint64_t> device_value(const DevicePtrHandle &buffer) { return buffer.address(); }
inline Result<uint64_t> device_value(const TextureHandle &texture) { return call<cuh_texture_raw>(texture); }
inline Result<uint64_t> device_value(const SurfaceHandle &surface) { return call<cuh_surface_raw>(surface); }

/// Collects and checks the arguments of a kernel.
template <std::size_t Count>
class KernelArguments {
public:
    template <class T>
    void add(const T &value) noexcept {
        static_assert(std::is_trivially_copyable_v<T>, "a kernel's parameter is copied as bytes");
        static_assert(!std::is_array_v<T>, "pass a pointer to the first element, or a std::array by value");
        static_assert(kind<T> < 0, "pass an owning handle, not a C handle");
        push(const_cast<T *>(std::addressof(value)), sizeof(T), signature<T>());
    }

    template <class C>
    void add(const Handle<C> &handle) noexcept {
        uint64_t &slot = device_values_[count_];
        push(&slot, sizeof slot, signature<Handle<C>>());
        if (!handle || !status_.ok()) return;
        const Result<uint64_t> value = device_value(handle);
        if (value.ok()) slot = value.value();
        status_ = value;
        uses_[use_count_++] = handle.get();
    }

    template <class T>
    void add(const Buffer<T> &buffer) noexcept {
        add(buffer.handle());
    }

    Status launch(cuh_kernel kernel, cuh_stream stream, const cuh_launch_config &config,
                  const cuh_launch_attributes *attributes) {
        if (status_.ok()) status_ = Status(compare_with_parameters(kernel, stream));
        if (!status_.ok()) return status_;
        if (!attributes) return call<cuh_kernel_launch>(kernel, stream, &config, values_, uses_, use_count_);
        return call<cuh_kernel_launch_with>(kernel, stream, &config, attributes, values_, uses_, use_count_);
    }

private:
    void push(void *value, std::size_t size, const char *type) noexcept {
        values_[count_] = value;
        sizes_[count_] = size;
        types_[count_++] = type;
    }

    cuh_status compare_with_parameters(cuh_kernel kernel, cuh_stream stream) const {
        using std::to_string;
        std::size_t sizes[Count + 1] = {}, count = 0;
        const Result<ContextHandle> context = call<cuh_stream_context>(stream);
        if (!context.ok()) return context.code();
        const cuh_status status = cuh_kernel_parameters(kernel, context.value().get(), sizes, Count, &count);
        if (status != CUH_OK) return status == CUH_ERROR_UNSUPPORTED ? CUH_OK : status;
        if (count != Count) {
            return mistake("the kernel takes " + to_string(count) + (count == 1 ? " argument" : " arguments") +
                           ", and was given " + to_string(Count));
        }
        for (std::size_t index = 0; index < count; index++) {
            if (sizes_[index] == sizes[index]) continue;
            return mistake("argument " + to_string(index + 1) + ", of type " + type_in(types_[index]) +
                           ", has size " + to_string(sizes_[index]) + ", and the kernel's parameter has size " +
                           to_string(sizes[index]));
        }
        return CUH_OK;
    }

    static cuh_status mistake(const std::string &text) {
        return fail(CUH_ERROR_INVALID_ARGUMENT, "cuh::KernelHandle::launch: " + text);
    }

    // One to spare, since an array cannot be empty.
    void *values_[Count + 1] = {};
    std::size_t sizes_[Count + 1] = {};
    const char *types_[Count + 1] = {};
    uint64_t device_values_[Count + 1] = {};
    cuh_handle uses_[Count + 1] = {};
    std::size_t count_ = 0, use_count_ = 0;
    Status status_;
};

}  // namespace detail

template <>
class Handle<cuh_kernel> : public Reference<cuh_kernel> {
public:
    using Reference::Reference;

    Result<CUkern_st *> raw() const { return call<cuh_kernel_raw>(get()); }

    /// A buffer, texture or surface is passed as the kernel knows it, or as 0 if empty, and outlives the
    /// launch. Any other argument must have exactly the type of its parameter. From CUDA 12.4 on, a wrong count
    /// or size is CUH_ERROR_INVALID_ARGUMENT.
    template <class... Arguments>
    Status launch(Borrowed<cuh_stream> stream, const cuh_launch_config &config,
                  const Arguments &...arguments) const {
        detail::KernelArguments<sizeof...(Arguments)> list;
        (list.add(arguments), ...);
        return list.launch(get(), stream, config, nullptr);
    }

    template <class... Arguments>
    Status launch_with(Borrowed<cuh_stream> stream, const cuh_launch_config &config,
                       const cuh_launch_attributes &attributes, const Arguments &...arguments) const {
        detail::KernelArguments<sizeof...(Arguments)> list;
        (list.add(arguments), ...);
        return list.launch(get(), stream, config, &attributes);
    }
};

template <>
class Handle<cuh_library> : public Reference<cuh_library> {
public:
    using Reference::Reference;

    /// The compiler's log is in the message of a failure.
    static Result<LibraryHandle> load(const void *code, std::size_t size) {
        return call<cuh_library_load>(code, size, nullptr, 0);
    }
    static Result<LibraryHandle> load_with(const void *code, std::size_t size, const cuh_jit_options &options) {
        return call<cuh_library_load_with>(code, size, &options, nullptr, 0);
    }
    static Result<LibraryHandle> load_file(const char *path) {
        return call<cuh_library_load_file>(path, nullptr, 0);
    }

    Result<CUlib_st *> raw() const { return call<cuh_library_raw>(get()); }
    Result<KernelHandle> kernel(const char *name) const { return call<cuh_library_kernel>(get(), name); }
    Result<DevicePtrHandle> global(Borrowed<cuh_context> context, const char *name) const {
        return call<cuh_library_global>(get(), context, name);
    }
};

template <>
class Handle<cuh_module> : public Reference<cuh_module> {
public:
    using Reference::Reference;

    /// The compiler's log is in the message of a failure.
    static Result<ModuleHandle> load(Borrowed<cuh_context> context, const void *code, std::size_t size) {
        return call<cuh_module_load>(context, code, size, nullptr, 0);
    }

    Result<CUmod_st *> raw() const { return call<cuh_module_raw>(get()); }
    Result<KernelHandle> kernel(const char *name) const { return call<cuh_module_kernel>(get(), name); }
    Result<DevicePtrHandle> global(const char *name) const { return call<cuh_module_global>(get(), name); }
};

}  // namespace cuh

#endif  // CUHANDLE_KERNEL_HPP
