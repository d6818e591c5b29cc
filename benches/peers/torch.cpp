// PyTorch's caching allocator. The variants are "default" and "expandable".
#include <c10/core/AllocatorConfig.h>
#include <c10/cuda/CUDACachingAllocator.h>

#include "workloads/buffers.hpp"
#include "workloads/graphs.hpp"
#include "workloads/replay.hpp"

namespace caching = c10::cuda::CUDACachingAllocator;

// The rest of PyTorch, which is not loaded here, tells the allocator's library how to ask this.
namespace c10::cuda::_internal {
void setHasPrimaryContext(bool (*has)(DeviceIndex));
}

namespace {
struct FreeToCache {
    void operator()(void* pointer) const { caching::raw_delete(pointer); }
};

auto alloc_on(CUstream stream) {
    return [=](size_t size) { return std::unique_ptr<void, FreeToCache>(caching::raw_alloc_with_stream(size, stream)); };
}

auto make_alloc() { return alloc_on(new_stream()); }

size_t peak_reserved() { return caching::getDeviceStats(0).reserved_bytes[0].peak; }

// It has no case for the per-thread stream, which this allocator would take for one stream.
void measure_buffers() {
    time_pair_and_churn(make_alloc);
    time_cases({shared_case("shared", make_alloc()), shared_case("legacy", alloc_on(nullptr))});
    time_hand_over(make_alloc(), [second = c10::cuda::getStreamFromExternal(new_stream(), 0)](auto buffer) {
        void* pointer = buffer.release();
        c10::DataPtr owner(pointer, pointer, caching::get()->raw_deleter(), c10::Device(c10::DeviceType::CUDA, 0));
        caching::recordStream(owner, second);
    });
}

// The graphs share one private pool, as with `torch.cuda.graph(graph, pool=pool)`.
void measure_graphs() {
    CUstream stream = new_stream();
    auto capture = [=](const Work& work) {
        c10::MempoolId_t pool{0, 1};
        caching::beginAllocateToPool(0, pool, [=](cudaStream_t on) { return on == stream; });
        Work launch = capture_with_driver(stream, work);
        caching::endAllocateToPool(0, pool);
        return launch;
    };
    time_graphs(stream, capture, alloc_on(stream), address_of_pointer);
}
}  // namespace

int main(int count, char** arguments) try {
    Request request(count, arguments);
    enter_context();
    MUST(cudaFree(nullptr));  // starts the runtime
    c10::cuda::_internal::setHasPrimaryContext([](c10::DeviceIndex) { return true; });
    caching::init(1);
    // The variant is chosen by the environment, which the allocator reads when it is loaded.
    bool expandable = c10::CachingAllocator::AcceleratorAllocatorConfig::use_expandable_segments();
    MUST(expandable != (request.variant == "expandable"));
    if (Replay::answers(request)) Replay(request).run(make_alloc, peak_reserved);
    if (request.part == "buffers") measure_buffers();
    if (request.part == "graphs") measure_graphs();
} catch (const c10::OutOfMemoryError&) {
    std::_Exit(kOutOfMemory);
}
