/* Rows for arrays, textures, owned and green contexts, linkers and modules. Included by probe.c, whose helpers they use. */

static const char MODULE_PTX[] =
    ".version 7.0\n.target sm_52\n.address_size 64\n"
    ".visible .global .align 4 .u32 counter;\n.visible .entry nop() { ret; }\n";

/* What the latest of the calls below made. `view` is the green context as a CUcontext. */
static struct {
    CUcontext context, view; CUgreenCtx green; CUstream green_stream;
    CUmipmappedArray mipmap; CUlinkState linker; CUmodule module; CUfunction function;
} latest;

static CUresult create_context(void) { MUST(cuCtxCreate(&latest.context, NULL, 0, 0)); return cuCtxPopCurrent(NULL); }
static CUresult destroy_context(void) { return cuCtxDestroy(latest.context); }
static CUresult retain_and_release(void) { MUST(cuDevicePrimaryCtxRetain(&t.c, 0)); return cuDevicePrimaryCtxRelease(0); }
static CUresult create_green(void) {
    CUdevResource all, part; unsigned groups = 1; CUdevResourceDesc desc;
    MUST(cuDeviceGetDevResource(0, &all, CU_DEV_RESOURCE_TYPE_SM));
    MUST(cuDevSmResourceSplitByCount(&part, &groups, &all, 0, 0, 16)); MUST(cuDevResourceGenerateDesc(&desc, &part, 1));
    MUST(cuGreenCtxCreate(&latest.green, desc, 0, CU_GREEN_CTX_DEFAULT_STREAM));
    return cuCtxFromGreenCtx(&latest.view, latest.green);
}
static CUresult destroy_green(void) { return cuGreenCtxDestroy(latest.green); }
static void green_with_stream(void) {
    MUST(create_green()); MUST(cuGreenCtxStreamCreate(&latest.green_stream, latest.green, CU_STREAM_NON_BLOCKING, 0));
}
static CUresult create_mipmap(void) {
    CUDA_ARRAY3D_DESCRIPTOR d = {16, 16, 0, CU_AD_FORMAT_FLOAT, 1, 0};
    return cuMipmappedArrayCreate(&latest.mipmap, &d, 99);
}
static CUresult get_level(void) { return cuMipmappedArrayGetLevel(&t.a, latest.mipmap, 1); }
static CUresult destroy_mipmap(void) { return cuMipmappedArrayDestroy(latest.mipmap); }
static CUresult describe_array(void) { CUDA_ARRAY3D_DESCRIPTOR d; return cuArray3DGetDescriptor(&d, f.array); }
static CUresult describe_texture(void) { CUDA_RESOURCE_DESC d; return cuTexObjectGetResourceDesc(&d, f.texture); }
static CUresult copy_to_array(void) {
    CUDA_MEMCPY3D copy = {.srcMemoryType = CU_MEMORYTYPE_UNIFIED, .srcDevice = f.sync_ptr, .srcPitch = 64, .srcHeight = 16,
                          .dstMemoryType = CU_MEMORYTYPE_ARRAY, .dstArray = f.array, .WidthInBytes = 64, .Height = 16, .Depth = 1};
    return cuMemcpy3DAsync(&copy, f.stream);
}
static CUresult create_linker(void) { return cuLinkCreate(0, 0, 0, &latest.linker); }
static CUresult add_to_linker(void) {
    return cuLinkAddData(latest.linker, CU_JIT_INPUT_PTX, (void *)MODULE_PTX, sizeof MODULE_PTX, "piece", 0, 0, 0);
}
static CUresult complete_link(void) { size_t size; return cuLinkComplete(latest.linker, &t.h, &size); }
static CUresult destroy_linker(void) { return cuLinkDestroy(latest.linker); }
static CUresult load_module(void) { return cuModuleLoadData(&latest.module, MODULE_PTX); }
static CUresult get_function(void) { return cuModuleGetFunction(&latest.function, latest.module, "nop"); }
static CUresult get_global(void) { size_t size; return cuModuleGetGlobal(&t.p, &size, latest.module, "counter"); }
static CUresult unload_module(void) { return cuModuleUnload(latest.module); }

/* Makes a call with `context` current, and in relaxed mode or not, while `stream` is in a global capture. */
static void say_during_capture(const char *name, Call what, CUcontext context, CUstream stream, int relax) {
    CUstreamCaptureMode mode = relax ? CU_STREAM_CAPTURE_MODE_RELAXED : CU_STREAM_CAPTURE_MODE_GLOBAL;
    MUST(cuCtxSetCurrent(context)); MUST(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    MUST(cuThreadExchangeStreamCaptureMode(&mode)); SAY(name, what()); MUST(cuThreadExchangeStreamCaptureMode(&mode));
    if (end_capture(stream)) printf("!");
}
/* In relaxed mode, none of these spoils even the capture of a blocking stream. */
static void members_in_capture(void) {
    static const struct { const char *name; Call call; } calls[] = {
        {"ctx_create", create_context}, {"ctx_destroy", destroy_context}, {"primary_retain", retain_and_release},
        {"green_create", create_green}, {"green_destroy", destroy_green},
        {"mipmap_create", create_mipmap}, {"level", get_level}, {"mipmap_destroy", destroy_mipmap},
        {"describe_array", describe_array}, {"copy_to_array", copy_to_array},
        {"module_load", load_module}, {"function", get_function}, {"global", get_global}, {"module_unload", unload_module},
        {"link_create", create_linker}, {"link_add", add_to_linker}, {"link_complete", complete_link}, {"link_destroy", destroy_linker}};
    CUstream blocking;
    start(); fixture(); MUST(cuStreamCreate(&blocking, 0));
    for (size_t i = 0; i < COUNT(calls); i++) say_during_capture(calls[i].name, calls[i].call, own, blocking, 1);
    MUST(create_mipmap()); say_during_capture("unrelaxed_mipmap_destroy", destroy_mipmap, own, blocking, 0);
    MUST(load_module()); say_during_capture("unrelaxed_module_unload", unload_module, own, blocking, 0);
}
static void member_waits(void) {
    start();
    MUST(create_mipmap()); SAY("mipmap_destroy", waits(destroy_mipmap));
    MUST(load_module()); SAY("module_unload", waits(unload_module));
    MUST(create_linker()); SAY("link_destroy", waits(destroy_linker));
    MUST(create_linker()); SAY("link_destroy_held_up", held_up(destroy_linker));
    SAY("surface_destroy", waits(call_surface_destroy)); SAY("surface_destroy_held_up", held_up(call_surface_destroy));
}

/* Whether `what` waits for the work on `busy`, which lasts for 200 ms more than `patience` microseconds. */
static useconds_t patience;
static void *open_gate_patiently(void *flag) { usleep(patience); return open_gate_later(flag); }
static int waits_for(CUstream busy, Call what) {
    volatile int opened = 0; pthread_t thread;
    sem_init(&gate, 0, 0);
    MUST(cuLaunchHostFunc(busy, wait_at_gate, 0)); MUST(cuMemsetD8Async(f.async_ptr, 0, 16, busy));
    pthread_create(&thread, 0, open_gate_patiently, (void *)&opened);
    MUST(what());
    int waited = opened;
    pthread_join(thread, 0); usleep(20000);
    return waited;
}
static void context_destroy(void) {
    unsigned long long id;
    start(); fixture(); patience = 1300000;
    MUST(create_context()); SAY("waits_for_other_context", waits_for(f.stream, destroy_context));
    SAY("get_id", cuCtxGetId(latest.context, &id)); SAY("destroy_primary", cuCtxDestroy(own));
    MUST(cuCtxCreate(&latest.context, NULL, 0, 0)); MUST(destroy_context()); MUST(cuCtxGetCurrent(&t.c)); SAY("popped", t.c == own);
}

static CUgreenCtx found_green;
static CUresult green_of_legacy(void) { return cuStreamGetGreenCtx(CU_STREAM_LEGACY, &found_green); }
static CUresult green_of_per_thread(void) { return cuStreamGetGreenCtx(CU_STREAM_PER_THREAD, &found_green); }
/* A green context has an id and streams of its own, and shares everything else with the primary one. */
static void green_identity(void) {
    unsigned long long primary_id, id; CUstream s; CUevent e; CUcontext c; unsigned flags;
    start(); fixture(); MUST(create_green()); MUST(cuCtxSetCurrent(latest.view));
    MUST(cuCtxGetId(own, &primary_id)); MUST(cuCtxGetId(latest.view, &id)); SAY("same_id", id == primary_id);
    MUST(green_of_legacy()); SAY("legacy_is_green", found_green == latest.green);
    SAY("per_thread", cuStreamQuery(CU_STREAM_PER_THREAD));
    MUST(cuStreamCreate(&s, 0)); MUST(cuStreamGetGreenCtx(s, &found_green)); SAY("created_is_green", found_green == latest.green);
    MUST(cuStreamGetFlags(s, &flags)); SAY("made_non_blocking", flags);
    MUST(cuEventCreate(&e, 0)); SAY("record", cuEventRecord(e, s)); SAY("record_on_primary", cuEventRecord(e, f.stream));
    SAY("over_primary_array", call_texture_create()); SAY("primary_texture", describe_texture());
    MUST(cuMemAlloc(&t.p, 16)); MUST(cuPointerGetAttribute(&c, CU_POINTER_ATTRIBUTE_CONTEXT, t.p)); SAY("memory_is_primary", c == own);
    SAY("ctx_destroy", cuCtxDestroy(latest.view)); SAY("primary_reset", cuDevicePrimaryCtxReset(0));
}
static CUresult allocate_and_free(void) { MUST(cuMemAlloc(&t.p, 1)); return cuMemFree(t.p); }
static CUresult destroy_stream_and_synchronize(void) { MUST(cuStreamDestroy(latest.green_stream)); return cuCtxSynchronize(); }
static CUresult destroy_stream_and_green(void) { MUST(cuStreamDestroy(latest.green_stream)); return destroy_green(); }
static void green_waits(void) {
    start(); fixture(); green_with_stream();
    SAY("primary_free", waits_for(latest.green_stream, allocate_and_free));
    SAY("primary_synchronize", waits_for(latest.green_stream, call_ctx_synchronize));
    MUST(cuCtxSetCurrent(latest.view));
    SAY("free", waits_for(latest.green_stream, allocate_and_free));
    SAY("free_for_primary", waits_for(f.stream, allocate_and_free));
    SAY("synchronize_for_primary", waits_for(f.stream, call_ctx_synchronize));
    SAY("synchronize_for_destroyed_stream", waits_for(latest.green_stream, destroy_stream_and_synchronize));
    MUST(cuCtxSetCurrent(own));
    green_with_stream(); SAY("destroy", waits_for(latest.green_stream, destroy_stream_and_green));
    MUST(create_green()); SAY("destroy_held_up", held_up(destroy_green));
}
static void green_captures(void) {
    CUstream blocking;
    start(); green_with_stream(); MUST(cuStreamCreate(&blocking, 0));
    say_during_capture("synchronize", call_ctx_synchronize, latest.view, latest.green_stream, 1);
    say_during_capture("synchronize_primary", call_ctx_synchronize, own, latest.green_stream, 1);
    say_during_capture("free", allocate_and_free, latest.view, latest.green_stream, 1);
    /* From here on, it is the primary context that captures. */
    say_during_capture("synchronize_beside", call_ctx_synchronize, latest.view, blocking, 1);
    say_during_capture("ask_legacy", green_of_legacy, latest.view, blocking, 0);
    say_during_capture("ask_per_thread", green_of_per_thread, latest.view, blocking, 0);
    say_during_capture("ask_primary_legacy", green_of_legacy, own, blocking, 0);
    say_during_capture("ask_primary_per_thread", green_of_per_thread, own, blocking, 0);
}
/* What was made in a green context outlives it. */
static void green_destroyed(void) {
    unsigned long long id; CUdeviceptr p; CUevent e;
    start(); MUST(create_green()); MUST(cuCtxSetCurrent(latest.view));
    MUST(cuMemAlloc(&p, 16)); MUST(cuEventCreate(&e, 0)); MUST(make_array(&f.array)); MUST(make_texture(&f.texture)); MUST(load_module());
    MUST(cuCtxSetCurrent(own)); MUST(destroy_green());
    SAY("get_id", cuCtxGetId(latest.view, &id));
    SAY("mem_free", cuMemFree(p)); SAY("event_destroy", cuEventDestroy(e)); SAY("texture_destroy", call_texture_destroy());
    SAY("array_destroy", call_array_destroy()); SAY("module_unload", unload_module());
}

static void start_poisoned_with_green(void) { poison_freed_memory(); start(); fixture(); green_with_stream(); }
/* Makes f.graph and f.exec of `work`, on a stream of a green context that has joined a capture of the primary one. */
static void capture_in_green(Call work) {
    start_poisoned_with_green();
    MUST(cuStreamBeginCapture(f.stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    MUST(cuEventRecord(f.event, f.stream)); MUST(cuStreamWaitEvent(latest.green_stream, f.event, 0));
    MUST(cuCtxSetCurrent(latest.view)); MUST(work()); MUST(cuEventRecord(f.event, latest.green_stream));
    MUST(cuCtxSetCurrent(own)); MUST(cuStreamWaitEvent(f.stream, f.event, 0));
    MUST(cuStreamEndCapture(f.stream, &f.graph)); MUST(cuGraphInstantiate(&f.exec, f.graph, 0));
}
static CUresult run_graph_on(CUstream stream) { CUresult r = cuGraphLaunch(f.exec, stream); return r ? r : cuStreamSynchronize(stream); }
/* A fill, a host function, and a graph that had been launched or uploaded before all ran. Nothing relies on that. */
static void launch_after_green(Call work) {
    capture_in_green(work); MUST(destroy_stream_and_green()); SAY("launch", run_graph_on(f.stream));
}
static CUresult green_copy(void) { return cuMemcpyAsync(f.sync_ptr, f.async_ptr, 64, latest.green_stream); }
static CUresult green_fill(void) { return cuMemsetD8Async(f.sync_ptr, 1, 64, latest.green_stream); }
static CUresult green_kernel(void) { return launch(f.kernel, latest.green_stream); }
static CUresult green_nothing(void) { return CUDA_SUCCESS; }
static void green_gone_copy(void) { launch_after_green(green_copy); }
static void green_gone_kernel(void) { launch_after_green(green_kernel); }
static void green_gone_joined(void) { launch_after_green(green_nothing); }
static void green_gone_upload(void) {
    capture_in_green(green_kernel); MUST(destroy_stream_and_green()); SAY("upload", cuGraphUpload(f.exec, f.stream));
}
static void green_gone_instantiate(void) {
    capture_in_green(green_fill); MUST(destroy_stream_and_green()); SAY("instantiate", cuGraphInstantiate(&f.exec, f.graph, 0));
}
static void green_gone_destroy(void) {
    capture_in_green(green_kernel); MUST(run_graph_on(f.stream)); MUST(destroy_stream_and_green());
    SAY("exec_destroy", cuGraphExecDestroy(f.exec)); SAY("graph_destroy", cuGraphDestroy(f.graph));
}
/* A graph of the primary context, whose first launch was in a green one. */
static void green_gone_launcher(void) {
    start_poisoned_with_green();
    MUST(cuCtxSetCurrent(latest.view)); MUST(run_graph_on(latest.green_stream)); MUST(cuCtxSetCurrent(own));
    MUST(destroy_stream_and_green());
    SAY("launch", run_graph_on(f.stream)); SAY("exec_destroy", cuGraphExecDestroy(f.exec));
}
/* A graph of the primary context, which was instantiated while a green one was current. */
static void green_gone_current(void) {
    start_poisoned_with_green();
    MUST(cuCtxSetCurrent(latest.view)); MUST(cuGraphInstantiate(&f.exec, f.graph, 0)); MUST(cuCtxSetCurrent(own));
    MUST(destroy_stream_and_green());
    SAY("launch", run_graph_on(f.stream)); SAY("exec_destroy", cuGraphExecDestroy(f.exec));
}

static CUresult texture_over(CUdeviceptr address, size_t size) {
    CUDA_RESOURCE_DESC r = {.resType = CU_RESOURCE_TYPE_LINEAR, .res.linear = {address, CU_AD_FORMAT_FLOAT, 1, size}};
    CUDA_TEXTURE_DESC sampling = {0};
    return cuTexObjectCreate(&t.tex, &r, &sampling, NULL);
}
static int has_context(CUdeviceptr address) {
    CUpointer_attribute attribute = CU_POINTER_ATTRIBUTE_CONTEXT; CUcontext c = NULL; void *value = &c;
    MUST(cuPointerGetAttributes(1, &attribute, &value, address));
    return c != NULL;
}
/* What the driver does not check, and how we can. */
static void texture_backing(void) {
    CUarray level;
    start(); make_other(); fixture();
    SAY("misaligned", texture_over(f.sync_ptr + 256, 64)); SAY("beyond_the_end", texture_over(f.sync_ptr, 1 << 24));
    SAY("sync_has_context", has_context(f.sync_ptr)); SAY("pinned_has_context", has_context((CUdeviceptr)f.pinned));
    SAY("async_has_context", has_context(f.async_ptr)); SAY("mapped_has_context", has_context(f.mapped));
    SAY("too_many_levels", create_mipmap()); SAY("past_the_last", cuMipmappedArrayGetLevel(&level, latest.mipmap, 5));
    MUST(get_level()); MUST(cuMipmappedArrayGetLevel(&level, latest.mipmap, 1)); SAY("same_level", level == t.a);
    MUST(cuCtxSetCurrent(other)); SAY("foreign_memory", texture_over(f.sync_ptr, 64));
}
static void linking(void) {
    static char log[4096], broken[] = ".version 7.0\n.target sm_52\n.address_size 64\n.entry k() { nonsense; }";
    CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    void *values[] = {log, (void *)sizeof log};
    start(); MUST(cuLinkCreate(2, options, values, &latest.linker));
    SAY("broken", cuLinkAddData(latest.linker, CU_JIT_INPUT_PTX, broken, sizeof broken, "first", 0, 0, 0));
    size_t length = strlen(log);
    SAY("broken", cuLinkAddData(latest.linker, CU_JIT_INPUT_PTX, broken, sizeof broken, "other", 0, 0, 0));
    SAY("log_appends", length > 0 && strlen(log) > length);
    MUST(destroy_linker()); MUST(create_linker()); MUST(add_to_linker()); MUST(complete_link());
    SAY("complete_twice", complete_link()); SAY("add_afterwards", add_to_linker());
}
static void *destroy_linker_elsewhere(void *unused) { answer = destroy_linker(); return unused; }
/* Once it is complete, a state can be destroyed by another thread, and its maker goes on unharmed. */
static void link_destroyed_elsewhere(void) {
    pthread_t thread; int rounds;
    start();
    for (rounds = 0; rounds < 30; rounds++) {
        MUST(create_linker()); MUST(add_to_linker()); MUST(complete_link());
        pthread_create(&thread, 0, destroy_linker_elsewhere, 0); pthread_join(thread, 0); MUST(answer);
    }
    SAY("rounds", rounds);
}
static void say_destroy_linker(void) { SAY("destroy", destroy_linker()); }
static void link_at_exit(void) { start(); atexit(say_destroy_linker); MUST(create_linker()); exit(0); }

#define TEXTURE_SCENARIOS(X) X(members_in_capture) X(member_waits) X(context_destroy) X(green_identity) X(green_waits) \
    X(green_captures) X(green_destroyed) X(green_gone_copy) X(green_gone_kernel) X(green_gone_joined) X(green_gone_upload) \
    X(green_gone_instantiate) X(green_gone_destroy) X(green_gone_launcher) X(green_gone_current) \
    X(texture_backing) X(linking) X(link_destroyed_elsewhere) X(link_at_exit)
