// PyTorch's caching allocator.
#include <c10/cuda/CUDACachingAllocator.h>

#include "harness.hpp"

namespace caching = c10::cuda::CUDACachingAllocator;

namespace {
struct FreeToCache {
    void operator()(void* pointer) const { caching::raw_delete(pointer); }
};
}  // namespace

extern "C" void measure(void**) {
    MUST(cuCtxSetCurrent(primary_context()));
    time_buffers("PyTorch", [] {
        return [stream = new_stream()](size_t size) {
            return std::unique_ptr<void, FreeToCache>(caching::raw_alloc_with_stream(size, stream));
        };
    });
    auto use_and_release = [second = c10::cuda::getStreamFromExternal(new_stream(), 0)](void* pointer) {
        c10::DataPtr owner(pointer, pointer, caching::get()->raw_deleter(), c10::Device(c10::DeviceType::CUDA, 0));
        caching::recordStream(owner, second);
    };
    time_hand_over("PyTorch", [first = new_stream()] { return caching::raw_alloc_with_stream(kBytes, first); }, use_and_release);
}
