// What every contender's program shares: its arguments, its output, and the bare driver.
#pragma once
#include <cuda.h>

#include <cstdio>
#include <cstdlib>
#include <string>

#define MUST(call) must(static_cast<int>(call), #call)

constexpr size_t kMiB = size_t{1} << 20;
// The size of a buffer wherever a case names none.
constexpr size_t kBytes = 4096;
// The exit status that tells benches/run that the contender ran out of device memory.
constexpr int kOutOfMemory = 3;

// Prints what the contender knows about a failure.
inline void (*explain_failure)(int status) = [](int) {};

inline void must(int status, const char* call) {
    if (status == 0) return;
    std::fprintf(stderr, "%s: %d\n", call, status);
    explain_failure(status);
    std::_Exit(status == CUDA_ERROR_OUT_OF_MEMORY ? kOutOfMemory : 1);
}

// What a program is asked to measure: PROGRAM PART VARIANT.
struct Request {
    std::string part, variant;

    Request(int count, char** arguments) {
        MUST(count != 3);
        part = arguments[1];
        variant = arguments[2];
    }
};

inline void print_result(const std::string& name, int threads, double value) {
    std::printf("%s\t%d\t%.3f\n", name.c_str(), threads, value);
    std::fflush(stdout);
}

inline double mebibytes(size_t bytes) { return static_cast<double>(bytes) / kMiB; }

// Makes the primary context of device 0 current on this thread.
inline void enter_context() {
    static CUcontext context = [] {
        CUcontext retained;
        MUST(cuInit(0));
        MUST(cuDevicePrimaryCtxRetain(&retained, 0));
        return retained;
    }();
    MUST(cuCtxSetCurrent(context));
}

inline CUstream new_stream() {
    CUstream stream;
    MUST(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return stream;
}

inline size_t free_bytes() {
    size_t free, total;
    MUST(cuMemGetInfo(&free, &total));
    return free;
}

// The device memory that has been taken since it was made, by the driver's account.
class MemoryMeter {
  public:
    double mebibytes_taken() const { return before_ - mebibytes(free_bytes()); }

  private:
    double before_ = mebibytes(free_bytes());
};

struct FreeAsync {
    CUstream stream;
    void operator()(void* pointer) const { MUST(cuMemFreeAsync(reinterpret_cast<CUdeviceptr>(pointer), stream)); }
};

// The device's default pool, set to keep its memory as every contender does.
inline CUmemoryPool default_pool() {
    CUmemoryPool pool;
    cuuint64_t keep_everything = ~cuuint64_t{0};
    MUST(cuDeviceGetDefaultMemPool(&pool, 0));
    MUST(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep_everything));
    return pool;
}
