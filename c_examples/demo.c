/* Uploads numbers, runs a kernel on one stream, hands the buffer to a second, downloads and checks the
 * result, and releases everything in an awkward order. */
#include "add_one.h"
#include "check.h"
#include "simulated_kernels.h"

enum { COUNT = 4096, THREADS = 256 };

int main(void) {
    static uint32_t values[COUNT];
    uint32_t count = COUNT, i;
    char name[256], driver[1024];
    cuh_context context;
    cuh_stream compute, download;
    cuh_library library;
    cuh_kernel add_one;
    cuh_device_ptr buffer;
    uint64_t address;

    CHECK(cuh_driver_path(driver, sizeof driver, NULL));
    CHECK(cuh_device_name(0, name, sizeof name, NULL));
    printf("Running on %s, through %s\n", name, driver);
    register_simulated_kernels();

    CHECK(cuh_context_primary(0, &context));
    CHECK(cuh_stream_create(context, CUH_STREAM_NON_BLOCKING, 0, &compute));
    CHECK(cuh_stream_create(context, CUH_STREAM_NON_BLOCKING, 0, &download));
    CHECK(cuh_release(context)); /* The streams hold it. */

    CHECK(cuh_library_load(ADD_ONE_PTX, sizeof ADD_ONE_PTX, NULL, 0, &library));
    CHECK(cuh_library_kernel(library, "add_one", &add_one));
    CHECK(cuh_release(library)); /* The kernel holds it. */

    for (i = 0; i < COUNT; i++) values[i] = 3 * i;
    CHECK(cuh_device_ptr_alloc(compute, sizeof values, &buffer));
    CHECK(cuh_device_ptr_write(buffer, 0, values, sizeof values, compute));
    CHECK(cuh_device_ptr_address(buffer, &address));
    {
        cuh_launch_config config = {sizeof config, {COUNT / THREADS}, {THREADS}, 0, 0};
        void *parameters[] = {&address, &count};
        cuh_handle uses[] = {buffer};
        CHECK(cuh_kernel_launch(add_one, compute, &config, parameters, uses, 1));
    }
    CHECK(cuh_release(add_one)); /* It may still be running. */

    CHECK(cuh_stream_wait_stream(download, compute));
    CHECK(cuh_device_ptr_set_deallocation_stream(buffer, download, CUH_ALREADY_ORDERED));
    CHECK(cuh_release(compute));
    CHECK(cuh_device_ptr_read(buffer, 0, values, sizeof values, download));
    for (i = 0; i < COUNT; i++) EXPECT(values[i] == 3 * i + 1);

    CHECK(cuh_release(download)); /* Before the buffer that is freed on it. */
    CHECK(cuh_release(buffer));
    expect_nothing_alive();
    printf("All %d values are right, and nothing is left alive.\n", COUNT);
    return 0;
}
