/* Controls the simulated CUDA driver, libcuhandle_sim.so. C99; works without cuda.h and beside it.
 *
 * Link against the simulator, or find these functions with dlsym in the driver that is loaded: a real driver
 * has none of them. Any thread may call them. They are not driver calls, so they are never logged, counted
 * or made to fail, and they teach the ordering checker nothing unless they say so.
 *
 * An `int` result is a CUresult: 0 for success, 1 (CUDA_ERROR_INVALID_VALUE) for a bad argument.
 * A driver call is named as cuGetProcAddress names it: "cuMemAlloc", not "cuMemAlloc_v2".
 * A `stream` is a CUstream; 0, 1 and 2 are the default streams of the calling thread's current context.
 */
#ifndef CUHANDLE_SIM_H
#define CUHANDLE_SIM_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Configuration ---- */

/* Changes a setting. Each can also be given in the environment, as CUHSIM_DEVICES and so on.
 *
 *   devices         how many devices there are; with 0, cuInit answers 100       2
 *   driver_version  the version that it reports, and behaves as                  13000
 *   stub            1 to act as the toolkit's link-time stub, which answers 34   0
 *   hide            calls that cuGetProcAddress does not find, with commas       none
 *   without_pools   devices that have no memory pools, with commas               none
 *   without_virtual_memory  the same, for virtual memory                         none
 *   device_memory   bytes on each device                                         17179869184
 *   queue_depth     calls pending on a stream before one blocks; 0 for no limit  0
 *   strict          1 to refuse what only NVIDIA's documentation forbids         0
 *   on_violation    "record", "print" to stderr as well, or "abort" after that   print
 *
 * Once cuInit has succeeded, all but `on_violation` answer 800 (CUDA_ERROR_NOT_PERMITTED). */
int cuhsim_configure(const char *setting, const char *value);

/* ---- Fault injection ---- */

/* Only calls made by the calling thread count. */
#define CUHSIM_THIS_THREAD 1u
#define CUHSIM_INJECTED 2u
/* As a `count`: until cuhsim_faults_clear. */
#define CUHSIM_FOREVER UINT64_MAX

/* Lets `skip` calls of `call` pass, then makes the next `count` answer `result` and have no effect.
 * With a NULL `call`, calls of any name count: (NULL, n - 1, 1, ...) fails the nth driver call from now.
 * Several faults may be armed at once. `flags` is 0 or CUHSIM_THIS_THREAD. */
int cuhsim_fault_inject(const char *call, uint64_t skip, uint64_t count, int result, uint32_t flags);

/* Disarms every fault. Returns how many calls were made to fail since it was last called. */
uint64_t cuhsim_faults_clear(void);

/* ---- The call log ---- */

/* How many of the latest calls the log keeps. */
#define CUHSIM_LOG_LENGTH 65536u

typedef struct cuhsim_call {
    const char *name;  /* Valid for ever. */
    uint64_t thread;   /* As cuhsim_thread_id. */
    int32_t result;    /* -1 while the call has not returned. */
    uint32_t injected; /* 1 if cuhsim_fault_inject chose the result. */
} cuhsim_call;

/* How many times `call` has been entered since the process began; with NULL, any call.
 * `flags` is 0, CUHSIM_THIS_THREAD, or CUHSIM_INJECTED for the calls that an injected fault has answered. */
uint64_t cuhsim_call_count(const char *call, uint32_t flags);

/* One call. They are numbered from 0 as they are entered, so cuhsim_call_count(NULL, 0) is the next index.
 * Answers 500 (CUDA_ERROR_NOT_FOUND) for one that has not been made, or has left the log. */
int cuhsim_call_get(uint64_t index, cuhsim_call *out);

/* The calling thread's number, which is not 0 and is never reused. */
uint64_t cuhsim_thread_id(void);

/* ---- Live resources ---- */

/* How many resources of `kind` exist; with NULL, of all kinds; -1 if there is no such kind. Primary contexts,
 * default streams and default pools are not counted. Memory stops counting when its free is queued.
 *
 * Among the kinds are "context", "stream", "event", "pool", "device_memory", "managed_memory", "host_memory",
 * "host_registration", "pool_memory", "library", "graph", "graph_exec", "user_object", "array", "texture",
 * "surface" and "green_context". */
int64_t cuhsim_live_count(const char *kind);

/* The name of each kind in turn, valid for ever; NULL past the last. */
const char *cuhsim_kind_name(uint32_t index);

/* ---- Violations ---- */

#define CUHSIM_VIOLATION_ANY 0u
#define CUHSIM_VIOLATION_LEAK 1u           /* Recorded by cuhsim_check_leaks only. */
#define CUHSIM_VIOLATION_DOUBLE_FREE 2u
#define CUHSIM_VIOLATION_USE_AFTER_FREE 3u
#define CUHSIM_VIOLATION_UNORDERED 4u      /* A free or a reuse that is not ordered after a use. */
#define CUHSIM_VIOLATION_HANG 5u           /* The call would hang the real driver. */
#define CUHSIM_VIOLATION_CRASH 6u          /* The call would crash the real driver. */

/* How many violations of `kind` there have been since the last cuhsim_violations_clear. */
uint64_t cuhsim_violation_count(uint32_t kind);

/* One of the first 256 violations; 500 (CUDA_ERROR_NOT_FOUND) past the last. The text is copied as by
 * snprintf. `out_kind` may be NULL, and so may `text` if `size` is 0. */
int cuhsim_violation_get(uint64_t index, uint32_t *out_kind, char *text, size_t size);

void cuhsim_violations_clear(void);

/* Records a leak for each kind that has live resources. Returns how many resources that is. */
uint64_t cuhsim_check_leaks(void);

/* Tells the ordering checker that a range of live memory has a new owner, who will use it on `stream`: for
 * allocators that reuse a block without telling the driver. It records CUHSIM_VIOLATION_UNORDERED unless
 * every earlier access to the range is ordered before the end of `stream`, or is known to the host to be
 * complete, and no live graph or executable graph refers to the range. A capturing `stream` orders nothing.
 *
 * Order means happens-before: streams, events, and what queries and synchronization have told the host.
 * Work that merely happens to have finished is not ordered. */
int cuhsim_memory_new_owner(uint64_t address, size_t size, void *stream);

/* ---- Holding work back ---- */

/* Work queued on `stream` from now on does not start until cuhsim_stream_resume(*out_hold), even if the
 * stream is destroyed meanwhile. The stream counts as busy. It must not be capturing. */
int cuhsim_stream_hold(void *stream, uint64_t *out_hold);

/* Ends one hold, or with 0 all of them. */
int cuhsim_stream_resume(uint64_t hold);

/* Waits until all work that can run has run, and user objects that it let go of are destroyed. */
void cuhsim_settle(void);

/* How many threads are waiting inside a driver call: for queued work, for room in a queue, or held up by a
 * thread that is. */
uint32_t cuhsim_waiting_threads(void);

/* ---- Graphics interop ---- */

/* Stands in for a call such as cuGraphicsGLRegisterBuffer: registers a new buffer of `size` bytes with the
 * current context, and gives its CUgraphicsResource. Its contents last from one mapping to the next. */
int cuhsim_graphics_register(size_t size, void **out_resource);

/* ---- Kernels ---- */

/* One launch of a registered kernel; valid until its function returns. */
typedef struct cuhsim_launch {
    uint32_t grid[3];
    uint32_t block[3];
    uint32_t shared_bytes;
    uint32_t parameter_count;
    void *const *parameters; /* A pointer to a copy of each parameter, aligned for any scalar. */
    void *user;
} cuhsim_launch;

/* Does the work of a whole grid, on a thread of the simulator's. It may make no driver call. It returns 0, or
 * the CUresult with which the kernel faults its context, such as 700 (CUDA_ERROR_ILLEGAL_ADDRESS). */
typedef int (*cuhsim_kernel_fn)(const cuhsim_launch *launch);

/* Makes `function` the code of every PTX entry called `name`, from the next launch on. A launch fails if the
 * entry's parameters have other sizes. An entry that only returns or traps needs no function.
 *
 * To the ordering checker, a launch uses the memory that any 8-byte parameter points at. */
int cuhsim_kernel_register(const char *name, cuhsim_kernel_fn function, void *user,
                           const size_t *parameter_sizes, uint32_t parameter_count);

/* For a kernel: `size` bytes at a device address, or NULL if they are not all memory that its device may use.
 * They count as used by the launch. */
void *cuhsim_kernel_memory(const cuhsim_launch *launch, uint64_t address, size_t size);

/* For a kernel: what cudaGraphSetConditional does. `handle` is a CUgraphConditionalHandle of its context. */
int cuhsim_kernel_set_condition(const cuhsim_launch *launch, uint64_t handle, uint32_t value);

/* For a kernel: copies the element at (x, y, z) of a texture object of its context, unfiltered. `size` is the
 * size of an element. */
int cuhsim_kernel_texel(const cuhsim_launch *launch, uint64_t texture, uint32_t x, uint32_t y, uint32_t z,
                        void *out, size_t size);

#ifdef __cplusplus
}
#endif

#endif
