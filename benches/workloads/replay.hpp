// Replays the trace on stdin from one thread, with no kernels.
#pragma once
#include "timing.hpp"
#include "trace.hpp"

class Replay {
  public:
    // The part "tight" is one pass, with little more memory free than the trace has alive at its peak.
    explicit Replay(const Request& request) : trace_(stdin), tight_(request.part == "tight") {
        if (tight_) leave_free(trace_.live_peak + trace_.live_peak / 20 + 128 * kMiB);
    }

    static bool answers(const Request& request) { return request.part == "traces" || request.part == "tight"; }

    size_t live_peak() const { return trace_.live_peak; }

    // `make_alloc` is as in buffers.hpp. `peak_reserved` gives bytes, by the contender's own account.
    template <class MakeAlloc>
    void run(MakeAlloc make_alloc, const std::function<size_t()>& peak_reserved) const {
        std::vector<decltype(make_alloc())> allocs;
        while (allocs.size() < trace_.streams()) allocs.push_back(make_alloc());
        MemoryMeter meter;
        print_result("first_ms", 1, pass(allocs) / 1e6);
        if (tight_) return;
        double best = pass(allocs), spent = best;
        for (int passes = 1; passes < kFewestWarmPasses || spent < kWarmNanoseconds; passes++) {
            double time = pass(allocs);
            best = std::min(best, time);
            spent += time;
        }
        print_result("allocations", 1, static_cast<double>(trace_.allocations));
        print_result("live_mib", 1, mebibytes(trace_.live_peak));
        print_result("reserved_mib", 1, mebibytes(peak_reserved()));
        print_result("taken_mib", 1, meter.mebibytes_taken());
        print_result("warm_ns", 1, best / static_cast<double>(trace_.allocations));
    }

  private:
    static constexpr int kFewestWarmPasses = 3;
    static constexpr double kWarmNanoseconds = 1e8;

    static void leave_free(size_t bytes) {
        CUdeviceptr ballast;
        if (size_t free = free_bytes(); free > bytes) MUST(cuMemAlloc(&ballast, free - bytes));
    }

    // What the trace leaves alive is released afterwards, outside the time.
    template <class Alloc>
    double pass(const std::vector<Alloc>& allocs) const {
        std::vector<decltype(allocs[0](1))> slots(trace_.slots);
        double time = nanoseconds([&] {
            for (auto [slot, stream, size] : trace_.steps) {
                if (size == 0) slots[slot].reset();
                else slots[slot] = allocs[stream](size);
            }
        });
        slots.clear();
        MUST(cuCtxSynchronize());
        return time;
    }

    Trace trace_;
    bool tight_;
};
