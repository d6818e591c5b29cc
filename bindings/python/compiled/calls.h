/* The library's functions that the module calls. Python chooses the copy of the library, so they are not linked. */
#include <cuhandle.h>

#define CALLS(X)                                                                                           \
    X(address_alloc) X(address_try_alloc) X(address_try_free) X(context_primary) X(device_ptr_address)     \
    X(device_ptr_alloc) X(device_ptr_location) X(device_ptr_size) X(dlpack_export) X(dlpack_export_legacy) \
    X(error_message) X(event_create) X(event_query) X(event_record) X(kernel_launch_with) X(release)       \
    X(stream_is_capturing) X(stream_legacy) X(stream_per_thread) X(stream_query) X(stream_raw)             \
    X(stream_wait_event) X(stream_wait_stream) X(torch_free)

#define DECLARE(name) __typeof__(cuh_##name) *name;
static struct {
    CALLS(DECLARE)
} cuh;

#define FIND(name) if (!(*(void **)&cuh.name = find("cuh_" #name))) return -1;
static int find_calls(void *(*find)(const char *)) {
    CALLS(FIND)
    return 0;
}

#define atomic_read(place) __atomic_load_n(place, __ATOMIC_ACQUIRE)
#define atomic_swap(place, value) __atomic_exchange_n(place, value, __ATOMIC_ACQ_REL)
#define atomic_add(place, value) __atomic_add_fetch(place, value, __ATOMIC_RELAXED)
