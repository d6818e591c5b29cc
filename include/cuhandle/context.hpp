// Contexts, and keep-alives for C++ objects. A part of cuhandle.hpp.
// SPDX-License-Identifier: MIT OR Apache-2.0

#ifndef CUHANDLE_CONTEXT_HPP
#define CUHANDLE_CONTEXT_HPP

#include <utility>

#include "call.hpp"

namespace cuh {

template <>
class Handle<cuh_context> : public Reference<cuh_context> {
public:
    using Reference::Reference;

    static Result<ContextHandle> primary(int32_t device) { return call<cuh_context_primary>(device); }
    static Result<ContextHandle> current() { return call<cuh_context_current>(); }

    Result<CUctx_st *> raw() const { return call<cuh_context_raw>(get()); }
    Result<int32_t> device() const { return call<cuh_context_device>(get()); }
    Status synchronize() const { return call<cuh_context_synchronize>(get()); }
    /// Gives the context that was current. On an empty handle, it makes none current.
    Result<ContextHandle> set_current() const { return call<cuh_context_set_current>(get()); }
};

template <>
class Handle<cuh_owner> : public Reference<cuh_owner> {
public:
    using Reference::Reference;

    /// A keep-alive for any C++ object. It is destroyed after the last release, on any thread.
    template <class T>
    static Result<OwnerHandle> keep(T object, Borrowed<cuh_context> context = nullptr) {
        return of_new(new T(std::move(object)), context);
    }

private:
    friend StreamHandle;

    template <class T>
    static Result<OwnerHandle> of_new(T *object, Borrowed<cuh_context> context) noexcept {
        const cuh_callback destroy = [](void *user) noexcept { delete static_cast<T *>(user); };
        auto owner = call<cuh_owner_create>(context, destroy, object);
        if (!owner.ok()) delete object;
        return owner;
    }
};

}  // namespace cuh

#endif  // CUHANDLE_CONTEXT_HPP
