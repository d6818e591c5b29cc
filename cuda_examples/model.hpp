// A classifier of two layers, which ranks its classes for each input.
#pragma once

#include <cublas_v2.h>

#include <cuhandle.hpp>
#include <vector>

constexpr int INPUTS = 64, HIDDEN = 256, CLASSES = 128;

struct Weights {
    std::vector<float> first;   // A row of INPUTS for each hidden unit.
    std::vector<float> second;  // A row of HIDDEN for each class.
};

struct Score {
    int row, label;
    float value;
};

/// The weights on the GPU, and a cuBLAS handle for one stream.
class Model {
public:
    Model(const Weights &weights, cuh::StreamHandle stream);

    /// Queues the work that gives each row of `inputs` CLASSES scores, the best first. It can be captured.
    void rank(const cuh::Buffer<float> &inputs, const cuh::Buffer<Score> &ranking) const;

private:
    cuh::Buffer<float> multiply(const cuh::Buffer<float> &matrix, const cuh::Buffer<float> &rows, int width) const;

    cuh::StreamHandle stream_;
    cuh::Buffer<float> first_, second_;
    cuh::Buffer<char> workspace_;
    cublasHandle_t blas_ = nullptr;
    cuh::OwnerHandle blas_owner_;
};
