/* What older drivers refuse, and what the `strict` setting does. */
#include "harness.h"

static void start_with(const char *setting, const char *value) {
    OK(cuhsim_configure(setting, value));
    start();
}

static CUresult create_pool(CUmemLocationType where, size_t most) {
    CUmemoryPool pool;
    CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED, .location.type = where, .maxSize = most};
    return cuMemPoolCreate(&pool, &properties);
}

static CUgreenCtx new_green_context(void) {
    CUdevResource all;
    CUdevResourceDesc description;
    CUgreenCtx green;
    OK(cuDeviceGetDevResource(0, &all, CU_DEV_RESOURCE_TYPE_SM));
    OK(cuDevResourceGenerateDesc(&description, &all, 1));
    OK(cuGreenCtxCreate(&green, description, 0, CU_GREEN_CTX_DEFAULT_STREAM));
    return green;
}

static void cuda_12_0(void) {
    int value;
    CUmodule module;
    start_with("driver_version", "12000");
    OK(create_pool(CU_MEM_LOCATION_TYPE_DEVICE, 0));
    EQUAL(create_pool(CU_MEM_LOCATION_TYPE_DEVICE, 64 << 20), CUDA_ERROR_INVALID_VALUE);
    EQUAL(create_pool(CU_MEM_LOCATION_TYPE_HOST_NUMA, 0), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuDeviceGetAttribute(&value, CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID, 0), CUDA_ERROR_INVALID_VALUE);
    OK(cuModuleLoadData(&module, ".version 8.0\n.target sm_52\n"));
    EQUAL(cuModuleLoadData(&module, ".version 8.1\n.target sm_52\n"), CUDA_ERROR_UNSUPPORTED_PTX_VERSION);
}

static void cuda_12_6(void) {
    CUstream stream;
    CUcontext found;
    CUgreenCtx green;
    CUgraph graph;
    CUgraphNode node;
    CUgraphNodeParams parameters = {.type = CU_GRAPH_NODE_TYPE_CONDITIONAL};
    start_with("driver_version", "12060");
    OK(create_pool(CU_MEM_LOCATION_TYPE_HOST_NUMA, 64 << 20));
    EQUAL(create_pool(CU_MEM_LOCATION_TYPE_HOST, 0), CUDA_ERROR_INVALID_VALUE);
    OK(cuGreenCtxStreamCreate(&stream, new_green_context(), CU_STREAM_NON_BLOCKING, 0));
    EQUAL(cuStreamGetCtx(stream, &found), CUDA_ERROR_NOT_SUPPORTED);
    OK(cuStreamGetCtx_v2(stream, &found, &green));
    OK(cuGraphCreate(&graph, 0));
    parameters.conditional = (CUDA_CONDITIONAL_NODE_PARAMS){0, CU_GRAPH_COND_TYPE_IF, 2, NULL, context};
    OK(cuGraphConditionalHandleCreate(&parameters.conditional.handle, graph, context, 0, 0));
    EQUAL(cuGraphAddNode(&node, graph, NULL, NULL, 0, &parameters), CUDA_ERROR_INVALID_VALUE);
    parameters.conditional.size = 1;
    OK(cuGraphAddNode(&node, graph, NULL, NULL, 0, &parameters));
}

static void strict_copy_of_pool_memory(void) {
    start_with("strict", "1");
    CUdeviceptr block = new_block();
    OK(cuMemcpyAsync(block, block + 8, 8, a));
    OK(cuCtxSetCurrent(NULL));
    use(block, a);
    EQUAL(cuMemcpyAsync(block, block + 8, 8, a), CUDA_ERROR_INVALID_VALUE);
}

static void *fail_to_enter(void *view) {
    EQUAL(cuCtxSetCurrent(view), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuCtxPushCurrent(view), CUDA_ERROR_INVALID_VALUE);
    return NULL;
}

static void strict_green_context_on_one_thread(void) {
    CUcontext view;
    pthread_t thread;
    start_with("strict", "1");
    OK(cuCtxFromGreenCtx(&view, new_green_context()));
    OK(cuCtxSetCurrent(view));
    OK(cuCtxPushCurrent(view));
    OK(pthread_create(&thread, NULL, fail_to_enter, view));
    OK(pthread_join(thread, NULL));
}

static void strict_copy_node_of_managed_memory(void) {
    CUgraph graph;
    CUgraphNode node;
    CUDA_MEMCPY3D copy = {.srcMemoryType = CU_MEMORYTYPE_UNIFIED, .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                          .WidthInBytes = 8, .Height = 1, .Depth = 1};
    start_with("strict", "1");
    OK(cuMemAllocManaged(&copy.srcDevice, SIZE, CU_MEM_ATTACH_GLOBAL));
    copy.dstDevice = new_block();
    OK(cuGraphCreate(&graph, 0));
    EQUAL(cuGraphAddMemcpyNode(&node, graph, NULL, 0, &copy, context), CUDA_ERROR_INVALID_VALUE);
    copy.srcMemoryType = CU_MEMORYTYPE_DEVICE;
    OK(cuGraphAddMemcpyNode(&node, graph, NULL, 0, &copy, context));
}

static int store(const cuhsim_launch *launch) {
    uint32_t *word = cuhsim_kernel_memory(launch, *(uint64_t *)launch->parameters[0], sizeof *word);
    if (word) *word = *(uint32_t *)launch->parameters[1];
    return word ? 0 : CUDA_ERROR_ILLEGAL_ADDRESS;
}

static void strict_registered_memory_has_two_addresses(void) {
    static uint32_t words[4];
    uint32_t value = 7;
    CUdeviceptr address;
    void *host;
    start_with("strict", "1");
    register_work(store, NULL);
    OK(cuMemHostRegister(words, sizeof words, CU_MEMHOSTREGISTER_DEVICEMAP));
    OK(cuMemHostGetDevicePointer(&address, words, 0));
    EQUAL(address == (CUdeviceptr)words, 0);
    OK(cuPointerGetAttribute(&host, CU_POINTER_ATTRIBUTE_HOST_POINTER, address + 4));
    EQUAL(host == &words[1], 1);
    OK(launch("work", a, (void *[]){&address, &value}));
    OK(cuMemcpyAsync(address + 4, address, 4, a));
    OK(cuMemsetD32Async(address + 8, 8, 1, a));
    OK(cuMemcpyHtoDAsync(address + 12, &value, 4, a));
    OK(cuMemHostUnregister(words));
    EQUAL(memcmp(words, (uint32_t[]){7, 7, 8, 7}, sizeof words), 0);
    EQUAL(cuPointerGetAttribute(&host, CU_POINTER_ATTRIBUTE_HOST_POINTER, address), CUDA_ERROR_INVALID_VALUE);

    OK(cuMemHostRegister(host = words, sizeof words, CU_MEMHOSTREGISTER_DEVICEMAP));
    OK(launch("work", a, (void *[]){&host, &value}));
    EQUAL(cuStreamSynchronize(a), CUDA_ERROR_ILLEGAL_ADDRESS);
}

int main(void) {
    static const Test tests[] = {
        TEST(cuda_12_0), TEST(cuda_12_6), TEST(strict_copy_of_pool_memory), TEST(strict_green_context_on_one_thread),
        TEST(strict_copy_node_of_managed_memory), TEST(strict_registered_memory_has_two_addresses),
    };
    return RUN(tests);
}
