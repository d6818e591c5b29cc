// A buffer converts to a std::span of its type, which takes C++20.
#include <cuhandle.hpp>
#include <span>

static_assert(std::ranges::contiguous_range<cuh::Buffer<float>>);
static_assert(std::is_convertible_v<const cuh::Buffer<float> &, std::span<float>>);
static_assert(std::is_convertible_v<const cuh::Buffer<float> &, std::span<const float>>);
static_assert(!std::is_convertible_v<const cuh::Buffer<float> &, std::span<double>>);
// It would dangle.
static_assert(!std::is_convertible_v<cuh::Buffer<float>, std::span<float>>);
