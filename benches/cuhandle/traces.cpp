// Replays a trace.
#include "handles.hpp"
#include "parts.hpp"
#include "workloads/replay.hpp"

void measure_traces(const Request& request) {
    Replay(request).run(make_alloc, [] {
        uint64_t bytes;
        MUST(cuh_memory_statistic(0, CUH_STATISTIC_PEAK_RESERVED, &bytes));
        return bytes;
    });
}
