/* Each kind of violation is detected, and the nearest correct program is not blamed. */
#include "harness.h"

static void leak(void) {
    start();
    CUdeviceptr block = new_block();
    OK(cuStreamDestroy(b));
    OK(cuEventDestroy(event));
    OK(cuStreamDestroy(a));
    EQUAL(cuhsim_check_leaks(), 1);
    VIOLATED(LEAK, "1 of kind pool_memory");
    OK(cuMemFree(block));
    EQUAL(cuhsim_check_leaks(), 0);
}

static void double_free(void) {
    start();
    CUdeviceptr block = new_block();
    hold(a);
    OK(cuMemFreeAsync(block, a));
    EQUAL(cuMemFreeAsync(block, a), CUDA_ERROR_INVALID_VALUE);
    VIOLATED(DOUBLE_FREE, "cuMemFreeAsync");
    OK(cuEventDestroy(event));
    EQUAL(cuEventDestroy(event), CUDA_ERROR_INVALID_HANDLE);
    VIOLATED(DOUBLE_FREE, "Event");
}

static void use_after_free(void) {
    char bytes[8];
    start();
    CUdeviceptr block = new_block();
    OK(cuMemFreeAsync(block, a));
    EQUAL(cuMemcpyAsync((CUdeviceptr)bytes, block, sizeof bytes, a), CUDA_ERROR_INVALID_VALUE);
    VIOLATED(USE_AFTER_FREE, "cuMemcpyAsync");
    OK(launch("nop", a, (void *[]){&block}));
    VIOLATED(USE_AFTER_FREE, "cuLaunchKernel");
    OK(cuStreamDestroy(b));
    EQUAL(cuStreamQuery(b), CUDA_ERROR_INVALID_HANDLE);
    VIOLATED(USE_AFTER_FREE, "Stream");
}

static void graph_outlives_memory_whose_address_is_reused(void) {
    CUgraphExec exec;
    start();
    CUdeviceptr block = new_block();
    OK(cuGraphInstantiate(&exec, graph_that_uses(block), 0));
    OK(cuGraphLaunch(exec, a));
    OK(cuMemFreeAsync(block, a));
    EQUAL(new_block(), block);
    OK(cuGraphLaunch(exec, a));
    VIOLATED(USE_AFTER_FREE, "cuGraphLaunch");
}

static void finished_is_not_ordered(void) {
    start();
    CUdeviceptr block = new_block();
    OK(launch("nop", b, (void *[]){&block}));
    cuhsim_settle();
    OK(cuMemFreeAsync(block, a));
    VIOLATED(UNORDERED, "cuLaunchKernel");
    block = new_block();
    use(block, b);
    OK(cuStreamDestroy(b));
    b = new_stream(CU_STREAM_NON_BLOCKING);
    OK(cuMemFreeAsync(block, b));
    VIOLATED(UNORDERED, "cuMemsetD8Async");
    OK(cuMemAllocAsync(&block, SIZE, a));
    OK(cuMemFreeAsync(block, b));
    VIOLATED(UNORDERED, "cuMemAllocAsync");
}

static void ignore(void *unused) { (void)unused; }
static void by_event(void) { OK(cuEventRecord(event, b)); OK(cuStreamWaitEvent(a, event, 0)); }
static void by_event_query(void) { OK(cuEventRecord(event, b)); OK(cuEventQuery(event)); }
static void by_stream_query(void) { OK(cuStreamQuery(b)); }
static void by_context(void) { OK(cuCtxSynchronize()); }
static void by_host_function(void) { OK(cuLaunchHostFunc(b, ignore, NULL)); cuhsim_settle(); }
static void by_third_stream(void) {
    CUstream third = new_stream(CU_STREAM_NON_BLOCKING);
    OK(cuEventRecord(event, b));
    OK(cuStreamWaitEvent(third, event, 0));
    OK(cuStreamSynchronize(third));
}

static void every_way_to_order(void) {
    void (*ways[])(void) = {by_event, by_event_query, by_stream_query, by_context, by_host_function, by_third_stream};
    start();
    for (size_t i = 0; i < sizeof ways / sizeof *ways; i++) {
        CUdeviceptr in_time = new_block(), too_late = new_block();
        use(in_time, b);
        ways[i]();
        use(too_late, b);
        OK(cuMemFreeAsync(in_time, a));
        EQUAL(cuhsim_violation_count(CUHSIM_VIOLATION_ANY), 0);
        OK(cuMemFreeAsync(too_late, a));
        VIOLATED(UNORDERED, "is freed");
    }
}

static void legacy_stream_orders_blocking_streams_only(void) {
    start();
    CUdeviceptr block = new_block();
    use(block, new_stream(0));
    use(block, CU_STREAM_PER_THREAD);
    OK(cuMemFreeAsync(block, CU_STREAM_LEGACY));
    block = new_block();
    use(block, b);
    OK(cuMemFreeAsync(block, CU_STREAM_LEGACY));
    VIOLATED(UNORDERED, "is freed");
}

static void waiting_free_covers_its_own_context_only(void) {
    CUdeviceptr here, there;
    CUcontext other;
    start();
    OK(cuMemAlloc(&here, SIZE));
    OK(cuMemAlloc(&there, SIZE));
    use(here, b);
    OK(cuMemFree(here));
    OK(cuCtxCreate(&other, NULL, 0, 1));
    use(there, new_stream(0));
    OK(cuMemFree(there));
    VIOLATED(UNORDERED, "cuMemFree");
}

static void new_owner(void) {
    CUgraphExec exec;
    start();
    CUdeviceptr block = new_block();
    OK(cuMemsetD8Async(block, 0, 16, b));
    OK(cuhsim_memory_new_owner(block, SIZE, b));
    OK(cuhsim_memory_new_owner(block + 16, 16, a));
    OK(cuhsim_memory_new_owner(block, SIZE, a));
    VIOLATED(UNORDERED, "new owner");
    by_event();
    OK(cuhsim_memory_new_owner(block, SIZE, a));

    CUgraph graph = graph_that_uses(block);
    OK(cuGraphInstantiate(&exec, graph, 0));
    OK(cuGraphDestroy(graph));
    OK(cuhsim_memory_new_owner(block, SIZE, a));
    VIOLATED(UNORDERED, "live graph");
    OK(cuGraphExecDestroy(exec));
    OK(cuhsim_memory_new_owner(block, SIZE, a));
}

static int follow_pointer(const cuhsim_launch *launch) {
    return cuhsim_kernel_memory(launch, *(CUdeviceptr *)launch->user, SIZE) ? 0 : CUDA_ERROR_ILLEGAL_ADDRESS;
}

static void kernel_reaches_memory_that_no_parameter_names(void) {
    CUdeviceptr none = 0;
    int value = 0;
    start();
    CUdeviceptr block = new_block();
    register_work(follow_pointer, &block);
    OK(launch("work", b, (void *[]){&none, &value}));
    cuhsim_settle();
    OK(cuMemFreeAsync(block, a));
    VIOLATED(UNORDERED, "a kernel");
    OK(launch("work", b, (void *[]){&none, &value}));
    EQUAL(cuStreamSynchronize(b), CUDA_ERROR_ILLEGAL_ADDRESS);
    VIOLATED(USE_AFTER_FREE, "a kernel");
}

static int fault(const cuhsim_launch *launch) { (void)launch; return CUDA_ERROR_LAUNCH_FAILED; }

static void fault_excuses_the_work_of_its_own_context_only(void) {
    CUdeviceptr none = 0;
    CUcontext doomed;
    int value = 0;
    start();
    register_work(fault, NULL);
    CUdeviceptr used_here = new_block(), used_there = new_block();
    hold(b);
    use(used_here, b);
    OK(cuEventRecord(event, b));
    OK(cuCtxCreate(&doomed, NULL, 0, 0));
    CUstream waiting = new_stream(CU_STREAM_NON_BLOCKING);
    OK(cuStreamWaitEvent(waiting, event, 0));
    use(used_there, waiting);
    OK(launch("work", NULL, (void *[]){&none, &value}));
    EQUAL(cuStreamSynchronize(NULL), CUDA_ERROR_LAUNCH_FAILED);
    OK(cuMemFreeAsync(used_there, a));
    OK(cuMemFreeAsync(used_here, a));
    VIOLATED(UNORDERED, "is freed");
}

static void destroy_array(void *array) { cuArrayDestroy((CUarray)array); }

static void hang(void) {
    CUDA_ARRAY3D_DESCRIPTOR descriptor = {4, 4, 0, CU_AD_FORMAT_FLOAT, 1, 0};
    CUarray array;
    start();
    OK(cuArray3DCreate(&array, &descriptor));
    OK(cuLaunchHostFunc(a, destroy_array, array));
    OK(cuStreamSynchronize(a));
    VIOLATED(HANG, "cuArrayDestroy");
    OK(cuArrayDestroy(array));
}

static void crash(void) {
    start();
    EQUAL(cuStreamQuery((CUstream)&context), CUDA_ERROR_INVALID_HANDLE);
    VIOLATED(CRASH, "never made");
    if (fork() == 0) {
        EQUAL(cuStreamQuery(a), CUDA_ERROR_NOT_INITIALIZED);
        VIOLATED(CRASH, "forked child");
        _exit(0);
    }
    EQUAL(child_succeeds(), 1);
    OK(cuDevicePrimaryCtxReset(0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    EQUAL(cuStreamQuery(a), CUDA_ERROR_INVALID_HANDLE);
    VIOLATED(CRASH, "died with its context");
}

int main(void) {
    static const Test tests[] = {
        TEST(leak), TEST(double_free), TEST(use_after_free), TEST(graph_outlives_memory_whose_address_is_reused),
        TEST(finished_is_not_ordered), TEST(every_way_to_order), TEST(legacy_stream_orders_blocking_streams_only),
        TEST(waiting_free_covers_its_own_context_only), TEST(new_owner),
        TEST(kernel_reaches_memory_that_no_parameter_names), TEST(fault_excuses_the_work_of_its_own_context_only),
        TEST(hang), TEST(crash),
    };
    return RUN(tests);
}
