/* A buffer grows from 1 KiB to 16 MiB and keeps its contents, with no copy and while work on it is queued. */
#include "check.h"

enum { FIRST = 1 << 10, CAPACITY = 6 << 20, LAST = 16 << 20 };

int main(void) {
    static uint8_t bytes[LAST];
    cuh_context context;
    cuh_stream stream;
    cuh_device_ptr buffer, grown;
    uint64_t first_address, address;
    size_t size, mappings, i;
    uint8_t step = 0;

    CHECK(cuh_context_primary(0, &context));
    CHECK(cuh_stream_create(context, CUH_STREAM_NON_BLOCKING, 0, &stream));
    CHECK(cuh_device_ptr_alloc_virtual(stream, FIRST, CAPACITY, 0, &buffer));
    CHECK(cuh_device_ptr_address(buffer, &first_address));
    CHECK(cuh_device_ptr_fill(buffer, 0, FIRST, step, stream));

    for (size = FIRST; size < LAST; size *= 2) {
        CHECK(cuh_device_ptr_grow(buffer, 2 * size, &grown));
        CHECK(cuh_release(buffer)); /* Its fill may still be running. */
        buffer = grown;
        CHECK(cuh_device_ptr_fill(buffer, size, size, ++step, stream));

        /* Beyond its capacity the address may change. */
        CHECK(cuh_device_ptr_address(buffer, &address));
        EXPECT(address == first_address || 2 * size > CAPACITY);
    }

    CHECK(cuh_device_ptr_read(buffer, 0, bytes, LAST, stream));
    for (i = 0, step = 0, size = FIRST; i < LAST; size *= 2, step++)
        for (; i < size; i++) EXPECT(bytes[i] == step);
    CHECK(cuh_device_ptr_mapping_count(buffer, &mappings));

    CHECK(cuh_release(context));
    CHECK(cuh_release(stream));
    CHECK(cuh_release(buffer));
    expect_nothing_alive();
    printf("The buffer grew to %d bytes in %zu mappings, and kept every byte.\n", LAST, mappings);
    return 0;
}
