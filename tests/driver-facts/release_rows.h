/* Rows that deferred release relies on. Included by probe.c, whose helpers they use. */

static CUresult get_capture_info(void) {
    CUstreamCaptureStatus status; CUgraph graph;
    return cuStreamGetCaptureInfo(f.stream, &status, 0, &graph, 0, 0, 0);
}
static void ignore(void *unused) { (void)unused; }
static CUresult attach_user_object(void) {
    CUuserObject object;
    MUST(cuUserObjectCreate(&object, 0, ignore, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
    return cuGraphRetainUserObject(f.graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE);
}
static CUresult push_and_pop(void) { MUST(cuCtxPushCurrent(own)); return cuCtxPopCurrent(&t.c); }
static void teardown_held_up(void) {
    start();
    SAY("event_query", held_up(call_event_query)); SAY("event_destroy", held_up(call_event_destroy));
    SAY("stream_destroy", held_up(call_stream_destroy)); SAY("wait_event", held_up(call_stream_wait_event));
    SAY("pool_destroy", held_up(call_pool_destroy)); SAY("pool_trim", held_up(call_pool_trim));
    SAY("graph_destroy", held_up(call_graph_destroy)); SAY("exec_destroy", held_up(call_graph_exec_destroy));
    SAY("texture_destroy", held_up(call_texture_destroy)); SAY("vmm_unmap", held_up(call_vmm_unmap));
}
static void looking_held_up(void) {
    start();
    SAY("ctx_get_id", held_up(call_ctx_get_id)); SAY("push_pop", held_up(push_and_pop));
    SAY("capture_info", held_up(get_capture_info)); SAY("user_object", held_up(attach_user_object));
    SAY("is_capturing_legacy", held_up(call_is_capturing_legacy)); SAY("free_async_legacy", held_up(call_free_async_legacy));
    SAY("stream_query", held_up(call_stream_query)); SAY("stream_get_id", held_up(call_stream_get_id));
}
static CUresult get_priority(void) { int n; return cuStreamGetPriority(f.stream, &n); }
static CUresult get_flags(void) { unsigned n; return cuStreamGetFlags(f.stream, &n); }
static CUresult launch_host_function(void) { return cuLaunchHostFunc(f.stream, ignore, 0); }
static CUresult synchronize_other(void) {
    MUST(cuCtxPushCurrent(other)); CUresult r = cuCtxSynchronize(); MUST(cuCtxPopCurrent(&t.c));
    return r;
}
static CUresult query_captured_event(void) { MUST(record_event()); return cuEventQuery(f.event); }
static CUresult sync_captured_event(void) { MUST(record_event()); return cuEventSynchronize(f.event); }
static void asking_while_capturing(void) {
    static const struct { const char *name; Call call; } calls[] = {
        {"get_priority", get_priority}, {"get_flags", get_flags}, {"wait_outside_event", call_stream_wait_event},
        {"host_function", launch_host_function}, {"synchronize_other_context", synchronize_other},
        {"query_captured_event", query_captured_event}, {"sync_captured_event", sync_captured_event}};
    start(); make_other();
    for (size_t i = 0; i < COUNT(calls); i++) {
        fixture(); MUST(cuStreamBeginCapture(f.stream, CU_STREAM_CAPTURE_MODE_RELAXED));
        SAY(calls[i].name, calls[i].call());
        if (end_capture(f.stream)) printf("!");
    }
}
static void *end_elsewhere(void *unused) { answer = end_capture(f.stream); return unused; }
static void capture_endings(void) {
    CUstreamCaptureStatus status; CUgraph graph = 0; pthread_t thread;
    start(); fixture();
    SAY("not_capturing", end_capture(f.stream));
    MUST(cuStreamBeginCapture(f.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    SAY("begin_twice", cuStreamBeginCapture(f.stream, CU_STREAM_CAPTURE_MODE_GLOBAL)); SAY("end", end_capture(f.stream));
    MUST(cuStreamBeginCapture(f.stream, CU_STREAM_CAPTURE_MODE_GLOBAL)); cuStreamQuery(f.stream);
    SAY("void_info", cuStreamGetCaptureInfo(f.stream, &status, 0, &graph, 0, 0, 0)); SAY("status", status);
    SAY("void_memset", call_memset_async()); SAY("end", end_capture(f.stream));
    MUST(cuStreamBeginCapture(f.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    pthread_create(&thread, 0, end_elsewhere, 0); pthread_join(thread, 0); SAY("other_thread", answer);
    MUST(cuStreamIsCapturing(f.stream, &status)); SAY("status", status); SAY("end", end_capture(f.stream));
    CUstream joined = new_stream();
    MUST(cuStreamBeginCapture(f.stream, CU_STREAM_CAPTURE_MODE_RELAXED)); MUST(record_event());
    MUST(cuStreamWaitEvent(joined, f.event, 0)); MUST(cuMemsetD8Async(f.sync_ptr, 0, 16, joined));
    SAY("end_on_joined", end_capture(joined)); MUST(cuStreamIsCapturing(f.stream, &status)); SAY("status", status);
    SAY("end", end_capture(f.stream)); MUST(cuStreamIsCapturing(joined, &status)); SAY("joined_status", status);
}
static void count_destruction(void *unused) { (void)unused; destroyed = 1; }
static void attach_counted(void) {
    CUuserObject object;
    MUST(cuUserObjectCreate(&object, 0, count_destruction, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
    MUST(cuGraphRetainUserObject(f.graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE));
    MUST(cuGraphExecDestroy(f.exec)); MUST(cuGraphInstantiate(&f.exec, f.graph, 0));
}
/* When the driver lets go of a user object whose executable is destroyed during a launch. */
static void owner_during_launch(void) {
    start(); fixture(); attach_counted(); sem_init(&gate, 0, 0);
    MUST(cuLaunchHostFunc(f.stream, wait_at_gate, 0)); MUST(cuGraphLaunch(f.exec, f.stream));
    MUST(cuGraphDestroy(f.graph)); MUST(cuGraphExecDestroy(f.exec));
    usleep(100000); SAY("gone_early", destroyed);
    sem_post(&gate); usleep(200000); SAY("gone_unasked", destroyed);
    MUST(cuStreamSynchronize(f.stream)); usleep(100000); SAY("gone_after_sync", destroyed);
}
static void graphs_after_fault(void) {
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    start(); fixture(); attach_counted();
    MUST(cuLibraryGetKernel(&f.kernel, f.library, "fault")); MUST(launch(f.kernel, f.stream));
    SAY("synchronize", cuStreamSynchronize(f.stream)); SAY("ctx_get_id", call_ctx_get_id());
    SAY("is_capturing", call_stream_is_capturing()); SAY("event_query", call_event_query());
    SAY("exchange_mode", cuThreadExchangeStreamCaptureMode(&mode)); SAY("push_pop", push_and_pop());
    SAY("graph_destroy", call_graph_destroy()); SAY("exec_destroy", call_graph_exec_destroy());
    usleep(100000); SAY("owner_gone", destroyed); SAY("library_unload", call_library_unload());
    SAY("vmm_unmap", call_vmm_unmap());
}
static void graphs_after_reset(void) {
    start(); fixture(); attach_counted();
    MUST(cuDevicePrimaryCtxReset(0)); usleep(100000); SAY("owner_gone", destroyed);
    MUST(cuDevicePrimaryCtxRetain(&own, 0));
    SAY("kernel_launch", launch(f.kernel, new_stream())); SAY("synchronize", cuCtxSynchronize());
    SAY("library_unload", call_library_unload()); SAY("vmm_unmap", call_vmm_unmap());
    SAY("graph_destroy", call_graph_destroy()); usleep(100000); SAY("owner_gone", destroyed);
    SAY("exec_destroy", call_graph_exec_destroy()); usleep(100000); SAY("owner_gone", destroyed);
}
static void exit_in_child(const char *label) {
    printf(" %s", label);
    if (!fork()) exit(0);
    say_how_child_ended();
}
/* A forked child that makes no call, but runs the driver's finalizers. */
static void forked_exit(void) {
    start(); fixture(); exit_in_child("plain");
    MUST(cuStreamSynchronize(CU_STREAM_PER_THREAD)); exit_in_child("after_per_thread_stream");
}
static void forked_exit_green(void) {
    CUgreenCtx green;
    start(); fixture(); exit_in_child("plain");
    MUST(cuStreamGetGreenCtx(CU_STREAM_PER_THREAD, &green)); exit_in_child("after_asking");
}

static void *hold_own_stream(void *held) {
    MUST(cuCtxSetCurrent(own)); MUST(cuLaunchHostFunc(CU_STREAM_PER_THREAD, wait_at_gate, 0));
    sem_post(held); MUST(cuStreamSynchronize(CU_STREAM_PER_THREAD));
    return 0;
}
/* What a query of `asked` answers while `busy` is held. If that is null, another thread's own stream is. */
static CUresult query_beside(CUstream asked, CUstream busy) {
    sem_t held; pthread_t thread;
    sem_init(&gate, 0, 0); sem_init(&held, 0, 0);
    if (busy) MUST(cuLaunchHostFunc(busy, wait_at_gate, 0));
    else { pthread_create(&thread, 0, hold_own_stream, &held); sem_wait(&held); }
    CUresult answer = cuStreamQuery(asked);
    sem_post(&gate);
    if (!busy) pthread_join(thread, 0);
    MUST(cuCtxSynchronize());
    return answer;
}
/* Whether asking about the legacy stream covers the streams that its next work would wait for, and the reverse. */
static void legacy_covers(void) {
    CUstream blocking; volatile int opened = 0; pthread_t opener;
    start(); MUST(cuStreamCreate(&blocking, CU_STREAM_DEFAULT));
    SAY("blocking", query_beside(CU_STREAM_LEGACY, blocking)); SAY("per_thread", query_beside(CU_STREAM_LEGACY, 0));
    SAY("non_blocking", query_beside(CU_STREAM_LEGACY, new_stream()));
    SAY("reverse", query_beside(blocking, CU_STREAM_LEGACY));
    sem_init(&gate, 0, 0); MUST(cuLaunchHostFunc(blocking, wait_at_gate, 0));
    pthread_create(&opener, 0, open_gate_later, (void *)&opened);
    MUST(cuStreamSynchronize(CU_STREAM_LEGACY)); SAY("synchronize_waits", opened);
    pthread_join(opener, 0);
}

static void *hold_own_stream_and_exit(void *unused) {
    MUST(cuCtxSetCurrent(own)); MUST(cuLaunchHostFunc(CU_STREAM_PER_THREAD, wait_at_gate, 0));
    return unused;
}
/* The same for the work that a stream leaves behind. It is covered too if the stream's end waited for it. */
static void legacy_covers_ended(void) {
    start();
    for (int is_own = 0; is_own < 2; is_own++) {
        CUstream blocking; volatile int opened = 0; pthread_t opener, thread;
        sem_init(&gate, 0, 0); pthread_create(&opener, 0, open_gate_later, (void *)&opened);
        if (is_own) { pthread_create(&thread, 0, hold_own_stream_and_exit, 0); pthread_join(thread, 0); }
        else {
            MUST(cuStreamCreate(&blocking, CU_STREAM_DEFAULT));
            MUST(cuLaunchHostFunc(blocking, wait_at_gate, 0)); MUST(cuStreamDestroy(blocking));
        }
        SAY(is_own ? "exited_thread" : "destroyed", cuStreamQuery(CU_STREAM_LEGACY) == CUDA_ERROR_NOT_READY || opened);
        pthread_join(opener, 0); MUST(cuCtxSynchronize());
    }
}

#define RELEASE_SCENARIOS(X) X(teardown_held_up) X(looking_held_up) X(asking_while_capturing) \
    X(capture_endings) X(owner_during_launch) X(graphs_after_fault) X(graphs_after_reset) X(forked_exit) \
    X(forked_exit_green) X(legacy_covers) X(legacy_covers_ended)
