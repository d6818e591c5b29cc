// What the C++ tests share.
#ifndef TEST_HPP
#define TEST_HPP

#include <cuhandle.hpp>
#include <future>
#include <vector>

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

inline bool says(const cuh::Status &status, const char *words) {
    return status.message().find(words) != std::string::npos;
}

#ifndef CUBLAS_V2_H_
/// As cuBLAS declares it. To the driver, 3 means that it is not initialized.
typedef enum { CUBLAS_STATUS_SUCCESS = 0, CUBLAS_STATUS_ALLOC_FAILED = 3 } cublasStatus_t;
#endif

/// Keeps a stream's later work from starting, for as long as it lives.
class Gate {
public:
    explicit Gate(const cuh::StreamHandle &stream) {
        stream.launch_host_function([opened = opening_.get_future()] { opened.wait(); }).check();
    }
    ~Gate() { opening_.set_value(); }

private:
    std::promise<void> opening_;
};

template <class T>
std::vector<T> elements(const cuh::Buffer<T> &buffer, const cuh::StreamHandle &stream) {
    std::vector<T> values(buffer.size());
    buffer.read(values.data(), values.size(), stream).check();
    return values;
}

template <class T>
cuh::Buffer<T> buffer_of(const std::vector<T> &values, const cuh::StreamHandle &stream) {
    auto buffer = cuh::Buffer<T>::alloc(stream, values.size()).value();
    buffer.write_async(values.data(), values.size(), stream).check();
    return buffer;
}

using Numbers = std::vector<uint32_t>;

/// Asks the driver, not the library.
CUctx_st *current_in_driver();

inline constexpr cuh_status UNKNOWN_ERROR = 999;

/// Makes the simulator fail one of this thread's calls of `name`, after `skip` others. Returns false on a real
/// driver.
bool fail_once(const char *name, uint64_t skip, cuh_status status);

/// Fails the restore after the next switch of context.
inline bool fail_next_restore() { return fail_once("cuCtxSetCurrent", 1, UNKNOWN_ERROR); }

/// Undoes what the failed restore left behind.
inline void recover_from_failed_restore() { cuh::ContextHandle().set_current().check(); }

#endif
