/* Calls that the driver does not guard against each other. Included by probe.c, whose helpers they use.
 * Each row runs two steps against each other: first taking turns, and then at once. */

static pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
static int taking_turns;
static time_t race_ends;

static void *repeat(void *step) {
    MUST(cuCtxSetCurrent(own));
    while (time(0) < race_ends) {
        if (taking_turns) pthread_mutex_lock(&turn);
        ((void (*)(void))step)();
        if (taking_turns) pthread_mutex_unlock(&turn);
    }
    return 0;
}
/* Whether it crashes or hangs. Which of the two is chance. */
static int breaks(void (*one)(void), void (*another)(void)) {
    pthread_t thread; int status;
    if (!fork()) {
        poison_freed_memory();
        start(); fixture(); alarm(4);
        race_ends = time(0) + 3;
        pthread_create(&thread, 0, repeat, (void *)one); repeat((void *)another); pthread_join(thread, 0);
        _exit(0);
    }
    wait(&status);
    return WIFSIGNALED(status);
}
static void race(void (*one)(void), void (*another)(void)) {
    taking_turns = 1; SAY("breaks_in_turns", breaks(one, another));
    taking_turns = 0; SAY("breaks_at_once", breaks(one, another));
}

/* Guards `f.graph` itself, which the manual says that only one thread may use at a time. */
static pthread_mutex_t original = PTHREAD_MUTEX_INITIALIZER;
#define WITH_ORIGINAL(...) do { pthread_mutex_lock(&original); __VA_ARGS__; pthread_mutex_unlock(&original); } while (0)

static void edit_original(void) {
    CUgraphNode nodes[8];
    for (size_t i = 0; i < COUNT(nodes); i++) WITH_ORIGINAL(nodes[i] = add_fill(f.graph, 1));
    for (size_t i = 0; i < COUNT(nodes); i++) WITH_ORIGINAL(MUST(cuGraphDestroyNode(nodes[i])));
}
static void destroy_clones(void) {
    CUgraph clones[16];
    for (size_t i = 0; i < COUNT(clones); i++) WITH_ORIGINAL(MUST(cuGraphClone(&clones[i], f.graph)));
    for (size_t i = 0; i < COUNT(clones); i++) MUST(cuGraphDestroy(clones[i]));
}
static void destroy_an_exec(void) { CUgraphExec x; WITH_ORIGINAL(x = new_exec(f.graph)); MUST(cuGraphExecDestroy(x)); }
static void race_clone_destroy(void) { race(destroy_clones, destroy_clones); }
static void race_exec_destroy(void) { race(edit_original, destroy_an_exec); }

/* One thread frees into a pool and synchronizes, and the other destroys that pool. */
static CUmemoryPool _Atomic doomed;
static void free_and_synchronize(void) {
    CUmemoryPool pool; CUmemPoolProps props = pool_props(); CUdeviceptr p;
    if (doomed) return;
    MUST(cuMemPoolCreate(&pool, &props));
    MUST(cuMemAllocFromPoolAsync(&p, 4096, pool, f.stream)); MUST(cuMemFreeAsync(p, f.stream));
    doomed = pool;
    for (volatile int delay = rand() % 20000; delay; delay--) {}
    MUST(cuStreamSynchronize(f.stream));
}
static void destroy_pool(void) { if (doomed) { MUST(cuMemPoolDestroy(doomed)); doomed = 0; } }
static void race_pool_destroy(void) { race(free_and_synchronize, destroy_pool); }

/* One thread makes a stream wait for work that cannot end yet, and the other launches graphs on that stream. */
static _Atomic int launches_wanted;
static void launch_graphs(void) {
    if (!launches_wanted) { sched_yield(); return; }
    MUST(cuGraphLaunch(f.exec, f.stream)); launches_wanted--;
}
static int overtakes(CUstream producer, CUevent done) {
    sem_init(&gate, 0, 0); MUST(cuLaunchHostFunc(producer, wait_at_gate, 0));
    MUST(launch(f.kernel, producer)); MUST(cuEventRecord(f.event, producer));
    launches_wanted = 4;
    for (volatile int delay = rand() % 8000; delay; delay--) {}
    if (taking_turns) pthread_mutex_lock(&turn);
    MUST(cuStreamWaitEvent(f.stream, f.event, 0));
    if (taking_turns) pthread_mutex_unlock(&turn);
    MUST(launch(f.kernel, f.stream)); MUST(cuEventRecord(done, f.stream)); usleep(100);
    int is_early = cuEventQuery(done) == CUDA_SUCCESS;
    sem_post(&gate); MUST(cuStreamSynchronize(producer)); MUST(cuStreamSynchronize(f.stream));
    return is_early;
}
static int loses_a_wait(void) {
    pthread_t thread; CUevent done; CUstream producer = new_stream(); int lost = 0;
    MUST(cuEventCreate(&done, CU_EVENT_DISABLE_TIMING));
    race_ends = time(0) + 3; pthread_create(&thread, 0, repeat, (void *)launch_graphs);
    while (time(0) < race_ends) lost += overtakes(producer, done);
    pthread_join(thread, 0);
    return lost > 0;
}
static void race_lost_wait(void) {
    start(); fixture();
    MUST(cuStreamBeginCapture(f.stream, CU_STREAM_CAPTURE_MODE_RELAXED)); MUST(call_kernel_launch());
    MUST(cuStreamEndCapture(f.stream, &f.graph)); f.exec = new_exec(f.graph);
    taking_turns = 1; SAY("breaks_in_turns", loses_a_wait());
    taking_turns = 0; SAY("breaks_at_once", loses_a_wait());
}

#define RACE_SCENARIOS(X) X(race_exec_destroy) X(race_clone_destroy) X(race_pool_destroy) X(race_lost_wait)
