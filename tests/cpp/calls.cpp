// cuh::call, and the members that are built on it.
#include <array>
#include <atomic>
#include <memory>

#include "add_one.h"
#include "test.hpp"

using Values = std::array<uint32_t, 4>;

static Values contents(const cuh::DevicePtrHandle &buffer, const cuh::StreamHandle &stream) {
    Values values{};
    buffer.read(0, values.data(), sizeof values, stream).check();
    return values;
}

static cuh::KernelHandle add_one() {
    return cuh::LibraryHandle::load(ADD_ONE_PTX, sizeof ADD_ONE_PTX).value().kernel("add_one").value();
}

TEST(call_returns_the_output_that_is_left_out) {
    const cuh::PoolHandle pool = cuh::call<cuh_pool_create>(0, nullptr).value();
    cuh::call<cuh_pool_set_attribute>(pool, CUH_POOL_ATTR_RELEASE_THRESHOLD, 1 << 25).check();
    EXPECT(cuh::call<cuh_pool_get_attribute>(pool, CUH_POOL_ATTR_RELEASE_THRESHOLD).value() == 1 << 25);

    uint64_t threshold = 0;
    cuh::call<cuh_pool_get_attribute>(pool.get(), CUH_POOL_ATTR_RELEASE_THRESHOLD, &threshold).check();
    EXPECT(threshold == 1 << 25);
    EXPECT(cuh::call<cuh_defer_end>().code() == CUH_ERROR_INVALID_ARGUMENT);
}

TEST(a_failure_is_a_value) {
    const auto failed = cuh::DevicePtrHandle::alloc(nullptr, 1);
    EXPECT(!failed.ok() && failed.code() == CUH_ERROR_INVALID_HANDLE);
    EXPECT(failed.name() == std::string("CUH_ERROR_INVALID_HANDLE"));
    EXPECT(failed.message().find("cuh_device_ptr_alloc") == 0 && failed.message().back() != '\0');
}

TEST(a_launch_passes_buffers_by_address) {
    const cuh::StreamHandle compute = new_stream(), download = new_stream();
    const auto buffer = cuh::DevicePtrHandle::alloc(compute, sizeof(Values)).value();
    const Values values{1, 2, 3, 4};
    buffer.write(0, values.data(), sizeof values, compute).check();
    add_one().launch(compute, cuh::launch_config({1}, {32}), buffer.view(4, 8).value(), uint32_t{2}).check();
    add_one().launch(compute, cuh::launch_config({1}, {1}), cuh::DevicePtrHandle(), uint32_t{0}).check();

    const auto done = cuh::EventHandle::create(compute.context().value()).value();
    done.record(compute).check();
    download.wait_event(done).check();
    EXPECT((contents(buffer, download) == Values{1, 3, 4, 4}));
    EXPECT(done.query().value() == 1 && buffer.size().value() == sizeof values);
}

static const char STORE_PTX[] = R"(.version 7.0
.target sm_52
.address_size 64
.visible .entry store_value(.param .u64 to, .param .u64 value) {
    .reg .u64 %to, %value;
    ld.param.u64 %to, [to];
    ld.param.u64 %value, [value];
    st.u64 [%to], %value;
    ret;
})";

static int simulated_store_value(const cuhsim_launch *launch) {
    void *to = simulated_memory(launch, *static_cast<uint64_t *>(launch->parameters[0]), sizeof(uint64_t));
    if (!to) return SIMULATED_ILLEGAL_ADDRESS;
    memcpy(to, launch->parameters[1], sizeof(uint64_t));
    return 0;
}

TEST(a_launch_passes_textures_and_surfaces_as_objects) {
    const size_t sizes[] = {sizeof(uint64_t), sizeof(uint64_t)};
    register_simulated_kernel("store_value", simulated_store_value, sizes, 2);
    const auto store =
        cuh::LibraryHandle::load(STORE_PTX, sizeof STORE_PTX).value().kernel("store_value").value();
    const cuh::StreamHandle stream = new_stream();
    const auto as_the_kernel_sees = [&](const auto &argument) {
        const auto result = cuh::DevicePtrHandle::alloc(stream, sizeof(uint64_t)).value();
        store.launch(stream, cuh::launch_config({1}, {1}), result, argument).check();
        uint64_t value = 0;
        result.read(0, &value, sizeof value, stream).check();
        return value;
    };

    const cuh_array_shape shape{sizeof shape, CUH_FORMAT_F32, 1, CUH_ARRAY_SURFACE, {8, 8, 0}};
    const cuh::ArrayHandle array = cuh::call<cuh_array_create>(primary(), &shape).value();
    const cuh::TextureHandle texture =
        cuh::call<cuh_texture_create_from_array>(primary(), array, nullptr).value();
    const cuh::SurfaceHandle surface = cuh::call<cuh_surface_create>(primary(), array).value();
    EXPECT(as_the_kernel_sees(texture) == cuh::call<cuh_texture_raw>(texture).value());
    EXPECT(as_the_kernel_sees(surface) == cuh::call<cuh_surface_raw>(surface).value());
}

TEST(a_captured_launch_holds_its_buffers) {
    const cuh::StreamHandle stream = new_stream();
    const cuh::KernelHandle kernel = add_one();
    auto buffer = cuh::DevicePtrHandle::alloc(stream, sizeof(Values)).value();
    const auto alias =
        cuh::call<cuh_device_ptr_borrow>(buffer.address().value(), sizeof(Values), nullptr).value();
    buffer.fill(0, sizeof(Values), 0, stream).check();

    stream.begin_capture(CUH_CAPTURE_GLOBAL).check();
    kernel.launch(stream, cuh::launch_config({1}, {4}), buffer, uint32_t{4}).check();
    const cuh::GraphExecHandle exec = stream.end_capture().value().instantiate().value();
    buffer.reset();
    cuh::call<cuh_flush>(-1).check();

    // It would take the block, if that were free.
    const auto other = cuh::DevicePtrHandle::alloc(stream, sizeof(Values)).value();
    other.fill(0, sizeof(Values), 0xff, stream).check();
    exec.launch(stream).check();
    exec.launch(stream).check();
    EXPECT((contents(alias, stream) == Values{2, 2, 2, 2}));
}

TEST(release_on_empties_the_handle_only_if_it_succeeds) {
    const cuh::StreamHandle stream = new_stream();
    auto buffer = cuh::DevicePtrHandle::alloc(stream, 16).value();
    EXPECT(!buffer.release_on(nullptr).ok() && buffer.size().value() == 16);
    EXPECT(buffer.release_on(new_stream()).ok() && !buffer);
}

TEST(a_host_function_is_kept_until_it_has_run) {
    const cuh::StreamHandle stream = new_stream();
    const auto runs = std::make_shared<std::atomic<int>>(0);
    stream.launch_host_function([runs] { ++*runs; }).check();
    EXPECT(!cuh::StreamHandle().launch_host_function([runs] { ++*runs; }).ok());
    stream.synchronize().check();
    cuh::call<cuh_flush>(-1).check();
    EXPECT(*runs == 1 && runs.use_count() == 1);
}

TEST(an_object_that_cannot_be_kept_is_destroyed) {
    const auto object = std::make_shared<int>();
    const cuh::StreamHandle stream = new_stream();
    const auto not_a_context = reinterpret_cast<cuh_context>(stream.get());
    EXPECT(cuh::OwnerHandle::keep(object, not_a_context).code() == CUH_ERROR_WRONG_KIND);
    EXPECT(object.use_count() == 1);
}

TEST(a_guarded_capture_reuses_its_temporaries) {
    const cuh::StreamHandle stream = new_stream();
    auto guard = stream.capture(CUH_CAPTURE_GLOBAL, cuh::GraphMemoryHandle::create(0).value()).value();
    const auto temporary = [&] { return cuh::DevicePtrHandle::alloc(stream, 256).value().address().value(); };
    const uint64_t first = temporary();
    EXPECT(temporary() == first);
    guard.end().value().instantiate().value().launch(stream).check();
    stream.synchronize().check();
}
