/* A DLL that uses the library releases its handles when it is told of exit. By then Windows has killed every other
 * thread, perhaps with a lock each, and has not told the library yet.
 *
 * Built with PLUGIN, this is that DLL. Without, it is the program, which ends by exit or, given an argument, by
 * ExitProcess. */
#include <windows.h>

#include "../../c_examples/check.h"

#ifdef PLUGIN

enum { DEINITIALIZED = 4 };

static cuh_context context;
static cuh_stream stream, idle;
static cuh_device_ptr buffer, pinned;
static cuh_host host;
static cuh_owner token, owner;
static volatile LONG rounds, has_called_back;

static void call_back(void *unused) {
    (void)unused;
    has_called_back = 1;
}

/* Takes the locks of the cache, the registry, the notes, the queue and a host. Once exit has begun, calls may fail. */
static DWORD WINAPI keep_busy(void *unused) {
    (void)unused;
    for (;;) {
        char report[64];
        cuh_device_ptr block;
        cuh_stream other;
        cuh_owner passing;
        uint64_t taken;
        size_t count;
        if (cuh_device_ptr_alloc(stream, 64, &block) == CUH_OK) cuh_release(block);
        if (cuh_stream_create(context, 0, 0, &other) == CUH_OK) cuh_release(other);
        if (cuh_host_token_owner(host, 1, &passing) == CUH_OK) cuh_release_deferred(passing);
        cuh_host_poll(host, &taken, 1, &count);
        cuh_report(CUH_REPORT_TEXT, report, sizeof report, NULL);
        InterlockedIncrement(&rounds);
    }
    return 0;
}

__declspec(dllexport) void start(void) {
    int index;
    CHECK(cuh_context_primary(0, &context));
    CHECK(cuh_stream_create(context, 0, 0, &stream));
    CHECK(cuh_stream_create(context, 0, 0, &idle));
    CHECK(cuh_device_ptr_alloc(stream, 64, &buffer));
    CHECK(cuh_device_ptr_alloc_pinned(context, NULL, 64, &pinned));
    CHECK(cuh_host_create(&host));
    CHECK(cuh_host_token_owner(host, 0, &token));
    CHECK(cuh_owner_create(NULL, call_back, NULL, &owner));
    for (index = 0; index < 4; index++) EXPECT(CreateThread(NULL, 0, keep_busy, NULL, 0, NULL) != NULL);
    while (rounds < 40) Sleep(1);
}

BOOL WINAPI DllMain(HINSTANCE self, DWORD reason, void *reserved) {
    (void)self, (void)reserved;
    if (reason == DLL_PROCESS_DETACH) {
        cuh_handle handles[] = {buffer, pinned, idle, stream, token, owner, host, context};
        size_t index, released = 0, count = sizeof handles / sizeof *handles;
        DWORD written;
        for (index = 0; index < count; index++) released += cuh_release(handles[index]) == CUH_OK;
        if (released == count && cuh_flush(-1) == DEINITIALIZED && !has_called_back)
            WriteFile(GetStdHandle(STD_OUTPUT_HANDLE), "released", 8, &written, NULL);
    }
    return TRUE;
}

#else

__declspec(dllimport) void start(void);

LONG NTAPI LdrLockLoaderLock(ULONG flags, ULONG *outcome, ULONG_PTR *cookie);
void NTAPI RtlAcquirePebLock(void);

/* Windows takes these three locks before it kills the threads. Wine 8 leaves out the heap's, and then the next free of
 * any DLL can spin for ever. */
static void lock_as_windows_does(void) {
    ULONG_PTR cookie;
    LdrLockLoaderLock(0, NULL, &cookie);
    RtlAcquirePebLock();
    HeapLock(GetProcessHeap());
}

int main(int count, char **arguments) {
    (void)arguments;
    atexit(lock_as_windows_does);
    start();
    if (count > 1) {
        lock_as_windows_does();
        ExitProcess(0);
    }
    return 0;
}

#endif
