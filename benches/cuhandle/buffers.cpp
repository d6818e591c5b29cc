// The small loops, on streams that we create.
#include "workloads/buffers.hpp"

#include "handles.hpp"
#include "parts.hpp"

namespace {
auto unread_alloc_on(const Stream& stream) {
    return [=](size_t size) { return allocate(size, stream); };
}

void create_and_release_event() {
    cuh_event event;
    MUST(cuh_event_create(context(), CUH_EVENT_DISABLE_TIMING, &event));
    MUST(cuh_release(event));
}
}  // namespace

void measure_buffers() {
    auto make_unread = [] { return unread_alloc_on(created_stream()); };
    auto make_private = [] { return unread_alloc_on(private_stream()); };
    time_pair_and_churn(make_alloc);
    time_cases({
        pair_case("pair_unread", make_unread),
        churn_case("churn_unread", make_unread),
        pair_case("pair_private", make_private),
        churn_case("churn_private", make_private),
        shared_case("shared", make_alloc()),
        {"event", [](int) { return repeat([] { create_and_release_event(); }); }},
    });
    time_hand_over(make_alloc(), [second = created_stream()](Buffer buffer) {
        MUST(cuh_device_ptr_record_use(buffer.get(), second.get()));
    });
}
