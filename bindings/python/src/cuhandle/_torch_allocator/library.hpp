// The library's functions that the allocator calls. Python chooses the copy of the library, so they are not linked.
#pragma once

#include <c10/util/Exception.h>
#include <dlfcn.h>

#include <memory>
#include <string>

#include "cuhandle.h"

#define CALLS(X)                                                                                          \
    X(address_alloc) X(cache_trim) X(context_primary) X(context_synchronize) X(device_total_memory)        \
    X(error_message) X(flush) X(graph_memory_create) X(memory_reset_peaks) X(memory_set_limit)             \
    X(memory_statistic) X(pool_library) X(pool_set_access) X(release) X(stream_borrow)                     \
    X(stream_set_graph_memory) X(torch_free) X(torch_record_stream)

inline struct Calls {
#define DECLARE(name) decltype(&cuh_##name) name;
    CALLS(DECLARE)

    void find_in(const char *file) {
        void *library = dlopen(file, RTLD_NOW | RTLD_NOLOAD);
#define FIND(name) name = reinterpret_cast<decltype(name)>(dlsym(library, "cuh_" #name));
        CALLS(FIND)
    }
} cuh;

inline std::string message_of(cuh_status status) {
    std::string text(cuh.error_message(status, nullptr, 0), '\0');
    cuh.error_message(status, text.data(), text.size() + 1);
    return text;
}

inline void check(cuh_status status) { TORCH_CHECK(status == CUH_OK, message_of(status)); }

template <class C>
using Owned = std::shared_ptr<std::remove_pointer_t<C>>;

/// Calls a function whose last argument is a handle output.
template <class C, class Function, class... Arguments>
Owned<C> make(Function function, Arguments... arguments) {
    C handle = nullptr;
    check(function(arguments..., &handle));
    return Owned<C>(handle, cuh.release);
}

inline uint64_t statistic(int device, int32_t which) {
    uint64_t bytes = 0;
    check(cuh.memory_statistic(device, which, &bytes));
    return bytes;
}

inline size_t total_memory(int device) {
    size_t bytes = 0;
    check(cuh.device_total_memory(device, &bytes));
    return bytes;
}
