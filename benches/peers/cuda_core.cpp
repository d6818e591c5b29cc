// cuda.core's C++ handle layer, called directly through the pointers that it exports to Cython.
#include "workloads/buffers.hpp"

namespace {
using Handle = std::shared_ptr<const void>;

Handle checked(Handle handle) {
    MUST(!handle);
    return handle;
}
}  // namespace

// `functions` are those that cuda_core.py names, in its order.
extern "C" void measure(void** functions) {
    static auto context = reinterpret_cast<Handle (*)(int)>(functions[0]);
    static auto create_stream = reinterpret_cast<Handle (*)(const Handle&, unsigned, int)>(functions[1]);
    static auto create_event = reinterpret_cast<Handle (*)(const Handle&, unsigned, bool, bool, bool, int)>(functions[2]);
    static auto allocate = reinterpret_cast<Handle (*)(size_t, const Handle&)>(functions[3]);
    static auto set_stream = reinterpret_cast<CUresult (*)(const Handle&, const Handle&)>(functions[4]);
    static auto stream = [] { return checked(create_stream(context(0), CU_STREAM_NON_BLOCKING, 0)); };

    enter_context();
    default_pool();
    auto make_alloc = [] { return [on = stream()](size_t size) { return checked(allocate(size, on)); }; };
    auto make_event = [](int) {
        return repeat([in = context(0)] { checked(create_event(in, CU_EVENT_DISABLE_TIMING, false, false, false, 0)); });
    };
    time_pair_and_churn(make_alloc);
    time_cases({shared_case("shared", make_alloc()), {"event", make_event}});
    time_hand_over(make_alloc(), [second = stream()](Handle buffer) { MUST(set_stream(buffer, second)); });
}
