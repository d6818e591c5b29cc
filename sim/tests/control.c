/* Settings, faults, the call log, holds and kernels. */
#include "harness.h"

static void settings(void) {
    int number;
    void *function;
    CUmemoryPool pool;
    CUdeviceptr block;
    setenv("CUHSIM_DEVICES", "3", 1);
    OK(cuhsim_configure("driver_version", "12000"));
    OK(cuhsim_configure("hide", "cuEventQuery,cuMemAlloc"));
    OK(cuhsim_configure("without_pools", "1"));
    OK(cuhsim_configure("device_memory", "4194304"));
    EQUAL(cuhsim_configure("devices", "many"), CUDA_ERROR_INVALID_VALUE);
    EQUAL(cuhsim_configure("colour", "1"), CUDA_ERROR_INVALID_VALUE);
    start();
    EQUAL(cuhsim_configure("devices", "1"), CUDA_ERROR_NOT_PERMITTED);
    OK(cuDeviceGetCount(&number));
    EQUAL(number, 3);
    OK(cuDriverGetVersion(&number));
    EQUAL(number, 12000);
    OK(cuGetProcAddress("cuMemAlloc", &function, 12000, 0, NULL));
    EQUAL(function == NULL, 1);
    OK(cuGetProcAddress("cuMemFree", &function, 12000, 0, NULL));
    EQUAL(function != NULL, 1);
    OK(cuDeviceGetAttribute(&number, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, 1));
    EQUAL(number, 0);
    EQUAL(cuDeviceGetDefaultMemPool(&pool, 1), CUDA_ERROR_NOT_SUPPORTED);
    OK(cuMemAllocAsync(&block, 3 << 20, a));
    EQUAL(cuMemAlloc(&block, 3 << 20), CUDA_ERROR_OUT_OF_MEMORY);
    OK(cuMemFreeAsync(block, a));
    OK(cuStreamSynchronize(a));
    OK(cuMemAlloc(&block, 3 << 20));
}

static void no_driver_worth_the_name(void) {
    int version;
    OK(cuhsim_configure("devices", "0"));
    EQUAL(cuInit(0), CUDA_ERROR_NO_DEVICE);
    OK(cuhsim_configure("stub", "1"));
    EQUAL(cuDriverGetVersion(&version), CUDA_ERROR_STUB_LIBRARY);
}

static void faults_by_name(void) {
    CUdeviceptr block;
    start();
    OK(cuhsim_fault_inject("cuMemAlloc", 1, 2, CUDA_ERROR_UNKNOWN, 0));
    for (int i = 0; i < 4; i++) {
        OK(cuStreamQuery(a));
        EQUAL(cuMemAlloc(&block, 1), i == 1 || i == 2 ? CUDA_ERROR_UNKNOWN : 0);
    }
    EQUAL(cuhsim_live_count("device_memory"), 2);
    EQUAL(cuhsim_faults_clear(), 2);
    OK(cuhsim_fault_inject("cuMemFree", 0, CUHSIM_FOREVER, CUDA_ERROR_UNKNOWN, 0));
    EQUAL(cuMemFree(block), CUDA_ERROR_UNKNOWN);
    EQUAL(cuhsim_faults_clear(), 1);
    OK(cuMemFree(block));
    EQUAL(cuhsim_live_count(NULL), 4);
    EQUAL(cuhsim_live_count("unicorn"), -1);
}

static void *query(void *unused) { OK(cuStreamQuery(a)); return unused; }

static void nth_call_on_this_thread_and_its_log(void) {
    pthread_t thread;
    cuhsim_call call;
    start();
    uint64_t first = cuhsim_call_count(NULL, 0);
    OK(cuhsim_fault_inject(NULL, 1, 1, CUDA_ERROR_UNKNOWN, CUHSIM_THIS_THREAD));
    OK(cuStreamQuery(a));
    OK(pthread_create(&thread, NULL, query, NULL));
    OK(pthread_join(thread, NULL));
    EQUAL(cuEventDestroy(event), CUDA_ERROR_UNKNOWN);
    EQUAL(cuhsim_call_count("cuStreamQuery", 0), 2);
    EQUAL(cuhsim_call_count("cuStreamQuery", CUHSIM_THIS_THREAD), 1);
    OK(cuhsim_call_get(first + 1, &call));
    EQUAL(call.thread != cuhsim_thread_id() && call.result == 0 && !call.injected, 1);
    OK(cuhsim_call_get(first + 2, &call));
    OK(strcmp(call.name, "cuEventDestroy"));
    EQUAL(call.thread == cuhsim_thread_id() && call.result == CUDA_ERROR_UNKNOWN && call.injected, 1);
    EQUAL(cuhsim_call_get(first + 3, &call), CUDA_ERROR_NOT_FOUND);
    for (unsigned i = 1; i < CUHSIM_LOG_LENGTH; i++) OK(cuEventQuery(event));
    OK(cuhsim_call_get(first + 2, &call));
    EQUAL(cuhsim_call_get(first + 1, &call), CUDA_ERROR_NOT_FOUND);
}

static void hold_outlasts_its_stream(void) {
    unsigned char *pinned, pageable = 7;
    start();
    OK(cuMemAllocHost((void **)&pinned, 1));
    *pinned = 0;
    CUdeviceptr block = new_block();
    uint64_t held = hold(a);
    OK(cuMemcpyHtoDAsync(block, &pageable, 1, a));
    pageable = 8;
    OK(cuEventRecord(event, a));
    OK(cuStreamDestroy(a));
    OK(cuStreamWaitEvent(b, event, 0));
    OK(cuMemcpyDtoHAsync(pinned, block, 1, b));
    cuhsim_settle();
    EQUAL(cuStreamQuery(b), CUDA_ERROR_NOT_READY);
    EQUAL(*pinned, 0);
    OK(cuhsim_stream_resume(held));
    EQUAL(cuhsim_stream_resume(held), CUDA_ERROR_INVALID_VALUE);
    OK(cuStreamSynchronize(b));
    EQUAL(*pinned, 7);
}

static void *free_memory(void *block) { OK(cuMemFree(*(CUdeviceptr *)block)); return NULL; }
static void *record(void *unused) { OK(cuEventRecord(event, b)); return unused; }

static void waiting_threads_are_counted(void) {
    pthread_t freeing, recording;
    CUdeviceptr block;
    start();
    OK(cuMemAlloc(&block, 1));
    hold(a);
    OK(pthread_create(&freeing, NULL, free_memory, &block));
    while (cuhsim_waiting_threads() < 1) sched_yield();
    OK(pthread_create(&recording, NULL, record, NULL));
    while (cuhsim_waiting_threads() < 2) sched_yield();
    OK(cuhsim_stream_resume(0));
    OK(pthread_join(freeing, NULL) || pthread_join(recording, NULL));
    EQUAL(cuhsim_waiting_threads(), 0);
}

static void pool_reuses_a_block_only_in_stream_order(void) {
    CUdeviceptr next;
    start();
    CUdeviceptr block = new_block();
    hold(a);
    use(block, a);
    OK(cuMemFreeAsync(block, a));
    OK(cuMemAllocAsync(&next, SIZE, b));
    EQUAL(next != block, 1);
    OK(cuMemAllocAsync(&next, SIZE, a));
    EQUAL(next, block);
    OK(cuhsim_stream_resume(0));
    use(next, a);
    EQUAL(cuhsim_live_count("pool_memory"), 2);
}

static int add_scaled(const cuhsim_launch *launch) {
    uint32_t *sum = cuhsim_kernel_memory(launch, *(uint64_t *)launch->parameters[0], sizeof *sum);
    if (!sum) return CUDA_ERROR_ILLEGAL_ADDRESS;
    *sum += *(uint32_t *)launch->parameters[1] * launch->grid[0] * launch->block[0];
    return 0;
}

static void kernel_runs_and_replays(void) {
    uint32_t value = 1, sum;
    CUgraph graph;
    CUgraphExec exec;
    start();
    CUdeviceptr block = new_block();
    void *parameters[] = {&block, &value};
    EQUAL(launch("work", a, parameters), CUDA_ERROR_NOT_SUPPORTED);
    OK(cuhsim_kernel_register("work", add_scaled, NULL, (size_t[]){8, 8}, 2));
    EQUAL(launch("work", a, parameters), CUDA_ERROR_NOT_SUPPORTED);
    register_work(add_scaled, NULL);
    OK(cuMemsetD32Async(block, 0, 1, a));
    OK(cuStreamBeginCapture(a, CU_STREAM_CAPTURE_MODE_GLOBAL));
    OK(launch("work", a, parameters));
    OK(cuStreamEndCapture(a, &graph));
    value = 1000;
    OK(cuGraphInstantiate(&exec, graph, 0));
    OK(cuGraphLaunch(exec, a));
    OK(cuGraphLaunch(exec, b));
    OK(cuMemcpyDtoHAsync(&sum, block, sizeof sum, b));
    EQUAL(sum, 2 * 3 * 32);
}

static void kernel_needs_peer_access(void) {
    uint32_t value = 1;
    CUdeviceptr block;
    CUcontext other;
    start();
    register_work(add_scaled, NULL);
    OK(cuMemAlloc(&block, SIZE));
    OK(cuCtxCreate(&other, NULL, 0, 1));
    OK(cuCtxEnablePeerAccess(context, 0));
    OK(launch("work", NULL, (void *[]){&block, &value}));
    OK(cuCtxSynchronize());
    OK(cuCtxDisablePeerAccess(context));
    OK(launch("work", NULL, (void *[]){&block, &value}));
    EQUAL(cuCtxSynchronize(), CUDA_ERROR_ILLEGAL_ADDRESS);
    OK(cuStreamSynchronize(a));
    OK(cuCtxDestroy(other));
    EQUAL(cuCtxGetId(other, &(unsigned long long){0}), CUDA_ERROR_CONTEXT_IS_DESTROYED);
}

static void note_thread(void *thread) { *(uint64_t *)thread = cuhsim_thread_id(); }

static void launched_user_object_dies_on_a_driver_thread(void) {
    uint64_t thread = 0;
    CUuserObject object;
    CUgraphExec exec;
    start();
    CUgraph graph = graph_that_uses(new_block());
    OK(cuUserObjectCreate(&object, &thread, note_thread, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
    OK(cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE));
    OK(cuGraphInstantiate(&exec, graph, 0));
    OK(cuGraphDestroy(graph));
    OK(cuGraphLaunch(exec, a));
    OK(cuStreamSynchronize(a));
    OK(cuGraphExecDestroy(exec));
    cuhsim_settle();
    EQUAL(thread != 0 && thread != cuhsim_thread_id(), 1);
}

int main(void) {
    static const Test tests[] = {
        TEST(settings), TEST(no_driver_worth_the_name), TEST(faults_by_name),
        TEST(nth_call_on_this_thread_and_its_log), TEST(hold_outlasts_its_stream), TEST(waiting_threads_are_counted),
        TEST(pool_reuses_a_block_only_in_stream_order), TEST(kernel_runs_and_replays), TEST(kernel_needs_peer_access),
        TEST(launched_user_object_dies_on_a_driver_thread),
    };
    return RUN(tests);
}
