/* Rows that the heap and graph memory rely on. Included by probe.c, whose helpers they use. */

#define MIB ((size_t)1 << 20)

static size_t free_bytes(void) { size_t left, total; MUST(cuMemGetInfo(&left, &total)); return left; }
static void leave_free(size_t bytes) { CUdeviceptr p; MUST(cuMemAlloc(&p, free_bytes() - bytes)); }
static CUresult try_mem_alloc(size_t size) { CUdeviceptr p; CUresult r = cuMemAlloc(&p, size); return r ? r : cuMemFree(p); }
static CUresult try_mem_create(size_t size) { Physical h; CUresult r = create_physical(&h, size, 0); return r ? r : cuMemRelease(h); }

static CUresult host_barrier(void) { void *byte; CUresult r = cuMemAllocHost(&byte, 1); return r ? r : cuMemFreeHost(byte); }
static void block(CUstream s) { MUST(cuLaunchHostFunc(s, wait_at_gate, 0)); MUST(cuMemsetD8Async(f.async_ptr, 0, 16, s)); }
static void block_a_stream(void) { block(f.stream); }
static void block_and_destroy(void) { CUstream s = new_stream(); block(s); MUST(cuStreamDestroy(s)); }
static CUresult block_per_thread(void) { block(CU_STREAM_PER_THREAD); return CUDA_SUCCESS; }
static void block_and_exit(void) { pthread_t thread; pthread_create(&thread, 0, run_waiter, (void *)block_per_thread); pthread_join(thread, 0); }
static void block_a_green_stream(void) { block(latest.green_stream); }
/* Whether the barrier waits for what `queue` leaves pending, or 2 if `queue` itself waited. */
static int barrier_waits_for(void (*queue)(void), CUcontext in) {
    volatile int opened = 0; pthread_t opener;
    sem_init(&gate, 0, 0); pthread_create(&opener, 0, open_gate_later, (void *)&opened);
    queue();
    int early = opened;
    MUST(cuCtxPushCurrent(in)); MUST(host_barrier()); MUST(cuCtxPopCurrent(&in));
    int waited = opened;
    pthread_join(opener, 0); MUST(cuCtxSynchronize());
    return early + waited;
}
/* A byte of pinned memory, freed at once, waits for all of its context's streams and spoils no capture. */
static void host_free_as_barrier(void) {
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED; CUstream blocking;
    start(); make_other(); fixture(); green_with_stream();
    SAY("waits", barrier_waits_for(block_a_stream, own)); SAY("from_other_context", barrier_waits_for(block_a_stream, other));
    SAY("destroyed_stream", barrier_waits_for(block_and_destroy, own)); SAY("exited_thread", barrier_waits_for(block_and_exit, own));
    SAY("green_stream", barrier_waits_for(block_a_green_stream, own));
    MUST(cuStreamCreate(&blocking, 0)); MUST(cuStreamBeginCapture(blocking, CU_STREAM_CAPTURE_MODE_GLOBAL));
    MUST(cuThreadExchangeStreamCaptureMode(&mode)); SAY("in_capture", host_barrier()); SAY("end", end_capture(blocking));
    MUST(cuMemFreeHost(f.pinned));
    for (size_t size = (size_t)1 << 38; size; size /= 2) while (!cuMemAlloc(&t.p, size)) {}
    SAY("full_device", host_barrier()); SAY("waits", barrier_waits_for(block_a_stream, own));
}

static int pool_holds(CUmemoryPool pool) {
    cuuint64_t bytes; MUST(cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &bytes));
    return bytes >= 512 * MIB;
}
static CUresult try_pool(CUmemoryPool pool, size_t size) {
    CUdeviceptr p; CUresult r = cuMemAllocFromPoolAsync(&p, size, pool, f.stream);
    return r ? r : cuMemFreeAsync(p, f.stream);
}
static CUmemoryPool unlimited_pool(cuuint64_t threshold) {
    CUmemPoolProps props = pool_props(); CUmemoryPool pool;
    props.maxSize = 0; MUST(cuMemPoolCreate(&pool, &props));
    MUST(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &threshold));
    return pool;
}
static void say_what_is_kept(const char *label, CUmemoryPool pool) {
    SAY(label, pool_holds(pool)); printf(",%d", free_bytes() < 512 * MIB);
}
/* With 1 GiB left: whether a pool says that it keeps that after a failed allocation, and whether the device does. */
static void failed_pool_growth(void) {
    start(); fixture(); leave_free(1024 * MIB);
    for (int keeps = 0; keeps < 2; keeps++) {
        CUmemoryPool pool = unlimited_pool(keeps ? ~(cuuint64_t)0 : 0);
        SAY(keeps ? "high_threshold" : "no_threshold", try_pool(pool, 2048 * MIB)); say_what_is_kept("kept", pool);
        MUST(cuStreamSynchronize(f.stream)); say_what_is_kept("synchronized", pool);
        try_pool(pool, 2048 * MIB); MUST(cuMemPoolTrimTo(pool, 0)); say_what_is_kept("trimmed", pool);
        try_pool(pool, 2048 * MIB); SAY("mem_create", try_mem_create(768 * MIB));
        try_pool(pool, 2048 * MIB); SAY("mem_alloc", try_mem_alloc(768 * MIB));
    }
}
/* Who can take the last GiB once it has been freed in stream order. */
static void freed_under_pressure(void) {
    start(); fixture(); leave_free(1024 * MIB);
    CUmemoryPool pool = unlimited_pool(~(cuuint64_t)0);
    MUST(try_pool(pool, 768 * MIB)); usleep(50000);
    SAY("unsynchronized_create", try_mem_create(768 * MIB)); SAY("unsynchronized_alloc", try_mem_alloc(768 * MIB));
    MUST(cuStreamSynchronize(f.stream)); SAY("synchronized_create", try_mem_create(768 * MIB));
    MUST(try_pool(pool, 768 * MIB)); MUST(cuStreamSynchronize(f.stream)); SAY("synchronized_alloc", try_mem_alloc(768 * MIB));
    MUST(cuMemAlloc(&t.p, 768 * MIB)); MUST(cuMemFreeAsync(t.p, f.stream)); usleep(50000);
    SAY("plain_create", try_mem_create(768 * MIB)); SAY("plain_alloc", try_mem_alloc(768 * MIB));
}

static CUdeviceptr large;
/* It fails unless the device has the memory back. */
static CUresult free_large(void) {
    size_t before = free_bytes();
    MUST(cuMemFreeAsync(large, f.stream)); MUST(cuStreamSynchronize(f.stream));
    return free_bytes() >= before + 64 * MIB ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_STATE;
}
/* cuMemFreeAsync, on an idle stream, of memory that is not a pool's. */
static void plain_free_async(void) {
    CUdeviceptr managed;
    start();
    MUST(cuMemAlloc(&large, 128 * MIB)); SAY("waits", waits(free_large));
    MUST(cuMemAlloc(&large, 128 * MIB)); SAY("holds_up_record", held_up_by(free_large, record_event));
    MUST(cuMemAlloc(&large, 128 * MIB));
    size_t before = free_bytes();
    MUST(cuMemFreeAsync(large, f.stream)); query_until_done(); SAY("back_after_query", free_bytes() >= before + 64 * MIB);
    MUST(cuMemAllocManaged(&managed, 4096, CU_MEM_ATTACH_GLOBAL));
    SAY("managed", cuMemFreeAsync(managed, f.stream)); SAY("pinned", cuMemFreeAsync((CUdeviceptr)f.pinned, f.stream));
}

static int is_for_rdma(CUdeviceptr p) {
    int capable = 0; MUST(cuPointerGetAttribute(&capable, CU_POINTER_ATTRIBUTE_IS_GPU_DIRECT_RDMA_CAPABLE, p));
    return capable;
}
static void rdma_flag(void) {
    CUmemAllocationProp props = physical_props(CU_MEM_LOCATION_TYPE_DEVICE, 0); Physical h; int supported;
    start(); fixture();
    MUST(cuDeviceGetAttribute(&supported, CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED, 0));
    props.allocFlags.gpuDirectRDMACapable = 1;
    CUdeviceptr p = new_reservation(CHUNK); MUST(cuMemCreate(&h, CHUNK, &props, 0)); MUST(map_writable(p, CHUNK, h));
    SAY("supported", supported); SAY("with", is_for_rdma(p)); SAY("without", is_for_rdma(f.mapped));
    SAY("mem_alloc", is_for_rdma(f.sync_ptr)); SAY("pool", is_for_rdma(f.async_ptr));
}

/* Points two chunks at new pages, and returns a second address of those. */
static CUdeviceptr repoint(CUdeviceptr p, size_t page) {
    CUdeviceptr alias = new_reservation(2 * CHUNK);
    MUST(cuMemUnmap(p, 2 * CHUNK));
    for (size_t at = 0; at < 2 * CHUNK; at += page) {
        Physical h = new_physical(page); MUST(map_writable(p + at, page, h)); MUST(map_writable(alias + at, page, h));
    }
    MUST(fill_now(alias, 0, 2 * CHUNK));
    return alias;
}
/* A graph fills the start of a range and copies that to its end, while the pages behind the range change. */
static void graph_repointed(void) {
    CUgraph g;
    start(); fixture();
    CUdeviceptr p = new_reservation(2 * CHUNK), alias; MUST(map_writable(p, 2 * CHUNK, new_physical(2 * CHUNK)));
    MUST(cuStreamBeginCapture(f.stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    MUST(cuMemsetD8Async(p, 7, CHUNK + 16, f.stream)); MUST(cuMemcpyAsync(p + CHUNK + 32, p + CHUNK - 8, 16, f.stream));
    MUST(cuStreamEndCapture(f.stream, &g));
    alias = repoint(p, 2 * CHUNK); CUgraphExec x = new_exec(g);
    byte_after_launch(x); SAY("before_instantiation", byte_at(alias + CHUNK + 47));
    alias = repoint(p, 2 * CHUNK); byte_after_launch(x); SAY("after_launch", byte_at(alias + CHUNK + 47));
    alias = repoint(p, CHUNK); byte_after_launch(x); SAY("smaller_pages", byte_at(alias + CHUNK + 47));
    byte_after_launch(new_exec(g)); SAY("instantiated_again", byte_at(alias + CHUNK + 47));
}

static int graph_mib(CUgraphMem_attribute which) {
    cuuint64_t bytes; MUST(cuDeviceGetGraphMemAttribute(0, which, &bytes));
    return bytes / MIB;
}
static int reserved_mib(void) { return graph_mib(CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT); }
static CUgraphExec exec_that_allocates(CUdeviceptr *out, int frees) {
    CUgraph g;
    MUST(cuStreamBeginCapture(f.stream, CU_STREAM_CAPTURE_MODE_RELAXED)); MUST(cuMemAllocAsync(out, 768 * MIB, f.stream));
    MUST(cuMemsetD8Async(*out, 1, 16, f.stream));
    if (frees) MUST(cuMemFreeAsync(*out, f.stream));
    MUST(cuStreamEndCapture(f.stream, &g));
    CUgraphExec x = new_exec(g); MUST(cuGraphDestroy(g));
    return x;
}
/* The MiB that the driver sets aside for allocation nodes. */
static void graph_trim(void) {
    CUdeviceptr p;
    start(); fixture(); sem_init(&gate, 0, 0);
    CUgraphExec x = exec_that_allocates(&p, 1); SAY("instantiated", reserved_mib());
    MUST(cuGraphUpload(x, f.stream)); SAY("uploaded", reserved_mib());
    byte_after_launch(x); SAY("launched", reserved_mib()); SAY("used", graph_mib(CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT));
    MUST(trim_graph_memory()); SAY("trimmed", reserved_mib()); SAY("highest", graph_mib(CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH));
    byte_after_launch(x); MUST(cuGraphExecDestroy(x)); SAY("destroyed", reserved_mib());
    byte_after_launch(exec_that_allocates(&p, 0)); MUST(trim_graph_memory()); SAY("unfreed", reserved_mib());
    MUST(cuMemFreeAsync(p, f.stream)); MUST(cuStreamSynchronize(f.stream)); MUST(trim_graph_memory()); SAY("freed", reserved_mib());
    byte_after_launch(x = exec_that_allocates(&p, 1)); SAY("trim_waits", waits(trim_graph_memory));
    byte_after_launch(x); sem_init(&gate, 0, 0); block(f.stream); MUST(cuGraphLaunch(x, f.stream));
    MUST(trim_graph_memory()); SAY("pending", reserved_mib()); sem_post(&gate);
}
static void graph_reserve_pressure(void) {
    CUdeviceptr p;
    start(); fixture(); leave_free(1024 * MIB);
    CUgraphExec x = exec_that_allocates(&p, 1); byte_after_launch(x);
    SAY("mem_create", try_mem_create(768 * MIB)); SAY("mem_alloc", try_mem_alloc(768 * MIB));
    byte_after_launch(x); CUmemoryPool pool = unlimited_pool(0);
    SAY("pool", try_pool(pool, 768 * MIB)); MUST(cuStreamSynchronize(f.stream)); MUST(cuMemPoolTrimTo(pool, 0));
    MUST(trim_graph_memory()); leave_free(256 * MIB); SAY("launch", cuGraphLaunch(x, f.stream));
}
static void graph_mem_trim(void) { call = trim_graph_memory; table_row(); }

#define MEMORY_SCENARIOS(X) X(host_free_as_barrier) X(failed_pool_growth) X(freed_under_pressure) X(plain_free_async) X(rdma_flag) \
    X(graph_repointed) X(graph_trim) X(graph_reserve_pressure) X(graph_mem_trim)
