// StreamHandle::submit.
#include <cuda.h>

#include <memory>

#include "test.hpp"

static CUresult set_with_driver(const cuh::Buffer<uint32_t> &buffer, uint32_t value, CUstream stream) {
    decltype(&cuMemsetD8Async) set;
    EXPECT(find_in_simulator("cuMemsetD8Async", &set));
    return set(reinterpret_cast<CUdeviceptr>(buffer.data()), static_cast<uint8_t>(value), 1, stream);
}

TEST(submit_gives_the_raw_stream_in_its_context) {
    const cuh::StreamHandle stream = new_stream();
    const auto buffer = buffer_of(Numbers{0}, stream);
    const cuh::Status status = stream.submit({buffer, stream, nullptr, cuh::Buffer<int>()}, [&](CUstream raw) {
        EXPECT(raw == stream.raw().value() && current_in_driver() == primary().raw().value());
        return set_with_driver(buffer, 7, raw);
    });
    EXPECT(status.ok() && current_in_driver() == nullptr && elements(buffer, stream) == Numbers{7});
    EXPECT(cuh::StreamHandle().submit({}, [](CUstream) { std::abort(); }).code() == CUH_ERROR_INVALID_HANDLE);
}

TEST(memory_that_submitted_work_uses_is_not_reused) {
    const cuh::StreamHandle owner = new_stream(), user = new_stream();
    auto buffer = cuh::Buffer<uint32_t>::alloc(owner, 1).value();
    const uint32_t *const address = buffer.data();
    user.wait_stream(owner).check();
    const Gate closed(user);
    user.submit({buffer}, [&](CUstream raw) { return set_with_driver(buffer, 7, raw); }).check();
    buffer = {};
    EXPECT(cuh::Buffer<uint32_t>::alloc(owner, 1).value().data() != address);
}

TEST(a_graph_holds_all_that_a_container_names) {
    const cuh::StreamHandle stream = new_stream();
    const auto buffer = buffer_of(Numbers{0}, stream);
    const auto object = std::make_shared<int>();
    std::vector<cuh::AnyHandle> uses{buffer.handle()};
    while (uses.size() < 40) uses.push_back(cuh::OwnerHandle::keep(object).value());

    auto capture = stream.capture(CUH_CAPTURE_GLOBAL).value();
    stream.submit(uses, [&](CUstream raw) { return set_with_driver(buffer, 7, raw); }).check();
    const cuh::GraphExecHandle graph = capture.end().value().instantiate().value();
    uses.clear();
    cuh::call<cuh_flush>(-1).check();
    EXPECT(object.use_count() == 40 && elements(buffer, stream) == Numbers{0});
    graph.launch(stream).check();
    EXPECT(elements(buffer, stream) == Numbers{7});
}
