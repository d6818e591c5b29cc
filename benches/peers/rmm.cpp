// RMM's memory resources. The variants are "pool", "arena" and "binning".
#include <cuda_runtime_api.h>

#include <rmm/error.hpp>
#include <rmm/mr/arena_memory_resource.hpp>
#include <rmm/mr/binning_memory_resource.hpp>
#include <rmm/mr/cuda_memory_resource.hpp>
#include <rmm/mr/pool_memory_resource.hpp>

#include "workloads/buffers.hpp"
#include "workloads/replay.hpp"

namespace {
constexpr size_t kAlignment = 256;

template <class Resource>
struct Deallocate {
    Resource* resource;
    CUstream stream;
    size_t size;
    void operator()(void* pointer) const { resource->deallocate(cuda::stream_ref{stream}, pointer, size, kAlignment); }
};

template <class Resource>
auto alloc_on(Resource* resource, CUstream stream) {
    return [=](size_t size) {
        void* pointer = resource->allocate(cuda::stream_ref{stream}, size, kAlignment);
        return std::unique_ptr<void, Deallocate<Resource>>(pointer, {resource, stream, size});
    };
}

// Calls `measure` with a resource that has `bytes` from the start, and never more.
template <class Measure>
void with_resource(const std::string& variant, size_t bytes, Measure measure) {
    using namespace rmm::mr;
    auto pool = [=] { return pool_memory_resource(cuda_memory_resource{}, bytes, bytes); };
    if (variant == "pool") measure(new pool_memory_resource(pool()));
    if (variant == "arena") measure(new arena_memory_resource(cuda_memory_resource{}, bytes));
    // Its bins, from 256 B to 4 MiB, cover every size of the churn.
    if (variant == "binning") measure(new binning_memory_resource(pool(), 8, 22));
}

// A resource has its memory up front, so it is charged only for the span of the addresses that it gives out.
void measure_trace(const Request& request) {
    Replay replay(request);
    size_t room = std::min(2 * replay.live_peak() + 4096 * kMiB, free_bytes() - 4 * kMiB) / kMiB * kMiB;
    with_resource(request.variant, room, [&](auto* resource) {
        uintptr_t lowest = UINTPTR_MAX, highest = 0;
        auto make_alloc = [&] {
            return [&, alloc = alloc_on(resource, new_stream())](size_t size) {
                auto buffer = alloc(size);
                lowest = std::min(lowest, reinterpret_cast<uintptr_t>(buffer.get()));
                highest = std::max(highest, reinterpret_cast<uintptr_t>(buffer.get()) + size);
                return buffer;
            };
        };
        replay.run(make_alloc, [&] { return highest - lowest; });
    });
}

void measure_buffers(const Request& request) {
    with_resource(request.variant, 16384 * kMiB, [](auto* resource) {
        auto make_alloc = [=] { return alloc_on(resource, new_stream()); };
        time_pair_and_churn(make_alloc);
        time_cases({
            shared_case("shared", make_alloc()),
            shared_case("legacy", alloc_on(resource, CU_STREAM_LEGACY)),
            shared_case("per_thread", alloc_on(resource, CU_STREAM_PER_THREAD)),
        });
        time_hand_over(make_alloc(), [second = new_stream()](auto buffer) { buffer.get_deleter().stream = second; });
    });
}
}  // namespace

int main(int count, char** arguments) try {
    Request request(count, arguments);
    enter_context();
    MUST(cudaFree(nullptr));  // starts the runtime
    if (Replay::answers(request)) measure_trace(request);
    if (request.part == "buffers") measure_buffers(request);
} catch (const rmm::out_of_memory&) {
    std::_Exit(kOutOfMemory);
}
