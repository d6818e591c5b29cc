// What every contender's benchmark shares: the clock, the threads and the workloads.
// Each result is a line on stdout: contender, case, threads, value.
#pragma once
#include <cuda.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <memory>
#include <thread>
#include <vector>

#define MUST(call) must(static_cast<int>(call), #call)

inline void must(int status, const char* call) {
    if (status == 0) return;
    std::fprintf(stderr, "%s: %d\n", call, status);
    std::_Exit(1);
}

constexpr size_t kBytes = 4096;
constexpr int kSpells = 12;
constexpr int kThreadPairs = 7;
constexpr int kRounds = 9;
constexpr int kIterations = 5000;

inline CUcontext primary_context() {
    static CUcontext context = [] {
        CUcontext retained;
        MUST(cuInit(0));
        MUST(cuDevicePrimaryCtxRetain(&retained, 0));
        return retained;
    }();
    return context;
}

inline CUstream new_stream() {
    CUstream stream;
    MUST(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

struct FreeAsync {
    CUstream stream;
    void operator()(void* pointer) const { MUST(cuMemFreeAsync(reinterpret_cast<CUdeviceptr>(pointer), stream)); }
};

// The device's default pool, set to keep its memory as every contender's does.
inline CUmemoryPool default_pool() {
    CUmemoryPool pool;
    cuuint64_t keep_everything = ~cuuint64_t{0};
    MUST(cuCtxSetCurrent(primary_context()));
    MUST(cuDeviceGetDefaultMemPool(&pool, 0));
    MUST(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep_everything));
    return pool;
}

inline void print_result(const char* contender, const char* name, int threads, double value) {
    std::printf("%s %s %d %.1f\n", contender, name, threads, value);
    std::fflush(stdout);
}

inline double median(std::vector<double> samples) {
    std::sort(samples.begin(), samples.end());
    return samples[samples.size() / 2];
}

template <class Operation>
double nanoseconds_each(int iterations, Operation& operation) {
    auto begin = std::chrono::steady_clock::now();
    for (int i = 0; i < iterations; i++) operation();
    return std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - begin).count() / iterations;
}

// The median wall time of an operation, as each thread sees it, after one round to warm up.
// `make` runs once on each thread, and returns the operation.
//
// On a shared machine, a lone thread's speed swings by half from one moment to the next. So one thread gets
// several spells, apart in time, of which the best counts.
template <class Make>
double time_on_threads(int threads, Make make) {
    std::vector<std::vector<double>> spells(threads == 1 ? kSpells : 1, std::vector<double>(kRounds * threads));
    std::atomic<int> arrived{0};
    std::vector<std::thread> running;
    for (int t = 0; t < threads; t++) {
        running.emplace_back([&, t] {
            MUST(cuCtxSetCurrent(primary_context()));
            auto operation = make(t);
            for (auto& samples : spells) {
                for (int round = -1; round < kRounds; round++) {
                    for (arrived++; arrived < (round + 2) * threads;) {}
                    double each = nanoseconds_each(kIterations, operation);
                    if (round >= 0) samples[t * kRounds + round] = each;
                }
                MUST(cuCtxSynchronize());
                std::this_thread::sleep_for(std::chrono::milliseconds(30));
            }
        });
    }
    for (auto& thread : running) thread.join();
    double best = median(spells[0]);
    for (const auto& samples : spells) best = std::min(best, median(samples));
    return best;
}

// Replaces a random one of 256 live buffers by one of a random size, 256 B to 4 MiB, log-uniform.
template <class Alloc>
auto churn(Alloc alloc) {
    return [alloc, live = std::vector<decltype(alloc(1))>(256), seed = 1ull]() mutable {
        seed = seed * 6364136223846793005ull + 1442695040888963407ull;
        size_t base = size_t{256} << (seed >> 40) % 14;
        live[(seed >> 32) & 255] = alloc(base + (seed >> 8) % base);
    };
}

// `make_alloc` runs once on each thread, and returns a function from a size to an owning buffer on a stream
// of its own. `after_churn` runs after each count of threads.
template <class MakeAlloc>
void time_buffers(const char* contender, MakeAlloc make_alloc, const std::function<void(int)>& after_churn = nullptr) {
    for (int threads : {1, 8}) {
        auto pair = [&](int) { return [alloc = make_alloc()] { alloc(kBytes); }; };
        print_result(contender, "pair", threads, time_on_threads(threads, pair));
        print_result(contender, "churn", threads, time_on_threads(threads, [&](int) { return churn(make_alloc()); }));
        if (after_churn) after_churn(threads);
    }
}

inline void print_peak_reserved(const char* contender, int threads, CUmemoryPool pool) {
    cuuint64_t bytes;
    MUST(cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH, &bytes));
    print_result(contender, "reserved", threads, static_cast<double>(bytes) / (1 << 20));
}

// One thread allocates on its stream. Another tells the allocator that a second stream uses the buffer, and
// releases it. The work on that stream, which would cost every contender the same, is left out.
template <class Alloc, class UseAndRelease>
void time_hand_over(const char* contender, Alloc alloc, UseAndRelease use_and_release) {
    std::array<decltype(alloc()), 64> ring{};
    alignas(128) std::atomic<size_t> written{0};
    alignas(128) std::atomic<size_t> read{0};
    auto produce = [&] {
        while (written - read == ring.size()) {}
        ring[written % ring.size()] = alloc();
        written++;
    };
    auto consume = [&] {
        while (read == written) {}
        use_and_release(std::move(ring[read % ring.size()]));
        read++;
    };
    auto make = [&](int thread) { return [&, thread] { thread == 0 ? produce() : consume(); }; };
    // It matters much which two cores the threads get, so there are several pairs of them.
    std::vector<double> pairs(kThreadPairs);
    std::generate(pairs.begin(), pairs.end(), [&] { return time_on_threads(2, make); });
    print_result(contender, "hand_over", 2, median(pairs));
}
