// Runs each test, and checks that it leaves nothing alive.
#include <chrono>
#include <thread>
#include <vector>

#include "test.hpp"

static std::vector<std::pair<const char *, void (*)()>> &tests() {
    static std::vector<std::pair<const char *, void (*)()>> all;
    return all;
}

bool register_test(const char *name, void (*body)()) {
    tests().emplace_back(name, body);
    return true;
}

CUctx_st *current_in_driver() {
    int (*get_current)(CUctx_st **);
    CUctx_st *context;
    EXPECT(find_in_simulator("cuCtxGetCurrent", &get_current) && get_current(&context) == 0);
    return context;
}

bool fail_once(const char *name, uint64_t skip, cuh_status status) {
    decltype(&cuhsim_fault_inject) inject;
    if (!find_in_simulator("cuhsim_fault_inject", &inject)) return false;
    EXPECT(inject(name, skip, 1, status, CUHSIM_THIS_THREAD) == 0);
    return true;
}

/// The driver lets go of what a graph held in its own time, which no flush can wait for.
static void expect_everything_to_go() {
    const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(20);
    while (cuh::call<cuh_live_count>(CUH_KIND_ANY).value() > 0 &&
           std::chrono::steady_clock::now() < deadline) {
        cuh::call<cuh_flush>(-1).check();
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    expect_nothing_alive();
}

int main() {
    register_simulated_kernels();
    for (const auto &[name, body] : tests()) {
        std::printf("%s\n", name);
        std::fflush(stdout);
        body();
        expect_everything_to_go();
    }
    decltype(&cuhsim_violation_count) violations;
    if (find_in_simulator("cuhsim_violation_count", &violations))
        EXPECT(violations(CUHSIM_VIOLATION_ANY) == 0);
    return tests().empty();
}
