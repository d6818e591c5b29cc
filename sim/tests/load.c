/* The simulator under many threads and many cycles. An argument sets the number of cycles. */
#include "harness.h"

enum { THREADS = 4, ALLOWED_GROWTH_KIB = 2048 };

static long cycles = 100000;

static long resident_kib(void) {
    long size, resident;
    FILE *file = fopen("/proc/self/statm", "r");
    EQUAL(fscanf(file, "%ld %ld", &size, &resident), 2);
    fclose(file);
    return resident * (sysconf(_SC_PAGESIZE) / 1024);
}

/* It never synchronizes, so the ordering checker cannot forget anything for that reason. */
static void churn(CUdeviceptr lasting, long count) {
    for (long i = 0; i < count; i++) {
        CUstream stream = new_stream(CU_STREAM_NON_BLOCKING);
        CUdeviceptr block;
        OK(cuMemAllocAsync(&block, 1 + i % SIZE, stream));
        OK(cuMemcpyAsync(lasting + i % SIZE, block, 1, stream));
        OK(cuMemFreeAsync(block, stream));
        OK(cuStreamDestroy(stream));
    }
}

static void memory_stays_flat(void) {
    start();
    CUdeviceptr lasting = new_block();
    churn(lasting, CUHSIM_LOG_LENGTH / 2);
    long before = resident_kib();
    churn(lasting, cycles);
    long growth = resident_kib() - before;
    EQUAL(growth > ALLOWED_GROWTH_KIB ? growth : 0, 0);
}

static int increment(const cuhsim_launch *launch) {
    ++*(uint32_t *)cuhsim_kernel_memory(launch, *(uint64_t *)launch->parameters[0], sizeof(uint32_t));
    return 0;
}

static void *count_up(void *unused) {
    uint32_t rounds = 200, count;
    CUdeviceptr block;
    OK(cuCtxSetCurrent(context));
    OK(cuMemAlloc(&block, sizeof count));
    OK(cuMemsetD32(block, 0, 1));
    for (uint32_t i = 0; i < rounds; i++)
        OK(launch("work", i % 2 ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY, (void *[]){&block, &i}));
    OK(cuMemcpyDtoH(&count, block, sizeof count));
    EQUAL(count, rounds);
    OK(cuMemFree(block));
    return unused;
}

static void threads_share_the_legacy_stream(void) {
    pthread_t threads[THREADS];
    start();
    register_work(increment, NULL);
    count_up(NULL);
    for (int i = 0; i < THREADS; i++) OK(pthread_create(&threads[i], NULL, count_up, NULL));
    for (int i = 0; i < THREADS; i++) OK(pthread_join(threads[i], NULL));
}

int main(int argc, char **argv) {
    static const Test tests[] = {TEST(memory_stays_flat), TEST(threads_share_the_legacy_stream)};
    if (argc > 1) cycles = atol(argv[1]);
    return RUN(tests);
}
