/* Repeats one operation inside `counted`, for benches/instructions to count what the library does in it. */
#include <cuhandle.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MUST(call) must(call, #call)

static cuh_context context;
static cuh_stream stream;
/* Its raw value has been taken. */
static cuh_stream exposed;
static cuh_pool pool;

static void must(cuh_status status, const char *call) {
    if (status == CUH_OK) return;
    fprintf(stderr, "%s: %d\n", call, status);
    exit(1);
}

static void cached_on(cuh_stream on) {
    cuh_device_ptr buffer;
    MUST(cuh_device_ptr_alloc(on, 4096, &buffer));
    MUST(cuh_release(buffer));
}

static void cached(void) { cached_on(stream); }
static void cached_raw(void) { cached_on(exposed); }

static void uncached(void) {
    cuh_device_ptr buffer;
    MUST(cuh_device_ptr_alloc_from_pool(pool, exposed, 4096, &buffer));
    MUST(cuh_release(buffer));
}

static void used_elsewhere(void) {
    cuh_device_ptr buffer;
    MUST(cuh_device_ptr_alloc(stream, 4096, &buffer));
    MUST(cuh_device_ptr_record_use(buffer, exposed));
    MUST(cuh_release(buffer));
}

static void event(void) {
    cuh_event made;
    MUST(cuh_event_create(context, CUH_EVENT_DISABLE_TIMING, &made));
    MUST(cuh_release(made));
}

static void created_stream(void) {
    cuh_stream made;
    MUST(cuh_stream_create(context, CUH_STREAM_NON_BLOCKING, 0, &made));
    MUST(cuh_release(made));
}

static void retained(void) {
    MUST(cuh_retain(stream));
    MUST(cuh_release(stream));
}

static const struct {
    const char *name;
    void (*run)(void);
} OPERATIONS[] = {
    {"cached", cached}, {"cached_raw", cached_raw}, {"uncached", uncached}, {"used", used_elsewhere},
    {"event", event},   {"stream", created_stream}, {"retain", retained},
};

__attribute__((noipa)) void counted(void (*run)(void), long repeats) {
    while (repeats-- > 0) run();
}

int main(int argc, char **argv) {
    struct CUstream_st *raw;
    for (size_t i = 0; argc == 3 && i < sizeof OPERATIONS / sizeof *OPERATIONS; i++) {
        if (strcmp(argv[1], OPERATIONS[i].name) != 0) continue;
        MUST(cuh_context_primary(0, &context));
        MUST(cuh_context_set_current(context, NULL));
        MUST(cuh_stream_create(context, CUH_STREAM_NON_BLOCKING, 0, &stream));
        MUST(cuh_stream_create(context, CUH_STREAM_NON_BLOCKING, 0, &exposed));
        MUST(cuh_stream_raw(exposed, &raw));
        MUST(cuh_pool_create(0, NULL, &pool));
        /* The first ones fill the caches. */
        for (int warm = 0; warm < 10; warm++) OPERATIONS[i].run();
        counted(OPERATIONS[i].run, atol(argv[2]));
        return 0;
    }
    fprintf(stderr, "usage: %s OPERATION REPEATS\n", argv[0]);
    return 2;
}
