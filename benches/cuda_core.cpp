// cuda.core's C++ handle layer, called directly through the pointers that it exports to Cython.
#include "harness.hpp"

namespace {
using Handle = std::shared_ptr<const void>;

Handle checked(Handle handle) {
    MUST(!handle);
    return handle;
}
}  // namespace

// `functions` are those that measure.py names, in its order.
extern "C" void measure(void** functions) {
    static auto context = reinterpret_cast<Handle (*)(int)>(functions[0]);
    static auto create_stream = reinterpret_cast<Handle (*)(const Handle&, unsigned, int)>(functions[1]);
    static auto create_event = reinterpret_cast<Handle (*)(const Handle&, unsigned, bool, bool, bool, int)>(functions[2]);
    static auto allocate = reinterpret_cast<Handle (*)(size_t, const Handle&)>(functions[3]);
    static auto set_stream = reinterpret_cast<CUresult (*)(const Handle&, const Handle&)>(functions[4]);
    static auto stream = [] { return checked(create_stream(context(0), CU_STREAM_NON_BLOCKING, 0)); };

    default_pool();
    time_buffers("cuda.core", [] { return [on = stream()](size_t size) { return checked(allocate(size, on)); }; });
    auto make_event = [](int) {
        return [in = context(0)] { checked(create_event(in, CU_EVENT_DISABLE_TIMING, false, false, false, 0)); };
    };
    for (int threads : {1, 8}) print_result("cuda.core", "event", threads, time_on_threads(threads, make_event));
    time_hand_over(
        "cuda.core", [first = stream()] { return checked(allocate(kBytes, first)); },
        [second = stream()](Handle buffer) { MUST(set_stream(buffer, second)); });
}
