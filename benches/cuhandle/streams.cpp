// Allocates and releases on every kind of stream, by handle and by address.
#include "handles.hpp"
#include "parts.hpp"
#include "workloads/buffers.hpp"

namespace {
struct FreeAddress {
    CUstream stream;
    void operator()(void* pointer) const { MUST(cuh_address_free(reinterpret_cast<uint64_t>(pointer), stream)); }
};

auto address_alloc_on(CUstream stream) {
    return [=](size_t size) {
        uint64_t address;
        MUST(cuh_address_alloc(0, stream, size, 0, &address));
        return std::unique_ptr<void, FreeAddress>(reinterpret_cast<void*>(address), FreeAddress{stream});
    };
}
}  // namespace

void measure_streams() {
    time_cases({
        pair_case("created", make_alloc),
        pair_case("borrowed", [] { return alloc_on(stream_from(cuh_stream_borrow, new_stream(), nullptr)); }),
        pair_case("by_address", [] { return address_alloc_on(new_stream()); }),
        shared_case("per_thread", alloc_on(stream_from(cuh_stream_per_thread, context()))),
        shared_case("per_thread_unbound", alloc_on(stream_from(cuh_stream_per_thread, nullptr))),
        shared_case("legacy", alloc_on(stream_from(cuh_stream_legacy, context()))),
        shared_case("legacy_unbound", alloc_on(stream_from(cuh_stream_legacy, nullptr))),
        shared_case("legacy_by_address", address_alloc_on(CU_STREAM_LEGACY)),
    });
}
