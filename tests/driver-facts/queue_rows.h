/* What waits while another thread is blocked in a launch, because its stream's queue is full.
 * Included by probe.c, whose helpers they use. */

enum { FLOOD = 3000 };
static CUstream full, idle;
static _Atomic int launched;

static void *flood(void *unused) {
    MUST(cuCtxSetCurrent(own));
    for (; launched < FLOOD; launched++) MUST(cuMemsetD8Async(f.async_ptr, 1, 4, full));
    return unused;
}
static int is_capturing_idle(void) { CUstreamCaptureStatus status; MUST(cuStreamIsCapturing(idle, &status)); return status; }
/* If set, it is called before the queue fills. */
static Call prepare;
/* Whether `what` is held up. If there is a `first`, a third thread makes that call before. */
static int blocked_after(Call first, Call what) {
    volatile int opened = 0; pthread_t flooder, opener, third;
    if (!full) { full = new_stream(); idle = new_stream(); }
    fixture(); busy_stream = f.stream; f.stream = idle;
    if (prepare) MUST(prepare());
    sem_init(&gate, 0, 0); launched = 0;
    MUST(cuLaunchHostFunc(full, wait_at_gate, 0));
    pthread_create(&flooder, 0, flood, 0);
    for (int seen = -1; seen != launched || seen < 100; usleep(30000)) seen = launched;
    MUST(launched == FLOOD);
    if (first) { pthread_create(&third, 0, run_waiter, (void *)first); usleep(50000); }
    pthread_create(&opener, 0, open_gate_later, (void *)&opened);
    CUresult r = what();
    int waited = opened;
    MUST(r == CUDA_ERROR_NOT_READY ? 0 : r);
    if (first) pthread_join(third, 0);
    if (is_capturing_idle()) MUST(end_capture(idle));
    pthread_join(opener, 0); pthread_join(flooder, 0); MUST(cuCtxSynchronize());
    return waited;
}
static int blocked(Call what) { return blocked_after(0, what); }

static CUresult call_on_full(void) { f.stream = full; return call(); }
static int blocked_on_full(Call what) { call = what; return blocked(call_on_full); }
static CUresult begin_relaxed(void) { return cuStreamBeginCapture(f.stream, CU_STREAM_CAPTURE_MODE_RELAXED); }
static CUresult end_own_capture(void) { return end_capture(f.stream); }
static CUresult capture_a_fill(void) { MUST(begin_relaxed()); MUST(call_memset_async()); return end_own_capture(); }
static CUresult run_host_function(void) { MUST(launch_host_function()); return call_stream_synchronize(); }
static CUresult clone_and_edit(void) { CUgraph clone; MUST(cuGraphClone(&clone, f.graph)); add_fill(clone, 1); return CUDA_SUCCESS; }
static CUresult update_exec(void) { CUgraphExecUpdateResultInfo info; return cuGraphExecUpdate(f.exec, f.graph, &info); }
static CUresult destroy_spare_stream(void) { return cuStreamDestroy(busy_stream); }
static CUresult create_event_in_other(void) { MUST(cuCtxPushCurrent(other)); MUST(call_event_create()); return cuCtxPopCurrent(&t.c); }
static CUresult get_memory_info(void) { size_t left, total; return cuMemGetInfo(&left, &total); }
static CUresult trim_graph_memory(void) { return cuDeviceGraphMemTrim(0); }
static CUresult free_plain_and_trim(void) { MUST(free_async_of_sync_then_sync()); return call_pool_trim(); }

/* Calls on the full stream itself. */
static void full_stream(void) {
    start();
    SAY("event_record", blocked_on_full(record_event)); SAY("query", blocked_on_full(call_stream_query));
    SAY("wait_event", blocked_on_full(call_stream_wait_event)); SAY("alloc_async", blocked_on_full(call_alloc_async));
    SAY("free_async", blocked_on_full(free_async_of_sync)); SAY("is_capturing", blocked_on_full(call_stream_is_capturing));
    SAY("capture_info", blocked_on_full(get_capture_info)); SAY("get_id", blocked_on_full(call_stream_get_id));
    SAY("get_ctx", blocked_on_full(call_stream_get_ctx)); SAY("get_flags", blocked_on_full(get_flags));
    SAY("capture", blocked_on_full(capture_a_fill));
}
/* Calls on another stream of its context. */
static void full_neighbour(void) {
    start();
    SAY("event_record", blocked(record_event)); SAY("query", blocked(call_stream_query));
    SAY("wait_event", blocked(call_stream_wait_event)); SAY("memset", blocked(call_memset_async));
    SAY("alloc_async", blocked(call_alloc_async)); SAY("free_plain", blocked(free_plain_and_trim));
    SAY("synchronize", blocked(call_stream_synchronize)); SAY("kernel_launch", blocked(call_kernel_launch));
    SAY("graph_launch", blocked(call_graph_launch)); SAY("host_function", blocked(launch_host_function));
    SAY("capture", blocked(capture_a_fill));
}
/* Calls on the default streams of its context. */
static CUstream default_stream;
static CUresult call_on_default(void) { f.stream = default_stream; return call(); }
static CUresult use_default(void) { return cuStreamSynchronize(default_stream); }
static int blocked_on_default(Call what) { call = what; return blocked(call_on_default); }
static void full_default_streams(void) {
    start(); prepare = use_default;
    for (int per_thread = 0; per_thread < 2; per_thread++) {
        default_stream = per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
        printf(per_thread ? " per_thread:" : " legacy:");
        SAY("event_record", blocked_on_default(record_event)); SAY("query", blocked_on_default(call_stream_query));
        SAY("wait_event", blocked_on_default(call_stream_wait_event)); SAY("memset", blocked_on_default(call_memset_async));
        SAY("alloc_async", blocked_on_default(call_alloc_async)); SAY("free_async", blocked_on_default(free_async_of_sync));
        SAY("is_capturing", blocked_on_default(call_stream_is_capturing)); SAY("get_id", blocked_on_default(call_stream_get_id));
    }
}
/* Calls that name no stream. */
static void full_queue(void) {
    start();
    SAY("event_create", blocked(call_event_create)); SAY("event_destroy", blocked(call_event_destroy));
    SAY("event_query", blocked(call_event_query)); SAY("stream_create", blocked(call_stream_create));
    SAY("stream_destroy", blocked(destroy_spare_stream)); SAY("instantiate", blocked(call_graph_instantiate));
    SAY("exec_destroy", blocked(call_graph_exec_destroy)); SAY("graph_destroy", blocked(call_graph_destroy));
    SAY("user_object", blocked(attach_user_object)); SAY("ctx_get_id", blocked(call_ctx_get_id));
    SAY("library_load", blocked(call_library_load)); SAY("texture_destroy", blocked(call_texture_destroy));
}
static void full_memory_calls(void) {
    start();
    SAY("get_info", blocked(get_memory_info)); SAY("mem_alloc", blocked(call_mem_alloc));
    SAY("alloc_host", blocked(call_mem_alloc_host)); SAY("host_register", blocked(call_host_register));
    SAY("vmm_map", blocked(call_vmm_map)); SAY("vmm_unmap", blocked(call_vmm_unmap));
    SAY("pool_create", blocked(call_pool_create)); SAY("pool_trim", blocked(call_pool_trim));
    SAY("pool_destroy", blocked(call_pool_destroy)); SAY("graph_trim", blocked(trim_graph_memory));
    SAY("array_create", blocked(call_array_create));
}
/* The steps of a capture on another stream, one by one, and other calls about graphs. */
static void full_captures(void) {
    start();
    SAY("begin", blocked(begin_relaxed)); SAY("clone_and_edit", blocked(clone_and_edit)); SAY("update", blocked(update_exec));
    prepare = begin_relaxed;
    SAY("memset", blocked(call_memset_async)); SAY("kernel_launch", blocked(call_kernel_launch));
    SAY("event_record", blocked(record_event)); SAY("end", blocked(end_own_capture));
}
/* Whether it is only a stream's first host function that is held up. */
static void full_host_functions(void) {
    start(); prepare = run_host_function;
    SAY("second", blocked(launch_host_function)); SAY("third", blocked(launch_host_function));
    SAY("copy", blocked(call_memcpy_async)); SAY("pageable_copy", blocked(call_memcpy_async_pageable));
    SAY("event_synchronize", blocked(call_event_synchronize));
}
/* Whether it spreads: to another context, or to another stream once a third thread waits to create an event. */
static void full_spreading(void) {
    start(); make_other();
    SAY("other_context", blocked(create_event_in_other));
    SAY("event_record", blocked_after(call_event_create, record_event));
    SAY("kernel_launch", blocked_after(call_event_create, call_kernel_launch));
    SAY("query", blocked_after(call_event_create, call_stream_query));
    SAY("event_query", blocked_after(call_event_create, call_event_query));
    SAY("wait_event", blocked_after(call_event_create, call_stream_wait_event));
    SAY("free_async", blocked_after(call_event_create, free_async_of_sync));
}

#define QUEUE_SCENARIOS(X) X(full_stream) X(full_neighbour) X(full_queue) X(full_memory_calls) \
    X(full_captures) X(full_host_functions) X(full_default_streams) X(full_spreading)
