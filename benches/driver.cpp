// The bare driver.
#include "harness.hpp"

namespace {
void* allocate(size_t size, CUstream stream) {
    CUdeviceptr address;
    MUST(cuMemAllocAsync(&address, size, stream));
    return reinterpret_cast<void*>(address);
}

void create_and_destroy_event() {
    CUevent event;
    MUST(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));
    MUST(cuEventDestroy(event));
}
}  // namespace

extern "C" void measure(void**) {
    CUmemoryPool pool = default_pool();
    auto make_alloc = [] {
        return [stream = new_stream()](size_t size) {
            return std::unique_ptr<void, FreeAsync>(allocate(size, stream), FreeAsync{stream});
        };
    };
    time_buffers("driver", make_alloc, [&](int threads) { print_peak_reserved("driver", threads, pool); });
    for (int threads : {1, 8}) {
        print_result("driver", "event", threads, time_on_threads(threads, [](int) { return create_and_destroy_event; }));
    }
    time_hand_over("driver", [first = new_stream()] { return allocate(kBytes, first); }, FreeAsync{new_stream()});
}
