// Launches a __global__ function on a stream of ours. It needs the CUDA runtime, from 12.0 on.
// SPDX-License-Identifier: MIT OR Apache-2.0

#ifndef CUHANDLE_CUDA_LAUNCH_HPP
#define CUHANDLE_CUDA_LAUNCH_HPP

#include <cuda_runtime_api.h>

#include <cstddef>
#include <string>
#include <type_traits>
#include <utility>

#include "../cuhandle.hpp"

namespace cuh {

/// What stands between <<< and >>>, without the stream, and then the attributes of cuh_launch_attributes.
struct LaunchShape {
    dim3 grid, block;
    std::size_t shared_memory_bytes = 0;
    /// CUH_LAUNCH_ flags.
    uint32_t flags = 0;
    /// The blocks in a cluster. By default there are no clusters, unless the kernel declares them.
    dim3 cluster{0, 0, 0};
};

namespace detail {

template <class T>
inline constexpr bool is_buffer = false;
template <class T>
inline constexpr bool is_buffer<Buffer<T>> = true;

template <class T>
inline constexpr bool is_image = std::is_same_v<T, TextureHandle> || std::is_same_v<T, SurfaceHandle>;

template <class Argument>
cuh_handle use_of(const Argument &argument) noexcept {
    if constexpr (is_buffer<Argument> || is_image<Argument>) {
        return Borrowed<cuh_handle>(argument);
    } else {
        return nullptr;
    }
}

template <class Parameter, class Argument>
Parameter parameter_of(Argument &&argument) {
    using Plain = std::decay_t<Argument>;
    if constexpr (is_buffer<Plain>) {
        // Its elements must not be taken for those of a base class, which are smaller.
        using Element = std::remove_pointer_t<decltype(argument.data())>;
        if constexpr (std::is_pointer_v<Parameter>) {
            using Pointee = std::remove_cv_t<std::remove_pointer_t<Parameter>>;
            static_assert(std::is_convertible_v<Element *, Parameter> &&
                              (std::is_void_v<Pointee> || std::is_same_v<Pointee, std::remove_cv_t<Element>>),
                          "the kernel takes a pointer to another type than the buffer's");
            return argument.data();
        } else {
            static_assert(std::is_constructible_v<Parameter, Element *, std::size_t>,
                          "a buffer goes to a pointer, or to a span of its type");
            return Parameter(argument.data(), argument.size());
        }
    } else if constexpr (is_image<Plain>) {
        static_assert(std::is_same_v<Parameter, cudaTextureObject_t>, "a texture or surface goes to its object");
        // The submission has checked the handle.
        return argument ? device_value(argument).value() : 0;
    } else {
        static_assert(!std::is_same_v<Plain, DevicePtrHandle>, "give the memory a type with cuh::Buffer<T>::of");
        static_assert(kind<Plain> < 0, "pass an owning handle, not a C handle");
        static_assert(std::is_convertible_v<Argument, Parameter>,
                      "an argument does not convert to the kernel's parameter");
        return std::forward<Argument>(argument);
    }
}

inline cudaError_t launch_function(cudaStream_t stream, const LaunchShape &shape, const void *kernel,
                                   void **parameters) {
    cudaLaunchAttribute attributes[3] = {};
    cudaLaunchConfig_t config{shape.grid, shape.block, shape.shared_memory_bytes, stream, attributes, 0};
    const auto add = [&](cudaLaunchAttributeID id) -> cudaLaunchAttributeValue & {
        attributes[config.numAttrs].id = id;
        return attributes[config.numAttrs++].val;
    };
    if (shape.flags & CUH_LAUNCH_COOPERATIVE) add(cudaLaunchAttributeCooperative).cooperative = 1;
    if (shape.flags & CUH_LAUNCH_PROGRAMMATIC) {
        add(cudaLaunchAttributeProgrammaticStreamSerialization).programmaticStreamSerializationAllowed = 1;
    }
    if (const dim3 size = shape.cluster; size.x || size.y || size.z) {
        add(cudaLaunchAttributeClusterDimension).clusterDim = {size.x ? size.x : 1, size.y ? size.y : 1,
                                                               size.z ? size.z : 1};
    }
    return cudaLaunchKernelExC(&config, kernel, parameters);
}

template <class... Parameters>
cuh_status launch_converted(cudaStream_t stream, const LaunchShape &shape, void (*kernel)(Parameters...),
                            Parameters... values) {
    if (shape.flags & ~uint32_t{CUH_LAUNCH_COOPERATIVE | CUH_LAUNCH_PROGRAMMATIC}) {
        return fail(CUH_ERROR_INVALID_ARGUMENT, "cuh::launch: unknown flags");
    }
    if (shape.grid.x == 0 || shape.grid.y == 0 || shape.grid.z == 0) return CUH_OK;
    void *parameters[] = {std::addressof(values)..., nullptr};
    const cudaError_t error = launch_function(stream, shape, reinterpret_cast<const void *>(kernel), parameters);
    if (error == cudaSuccess) return CUH_OK;
    // Or the runtime would report it again, to whoever asks next.
    static_cast<void>(cudaGetLastError());
    return fail(error, std::string("cuh::launch: ") + cudaGetErrorName(error) + ": " + cudaGetErrorString(error));
}

}  // namespace detail

/// Does what `kernel<<<grid, block, shared_memory_bytes, stream>>>(arguments...)` does, in the stream's context.
/// A Buffer becomes a pointer or a span, and a texture or surface its object, and each outlives the launch. An
/// empty grid does nothing.
template <class... Parameters, class... Arguments>
Status launch(const StreamHandle &stream, const LaunchShape &shape, void (*kernel)(Parameters...),
              Arguments &&...arguments) {
    static_assert(sizeof...(Parameters) == sizeof...(Arguments), "the kernel takes another number of arguments");
    return stream.submit({detail::use_of(arguments)...}, [&](cudaStream_t raw) {
        return detail::launch_converted<Parameters...>(
            raw, shape, kernel, detail::parameter_of<Parameters>(std::forward<Arguments>(arguments))...);
    });
}

}  // namespace cuh

#endif  // CUHANDLE_CUDA_LAUNCH_HPP
