// cuhandle for C++17: owning handles over cuhandle.h. SPDX-License-Identifier: MIT OR Apache-2.0
//
// Failures come back as a Status or a Result. Only check() and value() throw, and with exceptions off they
// print the message and abort. A member does what the C function of its name does: see cuhandle.h.

#ifndef CUHANDLE_HPP
#define CUHANDLE_HPP

#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>

#include "cuhandle.h"

// What depends on exceptions takes this as a template argument, so that files built with and without them
// can share a program, and the linker does not give one the other's code.
#ifdef __cpp_exceptions
#define CUH_HAS_EXCEPTIONS true
#else
#define CUH_HAS_EXCEPTIONS false
#endif

namespace cuh {

// ---- Failures ----

/// What check() and value() throw.
class Error : public std::runtime_error {
public:
    Error(cuh_status code, const std::string &message) : std::runtime_error(message), code_(code) {}
    cuh_status code() const noexcept { return code_; }

private:
    cuh_status code_;
};

/// What a call came to.
class [[nodiscard]] Status {
public:
    constexpr explicit Status(cuh_status code = CUH_OK) noexcept : code_(code) {}

    constexpr cuh_status code() const noexcept { return code_; }
    constexpr bool ok() const noexcept { return code_ == CUH_OK; }
    const char *name() const noexcept { return cuh_status_name(code_); }

    /// It names the call and the cause if asked on the failing thread, before its next failure.
    std::string message() const {
        std::string text(cuh_error_message(code_, nullptr, 0), '\0');
        cuh_error_message(code_, text.data(), text.size() + 1);
        return text;
    }

    /// Returns only if the call succeeded.
    template <bool = CUH_HAS_EXCEPTIONS>
    void check() const {
        if (ok()) return;
#ifdef __cpp_exceptions
        throw Error(code_, message());
#else
        std::fprintf(stderr, "cuhandle: %s\n", message().c_str());
        std::abort();
#endif
    }

private:
    cuh_status code_;
};

/// A call's status and its output.
template <class T>
class [[nodiscard]] Result : public Status {
public:
    Result(Status status, T value) noexcept : Status(status), value_(std::move(value)) {}

    /// The output, after check().
    template <bool Throws = CUH_HAS_EXCEPTIONS>
    const T &value() const & {
        check<Throws>();
        return value_;
    }
    template <bool Throws = CUH_HAS_EXCEPTIONS>
    T value() && {
        check<Throws>();
        return std::move(value_);
    }

private:
    T value_;
};

// ---- References ----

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

/// The owning form of the C handle type `C`. The everyday families add members to it below.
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

// ---- Calling any C function ----

namespace detail {

template <class T>
using Argument = std::conditional_t<(kind<T> >= 0), Borrowed<T>, T>;

/// The form of a call that leaves out the last argument, if that can be an output.
template <auto Function, class Last, class... Leading>
struct Returning {
    void operator()(Returning) const = delete;
};

template <auto Function, class Output, class... Leading>
struct Returning<Function, Output *, Leading...> {
    template <class T = Output, std::enable_if_t<!std::is_void_v<T> && !std::is_const_v<T>, int> = 0>
    auto operator()(Argument<Leading>... arguments) const noexcept {
        T output{};
        const Status status(Function(arguments..., &output));
        if constexpr (kind<T> >= 0) {
            return Result<Handle<T>>(status, Handle<T>(take_reference, output));
        } else {
            return Result<T>(status, output);
        }
    }
};

template <auto Function, class Parameters, std::size_t... Index>
auto returning(std::index_sequence<Index...>)
    -> Returning<Function, std::tuple_element_t<sizeof...(Index), Parameters>,
                 std::tuple_element_t<Index, Parameters>...>;

template <auto Function>
struct Identity {};

template <auto Function, auto... Others>
inline constexpr bool is_any_of = (std::is_same_v<Identity<Function>, Identity<Others>> || ...);

template <auto Function, class = decltype(Function)>
struct Call;

template <auto Function>
struct Call<Function, cuh_status (*)()> {
    Status operator()() const noexcept { return Status(Function()); }
};

template <auto Function, class First, class... Rest>
struct Call<Function, cuh_status (*)(First, Rest...)>
    : decltype(returning<Function, std::tuple<First, Rest...>>(std::index_sequence_for<Rest...>())) {
    using Base =
        decltype(returning<Function, std::tuple<First, Rest...>>(std::index_sequence_for<Rest...>()));
    using Base::operator();
    static_assert(
        !is_any_of<Function, cuh_release, cuh_release_deferred, cuh_device_ptr_release_on>,
        "the handle would be released twice: use reset(), release_on(), or detach() with the C function");

    Status operator()(Argument<First> first, Argument<Rest>... rest) const noexcept {
        return Status(Function(first, rest...));
    }
};

}  // namespace detail

/// Calls any C function that returns a status, with owning handles as arguments. If its last argument is an
/// output and is left out, it comes back in a Result: `call<cuh_pool_default>(0).value()` is a PoolHandle.
template <auto Function>
inline constexpr detail::Call<Function> call{};

// ---- The everyday families ----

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

template <>
class Handle<cuh_event> : public Reference<cuh_event> {
public:
    using Reference::Reference;

    static Result<EventHandle> create(Borrowed<cuh_context> context, uint32_t flags = 0) {
        return call<cuh_event_create>(context, flags);
    }

    Result<CUevent_st *> raw() const { return call<cuh_event_raw>(get()); }
    Status record(Borrowed<cuh_stream> stream) const { return call<cuh_event_record>(get(), stream); }
    Result<int32_t> query() const { return call<cuh_event_query>(get()); }
    Status synchronize() const { return call<cuh_event_synchronize>(get()); }
    Result<float> elapsed_time(Borrowed<cuh_event> end) const {
        return call<cuh_event_elapsed_time>(get(), end);
    }
};

template <>
class Handle<cuh_graph_exec> : public Reference<cuh_graph_exec> {
public:
    using Reference::Reference;

    Result<CUgraphExec_st *> raw() const { return call<cuh_graph_exec_raw>(get()); }
    Status launch(Borrowed<cuh_stream> stream) const { return call<cuh_graph_exec_launch>(get(), stream); }
};

template <>
class Handle<cuh_graph> : public Reference<cuh_graph> {
public:
    using Reference::Reference;

    Result<CUgraph_st *> raw() const { return call<cuh_graph_raw>(get()); }
    Result<GraphExecHandle> instantiate(uint32_t flags = 0) const {
        return call<cuh_graph_instantiate>(get(), flags);
    }
};

template <>
class Handle<cuh_graph_memory> : public Reference<cuh_graph_memory> {
public:
    using Reference::Reference;

    static Result<GraphMemoryHandle> create(int32_t device) { return call<cuh_graph_memory_create>(device); }
};

/// A capture in progress, from StreamHandle::capture. If it is destroyed before end(), the capture is cancelled.
class [[nodiscard]] CaptureGuard {
public:
    CaptureGuard() noexcept = default;
    CaptureGuard(CaptureGuard &&) noexcept = default;
    CaptureGuard &operator=(CaptureGuard &&) = delete;
    ~CaptureGuard() {
        if (capturing_) cuh_stream_cancel_capture(capturing_.get());
        restore_memory();
    }

    Result<GraphHandle> end() {
        Result<GraphHandle> graph = call<cuh_stream_end_capture>(capturing_);
        if (graph.ok()) {
            capturing_.reset();
            restore_memory();
        }
        return graph;
    }

private:
    friend Handle<cuh_stream>;

    void restore_memory() noexcept {
        if (with_memory_) cuh_stream_set_graph_memory(with_memory_.get(), memory_before_.get());
        with_memory_.reset();
    }

    // Each is the stream, for as long as there is that to undo.
    Reference<cuh_stream> capturing_, with_memory_;
    GraphMemoryHandle memory_before_;
};

template <>
class Handle<cuh_stream> : public Reference<cuh_stream> {
public:
    using Reference::Reference;

    static Result<StreamHandle> create(Borrowed<cuh_context> context, uint32_t flags = 0,
                                       int32_t priority = 0) {
        return call<cuh_stream_create>(context, flags, priority);
    }
    static Result<StreamHandle> borrow(CUstream_st *raw, Borrowed<cuh_handle> keep_alive = nullptr) {
        return call<cuh_stream_borrow>(raw, keep_alive);
    }

    Result<CUstream_st *> raw() const { return call<cuh_stream_raw>(get()); }
    Result<ContextHandle> context() const { return call<cuh_stream_context>(get()); }
    Result<int32_t> query() const { return call<cuh_stream_query>(get()); }
    Status synchronize() const { return call<cuh_stream_synchronize>(get()); }
    Status wait_event(Borrowed<cuh_event> event) const { return call<cuh_stream_wait_event>(get(), event); }
    Status wait_stream(Borrowed<cuh_stream> other) const {
        return call<cuh_stream_wait_stream>(get(), other);
    }
    Status hold(Borrowed<cuh_handle> handle) const { return call<cuh_stream_hold>(get(), handle); }
    Status begin_capture(int32_t mode) const { return call<cuh_stream_begin_capture>(get(), mode); }
    Result<GraphHandle> end_capture() const { return call<cuh_stream_end_capture>(get()); }
    Status cancel_capture() const { return call<cuh_stream_cancel_capture>(get()); }
    Status set_graph_memory(Borrowed<cuh_graph_memory> memory) const {
        return call<cuh_stream_set_graph_memory>(get(), memory);
    }

    /// begin_capture with a guard, and with `memory` as the stream's graph memory meanwhile.
    Result<CaptureGuard> capture(int32_t mode, Borrowed<cuh_graph_memory> memory = nullptr) const {
        CaptureGuard guard;
        Status status;
        if (memory) status = call<cuh_stream_graph_memory>(get(), guard.memory_before_.out());
        if (memory && status.ok() && (status = set_graph_memory(memory)).ok()) guard.with_memory_ = *this;
        if (status.ok() && (status = begin_capture(mode)).ok()) guard.capturing_ = *this;
        return {status, status.ok() ? std::move(guard) : CaptureGuard()};
    }

    /// `function` is kept for as long as it can run. If it throws, std::terminate is called.
    template <class Function>
    Status launch_host_function(Function function) const {
        auto *kept = new Function(std::move(function));
        const auto owner = OwnerHandle::of_new(kept, nullptr);
        if (!owner.ok()) return owner;
        const cuh_callback run = [](void *user) noexcept { (*static_cast<Function *>(user))(); };
        return call<cuh_stream_launch_host_function>(get(), nullptr, run, kept, owner.value());
    }
};

template <>
class Handle<cuh_device_ptr> : public Reference<cuh_device_ptr> {
public:
    using Reference::Reference;

    static Result<DevicePtrHandle> alloc(Borrowed<cuh_stream> stream, std::size_t size) {
        return call<cuh_device_ptr_alloc>(stream, size);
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

    /// The handle is empty after a success, and unchanged after a failure.
    Status release_on(Borrowed<cuh_stream> stream, uint32_t flags = 0) {
        const Status status(cuh_device_ptr_release_on(get(), stream, flags));
        if (status.ok()) static_cast<void>(detach());
        return status;
    }
};

/// The extent of a grid or a block.
struct Dimensions {
    uint32_t x = 1, y = 1, z = 1;
};

inline cuh_launch_config launch_config(Dimensions grid, Dimensions block, uint32_t shared_memory_bytes = 0) {
    return {sizeof(cuh_launch_config),
            {grid.x, grid.y, grid.z},
            {block.x, block.y, block.z},
            shared_memory_bytes,
            0};
}

namespace detail {

/// The 64 bits by which a kernel knows a resource.
inline Result<uint64_t> device_value(const DevicePtrHandle &buffer) { return buffer.address(); }
inline Result<uint64_t> device_value(const TextureHandle &texture) { return call<cuh_texture_raw>(texture); }
inline Result<uint64_t> device_value(const SurfaceHandle &surface) { return call<cuh_surface_raw>(surface); }

/// Collects the arguments of cuh_kernel_launch.
template <std::size_t Count>
struct Launch {
    void *parameters[Count + 1] = {};
    uint64_t device_values[Count + 1] = {};
    cuh_handle uses[Count + 1] = {};
    std::size_t parameter_count = 0, use_count = 0;
    Status status;

    template <class T>
    void add(const T &value) noexcept {
        static_assert(std::is_trivially_copyable_v<T>, "a kernel's parameter is copied as bytes");
        static_assert(!std::is_array_v<T>, "pass a pointer to the first element, or a std::array by value");
        static_assert(kind<T> < 0, "pass an owning handle, not a C handle");
        parameters[parameter_count++] = const_cast<T *>(std::addressof(value));
    }

    template <class C>
    void add(const Handle<C> &handle) noexcept {
        uint64_t &slot = device_values[parameter_count];
        parameters[parameter_count++] = &slot;
        if (!handle || !status.ok()) return;
        const Result<uint64_t> value = device_value(handle);
        if (value.ok()) slot = value.value();
        status = value;
        uses[use_count++] = handle.get();
    }
};

}  // namespace detail

template <>
class Handle<cuh_kernel> : public Reference<cuh_kernel> {
public:
    using Reference::Reference;

    Result<CUkern_st *> raw() const { return call<cuh_kernel_raw>(get()); }

    /// A buffer, texture or surface is passed as the kernel knows it, or as 0 if empty, and outlives the
    /// launch. Any other argument must have exactly the type of its parameter.
    template <class... Arguments>
    Status launch(Borrowed<cuh_stream> stream, const cuh_launch_config &config,
                  const Arguments &...arguments) const {
        detail::Launch<sizeof...(Arguments)> list;
        (list.add(arguments), ...);
        if (!list.status.ok()) return list.status;
        return call<cuh_kernel_launch>(get(), stream, &config, list.parameters, list.uses, list.use_count);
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
    static Result<LibraryHandle> load_file(const char *path) {
        return call<cuh_library_load_file>(path, nullptr, 0);
    }

    Result<CUlib_st *> raw() const { return call<cuh_library_raw>(get()); }
    Result<KernelHandle> kernel(const char *name) const { return call<cuh_library_kernel>(get(), name); }
};

// ---- Running code in a context ----

namespace detail {

template <class Step>
cuh_status status_of(Step &step) {
    using Returned = std::decay_t<decltype(step())>;
    if constexpr (std::is_void_v<Returned>) {
        step();
        return CUH_OK;
    } else if constexpr (std::is_same_v<Returned, Status>) {
        return step().code();
    } else {
        static_assert(std::is_same_v<Returned, cuh_status> || std::is_enum_v<Returned>,
                      "return nothing, a cuh::Status, a cuh_status or a CUresult");
        return static_cast<cuh_status>(step());
    }
}

/// Carries the steps through the C call, and an exception around it.
template <bool Throws, class... Steps>
struct Invocation {
    std::tuple<Steps &...> steps;
    std::exception_ptr thrown;

    template <std::size_t Index>
    static cuh_status run(void *user) noexcept {
        auto &self = *static_cast<Invocation *>(user);
#ifdef __cpp_exceptions
        try {
            return status_of(std::get<Index>(self.steps));
        } catch (...) {
            self.thrown = std::current_exception();
            return CUH_ERROR_INTERNAL;  // Any failure will do: finish() throws in its place.
        }
#else
        return status_of(std::get<Index>(self.steps));
#endif
    }

    Status finish(cuh_status status) const {
        if (thrown) std::rethrow_exception(thrown);
        return Status(status);
    }
};

}  // namespace detail

/// Runs `operation` with `context` current, then restores the thread's own. It returns nothing, a Status, a
/// cuh_status or a CUresult. What it throws is caught, and thrown again once the context is restored.
template <class Operation, bool Throws = CUH_HAS_EXCEPTIONS>
Status invoke_in_context(Borrowed<cuh_context> context, Operation &&operation) {
    using Invocation = detail::Invocation<Throws, Operation>;
    Invocation invocation{{operation}, nullptr};
    return invocation.finish(cuh_context_invoke(context, &Invocation::template run<0>, &invocation));
}

/// Like invoke_in_context. If `operation` succeeds but the restore fails, it runs `undo`, and returns the
/// restore's status or throws what `undo` threw. `flags` is 0 or CUH_UNDO_NEEDS_CONTEXT.
template <class Operation, class Undo, bool Throws = CUH_HAS_EXCEPTIONS>
Status invoke_in_context_or_undo(Borrowed<cuh_context> context, Operation &&operation, Undo &&undo,
                                 uint32_t flags = 0) {
    using Invocation = detail::Invocation<Throws, Operation, Undo>;
    Invocation invocation{{operation, undo}, nullptr};
    return invocation.finish(cuh_context_invoke_or_undo(context, &Invocation::template run<0>,
                                                        &Invocation::template run<1>, &invocation, flags));
}

}  // namespace cuh

template <class C>
struct std::hash<cuh::Handle<C>> {
    std::size_t operator()(const cuh::Handle<C> &handle) const noexcept {
        return std::hash<C>()(handle.get());
    }
};

#undef CUH_HAS_EXCEPTIONS

#endif  // CUHANDLE_HPP
