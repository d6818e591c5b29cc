/* Makes each of the core calls, and nothing else of the library. Where the outcome is the driver's to
 * tell, it asks the driver. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"
#include "loaded_library.h"

enum { SIZE = 1 << 20, NON_BLOCKING = 1, RELEASE_THRESHOLD = 4, USED_MEM_CURRENT = 7 };

static int (*cuCtxGetCurrent)(struct CUctx_st **);
static int (*cuStreamGetCtx)(struct CUstream_st *, struct CUctx_st **);
static int (*cuEventQuery)(struct CUevent_st *);
static int (*cuMemPoolGetAttribute)(struct CUmemPoolHandle_st *, int, void *);

static void find_in_driver(const char *name, void *out) {
    const char *chosen = getenv("CUHANDLE_DRIVER");
    EXPECT(find_in_library(chosen && *chosen ? chosen : SYSTEM_DRIVER, name, out));
}

static struct CUctx_st *drivers_context(void) {
    struct CUctx_st *current;
    EXPECT(cuCtxGetCurrent(&current) == 0);
    return current;
}

static uint64_t drivers_attribute(cuh_pool pool, int attribute) {
    struct CUmemPoolHandle_st *raw;
    uint64_t value;
    CHECK(cuh_pool_raw(pool, &raw));
    EXPECT(cuMemPoolGetAttribute(raw, attribute, &value) == 0);
    return value;
}

static void release_all(const cuh_handle *handles, size_t count) {
    while (count-- > 0) CHECK(cuh_release(*handles++));
}

static void count_up(void *counter) { ++*(int *)counter; }

static cuh_status note_context(void *out) {
    *(struct CUctx_st **)out = drivers_context();
    return CUH_OK;
}

static cuh_status time_out(void *unused) {
    (void)unused;
    return CUH_ERROR_TIMEOUT;
}

static void handles_and_statuses(cuh_context context) {
    int destroyed = 0;
    char message[256];
    cuh_owner owner;
    cuh_stream stream;

    CHECK(cuh_owner_create(context, count_up, &destroyed, &owner));
    EXPECT(cuh_stream_create((cuh_context)owner, 0, 0, &stream) == CUH_ERROR_WRONG_KIND && stream == NULL);
    EXPECT(cuh_error_message(CUH_ERROR_WRONG_KIND, message, sizeof message) == strlen(message));
    EXPECT(strstr(message, "cuh_stream_create") && strstr(message, cuh_status_name(CUH_ERROR_WRONG_KIND)));

    CHECK(cuh_retain(owner));
    CHECK(cuh_release_deferred(owner));
    CHECK(cuh_defer_begin());
    CHECK(cuh_release(owner));
    EXPECT(cuh_flush(-1) == CUH_ERROR_WOULD_DEADLOCK && destroyed == 0);
    CHECK(cuh_defer_end());
    CHECK(cuh_flush(-1));
    EXPECT(destroyed == 1 && cuh_release(owner) == CUH_ERROR_INVALID_HANDLE);
}

static void contexts(cuh_context context) {
    struct CUctx_st *raw, *seen = NULL;
    cuh_context previous, current, borrowed;
    int32_t device = -1;

    CHECK(cuh_context_raw(context, &raw));
    CHECK(cuh_context_device(context, &device));
    CHECK(cuh_context_invoke(context, note_context, &seen));
    EXPECT(device == 0 && seen == raw && drivers_context() == NULL);

    seen = NULL;
    EXPECT(cuh_context_invoke_or_undo(context, time_out, note_context, &seen, CUH_UNDO_NEEDS_CONTEXT) ==
           CUH_ERROR_TIMEOUT);
    EXPECT(seen == NULL);

    CHECK(cuh_context_set_current(context, &previous));
    CHECK(cuh_context_current(&current));
    CHECK(cuh_context_borrow(drivers_context(), NULL, &borrowed));
    EXPECT(previous == NULL && current == context && borrowed == context);
    CHECK(cuh_context_set_current(previous, NULL));
    EXPECT(drivers_context() == NULL);
    release_all((cuh_handle[]){current, borrowed}, 2);
}

static void streams_and_events(cuh_context context, cuh_stream stream) {
    struct CUctx_st *raw_context, *seen;
    struct CUstream_st *raw_stream;
    struct CUevent_st *raw_event;
    cuh_stream borrowed, legacy, per_thread;
    cuh_context owning;
    cuh_event event;
    int32_t done = 0;

    CHECK(cuh_context_raw(context, &raw_context));
    CHECK(cuh_stream_raw(stream, &raw_stream));
    CHECK(cuh_stream_borrow(raw_stream, NULL, &borrowed));
    CHECK(cuh_stream_context(borrowed, &owning));
    EXPECT(cuStreamGetCtx(raw_stream, &seen) == 0 && seen == raw_context);
    EXPECT(borrowed == stream && owning == context);

    CHECK(cuh_stream_legacy(context, &legacy));
    CHECK(cuh_stream_per_thread(context, &per_thread));
    CHECK(cuh_event_create(context, 0, &event));
    CHECK(cuh_event_record(event, stream));
    CHECK(cuh_stream_wait_event(per_thread, event));
    CHECK(cuh_stream_wait_stream(legacy, per_thread));
    CHECK(cuh_stream_hold(legacy, event));
    CHECK(cuh_stream_synchronize(legacy));
    CHECK(cuh_event_query(event, &done));
    CHECK(cuh_event_raw(event, &raw_event));
    EXPECT(done == 1 && cuEventQuery(raw_event) == 0);
    release_all((cuh_handle[]){borrowed, owning, legacy, per_thread, event}, 5);
}

static void pools(cuh_context context, cuh_stream stream) {
    cuh_pool pool;
    cuh_device_ptr buffer;
    uint64_t used;

    CHECK(cuh_pool_create(0, NULL, &pool));
    EXPECT(drivers_attribute(pool, RELEASE_THRESHOLD) == UINT64_MAX);
    CHECK(cuh_pool_set_attribute(pool, RELEASE_THRESHOLD, SIZE));
    EXPECT(drivers_attribute(pool, RELEASE_THRESHOLD) == SIZE);

    CHECK(cuh_device_ptr_alloc_from_pool(pool, stream, SIZE, &buffer));
    CHECK(cuh_pool_get_attribute(pool, USED_MEM_CURRENT, &used));
    EXPECT(used == SIZE && drivers_attribute(pool, USED_MEM_CURRENT) == SIZE);
    CHECK(cuh_release(buffer));
    CHECK(cuh_context_synchronize(context));
    CHECK(cuh_pool_trim(pool, 0));
    EXPECT(drivers_attribute(pool, USED_MEM_CURRENT) == 0);
    CHECK(cuh_release(pool));
}

/* Passes some text through each kind of memory. */
static void memory(cuh_context context, cuh_stream stream) {
    char text[8];
    cuh_device_ptr pooled, synchronous, pinned, borrowed;
    cuh_stream other, home;
    uint64_t address;
    size_t size;

    CHECK(cuh_stream_create(context, NON_BLOCKING, 0, &other));
    CHECK(cuh_device_ptr_alloc(stream, 8, &pooled));
    CHECK(cuh_device_ptr_alloc_sync(context, stream, 8, &synchronous));
    CHECK(cuh_device_ptr_alloc_pinned(context, NULL, 8, &pinned));
    CHECK(cuh_device_ptr_address(pinned, &address));
    CHECK(cuh_device_ptr_size(pinned, &size));
    CHECK(cuh_device_ptr_borrow(address, size, pinned, &borrowed));
    CHECK(cuh_release(pinned));

    CHECK(cuh_device_ptr_write(pooled, 0, "abcdefg", 8, stream));
    CHECK(cuh_device_ptr_fill(pooled, 2, 3, '-', stream));
    CHECK(cuh_device_ptr_copy(synchronous, 0, pooled, 0, 8, stream));
    CHECK(cuh_stream_wait_stream(other, stream));
    CHECK(cuh_device_ptr_release_on(pooled, other, CUH_ALREADY_ORDERED));
    CHECK(cuh_device_ptr_copy(borrowed, 0, synchronous, 0, 8, other));
    CHECK(cuh_device_ptr_record_use(borrowed, stream));
    CHECK(cuh_device_ptr_read(synchronous, 1, text, 7, other));
    EXPECT(strcmp(text, "b---fg") == 0 && strcmp((const char *)(uintptr_t)address, "ab---fg") == 0);

    CHECK(cuh_device_ptr_set_deallocation_stream(synchronous, other, 0));
    CHECK(cuh_device_ptr_deallocation_stream(synchronous, &home));
    EXPECT(home == other);
    release_all((cuh_handle[]){other, home, borrowed, synchronous}, 4);
}

int main(void) {
    cuh_context context;
    cuh_stream stream;

    CHECK(cuh_context_primary(0, &context));
    CHECK(cuh_stream_create(context, NON_BLOCKING, 0, &stream));
    find_in_driver("cuCtxGetCurrent", &cuCtxGetCurrent);
    find_in_driver("cuStreamGetCtx", &cuStreamGetCtx);
    find_in_driver("cuEventQuery", &cuEventQuery);
    find_in_driver("cuMemPoolGetAttribute", &cuMemPoolGetAttribute);

    handles_and_statuses(context);
    contexts(context);
    streams_and_events(context, stream);
    pools(context, stream);
    memory(context, stream);

    EXPECT(drivers_context() == NULL);
    release_all((cuh_handle[]){context, stream}, 2);
    expect_nothing_alive();
    puts("Every core call did what it should.");
    return 0;
}
