// HeapResource by itself. It calls no runtime, so it runs on the simulator too.
#include <cuhandle/cuda_mr.hpp>

#include "../test.hpp"

static_assert(cuda::mr::resource_with<cuh::HeapResource, cuda::mr::device_accessible>);
static_assert(!cuda::has_property<cuh::HeapResource, cuda::mr::host_accessible>);
static_assert(cuh::HeapResource(0) == cuh::HeapResource(0) && cuh::HeapResource(0) != cuh::HeapResource(1));

static bool is_live(void *pointer) {
    return bool(cuh::call<cuh_address_find>(reinterpret_cast<uint64_t>(pointer)).value());
}

TEST(a_stream_reuses_what_it_has_freed) {
    const cuh::StreamHandle owner = new_stream();
    const cuda::stream_ref stream{owner.raw().value()};
    cuda::mr::any_resource<cuda::mr::device_accessible> resource = cuh::HeapResource(0);
    void *first = resource.allocate(stream, 1000, 256);
    EXPECT(is_live(first));
    resource.deallocate(stream, first, 1000, 256);
    void *second = resource.allocate(stream, 1000, 256), *aligned = resource.allocate(stream, 1, 1 << 16);
    EXPECT(second == first && reinterpret_cast<uint64_t>(aligned) % (1 << 16) == 0);
    resource.deallocate(stream, second, 1000, 256);
    resource.deallocate(stream, aligned, 1, 1 << 16);
}

TEST(a_free_follows_the_stream_that_it_names) {
    const cuh::StreamHandle owner = new_stream(), user = new_stream();
    const cuh::HeapResource resource(0);
    void *first = resource.allocate(cuda::stream_ref{owner.raw().value()}, 1000);
    user.wait_stream(owner).check();
    const Gate closed(user);
    resource.deallocate(cuda::stream_ref{user.raw().value()}, first, 1000);
    EXPECT(cuh::Buffer<char>::alloc(owner, 1000).value().data() != first);
}

TEST(synchronous_memory_needs_no_stream_and_no_context) {
    const cuh::HeapResource resource(0);
    void *pointer = resource.allocate_sync(1000);
    EXPECT(is_live(pointer) && current_in_driver() == nullptr);
    resource.deallocate_sync(pointer, 1000);
    cuh::call<cuh_flush>(-1).check();
    EXPECT(!is_live(pointer) && resource.allocate_sync(0) == nullptr);
}

TEST(only_running_out_is_a_bad_alloc) {
    const auto complaint = [](std::size_t bytes, std::size_t alignment) -> std::string {
        try {
            return cuh::HeapResource(0).allocate_sync(bytes, alignment) ? "none" : "null";
        } catch (const std::bad_alloc &error) {
            return std::string("bad_alloc ") + error.what();
        } catch (const cuh::Error &error) {
            return error.what();
        }
    };
    EXPECT(complaint(std::size_t{1} << 50, 256).find("bad_alloc cuh_address_alloc") == 0);
    EXPECT(complaint(1, 3).find("cuh_address_alloc") == 0);
}
