// Captures graphs, with a graph memory or without.
#include "workloads/graphs.hpp"

#include "handles.hpp"
#include "parts.hpp"

namespace {
// Returns whether the header has graph memory.
bool set_graph_memory([[maybe_unused]] const Stream& stream) {
#ifdef CUH_KIND_GRAPH_MEMORY
    cuh_graph_memory memory;
    MUST(cuh_graph_memory_create(0, &memory));
    MUST(cuh_stream_set_graph_memory(stream.get(), memory));
    return true;
#else
    return false;
#endif
}
}  // namespace

void measure_graphs(bool with_graph_memory) {
    Stream stream = created_stream();
    if (with_graph_memory && !set_graph_memory(stream)) return;
    auto capture = [&](const Work& work) -> Work {
        cuh_graph graph;
        cuh_graph_exec exec;
        MUST(cuh_stream_begin_capture(stream.get(), CUH_CAPTURE_RELAXED));
        work();
        MUST(cuh_stream_end_capture(stream.get(), &graph));
        MUST(cuh_graph_instantiate(graph, 0, &exec));
        MUST(cuh_flush(-1));
        return [=] { MUST(cuh_graph_exec_launch(exec, stream.get())); };
    };
    time_graphs(raw(stream), capture, alloc_on(stream), address_of);
}
