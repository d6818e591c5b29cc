/* Links two pieces of PTX in a context of its own. One has a kernel, which then runs on the other's global
 * variable after the linker, the module and the context have been released. */
#include "add_one.h"
#include "check.h"
#include "simulated_kernels.h"

enum { COUNT = 4 };

static const char TABLE_PTX[] =
    ".version 7.0\n"
    ".target sm_52\n"
    ".address_size 64\n"
    ".visible .global .align 4 .u32 table[4];\n";

int main(void) {
    uint32_t values[COUNT] = {10, 20, 30, 40}, count = COUNT, i;
    cuh_context context;
    cuh_stream stream;
    cuh_linker linker;
    cuh_module module;
    cuh_library library;
    cuh_kernel add_one;
    cuh_device_ptr table;
    const void *cubin;
    size_t cubin_size;
    uint64_t address;

    register_simulated_kernels();
    CHECK(cuh_context_create(0, CUH_CONTEXT_SCHED_BLOCKING_SYNC, &context));
    CHECK(cuh_stream_create(context, CUH_STREAM_NON_BLOCKING, 0, &stream));

    CHECK(cuh_linker_create(context, &linker));
    CHECK(cuh_linker_add(linker, CUH_LINK_PTX, ADD_ONE_PTX, sizeof ADD_ONE_PTX, "add_one", NULL, 0));
    CHECK(cuh_linker_add(linker, CUH_LINK_PTX, TABLE_PTX, sizeof TABLE_PTX, "table", NULL, 0));
    CHECK(cuh_linker_complete(linker, NULL, 0, &cubin, &cubin_size));
    CHECK(cuh_module_load(context, cubin, cubin_size, NULL, 0, &module));
    CHECK(cuh_library_load(cubin, cubin_size, NULL, 0, &library));
    CHECK(cuh_release(linker)); /* Both have a copy of the cubin. */

    CHECK(cuh_module_global(module, "table", &table));
    CHECK(cuh_release(module));  /* The buffer holds it. */
    CHECK(cuh_release(context)); /* The module and the stream hold it. */
    CHECK(cuh_flush(-1));

    CHECK(cuh_library_kernel(library, "add_one", &add_one));
    CHECK(cuh_device_ptr_write(table, 0, values, sizeof values, stream));
    CHECK(cuh_device_ptr_address(table, &address));
    {
        cuh_launch_config config = {sizeof config, {1}, {COUNT}, 0, 0};
        void *parameters[] = {&address, &count};
        cuh_handle uses[] = {table};
        CHECK(cuh_kernel_launch(add_one, stream, &config, parameters, uses, 1));
    }
    CHECK(cuh_device_ptr_read(table, 0, values, sizeof values, stream));
    for (i = 0; i < COUNT; i++) EXPECT(values[i] == 10 * (i + 1) + 1);

    CHECK(cuh_release(stream));
    CHECK(cuh_release(table));
    CHECK(cuh_release(library));
    CHECK(cuh_release(add_one));
    expect_nothing_alive();
    puts("The linked kernel ran on the module's table.");
    return 0;
}
