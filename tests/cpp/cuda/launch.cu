// cuh::launch, and submit with the runtime and cuBLAS.
#include <cooperative_groups.h>
#include <cublas_v2.h>

#include <cuda/std/span>
#include <cuhandle/cuda_launch.hpp>

#include "../test.hpp"

namespace {

__global__ void store(uint32_t *values, uint32_t value) { values[threadIdx.x] = value; }

__global__ void scale(cuda::std::span<float> to, const float *from, float factor) {
    const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < to.size()) to[index] = from[index] * factor;
}

__global__ void trap() { __trap(); }

__global__ void describe(uint32_t *facts) {
    uint32_t shared_bytes, cluster_size = 1;
    asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(shared_bytes));
#if __CUDA_ARCH__ >= 900
    cudaGridDependencySynchronize();
    cluster_size = cooperative_groups::this_cluster().num_blocks();
#endif
    facts[0] = shared_bytes;
    facts[1] = cooperative_groups::this_grid().is_valid();
    facts[2] = cluster_size;
}

__global__ void write_surface(cudaSurfaceObject_t surface, uint32_t value) {
    surf2Dwrite(__uint2float_rn(value), surface, 0, 0);
}

__global__ void read_texture(uint32_t *value, cudaTextureObject_t texture) {
    *value = __float2uint_rn(tex2D<float>(texture, 0, 0));
}

/// Clusters and programmatic launches need that.
bool is_built_for_hopper() {
    cudaFuncAttributes built;
    cuh::invoke_in_context(primary(), [&] { return cudaFuncGetAttributes(&built, describe); }).check();
    return built.ptxVersion >= 90;
}

}  // namespace

TEST(a_launch_converts_its_arguments) {
    const cuh::StreamHandle stream = new_stream();
    const auto from = buffer_of<float>({1, 2, 3, 4}, stream), to = buffer_of<float>({0, 0, 0, 0}, stream);
    cuh::launch(stream, {2, 32}, scale, to.view(0, 3).value(), from, 2.0).check();
    EXPECT((elements(to, stream) == std::vector<float>{2, 4, 6, 0}) && current_in_driver() == nullptr);
    EXPECT(cuda::std::span<float>(to).size() == 4);
}

TEST(an_empty_grid_runs_nothing) {
    const cuh::StreamHandle stream = new_stream();
    EXPECT(cuh::launch(stream, {0, 32}, trap).ok() && cuh::launch(stream, {dim3(4, 0), 32}, trap).ok());
    EXPECT(stream.synchronize().ok());
}

TEST(a_refused_launch_says_why_once) {
    const cuh::StreamHandle stream = new_stream();
    EXPECT(says(cuh::launch(stream, {1, 4096}, trap), "cuh::launch: cudaErrorInvalid"));
    EXPECT(stream.submit({}, [](cudaStream_t) { return cudaGetLastError(); }).ok());
    EXPECT(cuh::launch(stream, {1, 1, 0, 1u << 31}, trap).code() == CUH_ERROR_INVALID_ARGUMENT);
}

TEST(a_launch_records_its_buffers) {
    const cuh::StreamHandle owner = new_stream(), user = new_stream();
    auto buffer = cuh::Buffer<uint32_t>::alloc(owner, 1).value();
    const uint32_t *const address = buffer.data();
    // The first launch loads the kernel, which may wait for the gate.
    cuh::launch(owner, {1, 1}, store, buffer, 1).check();
    user.wait_stream(owner).check();
    const Gate closed(user);
    cuh::launch(user, {1, 1}, store, buffer, 2).check();
    buffer = {};
    EXPECT(cuh::Buffer<uint32_t>::alloc(owner, 1).value().data() != address);
}

TEST(a_launch_has_the_attributes_of_its_shape) {
    const cuh::StreamHandle stream = new_stream();
    const auto seen_with = [&](const cuh::LaunchShape &shape) {
        const auto facts = cuh::Buffer<uint32_t>::alloc(stream, 3).value();
        cuh::launch(stream, shape, describe, facts).check();
        return elements(facts, stream);
    };
    EXPECT((seen_with({4, 1, 128}) == Numbers{128, 0, 1}));
    if (is_built_for_hopper()) {
        EXPECT((seen_with({4, 1, 0, 0, 2}) == Numbers{0, 0, 2}));
        EXPECT((seen_with({4, 1, 0, CUH_LAUNCH_PROGRAMMATIC, 2}) == Numbers{0, 0, 2}));
    }
    // Last, since the driver leaves is_valid() true in the launches that follow a cooperative one.
    EXPECT((seen_with({4, 1, 0, CUH_LAUNCH_COOPERATIVE}) == Numbers{0, 1, 1}));
}

TEST(a_programmatic_launch_is_captured_as_such) {
    if (!is_built_for_hopper()) return;
    const cuh::StreamHandle stream = new_stream();
    const auto facts = cuh::Buffer<uint32_t>::alloc(stream, 3).value();
    const auto edge_with = [&](uint32_t flags) {
        auto capture = stream.capture(CUH_CAPTURE_GLOBAL).value();
        cuh::launch(stream, {1, 1}, describe, facts).check();
        cuh::launch(stream, {1, 1, 0, flags}, describe, facts).check();
        const cuh::GraphHandle graph = capture.end().value();
        cudaGraphNode_t from, to;
        cudaGraphEdgeData edge{};
        std::size_t count = 1;
        stream.submit({}, [&](cudaStream_t) { return cudaGraphGetEdges(graph.raw().value(), &from, &to, &edge, &count); })
            .check();
        EXPECT(count == 1);
        return edge.type;
    };
    EXPECT(edge_with(0) == cudaGraphDependencyTypeDefault);
    EXPECT(edge_with(CUH_LAUNCH_PROGRAMMATIC) == cudaGraphDependencyTypeProgrammatic);
}

TEST(a_launch_passes_textures_and_surfaces) {
    const cuh::StreamHandle stream = new_stream();
    const cuh_array_shape shape{sizeof shape, CUH_FORMAT_F32, 1, CUH_ARRAY_SURFACE, {8, 8, 0}};
    const cuh::ArrayHandle array = cuh::call<cuh_array_create>(primary(), &shape).value();
    const auto value = buffer_of(Numbers{0}, stream);
    cuh::launch(stream, {1, 1}, write_surface, cuh::call<cuh_surface_create>(primary(), array).value(), 5).check();
    const auto texture = cuh::call<cuh_texture_create_from_array>(primary(), array, nullptr).value();
    cuh::launch(stream, {1, 1}, read_texture, value, texture).check();
    EXPECT(elements(value, stream) == Numbers{5});
}

TEST(submit_takes_the_runtimes_launches) {
    const cuh::StreamHandle stream = new_stream();
    const auto buffer = cuh::Buffer<uint32_t>::alloc(stream, 2).value();
    stream.submit({buffer}, [&](cudaStream_t raw) {
        store<<<1, 2, 0, raw>>>(buffer.data(), 9);
        return cudaGetLastError();
    }).check();
    EXPECT((elements(buffer, stream) == Numbers{9, 9}));
}

TEST(a_failure_of_cublas_is_named) {
    const cuh::Status status = new_stream().submit({}, [](cudaStream_t raw) { return cublasSetStream(nullptr, raw); });
    EXPECT(status.code() == CUH_CUDA_ERROR_UNKNOWN && says(status, "cublasStatus_t 1"));
}
