// RMM's pool.
#include <rmm/mr/cuda_memory_resource.hpp>
#include <rmm/mr/pool_memory_resource.hpp>

#include "harness.hpp"

namespace {
constexpr size_t kAlignment = 256;
rmm::mr::pool_memory_resource* pool;

struct FreeToPool {
    CUstream stream;
    size_t size;
    void operator()(void* pointer) const { pool->deallocate(cuda::stream_ref{stream}, pointer, size, kAlignment); }
};

void* allocate(size_t size, CUstream stream) { return pool->allocate(cuda::stream_ref{stream}, size, kAlignment); }
}  // namespace

extern "C" void measure(void**) {
    MUST(cuCtxSetCurrent(primary_context()));
    pool = new rmm::mr::pool_memory_resource(rmm::mr::cuda_memory_resource{}, size_t{8} << 30);
    time_buffers("RMM", [] {
        return [stream = new_stream()](size_t size) {
            return std::unique_ptr<void, FreeToPool>(allocate(size, stream), FreeToPool{stream, size});
        };
    });
    time_hand_over("RMM", [first = new_stream()] { return allocate(kBytes, first); }, FreeToPool{new_stream(), kBytes});
}
