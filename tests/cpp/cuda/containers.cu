// The containers of RMM and CCCL on HeapResource, with streams of the runtime's.
#include <thrust/reduce.h>
#include <thrust/sequence.h>

#include <cuda/buffer>
#include <cuhandle/cuda_mr.hpp>
#include <rmm/cuda_stream.hpp>
#include <rmm/device_uvector.hpp>
#include <rmm/exec_policy.hpp>
#include <rmm/mr/per_device_resource.hpp>
#include <rmm/mr/pool_memory_resource.hpp>

#include "../test.hpp"

namespace {

bool is_ours(const void *pointer) {
    return bool(cuh::call<cuh_address_find>(reinterpret_cast<uint64_t>(pointer)).value());
}

/// The runtime would leave its context current, which the other tests do not expect.
template <class Body>
void on_a_runtime_stream(Body body) {
    cuh::invoke_in_context(primary(), [&] {
        const rmm::cuda_stream stream;
        body(cuda::stream_ref{stream.value()});
    }).check();
}

}  // namespace

TEST(an_rmm_vector_grows_in_the_heap) {
    on_a_runtime_stream([](cuda::stream_ref stream) {
        cuh::HeapResource heap(0);
        rmm::device_uvector<int> values(100, stream, heap);
        thrust::sequence(rmm::exec_policy_nosync(stream, heap), values.begin(), values.end());
        values.reserve(1 << 20, stream);
        EXPECT(is_ours(values.data()));
        EXPECT(thrust::reduce(rmm::exec_policy_nosync(stream, heap), values.begin(), values.end()) == 4950);
    });
}

TEST(it_can_be_rmms_default) {
    on_a_runtime_stream([](cuda::stream_ref stream) {
        rmm::mr::set_current_device_resource(cuh::HeapResource(0));
        EXPECT(is_ours(rmm::device_buffer(1000, stream).data()));
        rmm::mr::reset_current_device_resource();
    });
}

TEST(it_can_be_the_upstream_of_an_rmm_pool) {
    on_a_runtime_stream([](cuda::stream_ref stream) {
        rmm::mr::pool_memory_resource pool(cuh::HeapResource(0), 1 << 20);
        EXPECT(is_ours(rmm::device_buffer(1000, stream, pool).data()));
    });
}

TEST(a_cccl_buffer_lives_in_the_heap) {
    on_a_runtime_stream([](cuda::stream_ref stream) {
        const auto values = cuda::make_buffer<int>(stream, cuh::HeapResource(0), 100, 3);
        EXPECT(is_ours(values.data()));
        EXPECT(thrust::reduce(thrust::cuda::par.on(stream.get()), values.data(), values.data() + 100) == 300);
    });
}
