/* Two kernels run on one buffer, each in a green context with multiprocessors of its own. */
#include "add_one.h"
#include "check.h"
#include "simulated_kernels.h"

enum { COUNT = 4096, THREADS = 256, PARTS = 2, SKIPPED = 77 };

int main(void) {
    static uint32_t values[COUNT];
    uint32_t count = COUNT, partitions, each, all, found, i;
    cuh_context primary, green;
    cuh_stream streams[PARTS];
    cuh_library library;
    cuh_kernel add_one;
    cuh_device_ptr buffer;
    uint64_t address;

    cuh_status status = cuh_device_sm_partitions(0, 8, &partitions, &each);
    if (status == CUH_ERROR_UNSUPPORTED || (status == CUH_OK && partitions < PARTS)) {
        puts("This driver or device cannot make two green contexts.");
        return SKIPPED;
    }
    CHECK(status);
    register_simulated_kernels();
    CHECK(cuh_context_primary(0, &primary));
    CHECK(cuh_context_sm_count(primary, &all));
    CHECK(cuh_release(primary));

    for (i = 0; i < PARTS; i++) {
        CHECK(cuh_context_create_green(0, 8, i, &green));
        CHECK(cuh_stream_create(green, CUH_STREAM_NON_BLOCKING, 0, &streams[i]));
        CHECK(cuh_release(green)); /* It is destroyed after its stream, as the driver demands. */
        CHECK(cuh_stream_sm_count(streams[i], &found));
        EXPECT(found == each && found < all);
    }

    CHECK(cuh_library_load(ADD_ONE_PTX, sizeof ADD_ONE_PTX, NULL, 0, &library));
    CHECK(cuh_library_kernel(library, "add_one", &add_one));
    for (i = 0; i < COUNT; i++) values[i] = i;
    CHECK(cuh_device_ptr_alloc(streams[0], sizeof values, &buffer));
    CHECK(cuh_device_ptr_write(buffer, 0, values, sizeof values, streams[0]));
    CHECK(cuh_device_ptr_address(buffer, &address));
    {
        cuh_launch_config config = {sizeof config, {COUNT / THREADS}, {THREADS}, 0, 0};
        void *parameters[] = {&address, &count};
        cuh_handle uses[] = {buffer};
        CHECK(cuh_kernel_launch(add_one, streams[0], &config, parameters, uses, 1));
        CHECK(cuh_stream_wait_stream(streams[1], streams[0]));
        CHECK(cuh_kernel_launch(add_one, streams[1], &config, parameters, uses, 1));
    }
    CHECK(cuh_device_ptr_read(buffer, 0, values, sizeof values, streams[1]));
    for (i = 0; i < COUNT; i++) EXPECT(values[i] == i + 2);

    for (i = 0; i < PARTS; i++) CHECK(cuh_release(streams[i]));
    CHECK(cuh_release(library));
    CHECK(cuh_release(add_one));
    CHECK(cuh_release(buffer));
    expect_nothing_alive();
    printf("Two kernels ran, each on %u of %u multiprocessors.\n", (unsigned)each, (unsigned)all);
    return 0;
}
