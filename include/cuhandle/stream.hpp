// Events and streams. A part of cuhandle.hpp.
// SPDX-License-Identifier: MIT OR Apache-2.0

#ifndef CUHANDLE_STREAM_HPP
#define CUHANDLE_STREAM_HPP

#include <cstddef>
#include <initializer_list>
#include <iterator>
#include <utility>
#include <vector>

#include "context.hpp"
#include "graph.hpp"
#include "invoke.hpp"

namespace cuh {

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

    /// Runs `work` with the raw stream and with its context current. Each of `uses` outlives what that queues.
    /// They are a list in braces or a container, of handles or buffers, which may be empty. `work` returns or
    /// throws what the operation of invoke_in_context may.
    template <class Uses = std::initializer_list<Borrowed<cuh_handle>>, class Work,
              bool Throws = CUH_HAS_EXCEPTIONS>
    Status submit(const Uses &uses, Work &&work) const {
        cuh_handle few[16];
        std::vector<cuh_handle> many(std::size(uses) > std::size(few) ? std::size(uses) : 0);
        cuh_handle *const handles = many.empty() ? few : many.data();
        std::size_t count = 0;
        for (const Borrowed<cuh_handle> use : uses) {
            if (use) handles[count++] = use;
        }
        using Callbacks = detail::Callbacks<Throws, Work>;
        Callbacks callbacks(work);
        const cuh_work_fn run = &Callbacks::template run<0, CUstream_st *>;
        return callbacks.finish(cuh_stream_submit(get(), run, &callbacks, count ? handles : nullptr, count),
                                "cuh_stream_submit: the work");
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

}  // namespace cuh

#endif  // CUHANDLE_STREAM_HPP
