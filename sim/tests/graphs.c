/* Conditional nodes, the memory of allocation nodes, and graphs over addresses that are mapped anew. */
#include "harness.h"

enum { PAGE = 2 << 20 };

static CUgraphConditionalHandle condition;

/* Adds a conditional node to the capture of `stream`, and returns its bodies. */
static const CUgraph *capture_conditional(CUstream stream, CUgraphConditionalNodeType type, unsigned size,
                                          unsigned first_value) {
    CUstreamCaptureStatus status;
    CUgraph graph;
    const CUgraphNode *after;
    size_t count;
    CUgraphNode node;
    CUgraphNodeParams parameters = {.type = CU_GRAPH_NODE_TYPE_CONDITIONAL};
    OK(cuStreamGetCaptureInfo(stream, &status, NULL, &graph, &after, NULL, &count));
    OK(cuGraphConditionalHandleCreate(&condition, graph, context, first_value, CU_GRAPH_COND_ASSIGN_DEFAULT));
    parameters.conditional = (CUDA_CONDITIONAL_NODE_PARAMS){condition, type, size, NULL, context};
    OK(cuGraphAddNode(&node, graph, after, NULL, count, &parameters));
    OK(cuStreamUpdateCaptureDependencies(stream, &node, NULL, 1, CU_STREAM_SET_CAPTURE_DEPENDENCIES));
    return parameters.conditional.phGraph_out;
}

static void begin(CUstream stream) { OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL)); }

static void begin_body(CUstream stream, CUgraph body) {
    OK(cuStreamBeginCaptureToGraph(stream, body, NULL, NULL, 0, CU_STREAM_CAPTURE_MODE_GLOBAL));
}

static CUgraphExec finish(CUstream stream) {
    CUgraph graph;
    CUgraphExec exec;
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiate(&exec, graph, 0));
    OK(cuGraphDestroy(graph));
    return exec;
}

static uint32_t word_after_launch(CUgraphExec exec, CUdeviceptr address) {
    uint32_t word;
    OK(cuGraphLaunch(exec, a));
    OK(cuMemcpyDtoHAsync(&word, address, sizeof word, a));
    return word;
}

/* Returns 1 + the index of the body that ran, or 0. */
static uint32_t body_chosen(CUgraphConditionalNodeType type, unsigned size, unsigned value) {
    CUdeviceptr block = new_block();
    begin(a);
    OK(cuMemsetD32Async(block, 0, 1, a));
    const CUgraph *bodies = capture_conditional(a, type, size, value);
    for (unsigned i = 0; i < size; i++) {
        begin_body(b, bodies[i]);
        OK(cuMemsetD32Async(block, 1 + i, 1, b));
        OK(cuStreamEndCapture(b, NULL));
    }
    return word_after_launch(finish(a), block);
}

static void value_chooses_the_body(void) {
    start();
    EQUAL(body_chosen(CU_GRAPH_COND_TYPE_IF, 1, 7), 1);
    EQUAL(body_chosen(CU_GRAPH_COND_TYPE_IF, 1, 0), 0);
    EQUAL(body_chosen(CU_GRAPH_COND_TYPE_IF, 2, 0), 2);
    EQUAL(body_chosen(CU_GRAPH_COND_TYPE_WHILE, 1, 0), 0);
    EQUAL(body_chosen(CU_GRAPH_COND_TYPE_SWITCH, 3, 2), 3);
    EQUAL(body_chosen(CU_GRAPH_COND_TYPE_SWITCH, 3, 3), 0);
    EQUAL(cuhsim_live_count("graph"), 0);
}

static int count_to_a_multiple(const cuhsim_launch *launch) {
    uint32_t *count = cuhsim_kernel_memory(launch, *(uint64_t *)launch->parameters[0], sizeof *count);
    return cuhsim_kernel_set_condition(launch, condition, ++*count % *(uint32_t *)launch->parameters[1]);
}

static void kernel_ends_a_nested_loop(void) {
    uint32_t rounds = 5;
    start();
    register_work(count_to_a_multiple, NULL);
    CUdeviceptr block = new_block();
    CUstream inner = new_stream(CU_STREAM_NON_BLOCKING);
    OK(cuMemsetD32Async(block, 0, 1, a));
    begin(a);
    begin_body(b, *capture_conditional(a, CU_GRAPH_COND_TYPE_IF, 1, 1));
    begin_body(inner, *capture_conditional(b, CU_GRAPH_COND_TYPE_WHILE, 1, 1));
    OK(launch("work", inner, (void *[]){&block, &rounds}));
    OK(cuStreamEndCapture(inner, NULL));
    OK(cuStreamEndCapture(b, NULL));
    CUgraphExec exec = finish(a);
    EQUAL(word_after_launch(exec, block), 5);
    EQUAL(word_after_launch(exec, block), 10);
    OK(cuMemFreeAsync(block, a));
    OK(cuGraphLaunch(exec, a));
    VIOLATED(USE_AFTER_FREE, "has been freed");
}

static void edges_can_be_read(void) {
    CUgraph graph;
    CUgraphNode root, leaf, from[2], to[2];
    size_t count = 2;
    start();
    OK(cuGraphCreate(&graph, 0));
    OK(cuGraphAddEmptyNode(&root, graph, NULL, 0));
    OK(cuGraphAddEmptyNode(&leaf, graph, &root, 1));
    OK(cuGraphGetEdges(graph, from, to, NULL, &count));
    EQUAL(count == 1 && from[0] == root && to[0] == leaf && !from[1] && !to[1], 1);
    OK(cuGraphNodeGetDependencies(leaf, to, NULL, &count));
    EQUAL(to[0] == root, 1);
    OK(cuGraphNodeGetDependentNodes(root, to, NULL, &count));
    EQUAL(to[0] == leaf, 1);
    OK(cuGraphGetRootNodes(graph, NULL, &count));
    EQUAL(count, 1);
}

static size_t free_bytes(void) {
    size_t bytes, total;
    OK(cuMemGetInfo(&bytes, &total));
    return bytes;
}

static void allocation_nodes_keep_their_peak_until_a_trim(void) {
    CUdeviceptr block;
    start();
    size_t before = free_bytes();
    begin(a);
    for (int i = 0; i < 4; i++) {
        OK(cuMemAllocAsync(&block, 32 * PAGE, a));
        OK(cuMemFreeAsync(block, a));
    }
    CUgraphExec exec = finish(a);
    OK(cuGraphLaunch(exec, a));
    OK(cuStreamSynchronize(a));
    OK(cuGraphExecDestroy(exec));
    EQUAL(before - free_bytes(), 32 * PAGE);
    OK(cuDeviceGraphMemTrim(0));
    EQUAL(free_bytes(), before);
}

static const CUmemAllocationProp ON_DEVICE = {
    .type = CU_MEM_ALLOCATION_TYPE_PINNED, .location.type = CU_MEM_LOCATION_TYPE_DEVICE};

static CUmemGenericAllocationHandle new_pages(size_t size) {
    CUmemGenericAllocationHandle pages;
    OK(cuMemCreate(&pages, size, &ON_DEVICE, 0));
    return pages;
}

static void map(CUdeviceptr address, size_t size, CUmemGenericAllocationHandle pages) {
    CUmemAccessDesc access = {ON_DEVICE.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    OK(cuMemMap(address, size, 0, pages, 0));
    OK(cuMemSetAccess(address, size, &access, 1));
}

static void graph_follows_mappings_of_another_size(void) {
    CUdeviceptr range;
    start();
    OK(cuMemAddressReserve(&range, 3 * PAGE, 0, 0, 0));
    map(range, 2 * PAGE, new_pages(2 * PAGE));
    begin(a);
    OK(cuMemsetD32Async(range + PAGE - 4, 9, 2, a));
    CUgraphExec exec = finish(a);
    OK(cuMemUnmap(range, 2 * PAGE));
    map(range, PAGE, new_pages(PAGE));
    OK(cuGraphLaunch(exec, a));
    VIOLATED(USE_AFTER_FREE, "has been freed");
    CUmemGenericAllocationHandle shared = new_pages(PAGE);
    map(range + PAGE, PAGE, shared);
    map(range + 2 * PAGE, PAGE, shared);
    EQUAL(word_after_launch(exec, range + 2 * PAGE), 9);
    OK(cuGraphLaunch(exec, a));
    OK(cuMemUnmap(range + PAGE, PAGE));
    VIOLATED(UNORDERED, "cuGraphLaunch");
}

int main(void) {
    static const Test tests[] = {
        TEST(value_chooses_the_body), TEST(kernel_ends_a_nested_loop), TEST(edges_can_be_read),
        TEST(allocation_nodes_keep_their_peak_until_a_trim), TEST(graph_follows_mappings_of_another_size),
    };
    return RUN(tests);
}
