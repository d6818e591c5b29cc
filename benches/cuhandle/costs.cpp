// What our calls cost beside the bare ones that they stand for.
#include "handles.hpp"
#include "parts.hpp"
#include "workloads/timing.hpp"

namespace {
struct Turn {
    std::string name;
    std::function<double()> measure;
};

template <class Operation>
Turn whole(const std::string& name, int iterations, Operation operation) {
    return {name, [=, batch = repeat(operation)] { return nanoseconds_each(batch, iterations); }};
}

// Times the making of an owner, and leaves its release out.
template <class Make>
Turn making(const std::string& name, int iterations, Make make) {
    auto measure = [=] {
        double spent = 0;
        for (int i = 0; i < iterations; i++) {
            decltype(make()) owner;
            spent += nanoseconds([&] { owner = make(); });
        }
        return spent / iterations;
    };
    return {name, measure};
}

// The differences are smaller than the drift, so the measurements take many short turns.
void take_turns(const std::vector<Turn>& turns) {
    std::vector<std::vector<double>> samples(turns.size());
    for (int round = 0; round < 45; round++) {
        for (size_t index = 0; index < turns.size(); index++) {
            samples[index].push_back(turns[index].measure());
            MUST(cuCtxSynchronize());
        }
    }
    for (size_t index = 0; index < turns.size(); index++) print_result(turns[index].name, 1, median(samples[index]));
}

template <class Bare, class Ours>
void time_making(const std::string& name, int iterations, Bare bare, Ours ours) {
    take_turns({making(name + "_bare", iterations, bare), making(name, iterations, ours)});
    take_turns({whole(name + "_pair_bare", iterations, bare), whole(name + "_pair", iterations, ours)});
}

void time_plain_pool(const Stream& stream) {
    cuh_pool pool;
    CUmemoryPool raw_pool;
    MUST(cuh_pool_create(0, nullptr, &pool));
    MUST(cuh_pool_raw(pool, &raw_pool));
    auto bare = [raw_pool, on = raw(stream)] {
        CUdeviceptr address;
        MUST(cuMemAllocFromPoolAsync(&address, kBytes, raw_pool, on));
        return std::unique_ptr<void, FreeAsync>(reinterpret_cast<void*>(address), FreeAsync{on});
    };
    time_making("plain_pool", 500, bare, [&] { return allocate_from(pool, kBytes, stream); });
}

void time_stream_creation() {
    auto destroy = [](CUstream made) { MUST(cuStreamDestroy(made)); };
    auto bare = [] { return std::unique_ptr<CUstream_st, decltype(destroy)>(new_stream()); };
    time_making("stream", 100, bare, [] {
        cuh_stream made;
        MUST(cuh_stream_create(context(), CUH_STREAM_NON_BLOCKING, 0, &made));
        return std::unique_ptr<const cuh_stream_s, Release>(made);
    });
}

cuh_kernel empty_kernel() {
    static const char kPtx[] =
        ".version 7.0\n.target sm_52\n.address_size 64\n.visible .entry nop(.param .u64 p) { ret; }\n";
    cuh_library library;
    cuh_kernel kernel;
    MUST(cuh_library_load(kPtx, sizeof kPtx, nullptr, 0, &library));
    MUST(cuh_library_kernel(library, "nop", &kernel));
    return kernel;
}

void time_launches(const Stream& stream) {
    constexpr int kLaunches = 200;
    cuh_kernel kernel = empty_kernel();
    CUkernel raw_kernel;
    CUevent event;
    MUST(cuh_kernel_raw(kernel, &raw_kernel));
    MUST(cuEventCreate(&event, CU_EVENT_DISABLE_TIMING));

    Stream other = created_stream();
    Buffer own = allocate(kBytes, stream);
    std::vector<Buffer> foreign;
    std::vector<cuh_handle> foreign_uses, own_uses{own.get()};
    while (foreign.size() < 6) foreign_uses.push_back(foreign.emplace_back(allocate(kBytes, other)).get());
    MUST(cuh_stream_wait_stream(stream.get(), other.get()));

    CUdeviceptr address = address_of(own.get());
    CUstream on = raw(stream);
    void* parameters[] = {&address};
    cuh_launch_config config{sizeof config, {1, 1, 1}, {1, 1, 1}, 0, 0};
    auto function = reinterpret_cast<CUfunction>(raw_kernel);
    CUlaunchConfig raw_config{1, 1, 1, 1, 1, 1, 0, on, nullptr, 0};
    auto bare = [&] { MUST(cuLaunchKernelEx(&raw_config, function, parameters, nullptr)); };
    auto bare_and_record = [&] {
        bare();
        MUST(cuEventRecord(event, on));
    };
    auto naming = [&](const std::vector<cuh_handle>& uses) {
        MUST(cuh_kernel_launch(kernel, stream.get(), &config, parameters, uses.data(), uses.size()));
    };
    take_turns({
        whole("launch_bare", kLaunches, bare),
        whole("launch_and_record_bare", kLaunches, bare_and_record),
        whole("launch", kLaunches, [&] { naming(own_uses); }),
        whole("launch_six", kLaunches, [&] { naming(foreign_uses); }),
    });
}

void time_retain(cuh_handle handle) {
    auto copy_and_drop = [shared = std::make_shared<int>()] {
        auto copy = shared;
        asm volatile("" : : "r"(&copy) : "memory");
    };
    auto retain_and_release = [=] {
        MUST(cuh_retain(handle));
        MUST(cuh_release(handle));
    };
    take_turns({whole("retain_bare", 20000, copy_and_drop), whole("retain", 20000, retain_and_release)});
}

// Creates and releases a handle while `count` others are alive.
void time_among_handles(size_t count, cuh_device_ptr parent) {
    auto view = [=] {
        cuh_device_ptr part;
        MUST(cuh_device_ptr_view(parent, 0, 1, &part));
        return Buffer(part);
    };
    std::vector<Buffer> live(count);
    std::generate(live.begin(), live.end(), view);
    print_race(1, {{"among_" + std::to_string(count), [=](int) { return repeat(view); }}});
}
}  // namespace

void measure_costs() {
    Stream stream = created_stream();
    Buffer parent = allocate(kBytes, stream);
    time_plain_pool(stream);
    time_stream_creation();
    time_launches(stream);
    time_among_handles(100'000, parent.get());
    time_among_handles(1'000'000, parent.get());
    // It comes after other threads have run: until then, shared_ptr counts without atomics.
    time_retain(stream.get());
}
