// The bare driver, with its default pool.
#include "workloads/buffers.hpp"
#include "workloads/graphs.hpp"
#include "workloads/replay.hpp"

namespace {
auto alloc_on(CUstream stream) {
    return [=](size_t size) {
        CUdeviceptr address;
        MUST(cuMemAllocAsync(&address, size, stream));
        return std::unique_ptr<void, FreeAsync>(reinterpret_cast<void*>(address), FreeAsync{stream});
    };
}

auto make_alloc() { return alloc_on(new_stream()); }

size_t peak_reserved() {
    cuuint64_t bytes;
    MUST(cuMemPoolGetAttribute(default_pool(), CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH, &bytes));
    return bytes;
}

void create_and_destroy_event() {
    CUevent event;
    MUST(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    MUST(cuEventDestroy(event));
}

void measure_buffers() {
    time_pair_and_churn(make_alloc);
    time_cases({
        shared_case("shared", make_alloc()),
        shared_case("legacy", alloc_on(CU_STREAM_LEGACY)),
        shared_case("per_thread", alloc_on(CU_STREAM_PER_THREAD)),
        {"event", [](int) { return repeat([] { create_and_destroy_event(); }); }},
    });
    time_hand_over(make_alloc(), [free = FreeAsync{new_stream()}](auto buffer) { free(buffer.release()); });
}

void measure_graphs() {
    CUstream stream = new_stream();
    auto capture = [=](const Work& work) { return capture_with_driver(stream, work); };
    time_graphs(stream, capture, alloc_on(stream), address_of_pointer);
}
}  // namespace

int main(int count, char** arguments) {
    Request request(count, arguments);
    enter_context();
    default_pool();
    if (Replay::answers(request)) Replay(request).run(make_alloc, peak_reserved);
    if (request.part == "buffers") measure_buffers();
    if (request.part == "graphs") measure_graphs();
}
