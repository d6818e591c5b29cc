// Captures graphs whose work goes through many temporaries, of which few are alive at once.
#pragma once
#include "timing.hpp"

using Work = std::function<void()>;
// Captures work into a graph, and returns what launches it.
using Capture = std::function<Work(const Work&)>;

inline Work capture_with_driver(CUstream stream, const Work& work) {
    CUgraph graph;
    CUgraphExec exec;
    MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    work();
    MUST(cuStreamEndCapture(stream, &graph));
    MUST(cuGraphInstantiateWithFlags(&exec, graph, 0));
    return [=] { MUST(cuGraphLaunch(exec, stream)); };
}

inline CUdeviceptr address_of_pointer(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

// `alloc` is as in buffers.hpp, on `stream`. `address` takes the `get()` of one of its buffers.
template <class Alloc, class Address>
void time_graphs(CUstream stream, const Capture& capture, Alloc alloc, Address address) {
    constexpr int kTemporaries = 128, kGraphs = 8, kReplays = 15;
    constexpr size_t kSize = 16 * kMiB;
    auto fill = [=](CUdeviceptr at, size_t size) { MUST(cuMemsetD32Async(at, 1, size / 4, stream)); };
    auto run = [=](const Work& launch) {
        launch();
        MUST(cuStreamSynchronize(stream));
    };
    auto work = [&] {
        decltype(alloc(kSize)) previous;
        for (int i = 0; i < kTemporaries; i++) {
            auto next = alloc(kSize);
            fill(address(next.get()), kSize);
            previous = std::move(next);
        }
    };

    // What the driver sets up for any first graph is charged to no one.
    CUdeviceptr unrelated;
    MUST(cuMemAlloc(&unrelated, kBytes));
    run(capture_with_driver(stream, [&] { fill(unrelated, kBytes); }));

    MemoryMeter meter;
    std::vector<Work> graphs;
    for (int count = 1; count <= kGraphs; count++) {
        run(graphs.emplace_back(capture(work)));
        if (count == 1) print_result("one_graph_mib", 1, meter.mebibytes_taken());
    }
    print_result("all_graphs_mib", 1, meter.mebibytes_taken());

    std::vector<double> replays(kReplays);
    std::generate(replays.begin(), replays.end(), [&] { return nanoseconds([&] { run(graphs[0]); }); });
    print_result("replay_us", 1, median(replays) / 1e3);
}
