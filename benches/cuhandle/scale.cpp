// What one call costs among many streams that all have memory.
#include "handles.hpp"
#include "parts.hpp"
#include "workloads/buffers.hpp"

namespace {
// Prints the mean time of `operation`, over each index below `count`.
void time_each(const std::string& name, size_t count, const std::function<void(size_t)>& operation) {
    double time = nanoseconds([&] {
        for (size_t index = 0; index < count; index++) operation(index);
    });
    print_result(name, 1, time / static_cast<double>(count));
}

// The allocations for which a stream has to get more memory, while all the others have some idle.
void time_growth(const Stream& stream) {
    std::vector<Buffer> buffers(32);
    time_each("growth", buffers.size(), [&](size_t index) { buffers[index] = allocate(8 * kMiB, stream); });
}

// Every stream has used the pool. The time includes what the release leaves to the background.
void time_pool_release(const std::vector<Stream>& streams) {
    cuh_pool pool;
    cuh_pool_options options{sizeof options, CUH_POOL_CACHED, 0};
    MUST(cuh_pool_create(0, &options, &pool));
    for (const Stream& stream : streams) allocate_from(pool, kBytes, stream);
    MUST(cuCtxSynchronize());
    time_each("pool_release", 1, [&](size_t) {
        MUST(cuh_release(pool));
        MUST(cuh_flush(-1));
    });
}
}  // namespace

void measure_scale(size_t stream_count) {
    std::vector<Stream> streams(stream_count);
    std::vector<Buffer> buffers(stream_count);
    std::generate(streams.begin(), streams.end(), created_stream);
    auto warm = make_alloc();
    warm(kBytes);

    MemoryMeter meter;
    time_each("allocation", stream_count, [&](size_t index) { buffers[index] = alloc_on(streams[index])(kBytes); });
    print_result("taken_mib", 1, meter.mebibytes_taken());
    time_each("release", stream_count, [&](size_t index) { buffers[index].reset(); });
    print_race(1, {shared_case("warm", warm)});
    time_growth(streams[0]);
    time_pool_release(streams);
    time_each("stream_release", stream_count, [&](size_t index) { streams[index].reset(); });
}
