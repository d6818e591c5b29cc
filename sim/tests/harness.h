/* What the simulator's tests share. Each is a driver program, and runs in a process of its own. */
#ifndef HARNESS_H
#define HARNESS_H

#include <cuda.h>
#include <cuhandle_sim.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define EQUAL(actual, expected) check_equal((long long)(actual), (long long)(expected), #actual, __FILE__, __LINE__)
#define OK(call) EQUAL(call, 0)
/* Expects one violation since the last, of this kind, and with `words` in its text. */
#define VIOLATED(kind, words) check_violated(CUHSIM_VIOLATION_##kind, words, __FILE__, __LINE__)
#define TEST(name) {#name, name}
#define RUN(tests) run_tests(tests, sizeof tests / sizeof *tests)

enum { SIZE = 4096, SECONDS_BEFORE_A_HANG = 300 };

typedef struct { const char *name; void (*body)(void); } Test;

static const char PTX[] =
    ".version 7.0\n.target sm_52\n.address_size 64\n"
    ".visible .entry nop(.param .u64 pointer) { ret; }\n"
    ".visible .entry work(.param .u64 pointer, .param .u32 value) { membar.gl; ret; }\n";

/* Made by start(). */
static CUcontext context;
static CUstream a, b;
static CUevent event;

static inline void check_equal(long long actual, long long expected, const char *text, const char *file, int line) {
    char violation[512];
    if (actual == expected) return;
    fprintf(stderr, "%s:%d: %s is %lld, not %lld\n", file, line, text, actual, expected);
    for (int i = 0; cuhsim_violation_get(i, NULL, violation, sizeof violation) == 0; i++)
        fprintf(stderr, "  %s\n", violation);
    _exit(1);
}

static inline void check_violated(uint32_t kind, const char *words, const char *file, int line) {
    char text[512];
    uint32_t found;
    check_equal(cuhsim_violation_count(CUHSIM_VIOLATION_ANY), 1, "the number of violations", file, line);
    check_equal(cuhsim_violation_count(kind), 1, "the number of that kind", file, line);
    OK(cuhsim_violation_get(0, &found, text, sizeof text));
    check_equal(found, kind, "its kind", file, line);
    check_equal(strstr(text, words) != NULL, 1, words, file, line);
    cuhsim_violations_clear();
}

static inline CUstream new_stream(unsigned flags) {
    CUstream stream;
    OK(cuStreamCreate(&stream, flags));
    return stream;
}

static inline void start(void) {
    OK(cuInit(0));
    OK(cuDevicePrimaryCtxRetain(&context, 0));
    OK(cuCtxSetCurrent(context));
    a = new_stream(CU_STREAM_NON_BLOCKING);
    b = new_stream(CU_STREAM_NON_BLOCKING);
    OK(cuEventCreate(&event, 0));
}

/* Pool memory whose allocation the host knows to be complete. */
static inline CUdeviceptr new_block(void) {
    CUdeviceptr block;
    OK(cuMemAllocAsync(&block, SIZE, a));
    OK(cuStreamSynchronize(a));
    return block;
}

static inline uint64_t hold(CUstream stream) {
    uint64_t number;
    OK(cuhsim_stream_hold(stream, &number));
    return number;
}

static inline void use(CUdeviceptr block, CUstream stream) { OK(cuMemsetD8Async(block, 1, SIZE, stream)); }

static inline CUgraph graph_that_uses(CUdeviceptr block) {
    CUgraph graph;
    OK(cuStreamBeginCapture(a, CU_STREAM_CAPTURE_MODE_GLOBAL));
    use(block, a);
    OK(cuStreamEndCapture(a, &graph));
    return graph;
}

static inline CUresult launch(const char *name, CUstream stream, void **parameters) {
    static CUlibrary library;
    CUkernel kernel;
    if (!library) OK(cuLibraryLoadData(&library, PTX, NULL, NULL, 0, NULL, NULL, 0));
    OK(cuLibraryGetKernel(&kernel, library, name));
    return cuLaunchKernel((CUfunction)kernel, 3, 1, 1, 32, 1, 1, 0, stream, parameters, NULL);
}

/* Makes `function` the code of the kernel "work". */
static inline void register_work(cuhsim_kernel_fn function, void *user) {
    static const size_t sizes[] = {8, 4};
    OK(cuhsim_kernel_register("work", function, user, sizes, 2));
}

static inline int child_succeeds(void) {
    int status;
    return wait(&status) > 0 && status == 0;
}

/* A test fails if it leaves a violation that it has not expected. */
static inline int run_tests(const Test *tests, size_t count) {
    int failures = 0;
    setenv("CUHSIM_ON_VIOLATION", "record", 1);
    for (size_t i = 0; i < count; i++) {
        if (fork() == 0) {
            alarm(SECONDS_BEFORE_A_HANG);
            tests[i].body();
            EQUAL(cuhsim_violation_count(CUHSIM_VIOLATION_ANY), 0);
            exit(0);
        }
        if (!child_succeeds()) {
            fprintf(stderr, "FAILED: %s\n", tests[i].name);
            failures++;
        }
    }
    fprintf(stderr, "%zu tests, %d failed\n", count, failures);
    return failures != 0;
}

#endif
