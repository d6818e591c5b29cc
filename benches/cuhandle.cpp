// cuhandle, through the exported C calls of the shared library.
#include <cuhandle.h>

#include <string>

#include "harness.hpp"

namespace {
cuh_context context;

struct Release {
    void operator()(cuh_handle handle) const { MUST(cuh_release(handle)); }
};
using Buffer = std::unique_ptr<const cuh_device_ptr_s, Release>;

cuh_stream create_stream() {
    cuh_stream stream;
    MUST(cuh_stream_create(context, CUH_STREAM_NON_BLOCKING, 0, &stream));
    return stream;
}

Buffer allocate(size_t size, cuh_stream stream) {
    cuh_device_ptr buffer;
    MUST(cuh_device_ptr_alloc(stream, size, &buffer));
    return Buffer(buffer);
}

// Once its raw value is taken, other code can capture the stream, so each call has to ask the driver.
auto allocator_on_new_stream(bool take_raw) {
    std::shared_ptr<const cuh_stream_s> stream(create_stream(), Release{});
    CUstream raw;
    if (take_raw) MUST(cuh_stream_raw(stream.get(), &raw));
    return [stream](size_t size) { return allocate(size, stream.get()); };
}

void create_and_release_event() {
    cuh_event event;
    MUST(cuh_event_create(context, CUH_EVENT_DISABLE_TIMING, &event));
    MUST(cuh_release(event));
}

// Takes turns between a baseline's measurement and ours, since the difference is smaller than the drift.
template <class Baseline, class Ours>
void take_turns(const std::string& name, Baseline baseline, Ours ours) {
    std::vector<double> theirs, mine;
    for (int round = 0; round < 5 * kRounds; round++) {
        theirs.push_back(baseline());
        MUST(cuCtxSynchronize());
        mine.push_back(ours());
        MUST(cuCtxSynchronize());
    }
    print_result("baseline", name.c_str(), 1, median(theirs));
    print_result("cuhandle", name.c_str(), 1, median(mine));
}

template <class Baseline, class Ours>
void time_overhead(const std::string& name, int iterations, Baseline baseline, Ours ours) {
    take_turns(
        name, [&] { return nanoseconds_each(iterations, baseline); }, [&] { return nanoseconds_each(iterations, ours); });
}

// Like time_overhead, for operations that return an owner. It reports making that, and making and dropping it.
template <class Baseline, class Ours>
void time_making(const std::string& name, int iterations, Baseline baseline, Ours ours) {
    auto making = [&](auto& make) {
        std::chrono::duration<double, std::nano> spent{};
        for (int i = 0; i < iterations; i++) {
            auto begin = std::chrono::steady_clock::now();
            auto owner = make();
            spent += std::chrono::steady_clock::now() - begin;
        }
        return spent.count() / iterations;
    };
    take_turns(name, [&] { return making(baseline); }, [&] { return making(ours); });
    time_overhead(name + "_pair", iterations, baseline, ours);
}

void time_uncached(const std::string& name, cuh_stream stream, CUstream raw_stream) {
    cuh_pool pool;
    CUmemoryPool raw_pool;
    MUST(cuh_pool_create(0, nullptr, &pool));
    MUST(cuh_pool_raw(pool, &raw_pool));
    auto bare = [=] {
        CUdeviceptr address;
        MUST(cuMemAllocFromPoolAsync(&address, kBytes, raw_pool, raw_stream));
        return std::unique_ptr<void, FreeAsync>(reinterpret_cast<void*>(address), FreeAsync{raw_stream});
    };
    time_making(name, 1000, bare, [=] {
        cuh_device_ptr buffer;
        MUST(cuh_device_ptr_alloc_from_pool(pool, stream, kBytes, &buffer));
        return Buffer(buffer);
    });
}

void time_launch(cuh_stream stream, CUstream raw_stream) {
    static const char kPtx[] = ".version 7.0\n.target sm_52\n.address_size 64\n.visible .entry nop(.param .u64 p) { ret; }\n";
    cuh_library library;
    cuh_kernel kernel;
    CUkernel raw_kernel;
    uint64_t address;
    Buffer buffer = allocate(kBytes, stream);
    MUST(cuh_device_ptr_address(buffer.get(), &address));
    MUST(cuh_library_load(kPtx, sizeof kPtx, nullptr, 0, &library));
    MUST(cuh_library_kernel(library, "nop", &kernel));
    MUST(cuh_kernel_raw(kernel, &raw_kernel));
    void* parameters[] = {&address};
    cuh_handle uses[] = {buffer.get()};
    cuh_launch_config config{sizeof config, {1, 1, 1}, {1, 1, 1}, 0, 0};
    auto function = reinterpret_cast<CUfunction>(raw_kernel);
    time_overhead(
        "launch", 300, [&] { MUST(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, raw_stream, parameters, nullptr)); },
        [&] { MUST(cuh_kernel_launch(kernel, stream, &config, parameters, uses, 1)); });
}

// Creates and releases a handle while `count` others are alive.
void time_among(const char* name, size_t count, cuh_device_ptr parent) {
    auto view = [=] {
        cuh_device_ptr part;
        MUST(cuh_device_ptr_view(parent, 0, 1, &part));
        return Buffer(part);
    };
    std::vector<Buffer> live(count);
    std::generate(live.begin(), live.end(), view);
    print_result("cuhandle", name, 1, time_on_threads(1, [&](int) { return [=] { view(); }; }));
}
}  // namespace

extern "C" void measure(void**) {
    cuh_pool pool;
    CUmemoryPool raw_pool;
    MUST(cuCtxSetCurrent(primary_context()));
    MUST(cuh_context_primary(0, &context));
    MUST(cuh_pool_library(0, &pool));
    MUST(cuh_pool_raw(pool, &raw_pool));

    auto print_reserved = [&](int threads) { print_peak_reserved("cuhandle", threads, raw_pool); };
    time_buffers("cuhandle", [] { return allocator_on_new_stream(false); }, print_reserved);
    time_buffers("cuhandle_raw", [] { return allocator_on_new_stream(true); });
    for (int threads : {1, 8}) {
        print_result("cuhandle", "event", threads, time_on_threads(threads, [](int) { return create_and_release_event; }));
    }
    cuh_stream stream = create_stream();
    time_hand_over(
        "cuhandle", [=] { return allocate(kBytes, stream); },
        [second = create_stream()](Buffer buffer) { MUST(cuh_device_ptr_record_use(buffer.get(), second)); });
    MUST(cuh_flush(-1));

    CUstream raw_stream;
    MUST(cuh_stream_raw(stream, &raw_stream));
    time_uncached("uncached", create_stream(), raw_stream);
    time_uncached("uncached_raw", stream, raw_stream);
    time_launch(stream, raw_stream);
    auto destroy = [](CUstream made) { MUST(cuStreamDestroy(made)); };
    time_making(
        "stream", 100, [=] { return std::unique_ptr<CUstream_st, decltype(destroy)>(new_stream(), destroy); },
        [] { return std::unique_ptr<const cuh_stream_s, Release>(create_stream()); });
    auto copy_and_drop = [shared = std::make_shared<int>()] {
        auto copy = shared;
        asm volatile("" : : "r"(&copy) : "memory");
    };
    time_overhead("retain", 20000, copy_and_drop, [=] {
        MUST(cuh_retain(stream));
        MUST(cuh_release(stream));
    });

    Buffer parent = allocate(kBytes, stream);
    time_among("among_100000", 100000, parent.get());
    time_among("among_1000000", 1000000, parent.get());
}
