#include <thrust/sort.h>

#include <cuda/std/span>
#include <cuhandle/cuda_launch.hpp>
#include <cuhandle/thrust.hpp>
#include <memory>

#include "model.hpp"

namespace {

constexpr std::size_t WORKSPACE_BYTES = 4 << 20;

__global__ void rectify(cuda::std::span<float> values) {
    const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index < values.size()) values[index] = fmaxf(values[index], 0);
}

__global__ void attach_labels(Score *scores, const float *values) {
    const unsigned index = blockIdx.x * CLASSES + threadIdx.x;
    scores[index] = {int(blockIdx.x), int(threadIdx.x), values[index]};
}

struct BestFirst {
    __device__ bool operator()(const Score &a, const Score &b) const {
        if (a.row != b.row) return a.row < b.row;
        return a.value != b.value ? a.value > b.value : a.label < b.label;
    }
};

cuh::Buffer<float> upload(const std::vector<float> &values, const cuh::StreamHandle &stream) {
    auto buffer = cuh::Buffer<float>::alloc(stream, values.size()).value();
    buffer.write_async(values.data(), values.size(), stream).check();
    return buffer;
}

}  // namespace

Model::Model(const Weights &weights, cuh::StreamHandle stream)
    : stream_(std::move(stream)),
      first_(upload(weights.first, stream_)),
      second_(upload(weights.second, stream_)),
      workspace_(cuh::Buffer<char>::alloc(stream_, WORKSPACE_BYTES).value()) {
    const cuh::ContextHandle context = stream_.context().value();
    cuh::invoke_in_context(context, [&] { return cublasCreate(&blas_); }).check();
    // As a handle of ours, it can be named among the uses, and then outlives the graphs.
    blas_owner_ = cuh::OwnerHandle::keep(std::shared_ptr<cublasContext>(blas_, cublasDestroy), context).value();
    stream_.submit({}, [&](cudaStream_t raw) { return cublasSetStream(blas_, raw); }).check();
    // Without a workspace, cuBLAS would put allocations of its own into each graph.
    stream_.submit({}, [&](cudaStream_t) { return cublasSetWorkspace(blas_, workspace_.data(), workspace_.size()); })
        .check();
}

cuh::Buffer<float> Model::multiply(const cuh::Buffer<float> &matrix, const cuh::Buffer<float> &rows,
                                   int width) const {
    const int height = int(matrix.size()) / width, count = int(rows.size()) / width;
    const float one = 1, zero = 0;
    auto product = cuh::Buffer<float>::alloc(stream_, height * count).value();
    stream_.submit({matrix, rows, product, workspace_, blas_owner_}, [&](cudaStream_t) {
        return cublasSgemm(blas_, CUBLAS_OP_T, CUBLAS_OP_N, height, count, width, &one, matrix.data(), width,
                           rows.data(), width, &zero, product.data(), height);
    }).check();
    return product;
}

void Model::rank(const cuh::Buffer<float> &inputs, const cuh::Buffer<Score> &ranking) const {
    const unsigned batch = unsigned(inputs.size() / INPUTS);
    // Each assignment releases a temporary that queued work still needs, which is safe.
    cuh::Buffer<float> values = multiply(first_, inputs, INPUTS);
    cuh::launch(stream_, {batch, HIDDEN}, rectify, values).check();
    values = multiply(second_, values, HIDDEN);
    cuh::launch(stream_, {batch, CLASSES}, attach_labels, ranking, values).check();
    values = {};
    stream_.submit({ranking}, [&](cudaStream_t) {
        thrust::sort(cuh::thrust_policy(stream_), ranking.begin(), ranking.end(), BestFirst());
    }).check();
}
