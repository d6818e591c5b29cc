// Small loops that allocate and release.
//
// An `alloc` is a function from a size to an owning buffer on one stream. A `make_alloc` returns one for a new stream.
#pragma once
#include <array>

#include "timing.hpp"

constexpr std::array kThreadCounts{1, 8};

template <class MakeAlloc>
Case pair_case(const std::string& name, MakeAlloc make_alloc) {
    return {name, [=](int) { return repeat([alloc = make_alloc()] { alloc(kBytes); }); }};
}

// Every thread uses the same stream.
template <class Alloc>
Case shared_case(const std::string& name, Alloc alloc) {
    return pair_case(name, [=] { return alloc; });
}

// Replaces a random one of 256 live buffers by one of a random size, 256 B to 4 MiB, log-uniform.
template <class Alloc>
Batch churn(Alloc alloc) {
    return repeat([alloc, live = std::vector<decltype(alloc(1))>(256), seed = 1ull]() mutable {
        seed = seed * 6364136223846793005ull + 1442695040888963407ull;
        size_t base = size_t{256} << (seed >> 40) % 14;
        live[(seed >> 32) & 255] = alloc(base + (seed >> 8) % base);
    });
}

template <class MakeAlloc>
Case churn_case(const std::string& name, MakeAlloc make_alloc) {
    return {name, [=](int) { return churn(make_alloc()); }};
}

template <class MakeAlloc>
void time_pair_and_churn(MakeAlloc make_alloc) {
    MemoryMeter meter;
    for (int threads : kThreadCounts) {
        print_race(threads, {pair_case("pair", make_alloc), churn_case("churn", make_alloc)});
        print_result("churn_mib", threads, meter.mebibytes_taken());
    }
}

inline void time_cases(const std::vector<Case>& cases) {
    for (int threads : kThreadCounts) print_race(threads, cases);
}

// One thread allocates on its stream. Another tells the allocator that a second stream uses the buffer, and
// releases it. The work on that stream, which would cost every contender the same, is left out.
template <class Alloc, class UseAndRelease>
void time_hand_over(Alloc alloc, UseAndRelease use_and_release) {
    std::array<decltype(alloc(kBytes)), 64> ring{};
    alignas(128) std::atomic<size_t> written{0};
    alignas(128) std::atomic<size_t> read{0};
    auto produce = [&] {
        while (written - read == ring.size()) {}
        ring[written % ring.size()] = alloc(kBytes);
        written++;
    };
    auto consume = [&] {
        while (read == written) {}
        use_and_release(std::move(ring[read % ring.size()]));
        read++;
    };
    Case hand_over{"hand_over", [&](int thread) { return thread == 0 ? repeat(produce) : repeat(consume); }};
    // It matters much which two cores the threads get, so there are several pairs of them.
    std::vector<double> pairs(3);
    std::generate(pairs.begin(), pairs.end(), [&] { return Race(2, {hand_over}).result(0); });
    print_result(hand_over.name, 2, median(pairs));
}
