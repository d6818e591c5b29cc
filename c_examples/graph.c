/* Builds a graph node by node around a captured part, releases everything that went into it, replays it,
 * points one node at another buffer, and checks each result. */
#include "add_one.h"
#include "check.h"
#include "simulated_kernels.h"

enum { COUNT = 1024, THREADS = 256, BYTES = COUNT * sizeof(uint32_t), REPLAYS = 5 };

/* A graph that adds one to each value. It holds the buffer and the kernel, and that its library. */
static cuh_graph capture_add_one(cuh_stream stream, cuh_device_ptr values) {
    cuh_launch_config config = {sizeof config, {COUNT / THREADS}, {THREADS}, 0, 0};
    uint32_t count = COUNT;
    uint64_t address;
    void *parameters[] = {&address, &count};
    cuh_handle uses[] = {values};
    cuh_library library;
    cuh_kernel add_one;
    cuh_graph graph;

    CHECK(cuh_library_load(ADD_ONE_PTX, sizeof ADD_ONE_PTX, NULL, 0, &library));
    CHECK(cuh_library_kernel(library, "add_one", &add_one));
    CHECK(cuh_device_ptr_address(values, &address));
    CHECK(cuh_stream_begin_capture(stream, CUH_CAPTURE_GLOBAL));
    CHECK(cuh_kernel_launch(add_one, stream, &config, parameters, uses, 1));
    CHECK(cuh_stream_end_capture(stream, &graph));
    CHECK(cuh_release(add_one));
    CHECK(cuh_release(library));
    return graph;
}

static void count_launch(void *launches) { ++*(int *)launches; }

static void expect_all(cuh_device_ptr buffer, cuh_stream stream, uint32_t added) {
    static uint32_t found[COUNT];
    uint32_t i;
    CHECK(cuh_device_ptr_read(buffer, 0, found, BYTES, stream));
    for (i = 0; i < COUNT; i++) EXPECT(found[i] == 3 * i + added);
}

int main(void) {
    static uint32_t start[COUNT];
    uint32_t i;
    int launches = 0;
    cuh_context context;
    cuh_stream stream;
    cuh_device_ptr values, first, second;
    cuh_graph graph, step;
    cuh_graph_node added, copied;
    cuh_graph_exec exec;

    register_simulated_kernels();
    CHECK(cuh_context_primary(0, &context));
    CHECK(cuh_stream_create(context, CUH_STREAM_NON_BLOCKING, 0, &stream));
    CHECK(cuh_device_ptr_alloc(stream, BYTES, &values));
    CHECK(cuh_device_ptr_alloc(stream, BYTES, &first));
    CHECK(cuh_device_ptr_alloc(stream, BYTES, &second));
    for (i = 0; i < COUNT; i++) start[i] = 3 * i;
    CHECK(cuh_device_ptr_write(values, 0, start, BYTES, stream));

    step = capture_add_one(stream, values);
    CHECK(cuh_graph_create(context, &graph));
    CHECK(cuh_graph_add_child_graph(graph, NULL, 0, step, &added));
    CHECK(cuh_graph_add_copy(graph, &added, 1, first, 0, values, 0, BYTES, &copied));
    CHECK(cuh_graph_add_host_function(graph, &copied, 1, NULL, count_launch, &launches, NULL, NULL));
    CHECK(cuh_graph_instantiate(graph, 0, &exec));

    /* The executable holds what it needs. Only `copied` is kept, to name that node in an update. */
    CHECK(cuh_release(values));
    CHECK(cuh_release(step));
    CHECK(cuh_release(added));
    CHECK(cuh_release(graph));
    CHECK(cuh_release(context));
    CHECK(cuh_flush(-1));
    for (i = 0; i < REPLAYS; i++) CHECK(cuh_graph_exec_launch(exec, stream));
    expect_all(first, stream, REPLAYS);

    CHECK(cuh_graph_node_set_copy(copied, exec, second, 0, first, 0, BYTES));
    CHECK(cuh_release(copied));
    CHECK(cuh_release(first));
    CHECK(cuh_graph_exec_launch(exec, stream));
    CHECK(cuh_release(exec)); /* The launch may still be running. */
    expect_all(second, stream, REPLAYS);
    EXPECT(launches == REPLAYS + 1);

    CHECK(cuh_release(second));
    CHECK(cuh_release(stream));
    expect_nothing_alive();
    printf("The graph replayed %d times after its inputs were released.\n", launches);
    return 0;
}
