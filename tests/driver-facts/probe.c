/* Prints how a CUDA driver answers the calls that a lifetime layer depends on.
 *
 *   cc -O1 -I<dir of cuda.h> probe.c -o probe -lcuda -lpthread && ./probe [name-prefix]
 *
 * One line a fact; numbers are CUresult values. README.md explains the columns.
 * Each row runs in a process of its own, so a crash or a hang costs one row.
 */
#define _GNU_SOURCE
#include <cuda.h>
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MUST(call) do { CUresult r_ = (call); if (r_) { \
    printf(" SETUP-FAILED(%s=%d)\n", #call, r_); fflush(stdout); _exit(1); } } while (0)
#define SAY(label, value) printf(" %s=%d", label, (int)(value))
#define CHUNK (2 << 20)
#define COUNT(a) (sizeof(a) / sizeof *(a))

static const char PTX[] =
    ".version 7.0\n.target sm_52\n.address_size 64\n"
    ".visible .entry nop() { ret; }\n"
    ".visible .entry fault() { trap; }\n";

static CUcontext own, other;
static char host_bytes[256];

/* Fresh resources of the context `own`, made anew for every cell of the table. */
static struct {
    CUstream stream; CUevent event; CUmemoryPool pool;
    CUdeviceptr sync_ptr, async_ptr, mapped; void *pinned, *registered;
    CUarray array; CUtexObject texture; CUsurfObject surface;
    CUlibrary library; CUkernel kernel; CUgraph graph; CUgraphExec exec;
} f;

static CUmemPoolProps pool_props(void) {
    CUmemPoolProps p = {0};
    p.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
    p.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
    p.maxSize = 64 << 20;
    return p;
}
static CUresult make_array(CUarray *out) {
    CUDA_ARRAY3D_DESCRIPTOR d = {16, 16, 0, CU_AD_FORMAT_FLOAT, 1, CUDA_ARRAY3D_SURFACE_LDST};
    return cuArray3DCreate(out, &d);
}
static CUDA_RESOURCE_DESC array_resource(void) {
    CUDA_RESOURCE_DESC r = {0};
    r.resType = CU_RESOURCE_TYPE_ARRAY;
    r.res.array.hArray = f.array;
    return r;
}
static CUresult make_texture(CUtexObject *out) {
    CUDA_RESOURCE_DESC r = array_resource(); CUDA_TEXTURE_DESC t = {0};
    return cuTexObjectCreate(out, &r, &t, NULL);
}
static CUresult make_surface(CUsurfObject *out) {
    CUDA_RESOURCE_DESC r = array_resource();
    return cuSurfObjectCreate(out, &r);
}
static CUresult map_chunk(CUdeviceptr *out) {
    CUmemAllocationProp props = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .location.type = CU_MEM_LOCATION_TYPE_DEVICE};
    CUmemAccessDesc access = {props.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUmemGenericAllocationHandle chunk; CUresult r;
    if ((r = cuMemCreate(&chunk, CHUNK, &props, 0)) || (r = cuMemAddressReserve(out, CHUNK, 0, 0, 0)) ||
        (r = cuMemMap(*out, CHUNK, 0, chunk, 0)) || (r = cuMemSetAccess(*out, CHUNK, &access, 1))) return r;
    return cuMemRelease(chunk);
}
static CUresult exchange_twice(void) {
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    CUresult r = cuThreadExchangeStreamCaptureMode(&mode);
    return r ? r : cuThreadExchangeStreamCaptureMode(&mode);
}
static CUresult load_library(CUlibrary *out) { return cuLibraryLoadData(out, PTX, 0, 0, 0, 0, 0, 0); }
static CUresult launch(CUkernel k, CUstream s) { return cuLaunchKernel((CUfunction)k, 1, 1, 1, 1, 1, 1, 0, s, 0, 0); }
static CUstream new_stream(void) { CUstream s; MUST(cuStreamCreate(&s, CU_STREAM_NON_BLOCKING)); return s; }
static CUresult end_capture(CUstream s) { CUgraph g; return cuStreamEndCapture(s, &g); }

/* So that a use after free in the driver shows. */
static void poison_freed_memory(void) { mallopt(M_PERTURB, 0xA5); }
static void start(void) {
    MUST(cuInit(0));
    MUST(cuDevicePrimaryCtxRetain(&own, 0));
    MUST(cuCtxSetCurrent(own));
}
static void make_other(void) { MUST(cuCtxCreate(&other, NULL, 0, 0)); MUST(cuCtxPopCurrent(NULL)); }
static void fixture(void) {
    CUmemPoolProps props = pool_props();
    MUST(cuCtxSetCurrent(own));
    f.stream = new_stream();
    MUST(cuEventCreate(&f.event, CU_EVENT_DISABLE_TIMING));
    MUST(cuEventRecord(f.event, f.stream));
    MUST(cuMemPoolCreate(&f.pool, &props));
    MUST(cuMemAlloc(&f.sync_ptr, 4096));
    MUST(cuMemAllocAsync(&f.async_ptr, 4096, f.stream));
    MUST(cuMemAllocHost(&f.pinned, 4096));
    MUST(cuMemHostRegister(f.registered = aligned_alloc(4096, 4096), 4096, 0));
    MUST(map_chunk(&f.mapped));
    MUST(make_array(&f.array));
    MUST(make_texture(&f.texture));
    MUST(make_surface(&f.surface));
    MUST(load_library(&f.library));
    MUST(cuLibraryGetKernel(&f.kernel, f.library, "nop"));
    MUST(launch(f.kernel, f.stream));
    MUST(cuStreamBeginCapture(f.stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    MUST(cuMemsetD8Async(f.sync_ptr, 1, 16, f.stream));
    MUST(cuStreamEndCapture(f.stream, &f.graph));
    MUST(cuGraphInstantiate(&f.exec, f.graph, 0));
    MUST(cuStreamSynchronize(f.stream));
}

/* ---- The table: every call in every situation ---- */

#define CALLS(X) \
    X(ctx_get_current,        cuCtxGetCurrent(&t.c)) \
    X(ctx_set_current,        cuCtxSetCurrent(own)) \
    X(ctx_get_id,             cuCtxGetId(own, &t.id)) \
    X(ctx_synchronize,        cuCtxSynchronize()) \
    X(exchange_capture_mode,  exchange_twice()) \
    X(stream_create,          cuStreamCreate(&t.s, CU_STREAM_NON_BLOCKING)) \
    X(stream_destroy,         cuStreamDestroy(f.stream)) \
    X(stream_query,           cuStreamQuery(f.stream)) \
    X(stream_synchronize,     cuStreamSynchronize(f.stream)) \
    X(stream_sync_legacy,     cuStreamSynchronize(CU_STREAM_LEGACY)) \
    X(stream_get_id,          cuStreamGetId(f.stream, &t.id)) \
    X(stream_get_ctx,         cuStreamGetCtx(f.stream, &t.c)) \
    X(stream_get_ctx_legacy,  cuStreamGetCtx(CU_STREAM_LEGACY, &t.c)) \
    X(stream_is_capturing,    cuStreamIsCapturing(f.stream, &t.status)) \
    X(is_capturing_legacy,    cuStreamIsCapturing(CU_STREAM_LEGACY, &t.status)) \
    X(stream_wait_event,      cuStreamWaitEvent(f.stream, f.event, 0)) \
    X(event_create,           cuEventCreate(&t.e, 0)) \
    X(event_destroy,          cuEventDestroy(f.event)) \
    X(event_record,           cuEventRecord(f.event, f.stream)) \
    X(event_query,            cuEventQuery(f.event)) \
    X(event_synchronize,      cuEventSynchronize(f.event)) \
    X(mem_alloc,              cuMemAlloc(&t.p, 4096)) \
    X(mem_free,               cuMemFree(f.sync_ptr)) \
    X(mem_alloc_host,         cuMemAllocHost(&t.h, 4096)) \
    X(mem_free_host,          cuMemFreeHost(f.pinned)) \
    X(alloc_async,            cuMemAllocAsync(&t.p, 4096, f.stream)) \
    X(alloc_async_legacy,     cuMemAllocAsync(&t.p, 4096, CU_STREAM_LEGACY)) \
    X(alloc_from_pool,        cuMemAllocFromPoolAsync(&t.p, 4096, f.pool, f.stream)) \
    X(free_async,             cuMemFreeAsync(f.async_ptr, f.stream)) \
    X(free_async_legacy,      cuMemFreeAsync(f.async_ptr, CU_STREAM_LEGACY)) \
    X(free_async_per_thread,  cuMemFreeAsync(f.async_ptr, CU_STREAM_PER_THREAD)) \
    X(memcpy_async,           cuMemcpyAsync(f.async_ptr, f.sync_ptr, 256, f.stream)) \
    X(memcpy_async_pageable,  cuMemcpyHtoDAsync(f.async_ptr, host_bytes, 256, f.stream)) \
    X(memset_async,           cuMemsetD8Async(f.async_ptr, 1, 256, f.stream)) \
    X(host_register,          cuMemHostRegister(aligned_alloc(4096, 4096), 4096, 0)) \
    X(host_unregister,        cuMemHostUnregister(f.registered)) \
    X(vmm_map,                map_chunk(&t.p)) \
    X(vmm_unmap,              cuMemUnmap(f.mapped, CHUNK)) \
    X(pool_create,            (t.props = pool_props(), cuMemPoolCreate(&t.pool, &t.props))) \
    X(pool_destroy,           cuMemPoolDestroy(f.pool)) \
    X(pool_get_attribute,     cuMemPoolGetAttribute(f.pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &t.n)) \
    X(pool_set_attribute,     cuMemPoolSetAttribute(f.pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &t.n)) \
    X(pool_trim,              cuMemPoolTrimTo(f.pool, 0)) \
    X(array_create,           make_array(&t.a)) \
    X(array_destroy,          cuArrayDestroy(f.array)) \
    X(texture_create,         make_texture(&t.tex)) \
    X(texture_destroy,        cuTexObjectDestroy(f.texture)) \
    X(surface_create,         make_surface(&t.surf)) \
    X(surface_destroy,        cuSurfObjectDestroy(f.surface)) \
    X(library_load,           load_library(&t.l)) \
    X(library_unload,         cuLibraryUnload(f.library)) \
    X(kernel_launch,          launch(f.kernel, f.stream)) \
    X(graph_instantiate,      cuGraphInstantiate(&t.x, f.graph, 0)) \
    X(graph_launch,           cuGraphLaunch(f.exec, f.stream)) \
    X(graph_destroy,          cuGraphDestroy(f.graph)) \
    X(graph_exec_destroy,     cuGraphExecDestroy(f.exec))

static union {
    CUstream s; CUcontext c; CUevent e; CUdeviceptr p; void *h; cuuint64_t n; unsigned long long id; CUarray a; CUlibrary l;
    CUtexObject tex; CUsurfObject surf; CUgraphExec x; CUstreamCaptureStatus status;
    struct { CUmemoryPool pool; CUmemPoolProps props; };
} t;

#define DEFINE(name, expr) static CUresult call_##name(void) { memset(&t, 0, sizeof t); return expr; }
CALLS(DEFINE)

typedef CUresult (*Call)(void);
static Call call;

static const struct Capture { const char *name; CUstreamCaptureMode mode; int elsewhere, relax, blocking; } CAPTURES[] = {
    {"global",              CU_STREAM_CAPTURE_MODE_GLOBAL,       0, 0, 0},
    {"global_far",          CU_STREAM_CAPTURE_MODE_GLOBAL,       1, 0, 0},
    {"local",               CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, 0, 0, 0},
    {"local_far",           CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, 1, 0, 0},
    {"global_relaxed",      CU_STREAM_CAPTURE_MODE_GLOBAL,       0, 1, 0},
    {"global_far_relaxed",  CU_STREAM_CAPTURE_MODE_GLOBAL,       1, 1, 0},
    {"blocking_relaxed",    CU_STREAM_CAPTURE_MODE_GLOBAL,       0, 1, 1},
};
static const struct Capture *capture;
static CUresult answer;

static void *call_during_capture(void *unused) {
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    MUST(cuCtxSetCurrent(own));
    if (capture->relax) MUST(cuThreadExchangeStreamCaptureMode(&mode));
    answer = call();
    if (capture->relax) MUST(cuThreadExchangeStreamCaptureMode(&mode));
    return unused;
}
static void call_in_callback(void *unused) { (void)unused; cuCtxSetCurrent(own); answer = call(); }

static void table_row(void) {
    start();
    make_other();
    fixture(); SAY("own", call());
    fixture(); MUST(cuCtxSetCurrent(NULL)); SAY("none", call());
    fixture(); MUST(cuCtxSetCurrent(other)); SAY("other", call());
    for (capture = CAPTURES; capture < CAPTURES + COUNT(CAPTURES); capture++) {
        CUstream captured; pthread_t thread;
        fixture();
        MUST(cuStreamCreate(&captured, capture->blocking ? 0 : CU_STREAM_NON_BLOCKING));
        MUST(cuStreamBeginCapture(captured, capture->mode));
        if (capture->elsewhere) { pthread_create(&thread, 0, call_during_capture, 0); pthread_join(thread, 0); }
        else call_during_capture(0);
        SAY(capture->name, answer);
        if (end_capture(captured)) printf("!");
    }
    fixture();
    CUstream s = new_stream();
    MUST(cuLaunchHostFunc(s, call_in_callback, 0));
    MUST(cuStreamSynchronize(s));
    SAY("callback", answer);
}

/* ---- Scenarios ---- */

static sem_t gate;
static void wait_at_gate(void *unused) { (void)unused; sem_wait(&gate); }
static void *open_gate_later(void *flag) { usleep(200000); *(volatile int *)flag = 1; sem_post(&gate); return 0; }

/* Whether `what` waits for work that is still pending on an unrelated stream. */
static int waits(Call what) {
    volatile int opened = 0; pthread_t thread;
    fixture();
    CUstream busy = new_stream();
    sem_init(&gate, 0, 0);
    MUST(cuLaunchHostFunc(busy, wait_at_gate, 0));
    MUST(cuMemsetD8Async(f.async_ptr, 0, 16, busy));
    pthread_create(&thread, 0, open_gate_later, (void *)&opened);
    MUST(what());
    int waited = opened;
    pthread_join(thread, 0);
    MUST(cuStreamSynchronize(busy));
    return waited;
}
static void waits_for_other_streams(void) {
    start();
    SAY("mem_free", waits(call_mem_free)); SAY("mem_free_host", waits(call_mem_free_host));
    SAY("array_destroy", waits(call_array_destroy)); SAY("texture_destroy", waits(call_texture_destroy));
    SAY("library_unload", waits(call_library_unload)); SAY("stream_destroy", waits(call_stream_destroy));
    SAY("event_destroy", waits(call_event_destroy)); SAY("pool_destroy", waits(call_pool_destroy));
    SAY("graph_exec_destroy", waits(call_graph_exec_destroy));
    SAY("host_unregister", waits(call_host_unregister)); SAY("vmm_unmap", waits(call_vmm_unmap));
}
static CUstream busy_stream;
static CUresult wait_on_stream(void) { return cuStreamSynchronize(busy_stream); }
static CUresult wait_on_event(void) {
    CUevent e; MUST(cuEventCreate(&e, CU_EVENT_BLOCKING_SYNC)); MUST(cuEventRecord(e, busy_stream));
    return cuEventSynchronize(e);
}
static void *run_waiter(void *waiter) { MUST(cuCtxSetCurrent(own)); MUST(((Call)waiter)()); return 0; }

/* Whether `what` is held up while another thread waits inside `waiter`. */
static int held_up_by(Call waiter, Call what) {
    volatile int opened = 0; pthread_t opener, waiting;
    fixture();
    busy_stream = new_stream();
    sem_init(&gate, 0, 0);
    MUST(cuLaunchHostFunc(busy_stream, wait_at_gate, 0));
    MUST(cuMemsetD8Async(f.async_ptr, 0, 16, busy_stream));
    pthread_create(&opener, 0, open_gate_later, (void *)&opened);
    pthread_create(&waiting, 0, run_waiter, (void *)waiter);
    usleep(50000);
    MUST(what());
    int waited = opened;
    pthread_join(opener, 0); pthread_join(waiting, 0);
    return waited;
}
static int held_up(Call what) { return held_up_by(call_mem_free, what); }
static CUresult record_event(void) { return cuEventRecord(f.event, f.stream); }
static void record_held_up_by(void) {
    start();
    SAY("mem_free_host", held_up_by(call_mem_free_host, record_event));
    SAY("array_destroy", held_up_by(call_array_destroy, record_event));
    SAY("library_unload", held_up_by(call_library_unload, record_event));
    SAY("host_unregister", held_up_by(call_host_unregister, record_event));
    SAY("ctx_synchronize", held_up_by(call_ctx_synchronize, record_event));
    SAY("stream_synchronize", held_up_by(wait_on_stream, record_event));
    SAY("event_synchronize", held_up_by(wait_on_event, record_event));
}
static CUmemoryPool host_pool;
static CUresult free_async_of_sync(void) { return cuMemFreeAsync(f.sync_ptr, f.stream); }
static CUresult host_pool_round_trip(void) {
    MUST(cuMemAllocFromPoolAsync(&t.p, 4096, host_pool, f.stream)); MUST(cuMemFreeAsync(t.p, f.stream));
    return cuStreamSynchronize(f.stream);
}
static CUresult free_async_of_sync_then_sync(void) { MUST(free_async_of_sync()); return cuStreamSynchronize(f.stream); }
static void waits_by_other_routes(void) {
    CUmemPoolProps props = pool_props();
    start();
    props.location.type = CU_MEM_LOCATION_TYPE_HOST_NUMA; MUST(cuMemPoolCreate(&host_pool, &props));
    SAY("free_async_of_sync", waits(free_async_of_sync)); SAY("then_sync", waits(free_async_of_sync_then_sync));
    SAY("host_pool", waits(host_pool_round_trip)); SAY("pool_trim", waits(call_pool_trim));
}
static void held_up_by_a_waiting_free(void) {
    start();
    SAY("kernel_launch", held_up(call_kernel_launch)); SAY("event_record", held_up(call_event_record));
    SAY("alloc_async", held_up(call_alloc_async)); SAY("free_async", held_up(call_free_async));
    SAY("stream_create", held_up(call_stream_create)); SAY("event_create", held_up(call_event_create));
    SAY("mem_alloc", held_up(call_mem_alloc)); SAY("is_capturing", held_up(call_stream_is_capturing));
}
static void before_init(void) {
    CUcontext c; int n; const char *text; CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    SAY("get_current", cuCtxGetCurrent(&c)); SAY("device_count", cuDeviceGetCount(&n));
    SAY("version", cuDriverGetVersion(&n)); SAY("error_name", cuGetErrorName(1, &text));
    SAY("exchange_mode", cuThreadExchangeStreamCaptureMode(&mode));
}
static void context_stack(void) {
    CUcontext c; CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
    start(); make_other();
    MUST(cuCtxPushCurrent(other)); MUST(cuCtxSetCurrent(NULL)); MUST(cuCtxGetCurrent(&c));
    SAY("set_null_pops_one", c == own);
    MUST(cuCtxSetCurrent(NULL)); SAY("pop_empty", cuCtxPopCurrent(&c));
    SAY("exchange_mode_without_context", cuThreadExchangeStreamCaptureMode(&mode)); SAY("default_mode", mode);
    SAY("bad_device", cuDevicePrimaryCtxRetain(&c, 99));
}
static void primary_reset(void) {
    unsigned long long before, after; CUcontext again; CUdeviceptr p; CUdevice d;
    start(); MUST(cuCtxGetId(own, &before)); MUST(cuMemAlloc(&p, 4096));
    MUST(cuDevicePrimaryCtxReset(0));
    SAY("get_id", cuCtxGetId(own, &after)); SAY("set_current", cuCtxSetCurrent(own));
    SAY("get_device", cuCtxGetDevice(&d)); SAY("alloc", cuMemAlloc(&t.p, 4096));
    MUST(cuDevicePrimaryCtxRetain(&again, 0)); MUST(cuCtxGetId(again, &after));
    SAY("same_address", again == own); SAY("same_id", before == after); SAY("free_old", cuMemFree(p));
    SAY("release", cuDevicePrimaryCtxRelease(0)); SAY("release", cuDevicePrimaryCtxRelease(0));
    SAY("release", cuDevicePrimaryCtxRelease(0));
}
static void address_reuse(void) {
    unsigned long long first, second; CUevent e1, e2; CUdeviceptr p1, p2;
    start();
    CUstream a = new_stream(); MUST(cuStreamGetId(a, &first)); MUST(cuStreamDestroy(a));
    CUstream b = new_stream(); MUST(cuStreamGetId(b, &second));
    SAY("stream_address", a == b); SAY("stream_id", first == second);
    MUST(cuEventCreate(&e1, 0)); MUST(cuEventDestroy(e1)); MUST(cuEventCreate(&e2, 0)); SAY("event_address", e1 == e2);
    MUST(cuMemAllocAsync(&p1, 4096, b)); MUST(cuMemFreeAsync(p1, b)); MUST(cuMemAllocAsync(&p2, 4096, b));
    SAY("pointer", p1 == p2);
}
static void sizes(void) {
    CUdeviceptr p = 1; void *h = &p;
    start(); CUstream s = new_stream();
    SAY("alloc_0", cuMemAlloc(&p, 0));
    SAY("async_0", cuMemAllocAsync(&p, 0, s)); SAY("null", p == 0);
    SAY("host_0", cuMemAllocHost(&h, 0)); SAY("null", h == 0);
    SAY("free_null", cuMemFree(0)); SAY("free_async_null", cuMemFreeAsync(0, s));
    SAY("alloc_huge", cuMemAlloc(&p, 1ull << 50)); SAY("async_huge", cuMemAllocAsync(&p, 1ull << 50, s));
    SAY("alloc_max", cuMemAlloc(&p, ~(size_t)0)); SAY("async_max", cuMemAllocAsync(&p, ~(size_t)0, s));
    SAY("still_usable", cuMemAllocAsync(&p, 1, s));
}
static void mixed_frees(void) {
    start();
    fixture(); SAY("free_of_async", cuMemFree(f.async_ptr)); SAY("free_async_of_sync", cuMemFreeAsync(f.sync_ptr, f.stream));
    fixture(); SAY("interior", cuMemFree(f.sync_ptr + 256)); SAY("async_interior", cuMemFreeAsync(f.async_ptr + 256, f.stream));
    MUST(cuMemFree(f.sync_ptr)); SAY("twice", cuMemFree(f.sync_ptr));
    MUST(cuMemAllocFromPoolAsync(&t.p, 4096, f.pool, f.stream));
    SAY("destroy_pool_in_use", cuMemPoolDestroy(f.pool)); SAY("free_afterwards", cuMemFreeAsync(t.p, f.stream));
    MUST(cuDeviceGetDefaultMemPool(&t.pool, 0)); SAY("destroy_default_pool", cuMemPoolDestroy(t.pool));
}
static void across_contexts(void) {
    start(); make_other(); fixture();
    MUST(cuCtxSetCurrent(other)); CUstream foreign = new_stream();
    SAY("record", cuEventRecord(f.event, foreign)); SAY("record_legacy", cuEventRecord(f.event, CU_STREAM_LEGACY));
    SAY("wait", cuStreamWaitEvent(foreign, f.event, 0)); SAY("free_async", cuMemFreeAsync(f.async_ptr, foreign));
}
static void texture_in_wrong_context(void) {
    CUtexObject mine; CUDA_RESOURCE_DESC r;
    start(); make_other(); fixture(); CUtexObject first = f.texture;
    MUST(cuCtxSetCurrent(other)); MUST(make_array(&f.array)); MUST(make_texture(&mine));
    SAY("same_number", mine == first); SAY("destroy_foreign", cuTexObjectDestroy(first));
    SAY("local_afterwards", cuTexObjectGetResourceDesc(&r, mine));
    MUST(cuCtxSetCurrent(own)); SAY("foreign_afterwards", cuTexObjectGetResourceDesc(&r, first));
}
static void on_the_capturing_stream(void) {
    static const struct { const char *name; Call call; } calls[] = {
        {"free_async", call_free_async}, {"synchronize", call_stream_synchronize}, {"query", call_stream_query},
        {"alloc_async", call_alloc_async}, {"ctx_synchronize", call_ctx_synchronize},
        {"get_id", call_stream_get_id}, {"get_ctx", call_stream_get_ctx}, {"graph_launch", call_graph_launch}};
    start();
    for (size_t i = 0; i < COUNT(calls); i++) {
        fixture(); MUST(cuStreamBeginCapture(f.stream, CU_STREAM_CAPTURE_MODE_RELAXED));
        SAY(calls[i].name, calls[i].call());
        if (end_capture(f.stream)) printf("!");
    }
    fixture(); MUST(cuStreamBeginCapture(f.stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    MUST(cuEventRecord(f.event, f.stream)); MUST(end_capture(f.stream));
    SAY("query_captured_event", cuEventQuery(f.event)); SAY("wait_captured_event", cuStreamWaitEvent(f.stream, f.event, 0));
    SAY("capture_legacy", cuStreamBeginCapture(CU_STREAM_LEGACY, CU_STREAM_CAPTURE_MODE_RELAXED));
    MUST(cuStreamBeginCapture(f.stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    SAY("destroy", cuStreamDestroy(f.stream)); SAY("alloc_afterwards", cuMemAlloc(&t.p, 4096));
}
static void graph_allocation(void) {
    CUdeviceptr p; CUgraph g; CUgraphExec x;
    start(); CUstream s = new_stream();
    MUST(cuStreamBeginCapture(s, CU_STREAM_CAPTURE_MODE_RELAXED));
    MUST(cuMemAllocAsync(&p, 4096, s)); MUST(cuStreamEndCapture(s, &g)); MUST(cuGraphInstantiate(&x, g, 0));
    SAY("free_before_launch", cuMemFreeAsync(p, s)); SAY("launch", cuGraphLaunch(x, s));
    SAY("relaunch_unfreed", cuGraphLaunch(x, s)); SAY("free_after_launch", cuMemFreeAsync(p, s));
    SAY("relaunch_freed", cuGraphLaunch(x, s)); SAY("synchronize", cuStreamSynchronize(s));
}
static pthread_t destructor_thread; static volatile int destroyed;
static CUresult current_inside;
static void destructor(void *ptr) {
    CUcontext c;
    destructor_thread = pthread_self(); current_inside = cuCtxGetCurrent(&c); answer = cuMemFree((CUdeviceptr)ptr);
    destroyed = 1;
}
static void user_object(void) {
    CUuserObject object; CUgraphExec x;
    start(); fixture();
    MUST(cuUserObjectCreate(&object, (void *)f.async_ptr, destructor, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
    MUST(cuGraphRetainUserObject(f.graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE));
    MUST(cuGraphInstantiate(&x, f.graph, 0)); MUST(cuGraphDestroy(f.graph));
    usleep(100000); SAY("gone_with_graph", destroyed);
    MUST(cuGraphExecDestroy(x));
    usleep(100000); SAY("gone_with_exec", destroyed);
    SAY("on_calling_thread", pthread_equal(destructor_thread, pthread_self()) != 0); SAY("free_inside", answer);
    SAY("get_current_inside", current_inside);
}
static void *attach_to_capture(void *unused) {
    CUstreamCaptureStatus status; CUgraph graph; CUuserObject object;
    SAY("capture_info", cuStreamGetCaptureInfo(f.stream, &status, 0, &graph, 0, 0, 0));
    SAY("create", cuUserObjectCreate(&object, 0, destructor, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC));
    SAY("retain", cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE));
    return unused;
}
/* A thread with no context attaches an owner to the graph that another thread is capturing. */
static void owner_added_in_capture(void) {
    pthread_t thread; CUgraph graph;
    start(); fixture();
    MUST(cuStreamBeginCapture(f.stream, CU_STREAM_CAPTURE_MODE_GLOBAL)); MUST(call_memset_async());
    pthread_create(&thread, 0, attach_to_capture, 0); pthread_join(thread, 0);
    SAY("end", cuStreamEndCapture(f.stream, &graph)); SAY("gone_early", destroyed);
    MUST(cuGraphDestroy(graph)); usleep(100000); SAY("gone_with_graph", destroyed);
    destroyed = 0;
    MUST(cuStreamBeginCapture(f.stream, CU_STREAM_CAPTURE_MODE_GLOBAL)); attach_to_capture(0);
    cuStreamSynchronize(f.stream);
    SAY("end_invalidated", end_capture(f.stream)); usleep(100000); SAY("gone_with_failed_capture", destroyed);
}
static void pool_memory_after_reset(void) {
    CUdeviceptr p; CUmemoryPool pool; CUmemPoolProps props = pool_props(); cuuint64_t used;
    start(); MUST(cuMemPoolCreate(&pool, &props));
    MUST(cuMemAllocFromPoolAsync(&p, 4096, pool, new_stream())); MUST(cuCtxSynchronize());
    MUST(cuDevicePrimaryCtxReset(0)); MUST(cuDevicePrimaryCtxRetain(&own, 0));
    SAY("attribute", cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, &used)); SAY("used", used);
    SAY("free_on_new_stream", cuMemFreeAsync(p, new_stream())); SAY("pool_destroy", cuMemPoolDestroy(pool));
}
static void green_context(void) {
    CUdevResource all, part; unsigned groups = 1; CUdevResourceDesc desc; CUgreenCtx green, found;
    CUcontext view, c; CUstream s; CUevent e;
    start();
    MUST(cuDeviceGetDevResource(0, &all, CU_DEV_RESOURCE_TYPE_SM));
    MUST(cuDevSmResourceSplitByCount(&part, &groups, &all, 0, 0, 16));
    MUST(cuDevResourceGenerateDesc(&desc, &part, 1));
    MUST(cuGreenCtxCreate(&green, desc, 0, CU_GREEN_CTX_DEFAULT_STREAM)); MUST(cuCtxFromGreenCtx(&view, green));
    SAY("blocking_stream", cuGreenCtxStreamCreate(&s, green, 0, 0));
    MUST(cuGreenCtxStreamCreate(&s, green, CU_STREAM_NON_BLOCKING, 0));
    SAY("get_ctx", cuStreamGetCtx(s, &c)); SAY("is_view", c == view);
    SAY("get_ctx_v2", cuStreamGetCtx_v2(s, &c, &found)); SAY("is_primary", c == own); SAY("is_green", found == green);
    MUST(cuEventCreate(&e, 0)); SAY("record_primary_event", cuEventRecord(e, s));
    SAY("alloc_async", cuMemAllocAsync(&t.p, 4096, s)); SAY("free_async", cuMemFreeAsync(t.p, s));
    MUST(cuStreamDestroy(s)); SAY("destroy", cuGreenCtxDestroy(green));
}
static void release_everything(void) {
    SAY("set_current", cuCtxSetCurrent(own)); SAY("free_async", call_free_async()); SAY("mem_free", call_mem_free());
    SAY("free_host", call_mem_free_host()); SAY("event_destroy", call_event_destroy());
    SAY("stream_destroy", call_stream_destroy()); SAY("pool_destroy", call_pool_destroy());
    SAY("primary_release", cuDevicePrimaryCtxRelease(0));
}
static void after_kernel_fault(void) {
    start(); fixture();
    MUST(cuLibraryGetKernel(&f.kernel, f.library, "fault")); MUST(launch(f.kernel, f.stream));
    SAY("synchronize", cuStreamSynchronize(f.stream)); release_everything();
}
static void say_how_child_ended(void) {
    int status;
    wait(&status);
    if (WIFSIGNALED(status)) printf(WTERMSIG(status) == SIGALRM ? " HANG" : " CRASH");
}
static void in_forked_child(void) {
    start(); fixture();
    if (!fork()) { SAY("init", cuInit(0)); release_everything(); _exit(0); }
    say_how_child_ended();
}
static void at_exit_registered_before_init(void) { atexit(release_everything); start(); fixture(); exit(0); }
static void at_exit_registered_after_init(void) { start(); fixture(); atexit(release_everything); exit(0); }
static void proc_address(void) {
    static const struct { const char *name; int old; } names[] = {
        {"cuCtxGetDevice", 2000}, {"cuCtxSynchronize", 2000}, {"cuStreamGetCtx", 9020},
        {"cuCtxCreate", 3020}, {"cuEventElapsedTime", 2000}, {"cuMemAllocAsync", 11020}};
    void *old, *new; CUdriverProcAddressQueryResult found;
    MUST(cuInit(0));
    for (size_t i = 0; i < COUNT(names); i++) {
        MUST(cuGetProcAddress(names[i].name, &old, names[i].old, 0, &found));
        MUST(cuGetProcAddress(names[i].name, &new, 13000, 0, &found));
        printf(" %s_changes=%d", names[i].name, old != new);
    }
    SAY("unknown", cuGetProcAddress("cuNothing", &new, 12000, 0, &found)); SAY("null", !new); SAY("status", found);
    SAY("too_old", cuGetProcAddress("cuMemAllocAsync", &new, 10000, 0, &found)); SAY("null", !new); SAY("status", found);
    SAY("too_new", cuGetProcAddress("cuMemAllocAsync", &new, 99000, 0, &found));
}

#include "release_rows.h"
#include "code_rows.h"
#include "graph_rows.h"
#include "texture_rows.h"
#include "sharing_rows.h"
#include "queue_rows.h"
#include "memory_rows.h"
#include "conditional_rows.h"
#include "race_rows.h"

#define SCENARIOS(X) X(before_init) X(context_stack) X(primary_reset) X(address_reuse) X(sizes) X(mixed_frees) \
    X(across_contexts) X(texture_in_wrong_context) X(on_the_capturing_stream) X(graph_allocation) X(user_object) \
    X(owner_added_in_capture) X(pool_memory_after_reset) X(green_context) X(waits_for_other_streams) \
    X(held_up_by_a_waiting_free) X(record_held_up_by) X(waits_by_other_routes) \
    X(after_kernel_fault) X(in_forked_child) X(at_exit_registered_before_init) \
    X(at_exit_registered_after_init) X(proc_address)

static void row(const char *prefix, const char *name, void (*body)(void)) {
    if (strncmp(name, prefix, strlen(prefix))) return;
    printf("%-22s", name);
    if (!fork()) { alarm(12); body(); _exit(0); }
    say_how_child_ended();
    printf("\n");
}

int main(int argc, char **argv) {
    const char *prefix = argc > 1 ? argv[1] : "";
    setvbuf(stdout, 0, _IONBF, 0);
#define TABLE_ROW(name, expr) call = call_##name; row(prefix, #name, table_row);
    CALLS(TABLE_ROW)
#define SCENARIO_ROW(name) row(prefix, #name, name);
    SCENARIOS(SCENARIO_ROW)
    RELEASE_SCENARIOS(SCENARIO_ROW)
    CODE_SCENARIOS(SCENARIO_ROW)
    GRAPH_SCENARIOS(SCENARIO_ROW)
    TEXTURE_SCENARIOS(SCENARIO_ROW)
    SHARING_SCENARIOS(SCENARIO_ROW)
    QUEUE_SCENARIOS(SCENARIO_ROW)
    MEMORY_SCENARIOS(SCENARIO_ROW)
    CONDITIONAL_SCENARIOS(SCENARIO_ROW)
    RACE_SCENARIOS(SCENARIO_ROW)
}
