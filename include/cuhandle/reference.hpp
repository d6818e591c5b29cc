// Owning and borrowed handles. A part of cuhandle.hpp.
// SPDX-License-Identifier: MIT OR Apache-2.0

#ifndef CUHANDLE_REFERENCE_HPP
#define CUHANDLE_REFERENCE_HPP

#include <cstddef>
#include <functional>
#include <type_traits>
#include <utility>

#include "status.hpp"

namespace cuh {

/// For a handle's constructor: it takes over the caller's reference.
inline constexpr struct TakeReference {
    explicit TakeReference() = default;
} take_reference{};

/// For a handle's constructor: the caller keeps its reference. A bad C handle gives an empty one.
inline constexpr struct AddReference {
    explicit AddReference() = default;
} add_reference{};

namespace detail {

/// The CUH_KIND_ of each C handle type, and -1 for any other type.
template <class C>
inline constexpr int32_t kind = -1;

template <class From, class To>
using IfConverts = std::enable_if_t<std::is_convertible_v<From, To>, int>;

}  // namespace detail

/// What all handles have: one reference to a resource, or none, as in a std::shared_ptr.
template <class C>
class Reference {
public:
    constexpr Reference() noexcept = default;
    constexpr Reference(std::nullptr_t) noexcept {}
    Reference(TakeReference, C handle) noexcept : handle_(handle) {}
    Reference(AddReference, C handle) noexcept
        : handle_(handle && cuh_retain(handle) == CUH_OK ? handle : nullptr) {}

    Reference(const Reference &other) noexcept : Reference(add_reference, other.get()) {}
    Reference(Reference &&other) noexcept : handle_(other.detach()) {}

    /// Any handle converts to an AnyHandle.
    template <class From, detail::IfConverts<From, C> = 0>
    Reference(const Reference<From> &other) noexcept : Reference(add_reference, other.get()) {}
    template <class From, detail::IfConverts<From, C> = 0>
    Reference(Reference<From> &&other) noexcept : handle_(other.detach()) {}

    Reference &operator=(const Reference &other) noexcept { return *this = Reference(other); }
    Reference &operator=(Reference &&other) noexcept {
        Reference(take_reference, other.detach()).swap(*this);
        return *this;
    }

    ~Reference() { reset(); }

    /// The C handle, for passing to a C function. The reference stays here.
    C get() const noexcept { return handle_; }
    explicit operator bool() const noexcept { return handle_ != nullptr; }

    /// Gives the reference to the caller, for cuh_release, and becomes empty.
    [[nodiscard]] C detach() noexcept { return std::exchange(handle_, nullptr); }

    void reset() noexcept {
        if (handle_) cuh_release(detach());
    }

    /// Empties the handle, and gives the place for the output of a C function that has no other use for it.
    C *out() noexcept {
        reset();
        return &handle_;
    }

    void swap(Reference &other) noexcept { std::swap(handle_, other.handle_); }

    friend bool operator==(const Reference &a, const Reference &b) noexcept { return a.get() == b.get(); }
    friend bool operator!=(const Reference &a, const Reference &b) noexcept { return !(a == b); }
    friend bool operator<(const Reference &a, const Reference &b) noexcept {
        return std::less<C>()(a.get(), b.get());
    }
    friend bool operator>(const Reference &a, const Reference &b) noexcept { return b < a; }
    friend bool operator<=(const Reference &a, const Reference &b) noexcept { return !(b < a); }
    friend bool operator>=(const Reference &a, const Reference &b) noexcept { return !(a < b); }

private:
    C handle_ = nullptr;
};

/// The owning form of the C handle type `C`. The everyday families add members to it.
template <class C>
class Handle : public Reference<C> {
public:
    using Reference<C>::Reference;
};

/// A handle argument: an owning handle, a C handle or nullptr. It takes no reference.
template <class C>
class Borrowed {
public:
    template <class From, detail::IfConverts<From, C> = 0>
    constexpr Borrowed(From handle) noexcept : handle_(handle) {}
    template <class From, detail::IfConverts<From, C> = 0>
    Borrowed(const Reference<From> &handle) noexcept : handle_(handle.get()) {}

    constexpr operator C() const noexcept { return handle_; }

private:
    C handle_;
};

#define CUH_FAMILY(Name, CType, KIND) \
    using Name = Handle<CType>;       \
    template <>                       \
    inline constexpr int32_t detail::kind<CType> = KIND;

CUH_FAMILY(AnyHandle, cuh_handle, CUH_KIND_ANY)
CUH_FAMILY(ContextHandle, cuh_context, CUH_KIND_CONTEXT)
CUH_FAMILY(StreamHandle, cuh_stream, CUH_KIND_STREAM)
CUH_FAMILY(EventHandle, cuh_event, CUH_KIND_EVENT)
CUH_FAMILY(PoolHandle, cuh_pool, CUH_KIND_POOL)
CUH_FAMILY(DevicePtrHandle, cuh_device_ptr, CUH_KIND_DEVICE_PTR)
CUH_FAMILY(OwnerHandle, cuh_owner, CUH_KIND_OWNER)
CUH_FAMILY(MemoryResourceHandle, cuh_memory_resource, CUH_KIND_MEMORY_RESOURCE)
CUH_FAMILY(LibraryHandle, cuh_library, CUH_KIND_LIBRARY)
CUH_FAMILY(KernelHandle, cuh_kernel, CUH_KIND_KERNEL)
CUH_FAMILY(HostHandle, cuh_host, CUH_KIND_HOST)
CUH_FAMILY(GraphHandle, cuh_graph, CUH_KIND_GRAPH)
CUH_FAMILY(GraphExecHandle, cuh_graph_exec, CUH_KIND_GRAPH_EXEC)
CUH_FAMILY(GraphNodeHandle, cuh_graph_node, CUH_KIND_GRAPH_NODE)
CUH_FAMILY(GraphMemoryHandle, cuh_graph_memory, CUH_KIND_GRAPH_MEMORY)
CUH_FAMILY(ArrayHandle, cuh_array, CUH_KIND_ARRAY)
CUH_FAMILY(MipmappedArrayHandle, cuh_mipmapped_array, CUH_KIND_MIPMAPPED_ARRAY)
CUH_FAMILY(TextureHandle, cuh_texture, CUH_KIND_TEXTURE)
CUH_FAMILY(SurfaceHandle, cuh_surface, CUH_KIND_SURFACE)
CUH_FAMILY(PhysicalMemoryHandle, cuh_physical_memory, CUH_KIND_PHYSICAL_MEMORY)
CUH_FAMILY(ReservationHandle, cuh_reservation, CUH_KIND_RESERVATION)
CUH_FAMILY(MappingHandle, cuh_mapping, CUH_KIND_MAPPING)
CUH_FAMILY(GraphicsResourceHandle, cuh_graphics_resource, CUH_KIND_GRAPHICS_RESOURCE)
CUH_FAMILY(LinkerHandle, cuh_linker, CUH_KIND_LINKER)
CUH_FAMILY(ModuleHandle, cuh_module, CUH_KIND_MODULE)

#undef CUH_FAMILY

/// Another reference, as the handle type `To`. It is empty if the resource is of another kind.
template <class To>
To handle_cast(Borrowed<cuh_handle> handle) noexcept {
    using C = decltype(To().get());
    int32_t kind = CUH_KIND_ANY;
    if (detail::kind<C> != CUH_KIND_ANY && handle) cuh_handle_kind(handle, &kind);
    return kind == detail::kind<C> ? To(add_reference, static_cast<C>(cuh_handle{handle})) : To();
}

}  // namespace cuh

template <class C>
struct std::hash<cuh::Handle<C>> {
    std::size_t operator()(const cuh::Handle<C> &handle) const noexcept {
        return std::hash<C>()(handle.get());
    }
};

#endif  // CUHANDLE_REFERENCE_HPP
