// Graphs, their memory and their capture. A part of cuhandle.hpp.
// SPDX-License-Identifier: MIT OR Apache-2.0

#ifndef CUHANDLE_GRAPH_HPP
#define CUHANDLE_GRAPH_HPP

#include "call.hpp"

namespace cuh {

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

}  // namespace cuh

#endif  // CUHANDLE_GRAPH_HPP
