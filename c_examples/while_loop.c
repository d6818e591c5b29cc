/* Captures a while loop into a graph. A kernel in its body counts down, and ends the loop on the device. */
#include "add_one.h"
#include "check.h"
#include "simulated_kernels.h"

/* count_down(uint32_t *left, CUgraphConditionalHandle condition), for one thread. */
static const char COUNT_DOWN_PTX[] =
    ".version 8.0\n"
    ".target sm_70\n"
    ".address_size 64\n"
    ".extern .func cudaGraphSetConditional(.param .b64 condition, .param .b32 value);\n"
    ".visible .entry count_down(.param .u64 left, .param .u64 condition) {\n"
    "    .reg .u32 %left;\n"
    "    .reg .u64 %address, %condition;\n"
    "    ld.param.u64 %address, [left];\n"
    "    ld.param.u64 %condition, [condition];\n"
    "    ld.u32 %left, [%address];\n"
    "    sub.u32 %left, %left, 1;\n"
    "    st.u32 [%address], %left;\n"
    "    {\n"
    "        .param .b64 which;\n"
    "        .param .b32 value;\n"
    "        st.param.b64 [which], %condition;\n"
    "        st.param.b32 [value], %left;\n"
    "        call.uni cudaGraphSetConditional, (which, value);\n"
    "    }\n"
    "    ret;\n"
    "}\n";

static int simulated_count_down(const cuhsim_launch *launch) {
    int (*set_condition)(const cuhsim_launch *, uint64_t, uint32_t);
    uint32_t *left = (uint32_t *)simulated_memory(launch, *(const uint64_t *)launch->parameters[0], sizeof *left);
    if (left == NULL) return SIMULATED_ILLEGAL_ADDRESS;
    EXPECT(find_in_simulator("cuhsim_kernel_set_condition", &set_condition));
    return set_condition(launch, *(const uint64_t *)launch->parameters[1], --*left);
}

/* Launches one thread of a kernel that takes a buffer and one more argument. */
static void launch(const char *ptx, const char *name, cuh_stream stream, cuh_device_ptr buffer, void *argument) {
    cuh_launch_config config = {sizeof config, {1}, {1}, 0, 0};
    uint64_t address;
    void *parameters[] = {&address, argument};
    cuh_handle uses[] = {buffer};
    cuh_library library;
    cuh_kernel kernel;

    CHECK(cuh_library_load(ptx, strlen(ptx), NULL, 0, &library));
    CHECK(cuh_library_kernel(library, name, &kernel));
    CHECK(cuh_device_ptr_address(buffer, &address));
    CHECK(cuh_kernel_launch(kernel, stream, &config, parameters, uses, 1));
    CHECK(cuh_release(kernel));
    CHECK(cuh_release(library));
}

int main(void) {
    static const size_t sizes[] = {sizeof(uint64_t), sizeof(uint64_t)};
    uint32_t one = 1, rounds, counted;
    uint64_t condition;
    cuh_context context;
    cuh_stream stream, body_stream;
    cuh_device_ptr left, count;
    cuh_graph graph, body, ended;
    cuh_graph_node loop;
    cuh_graph_exec exec;

    register_simulated_kernels();
    register_simulated_kernel("count_down", simulated_count_down, sizes, 2);
    CHECK(cuh_context_primary(0, &context));
    CHECK(cuh_stream_create(context, CUH_STREAM_NON_BLOCKING, 0, &stream));
    CHECK(cuh_stream_create(context, CUH_STREAM_NON_BLOCKING, 0, &body_stream));
    CHECK(cuh_device_ptr_alloc(stream, sizeof rounds, &left));
    CHECK(cuh_device_ptr_alloc(stream, sizeof counted, &count));

    /* count = 0; do { count++; } while (--left); */
    CHECK(cuh_graph_create(context, &graph));
    CHECK(cuh_graph_create_condition(graph, 1, &condition));
    CHECK(cuh_stream_begin_capture_into(stream, graph, NULL, 0, CUH_CAPTURE_GLOBAL));
    CHECK(cuh_device_ptr_fill(count, 0, sizeof counted, 0, stream));
    CHECK(cuh_stream_capture_conditional(stream, condition, CUH_CONDITIONAL_WHILE, 1, &loop));

    CHECK(cuh_graph_node_body(loop, 0, &body));
    CHECK(cuh_stream_begin_capture_into(body_stream, body, NULL, 0, CUH_CAPTURE_GLOBAL));
    launch(ADD_ONE_PTX, "add_one", body_stream, count, &one);
    launch(COUNT_DOWN_PTX, "count_down", body_stream, left, &condition);
    CHECK(cuh_stream_end_capture(body_stream, &ended));
    CHECK(cuh_release(ended));

    CHECK(cuh_stream_end_capture(stream, &ended));
    CHECK(cuh_release(ended));
    CHECK(cuh_graph_instantiate(graph, 0, &exec));

    /* The executable holds the body's kernels. */
    CHECK(cuh_release(body));
    CHECK(cuh_release(loop));
    CHECK(cuh_release(graph));
    CHECK(cuh_release(body_stream));
    CHECK(cuh_flush(-1));

    for (rounds = 1; rounds <= 100; rounds *= 10) {
        CHECK(cuh_device_ptr_write(left, 0, &rounds, sizeof rounds, stream));
        CHECK(cuh_graph_exec_launch(exec, stream));
        CHECK(cuh_device_ptr_read(count, 0, &counted, sizeof counted, stream));
        EXPECT(counted == rounds);
        printf("One launch went round %u time(s).\n", (unsigned)counted);
    }

    CHECK(cuh_release(exec));
    CHECK(cuh_release(left));
    CHECK(cuh_release(count));
    CHECK(cuh_release(stream));
    CHECK(cuh_release(context));
    expect_nothing_alive();
    return 0;
}
