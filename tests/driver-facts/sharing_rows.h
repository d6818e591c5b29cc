/* Rows that virtual memory and sharing between processes rely on. Included by probe.c, whose helpers they use. */

#include <fcntl.h>
#include <sys/socket.h>

#define BY_FD CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
#define SHARED_BYTES 5000
typedef CUmemGenericAllocationHandle Physical;

static CUmemAllocationProp physical_props(CUmemLocationType where, CUmemAllocationHandleType handles) {
    CUmemAllocationProp props = {.type = CU_MEM_ALLOCATION_TYPE_PINNED, .requestedHandleTypes = handles, .location.type = where};
    return props;
}
static CUresult create_physical(Physical *out, size_t size, CUmemAllocationHandleType handles) {
    CUmemAllocationProp props = physical_props(CU_MEM_LOCATION_TYPE_DEVICE, handles);
    return cuMemCreate(out, size, &props, 0);
}
static Physical new_physical(size_t size) { Physical h; MUST(create_physical(&h, size, BY_FD)); return h; }
static CUdeviceptr new_reservation(size_t size) { CUdeviceptr p; MUST(cuMemAddressReserve(&p, size, 0, 0, 0)); return p; }
static CUresult grant_access(CUdeviceptr p, size_t size, CUmemLocationType to, CUmemAccess_flags flags) {
    CUmemAccessDesc access = {{to, 0}, flags};
    return cuMemSetAccess(p, size, &access, 1);
}
static CUresult map_writable(CUdeviceptr p, size_t size, Physical h) {
    CUresult r = cuMemMap(p, size, 0, h, 0);
    return r ? r : grant_access(p, size, CU_MEM_LOCATION_TYPE_DEVICE, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
}
static CUresult fill_now(CUdeviceptr p, int value, size_t size) {
    CUresult r = cuMemsetD8Async(p, value, size, 0);
    return r ? r : cuStreamSynchronize(0);
}
/* The byte at `p`, or the negated status. */
static int byte_at(CUdeviceptr p) { unsigned char b; CUresult r = cuMemcpyDtoH(&b, p, 1); return r ? -(int)r : b; }
static int range_size_of(CUdeviceptr p) {
    size_t size; CUresult r = cuPointerGetAttribute(&size, CU_POINTER_ATTRIBUTE_RANGE_SIZE, p);
    return r ? -(int)r : (int)size;
}
static int closes_on_exec(int fd) { return fcntl(fd, F_GETFD) == FD_CLOEXEC; }

/* ---- Virtual memory ---- */

static void vmm_sizes(void) {
    CUmemAllocationProp props = physical_props(CU_MEM_LOCATION_TYPE_DEVICE, 0); size_t n; Physical h; CUdeviceptr p;
    MUST(cuInit(0));
    MUST(cuMemGetAllocationGranularity(&n, &props, CU_MEM_ALLOC_GRANULARITY_MINIMUM)); SAY("granularity", n);
    SAY("create_0", create_physical(&h, 0, 0)); SAY("create_odd", create_physical(&h, 4096, 0));
    SAY("reserve_0", cuMemAddressReserve(&p, 0, 0, 0, 0)); SAY("reserve_page", cuMemAddressReserve(&p, 4096, 0, 0, 0));
    SAY("odd_alignment", cuMemAddressReserve(&p, CHUNK, 3 * CHUNK, 0, 0));
    SAY("odd_hint", cuMemAddressReserve(&p, CHUNK, 0, new_reservation(CHUNK) + 4096, 0));
    p = new_reservation(2 * CHUNK); SAY("aligned", p % CHUNK == 0);
    SAY("free_part", cuMemAddressFree(p, CHUNK)); SAY("free", cuMemAddressFree(p, 2 * CHUNK));
}
static void vmm_mapping(void) {
    start(); Physical h = new_physical(2 * CHUNK); CUdeviceptr p = new_reservation(8 * CHUNK);
    SAY("less", cuMemMap(p + 6 * CHUNK, CHUNK, 0, h, 0)); SAY("more", cuMemMap(p + 3 * CHUNK, 3 * CHUNK, 0, h, 0));
    p = new_reservation(8 * CHUNK);
    SAY("odd_address", cuMemMap(p + 4096, 2 * CHUNK, 0, h, 0));
    SAY("whole", cuMemMap(p, 2 * CHUNK, 0, h, 0)); SAY("overlap", cuMemMap(p + CHUNK, 2 * CHUNK, 0, h, 0));
    SAY("fill_without_access", fill_now(p, 1, 16));
    MUST(grant_access(p, 2 * CHUNK, CU_MEM_LOCATION_TYPE_DEVICE, CU_MEM_ACCESS_FLAGS_PROT_READWRITE));
    SAY("alias", map_writable(p + 2 * CHUNK, 2 * CHUNK, h)); SAY("fill", fill_now(p, 7, 16));
    SAY("release_mapped", cuMemRelease(h)); SAY("seen_in_alias", byte_at(p + 2 * CHUNK));
    SAY("free_mapped", cuMemAddressFree(p, 8 * CHUNK)); SAY("unmap_part", cuMemUnmap(p, CHUNK));
    SAY("unmap", cuMemUnmap(p, 2 * CHUNK)); SAY("read_unmapped", byte_at(p)); SAY("unmap_again", cuMemUnmap(p, 2 * CHUNK));
}
/* Two reservations side by side serve as one range. */
static void vmm_neighbours(void) {
    CUdeviceptr a, b, c; static char bytes[2 * CHUNK]; size_t span = 32 * CHUNK;
    start(); CUdeviceptr p = new_reservation(2 * span); MUST(cuMemAddressFree(p, 2 * span));
    MUST(cuMemAddressReserve(&a, span, 0, p, 0)); MUST(cuMemAddressReserve(&b, span, 0, a + span, 0));
    SAY("hint_followed", b == a + span); SAY("hint_taken", cuMemAddressReserve(&c, span, 0, b, 0)); SAY("elsewhere", c != b);
    MUST(map_writable(b - CHUNK, CHUNK, new_physical(CHUNK))); MUST(map_writable(b, CHUNK, new_physical(CHUNK)));
    SAY("fill_across", fill_now(b - CHUNK, 5, 2 * CHUNK)); SAY("copy_across", cuMemcpyDtoH(bytes, b - CHUNK, 2 * CHUNK));
    SAY("last_byte", bytes[2 * CHUNK - 1]); SAY("fill_beyond", fill_now(b, 5, 2 * CHUNK));
    CUdeviceptr to; MUST(cuMemAlloc(&to, 2 * CHUNK)); SAY("async_copy_across", cuMemcpyAsync(to, b - CHUNK, 2 * CHUNK, 0));
}
static void vmm_identity(void) {
    Physical again; CUmemAllocationProp props; CUmemLocation device = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
    unsigned long long flags; unsigned type;
    start(); Physical h = new_physical(CHUNK); CUdeviceptr p = new_reservation(4 * CHUNK);
    SAY("retain_unmapped", cuMemRetainAllocationHandle(&again, (void *)p));
    MUST(cuMemMap(p, CHUNK, 0, h, 0)); SAY("get_access", cuMemGetAccess(&flags, &device, p)); SAY("flags", flags);
    MUST(grant_access(p, CHUNK, CU_MEM_LOCATION_TYPE_DEVICE, CU_MEM_ACCESS_FLAGS_PROT_READ));
    MUST(cuMemGetAccess(&flags, &device, p)); SAY("flags", flags);
    SAY("host_access", grant_access(p, CHUNK, CU_MEM_LOCATION_TYPE_HOST_NUMA, CU_MEM_ACCESS_FLAGS_PROT_READWRITE));
    MUST(cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, p)); SAY("memory_type", type);
    MUST(cuMemRetainAllocationHandle(&again, (void *)p)); SAY("same_handle", again == h); SAY("release", cuMemRelease(again));
    MUST(cuMemGetAllocationPropertiesFromHandle(&props, h)); SAY("location", props.location.type);
    SAY("handle_types", props.requestedHandleTypes);
    MUST(cuDevicePrimaryCtxReset(0)); start();
    SAY("after_reset", grant_access(p, CHUNK, CU_MEM_LOCATION_TYPE_DEVICE, CU_MEM_ACCESS_FLAGS_PROT_READWRITE));
    SAY("fill", fill_now(p, 1, 16)); SAY("unmap", cuMemUnmap(p, CHUNK)); SAY("release", cuMemRelease(h));
    SAY("free", cuMemAddressFree(p, 4 * CHUNK));
}
static void vmm_on_host(void) {
    CUmemAllocationProp props = physical_props(CU_MEM_LOCATION_TYPE_HOST_NUMA, BY_FD); Physical h; size_t n; int fd;
    start(); CUdeviceptr p = new_reservation(CHUNK);
    MUST(cuMemGetAllocationGranularity(&n, &props, CU_MEM_ALLOC_GRANULARITY_MINIMUM)); SAY("granularity", n);
    CUresult r = cuMemCreate(&h, CHUNK, &props, 0); SAY("shareable", r);
    if (!r) SAY("export", cuMemExportToShareableHandle(&fd, h, BY_FD, 0));
    props.requestedHandleTypes = 0; MUST(cuMemCreate(&h, CHUNK, &props, 0)); MUST(map_writable(p, CHUNK, h));
    MUST(grant_access(p, CHUNK, CU_MEM_LOCATION_TYPE_HOST_NUMA, CU_MEM_ACCESS_FLAGS_PROT_READWRITE));
    SAY("fill", fill_now(p, 9, 16)); SAY("host_reads", *(char *)p);
}
/* Two mappings side by side, the second of host memory. */
static CUdeviceptr map_before_host(CUmemLocationType first) {
    CUdeviceptr p = new_reservation(2 * CHUNK); Physical h;
    for (int i = 0; i < 2; i++) {
        CUmemAllocationProp props = physical_props(i ? CU_MEM_LOCATION_TYPE_HOST_NUMA : first, 0);
        MUST(cuMemCreate(&h, CHUNK, &props, 0)); MUST(map_writable(p + i * CHUNK, CHUNK, h));
        if (props.location.type != CU_MEM_LOCATION_TYPE_DEVICE)
            MUST(grant_access(p + i * CHUNK, CHUNK, props.location.type, CU_MEM_ACCESS_FLAGS_PROT_READWRITE));
    }
    return p;
}
static void vmm_crossing(void) {
    static char bytes[2 * CHUNK];
    start(); CUstream s = new_stream();
    CUdeviceptr host = map_before_host(CU_MEM_LOCATION_TYPE_HOST_NUMA), mixed = map_before_host(CU_MEM_LOCATION_TYPE_DEVICE);
    SAY("fill_host", fill_now(host, 1, 2 * CHUNK)); SAY("copy_host", cuMemcpyAsync((CUdeviceptr)bytes, host, 2 * CHUNK, s));
    SAY("fill_mixed", fill_now(mixed, 1, 2 * CHUNK)); SAY("copy_mixed", cuMemcpyAsync((CUdeviceptr)bytes, mixed, 2 * CHUNK, s));
}
static Physical doomed_physical; static CUdeviceptr doomed_reservation;
static void make_doomed(void) { doomed_physical = new_physical(CHUNK); doomed_reservation = new_reservation(CHUNK); }
static CUresult release_physical(void) { return cuMemRelease(doomed_physical); }
static CUresult free_reservation(void) { return cuMemAddressFree(doomed_reservation, CHUNK); }
static CUresult map_doomed(void) { return map_writable(doomed_reservation, CHUNK, doomed_physical); }
static void vmm_costs(void) {
    start();
    make_doomed(); SAY("release_waits", waits(release_physical)); SAY("free_waits", waits(free_reservation));
    make_doomed(); SAY("release_held_up", held_up(release_physical)); SAY("free_held_up", held_up(free_reservation));
    make_doomed(); SAY("map_waits", waits(map_doomed));
}
static void vmm_after_fault(void) {
    start(); fixture(); make_doomed();
    MUST(cuLibraryGetKernel(&f.kernel, f.library, "fault")); MUST(launch(f.kernel, f.stream));
    SAY("synchronize", cuStreamSynchronize(f.stream)); SAY("release", release_physical()); SAY("free", free_reservation());
}

/* ---- Between processes: the row's process imports what its child exports ---- */

enum { POOL_FD, POOL_FD_AGAIN, OTHER_POOL_FD, HOST_POOL_FD, PHYSICAL_FD, PHYSICAL_FD_AGAIN, SHARED_FDS };
static struct { CUmemPoolPtrExportData block, neighbour, host_block; CUipcEventHandle event; } shared;
static struct { CUmemoryPool pool, other_pool, host_pool; CUdeviceptr block, neighbour, host_block; CUevent event; Physical physical; } exported;
static int shared_fds[SHARED_FDS], exporter_socket;

static CUmemoryPool shareable_pool(CUmemLocationType where, int *fd) {
    CUmemPoolProps props = pool_props(); CUmemoryPool pool;
    props.handleTypes = BY_FD; props.location.type = where;
    MUST(cuMemPoolCreate(&pool, &props)); MUST(cuMemPoolExportToShareableHandle(fd, pool, BY_FD, 0));
    return pool;
}
static CUdeviceptr export_block(CUmemoryPool pool, CUmemPoolPtrExportData *data) {
    CUdeviceptr p;
    MUST(cuMemAllocFromPoolAsync(&p, SHARED_BYTES, pool, f.stream)); MUST(cuMemsetD8Async(p, 42, SHARED_BYTES, f.stream));
    MUST(cuStreamSynchronize(f.stream)); MUST(cuMemPoolExportPointer(data, p));
    return p;
}
static void export_everything(int with_host_pool) {
    start(); f.stream = new_stream();
    exported.pool = shareable_pool(CU_MEM_LOCATION_TYPE_DEVICE, &shared_fds[POOL_FD]);
    MUST(cuMemPoolExportToShareableHandle(&shared_fds[POOL_FD_AGAIN], exported.pool, BY_FD, 0));
    exported.other_pool = shareable_pool(CU_MEM_LOCATION_TYPE_DEVICE, &shared_fds[OTHER_POOL_FD]);
    exported.block = export_block(exported.pool, &shared.block);
    exported.neighbour = export_block(exported.pool, &shared.neighbour);
    if (with_host_pool) {
        CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, 0}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
        exported.host_pool = shareable_pool(CU_MEM_LOCATION_TYPE_HOST_NUMA, &shared_fds[HOST_POOL_FD]);
        MUST(cuMemPoolSetAccess(exported.host_pool, &access, 1));
        exported.host_block = export_block(exported.host_pool, &shared.host_block);
    }
    MUST(cuEventCreate(&exported.event, CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING));
    MUST(cuIpcGetEventHandle(&shared.event, exported.event));
    exported.physical = new_physical(2 * CHUNK);
    MUST(cuMemExportToShareableHandle(&shared_fds[PHYSICAL_FD], exported.physical, BY_FD, 0));
    MUST(cuMemExportToShareableHandle(&shared_fds[PHYSICAL_FD_AGAIN], exported.physical, BY_FD, 0));
}
/* Sends or receives `shared` and `shared_fds`. */
static void pass_exports(int sending) {
    union { struct cmsghdr header; char bytes[CMSG_SPACE(sizeof shared_fds)]; } control = {
        .header = {.cmsg_len = CMSG_LEN(sizeof shared_fds), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    struct iovec data = {&shared, sizeof shared};
    struct msghdr message = {.msg_iov = &data, .msg_iovlen = 1, .msg_control = &control, .msg_controllen = sizeof control};
    memcpy(CMSG_DATA(&control.header), shared_fds, sizeof shared_fds);
    MUST((sending ? sendmsg(exporter_socket, &message, 0) : recvmsg(exporter_socket, &message, 0)) != sizeof shared);
    memcpy(shared_fds, CMSG_DATA(&control.header), sizeof shared_fds);
}
/* Runs `step` in the exporter, which as a fork has it at the same address. */
static int in_exporter(Call step) {
    CUresult r;
    MUST(write(exporter_socket, &step, sizeof step) != sizeof step); MUST(read(exporter_socket, &r, sizeof r) != sizeof r);
    return r;
}
static void start_with_exporter(int with_host_pool) {
    int ends[2]; Call step;
    MUST(socketpair(AF_UNIX, SOCK_STREAM, 0, ends));
    int is_exporter = !fork();
    exporter_socket = ends[is_exporter]; close(ends[!is_exporter]);
    if (!is_exporter) { start(); f.stream = new_stream(); pass_exports(0); return; }
    alarm(12); shared_fds[HOST_POOL_FD] = open("/dev/null", O_RDONLY); export_everything(with_host_pool); pass_exports(1);
    while (read(exporter_socket, &step, sizeof step) == sizeof step) {
        CUresult r = step();
        MUST(write(exporter_socket, &r, sizeof r) != sizeof r);
    }
    _exit(0);
}
static CUresult import_pool(CUmemoryPool *out, int fd) { return cuMemPoolImportFromShareableHandle(out, (void *)(size_t)fd, BY_FD, 0); }
static CUresult import_physical(Physical *out, int fd) { return cuMemImportFromShareableHandle(out, (void *)(size_t)fd, BY_FD); }
static CUresult free_now(CUdeviceptr p) { CUresult r = cuMemFreeAsync(p, f.stream); return r ? r : cuStreamSynchronize(f.stream); }

static void ipc_exports(void) {
    CUmemPoolPtrExportData data; CUipcEventHandle handle; CUmemPoolProps props = pool_props(); CUmemoryPool pool;
    CUdeviceptr p; CUevent e; Physical h; int fd;
    export_everything(0);
    SAY("pool_cloexec", closes_on_exec(shared_fds[POOL_FD])); SAY("physical_cloexec", closes_on_exec(shared_fds[PHYSICAL_FD]));
    SAY("interior", cuMemPoolExportPointer(&data, exported.block + 512)); SAY("range_size", range_size_of(exported.block));
    MUST(cuMemPoolCreate(&pool, &props)); SAY("plain_pool", cuMemPoolExportToShareableHandle(&fd, pool, BY_FD, 0));
    MUST(cuMemAllocFromPoolAsync(&p, 16, pool, f.stream)); SAY("plain_block", cuMemPoolExportPointer(&data, p));
    props.handleTypes = BY_FD; MUST(cuMemPoolCreate(&pool, &props)); MUST(cuMemAllocFromPoolAsync(&p, 16, pool, f.stream));
    SAY("block_before_pool", cuMemPoolExportPointer(&data, p));
    MUST(cuEventCreate(&e, CU_EVENT_DISABLE_TIMING)); SAY("plain_event", cuIpcGetEventHandle(&handle, e));
    SAY("timed_event", cuEventCreate(&e, CU_EVENT_INTERPROCESS));
    MUST(create_physical(&h, CHUNK, 0)); SAY("plain_physical", cuMemExportToShareableHandle(&fd, h, BY_FD, 0));
}
static void ipc_own_exports(void) {
    CUmemoryPool pool; CUdeviceptr p = 0; CUevent e; Physical h;
    export_everything(0);
    SAY("event", cuIpcOpenEventHandle(&e, shared.event));
    SAY("physical", import_physical(&h, shared_fds[PHYSICAL_FD])); SAY("same", h == exported.physical);
    MUST(import_pool(&pool, shared_fds[POOL_FD])); SAY("same_pool", pool == exported.pool);
    SAY("block", cuMemPoolImportPointer(&p, pool, &shared.block)); SAY("same", p == exported.block);
}
static void ipc_pool(void) {
    CUmemoryPool pool, again; CUdeviceptr p; cuuint64_t n = 0; int fd; CUmemAccess_flags flags;
    CUmemLocation device = {CU_MEM_LOCATION_TYPE_DEVICE, 0};
    start_with_exporter(0);
    SAY("import", import_pool(&pool, shared_fds[POOL_FD])); SAY("fd_open", !close(shared_fds[POOL_FD]));
    SAY("allocate", cuMemAllocFromPoolAsync(&p, 16, pool, f.stream));
    SAY("get_attribute", cuMemPoolGetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &n));
    SAY("trim", cuMemPoolTrimTo(pool, 0)); SAY("get_access", cuMemPoolGetAccess(&flags, pool, &device)); SAY("flags", flags);
    SAY("export_again", cuMemPoolExportToShareableHandle(&fd, pool, BY_FD, 0));
    SAY("twice", import_pool(&again, shared_fds[POOL_FD_AGAIN])); SAY("same", again == pool);
    SAY("destroy", cuMemPoolDestroy(again)); SAY("block_from_first", cuMemPoolImportPointer(&p, pool, &shared.block));
    SAY("free", free_now(p)); SAY("destroy_first", cuMemPoolDestroy(pool));
}
static CUresult exporter_reads_block(void) { return byte_at(exported.block); }
static CUresult exporter_frees_block(void) { return free_now(exported.block); }
static void ipc_block(void) {
    CUmemoryPool pool; CUdeviceptr p, again, neighbour; CUmemPoolPtrExportData data;
    start_with_exporter(0); MUST(import_pool(&pool, shared_fds[POOL_FD]));
    SAY("import", cuMemPoolImportPointer(&p, pool, &shared.block)); SAY("byte", byte_at(p)); SAY("range_size", range_size_of(p));
    SAY("fill", fill_now(p, 7, SHARED_BYTES)); SAY("exporter_sees", in_exporter(exporter_reads_block));
    SAY("export_again", cuMemPoolExportPointer(&data, p));
    MUST(cuMemPoolImportPointer(&neighbour, pool, &shared.neighbour));
    SAY("twice", cuMemPoolImportPointer(&again, pool, &shared.block)); SAY("same", again == p);
    SAY("free", free_now(p)); SAY("other_import", byte_at(again)); SAY("neighbour", byte_at(neighbour));
    SAY("after_free", cuMemPoolImportPointer(&p, pool, &shared.block)); SAY("byte", byte_at(p));
}
/* A block is imported again while its free is still queued, and again straight after one on an idle stream. */
static void ipc_block_reimport(void) {
    CUmemoryPool pool; CUdeviceptr p, again;
    start_with_exporter(0); MUST(import_pool(&pool, shared_fds[POOL_FD]));
    MUST(cuMemPoolImportPointer(&p, pool, &shared.block)); MUST(cuMemFreeAsync(p, f.stream));
    SAY("after_idle_free", cuMemPoolImportPointer(&p, pool, &shared.block));
    MUST(cuStreamSynchronize(f.stream)); SAY("byte", byte_at(p));
    sem_init(&gate, 0, 0); MUST(cuLaunchHostFunc(f.stream, wait_at_gate, 0)); MUST(cuMemFreeAsync(p, f.stream));
    SAY("during_free", cuMemPoolImportPointer(&again, pool, &shared.block));
    sem_post(&gate); MUST(cuStreamSynchronize(f.stream)); SAY("byte", byte_at(again)); SAY("free", free_now(again));
}
/* The pool is destroyed and imported again before anyone has waited for its block's free. */
static void ipc_pool_reimport(void) {
    CUmemoryPool pool; CUdeviceptr p;
    start_with_exporter(0); MUST(import_pool(&pool, shared_fds[POOL_FD]));
    MUST(cuMemPoolImportPointer(&p, pool, &shared.block)); MUST(cuMemFreeAsync(p, f.stream));
    SAY("destroy", cuMemPoolDestroy(pool)); SAY("pool", import_pool(&pool, shared_fds[POOL_FD]));
    SAY("block", cuMemPoolImportPointer(&p, pool, &shared.block)); MUST(cuStreamSynchronize(f.stream));
    SAY("byte", byte_at(p)); SAY("free", free_now(p)); SAY("destroy", cuMemPoolDestroy(pool));
}
static void ipc_pool_in_use(void) {
    CUmemoryPool pool; CUdeviceptr p;
    start_with_exporter(0); MUST(import_pool(&pool, shared_fds[POOL_FD])); MUST(import_pool(&pool, shared_fds[POOL_FD]));
    MUST(cuMemPoolImportPointer(&p, pool, &shared.block));
    SAY("destroy_one", cuMemPoolDestroy(pool)); SAY("destroy_other", cuMemPoolDestroy(pool)); SAY("byte", byte_at(p));
    SAY("free", free_now(p)); SAY("destroy_afterwards", cuMemPoolDestroy(pool));
}
static void ipc_stale_block(void) {
    CUmemoryPool pool; CUdeviceptr p;
    start_with_exporter(0); MUST(import_pool(&pool, shared_fds[POOL_FD]));
    SAY("exporter_frees", in_exporter(exporter_frees_block)); SAY("import", cuMemPoolImportPointer(&p, pool, &shared.block));
}
static void ipc_host_pool(void) {
    CUmemoryPool pool; CUdeviceptr p, again; CUmemAccess_flags flags;
    CUmemAccessDesc access = {{CU_MEM_LOCATION_TYPE_DEVICE, 0}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    start_with_exporter(1); MUST(import_pool(&pool, shared_fds[HOST_POOL_FD]));
    MUST(cuMemPoolGetAccess(&flags, pool, &access.location)); SAY("flags", flags); SAY("set_access", cuMemPoolSetAccess(pool, &access, 1));
    MUST(cuMemPoolImportPointer(&p, pool, &shared.host_block)); SAY("fill", fill_now(p + 1, 7, 16)); SAY("range_size", range_size_of(p));
    SAY("twice", cuMemPoolImportPointer(&again, pool, &shared.host_block)); SAY("host_reads", *(char *)p);
    MUST(cuMemFreeAsync(p, f.stream)); SAY("after_idle_free", cuMemPoolImportPointer(&p, pool, &shared.host_block));
}
static CUresult exporter_records_behind_gate(void) {
    sem_init(&gate, 0, 0); MUST(cuLaunchHostFunc(f.stream, wait_at_gate, 0));
    return cuEventRecord(exported.event, f.stream);
}
static CUresult exporter_opens_gate(void) { return sem_post(&gate); }
static CUresult exporter_queries(void) { return cuEventQuery(exported.event); }
static CUresult exporter_destroys_event(void) { return cuEventDestroy(exported.event); }
static void ipc_event(void) {
    CUevent e, again; CUipcEventHandle handle;
    start_with_exporter(0); make_other();
    SAY("open", cuIpcOpenEventHandle(&e, shared.event)); SAY("unrecorded", cuEventQuery(e));
    MUST(in_exporter(exporter_records_behind_gate)); SAY("pending", cuEventQuery(e));
    SAY("wait", cuStreamWaitEvent(f.stream, e, 0)); SAY("stream_pending", cuStreamQuery(f.stream));
    MUST(in_exporter(exporter_opens_gate)); SAY("stream", cuStreamSynchronize(f.stream)); SAY("done", cuEventQuery(e));
    sem_init(&gate, 0, 0); MUST(cuLaunchHostFunc(f.stream, wait_at_gate, 0));
    SAY("record", cuEventRecord(e, f.stream)); SAY("exporter_sees", in_exporter(exporter_queries));
    sem_post(&gate); MUST(cuEventSynchronize(e));
    SAY("export_again", cuIpcGetEventHandle(&handle, e));
    SAY("twice", cuIpcOpenEventHandle(&again, shared.event)); SAY("same", again == e);
    SAY("destroy", cuEventDestroy(again)); SAY("first_afterwards", cuEventQuery(e));
    MUST(cuCtxSetCurrent(other)); SAY("other_context", cuIpcOpenEventHandle(&again, shared.event));
    MUST(in_exporter(exporter_destroys_event)); SAY("destroy_after_exporter", cuEventDestroy(e));
}
static CUresult exporter_releases_physical(void) { return cuMemRelease(exported.physical); }
static void ipc_physical(void) {
    Physical h, again; CUmemAllocationProp props; int fd;
    start_with_exporter(0); MUST(in_exporter(exporter_releases_physical));
    SAY("import", import_physical(&h, shared_fds[PHYSICAL_FD])); SAY("fd_open", !close(shared_fds[PHYSICAL_FD]));
    SAY("twice", import_physical(&again, shared_fds[PHYSICAL_FD_AGAIN])); SAY("same", again == h);
    SAY("properties", cuMemGetAllocationPropertiesFromHandle(&props, h)); SAY("location", props.location.type);
    SAY("handle_types", props.requestedHandleTypes); SAY("export_again", cuMemExportToShareableHandle(&fd, h, BY_FD, 0));
    SAY("release", cuMemRelease(again));
    SAY("map_less", cuMemMap(new_reservation(CHUNK), CHUNK, 0, h, 0));
    SAY("map_more", cuMemMap(new_reservation(3 * CHUNK), 3 * CHUNK, 0, h, 0));
    CUdeviceptr p = new_reservation(2 * CHUNK);
    SAY("map", map_writable(p, 2 * CHUNK, h)); SAY("fill", fill_now(p, 1, 2 * CHUNK));
}
static void ipc_wrong_inputs(void) {
    CUmemoryPool pool; Physical h; CUdeviceptr p; CUevent e; int null = open("/dev/null", O_RDWR);
    CUmemPoolPtrExportData no_block = {0}; CUipcEventHandle no_event = {0};
    start_with_exporter(0);
    SAY("pool_from_null", import_pool(&pool, null)); SAY("physical_from_null", import_physical(&h, null));
    SAY("pool_from_physical", import_pool(&pool, shared_fds[PHYSICAL_FD]));
    SAY("physical_from_pool", import_physical(&h, shared_fds[POOL_FD]));
    SAY("zero_event", cuIpcOpenEventHandle(&e, no_event)); MUST(import_pool(&pool, shared_fds[OTHER_POOL_FD]));
    SAY("block_of_other_pool", cuMemPoolImportPointer(&p, pool, &shared.block));
    SAY("zero_block", cuMemPoolImportPointer(&p, pool, &no_block));
}
static CUmemoryPool imported_pool; static CUdeviceptr imported_block; static CUevent imported_event;
static CUresult free_imported_block(void) { return free_now(imported_block); }
static CUresult destroy_imported_pool(void) { return cuMemPoolDestroy(imported_pool); }
static CUresult destroy_imported_event(void) { return cuEventDestroy(imported_event); }
static CUresult destroy_interprocess_event(void) {
    CUipcEventHandle handle;
    MUST(cuEventCreate(&t.e, CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING)); MUST(cuIpcGetEventHandle(&handle, t.e));
    MUST(cuEventRecord(t.e, f.stream));
    return cuEventDestroy(t.e);
}
static void import_doomed(void) {
    MUST(import_pool(&imported_pool, shared_fds[POOL_FD])); MUST(cuMemPoolImportPointer(&imported_block, imported_pool, &shared.block));
    MUST(cuIpcOpenEventHandle(&imported_event, shared.event)); MUST(import_physical(&doomed_physical, shared_fds[PHYSICAL_FD]));
}
static void ipc_costs(void) {
    start_with_exporter(0); import_doomed();
    SAY("free_waits", waits(free_imported_block)); SAY("pool_waits", waits(destroy_imported_pool));
    SAY("event_waits", waits(destroy_imported_event)); SAY("physical_waits", waits(release_physical));
    SAY("own_event_waits", waits(destroy_interprocess_event)); import_doomed();
    SAY("free_held_up", held_up(free_imported_block)); SAY("pool_held_up", held_up(destroy_imported_pool));
    SAY("physical_held_up", held_up(release_physical));
}
static CUresult open_and_destroy_event(void) {
    CUresult r = cuIpcOpenEventHandle(&t.e, shared.event);
    return r ? r : cuEventDestroy(t.e);
}
static CUresult import_and_free_block(void) {
    CUresult r;
    if ((r = import_pool(&imported_pool, shared_fds[POOL_FD])) || (r = cuMemPoolImportPointer(&t.p, imported_pool, &shared.block)) ||
        (r = free_now(t.p))) return r;
    return destroy_imported_pool();
}
static CUresult import_and_release_physical(void) {
    CUresult r = import_physical(&doomed_physical, shared_fds[PHYSICAL_FD]);
    return r ? r : release_physical();
}
static CUresult export_event(void) { return cuIpcGetEventHandle(&shared.event, exported.event); }
static CUresult export_memory(void) {
    CUresult r; int fd;
    if ((r = cuMemPoolExportToShareableHandle(&fd, exported.pool, BY_FD, 0)) || (r = cuMemPoolExportPointer(&shared.block, exported.block))) return r;
    return cuMemExportToShareableHandle(&fd, exported.physical, BY_FD, 0);
}
static void ipc_open_event(void) { start_with_exporter(0); call = open_and_destroy_event; table_row(); }
static void ipc_import_block(void) { start_with_exporter(0); call = import_and_free_block; table_row(); }
static void ipc_import_physical(void) { start_with_exporter(0); call = import_and_release_physical; table_row(); }
static void ipc_export_event(void) { export_everything(0); call = export_event; table_row(); }
static void ipc_export_memory(void) { export_everything(0); call = export_memory; table_row(); }

#define SHARING_SCENARIOS(X) X(vmm_sizes) X(vmm_mapping) X(vmm_neighbours) X(vmm_identity) X(vmm_on_host) \
    X(vmm_crossing) X(vmm_costs) X(vmm_after_fault) X(ipc_exports) X(ipc_own_exports) X(ipc_pool) X(ipc_block) \
    X(ipc_block_reimport) X(ipc_pool_reimport) X(ipc_pool_in_use) X(ipc_stale_block) X(ipc_host_pool) X(ipc_event) \
    X(ipc_physical) X(ipc_wrong_inputs) X(ipc_costs) X(ipc_open_event) X(ipc_import_block) X(ipc_import_physical) \
    X(ipc_export_event) X(ipc_export_memory)
