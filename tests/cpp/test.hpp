// What the C++ tests share.
#ifndef TEST_HPP
#define TEST_HPP

#include <cuhandle.hpp>

#include "simulated_kernels.h"

bool register_test(const char *name, void (*body)());

#define TEST(name)                                                                   \
    static void name();                                                              \
    [[maybe_unused]] static const bool name##_is_known = register_test(#name, name); \
    static void name()

inline cuh::ContextHandle primary() { return cuh::ContextHandle::primary(0).value(); }
inline cuh::StreamHandle new_stream() {
    return cuh::StreamHandle::create(primary(), CUH_STREAM_NON_BLOCKING).value();
}

/// Asks the driver, not the library.
CUctx_st *current_in_driver();

inline constexpr cuh_status UNKNOWN_ERROR = 999;

/// Makes the simulator fail the restore after the next switch of context, with UNKNOWN_ERROR. Returns false
/// on a real driver.
bool fail_next_restore();

/// Undoes what the failed restore left behind.
inline void recover_from_failed_restore() { cuh::ContextHandle().set_current().check(); }

#endif
