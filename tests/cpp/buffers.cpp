// Typed buffers, and transfers that do not wait.
#include <numeric>

#include "test.hpp"

static_assert(std::is_nothrow_move_constructible_v<cuh::Buffer<float>>);
static_assert(!std::is_convertible_v<cuh::Buffer<float>, cuh::Buffer<int>>);
static_assert(!std::is_convertible_v<cuh::Buffer<float>, cuh::Borrowed<cuh_stream>>);

TEST(a_buffer_counts_in_elements) {
    const cuh::StreamHandle stream = new_stream();
    const auto buffer = buffer_of(Numbers{1, 2, 3, 4, 5}, stream);
    EXPECT(buffer.size() == 5 && buffer.size_bytes() == 20 && cuh::call<cuh_device_ptr_size>(buffer).value() == 20);
    EXPECT(reinterpret_cast<uint64_t>(buffer.data()) == buffer.handle().address().value());

    const auto tail = buffer.view(3, 2).value();
    EXPECT(tail.data() == buffer.data() + 3 && tail.end() == buffer.end());
    buffer.copy_from(tail, stream).check();
    tail.fill_bytes(0, stream).check();
    EXPECT((elements(buffer, stream) == Numbers{4, 5, 3, 0, 0}));
    EXPECT(tail.copy_from(buffer, stream).code() == CUH_ERROR_INVALID_ARGUMENT);
    EXPECT(cuh::Buffer<float>::alloc(stream, 0).value().empty());
}

TEST(a_count_that_would_wrap_is_refused) {
    const cuh::StreamHandle stream = new_stream();
    const auto buffer = buffer_of(Numbers{1, 2}, stream);
    const std::size_t wraps_to_one = SIZE_MAX / 4 + 2;
    const uint32_t value = 0;
    EXPECT(cuh::Buffer<uint32_t>::alloc(stream, wraps_to_one).code() == CUH_CUDA_ERROR_OUT_OF_MEMORY);
    EXPECT(cuh::Buffer<uint32_t>::alloc_staging(stream, wraps_to_one).code() == CUH_CUDA_ERROR_OUT_OF_MEMORY);
    EXPECT(buffer.view(wraps_to_one, 1).code() == CUH_ERROR_INVALID_ARGUMENT);
    EXPECT(buffer.view(0, wraps_to_one).code() == CUH_ERROR_INVALID_ARGUMENT);
    EXPECT(buffer.write_async(&value, wraps_to_one, stream).code() == CUH_ERROR_INVALID_ARGUMENT);
}

TEST(memory_gets_a_type_only_if_that_fits) {
    const cuh::StreamHandle stream = new_stream();
    const auto bytes = cuh::DevicePtrHandle::alloc(stream, 20).value();
    EXPECT(cuh::Buffer<float>::of(bytes).value().size() == 5);
    EXPECT(says(cuh::Buffer<double>::of(bytes), "not a multiple of that of double"));
    EXPECT(says(cuh::Buffer<float>::of(bytes.view(2, 4).value()), "not aligned for float"));
    EXPECT(cuh::Buffer<float>::of(nullptr).code() == CUH_ERROR_INVALID_HANDLE);

    struct alignas(4096) Page {
        char bytes[4096];
    };
    EXPECT(cuh::Buffer<Page>::alloc(stream, 1).value().handle().address().value() % 4096 == 0);
}

TEST(a_buffer_that_was_moved_from_is_empty) {
    auto first = cuh::Buffer<float>::alloc(new_stream(), 3).value();
    const auto copy = first, second = std::move(first);
    // cppcheck-suppress accessMoved
    EXPECT(!first.data() && first.empty() && !first.handle());
    EXPECT(second.data() == copy.data() && second.size() == 3 && second.handle() == copy.handle());
}

TEST(transfers_neither_wait_nor_share_staging_memory) {
    const cuh::StreamHandle stream = new_stream();
    const auto buffer = cuh::Buffer<uint32_t>::alloc(stream, 2).value();
    std::vector<cuh::Buffer<uint32_t>> replies;
    {
        const Gate closed(stream);
        for (uint32_t round = 0; round < 20; round++) {
            const auto staging = cuh::Buffer<uint32_t>::alloc_staging(stream, 2).value();
            std::iota(staging.begin(), staging.end(), round);
            buffer.copy_from(staging, stream).check();
            buffer.write_async(&round, 1, stream).check();
            replies.push_back(buffer.read_async(stream).value());
        }
    }
    stream.synchronize().check();
    for (uint32_t round = 0; round < 20; round++) {
        EXPECT((Numbers(replies[round].begin(), replies[round].end()) == Numbers{round, round + 1}));
    }
}
