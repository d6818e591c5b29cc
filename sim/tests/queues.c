/* Queues of a limited depth. The probe's `full_` rows cover which calls a blocked launch holds up. */
#include "harness.h"

static CUdeviceptr block;

static void *fill(void *unused) {
    use(block, a);
    return unused;
}

static void *destroy_event(void *unused) {
    OK(cuEventDestroy(event));
    return unused;
}

static pthread_t blocked_in(void *(*body)(void *)) {
    pthread_t thread;
    uint32_t before = cuhsim_waiting_threads();
    OK(pthread_create(&thread, NULL, body, NULL));
    while (cuhsim_waiting_threads() == before) sched_yield();
    return thread;
}

static void no_limit_by_default(void) {
    start();
    block = new_block();
    hold(a);
    for (int i = 0; i < 5000; i++) use(block, a);
}

static void depth_counts_calls_that_queue_work(void) {
    CUgraph graph;
    CUgraphExec exec;
    OK(cuhsim_configure("queue_depth", "2"));
    start();
    block = new_block();
    uint64_t held = hold(a);
    OK(cuStreamBeginCapture(a, CU_STREAM_CAPTURE_MODE_GLOBAL));
    for (int i = 0; i < 8; i++) use(block, a);
    OK(cuStreamEndCapture(a, &graph));
    OK(cuGraphInstantiate(&exec, graph, 0));
    OK(cuGraphLaunch(exec, a));
    for (int i = 0; i < 4; i++) EQUAL(cuMemsetD8Async(block, 1, 2 * SIZE, a), CUDA_ERROR_INVALID_VALUE);
    use(block, a);
    OK(cuGraphExecDestroy(exec));

    pthread_t launcher = blocked_in(fill), destroyer = blocked_in(destroy_event);
    OK(cuStreamQuery(b));
    EQUAL(cuhsim_waiting_threads(), 2);
    OK(cuhsim_stream_resume(held));
    OK(pthread_join(launcher, NULL));
    OK(pthread_join(destroyer, NULL));
}

int main(void) {
    static const Test tests[] = {TEST(no_limit_by_default), TEST(depth_counts_calls_that_queue_work)};
    return RUN(tests);
}
