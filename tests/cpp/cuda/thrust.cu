// Thrust's vectors and algorithms on the heap.
#include <thrust/device_vector.h>
#include <thrust/reduce.h>
#include <thrust/sort.h>

#include <cuhandle/thrust.hpp>
#include <numeric>

#include "../test.hpp"

namespace {

using Vector = thrust::device_vector<uint32_t, cuh::ThrustAllocator<uint32_t>>;

constexpr uint32_t COUNT = 1 << 20;

uint64_t statistic(int32_t which) { return cuh::call<cuh_memory_statistic>(0, which).value(); }

Numbers ascending() {
    Numbers numbers(COUNT);
    std::iota(numbers.begin(), numbers.end(), 0);
    return numbers;
}

Numbers descending() {
    const Numbers numbers = ascending();
    return {numbers.rbegin(), numbers.rend()};
}

void sort_on(const cuh::StreamHandle &stream, const cuh::Buffer<uint32_t> &keys) {
    stream.submit({keys}, [&](cudaStream_t) { thrust::sort(cuh::thrust_policy(stream), keys.begin(), keys.end()); })
        .check();
}

}  // namespace

TEST(a_sort_takes_its_temporaries_from_the_heap) {
    const cuh::StreamHandle stream = new_stream();
    const auto keys = buffer_of(descending(), stream);
    cuh::call<cuh_memory_reset_peaks>(0).check();
    sort_on(stream, keys);
    EXPECT(statistic(CUH_STATISTIC_PEAK_LIVE) >= 2 * keys.size_bytes());
    EXPECT(elements(keys, stream) == ascending());

    // It would never return if it waited.
    const Gate closed(stream);
    sort_on(stream, keys);
}

TEST(a_captured_sort_takes_them_from_the_graph_memory) {
    const cuh::StreamHandle stream = new_stream();
    const auto keys = cuh::Buffer<uint32_t>::alloc(stream, COUNT).value();
    auto capture = stream.capture(CUH_CAPTURE_GLOBAL, cuh::GraphMemoryHandle::create(0).value()).value();
    sort_on(stream, keys);
    const cuh::GraphExecHandle graph = capture.end().value().instantiate().value();
    EXPECT(statistic(CUH_STATISTIC_IN_GRAPH_MEMORY) >= keys.size_bytes());
    for (int round = 0; round < 2; round++) {
        keys.write_async(descending().data(), COUNT, stream).check();
        graph.launch(stream).check();
        EXPECT(elements(keys, stream) == ascending());
    }
}

TEST(a_vector_lives_in_the_heap_and_holds_its_stream) {
    cuh::invoke_in_context(primary(), [] {
        Vector vector(3, 2, cuh::ThrustAllocator<uint32_t>(new_stream()));
        vector.resize(COUNT, 1);
        EXPECT(statistic(CUH_STATISTIC_LIVE) >= COUNT * sizeof(uint32_t));
        Vector other(cuh::ThrustAllocator<uint32_t>{new_stream()});
        other = std::move(vector);
        vector.push_back(7);
        vector.swap(other);
        const Vector copy = vector;
        EXPECT(thrust::reduce(copy.begin(), copy.end()) == COUNT + 3 && other[0] == 7);
    }).check();
}

TEST(a_vector_that_is_too_large_throws_bad_alloc) {
    bool thrown = false;
    try {
        cuh::ThrustAllocator<uint32_t>(new_stream()).allocate(SIZE_MAX / 4 + 2);
    } catch (const std::bad_alloc &) {
        thrown = true;
    }
    EXPECT(thrown);
}

TEST(a_default_stream_of_another_context_is_refused) {
    const cuh::ContextHandle own = cuh::call<cuh_context_create>(0, 0u).value();
    cuh_status refusal = CUH_OK;
    try {
        cuh::thrust_policy(cuh::call<cuh_stream_legacy>(own).value());
    } catch (const cuh::Error &error) {
        refusal = error.code();
    }
    EXPECT(refusal == CUH_ERROR_WRONG_CONTEXT);
}
