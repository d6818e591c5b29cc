// Every test again as nvcc compiles it, and our handles beside the CUDA runtime. It needs a real GPU.
#include <cuda.h>

#include "main.cpp"

#include "calls.cpp"
#include "exceptions.cpp"
#include "handles.cpp"
#include "invoke.cpp"

__global__ void store(uint32_t *values, uint32_t value) { values[threadIdx.x] = value; }

TEST(a_runtime_kernel_runs_on_our_stream_and_buffer) {
    const cuh::StreamHandle stream = new_stream();
    const auto buffer = cuh::DevicePtrHandle::alloc(stream, sizeof(Values)).value();
    cuh::invoke_in_context(primary(), [&] {
        store<<<1, 4, 0, stream.raw().value()>>>(reinterpret_cast<uint32_t *>(buffer.address().value()), 9);
        return cudaGetLastError();
    }).check();
    buffer.record_use(stream).check();
    EXPECT((contents(buffer, stream) == Values{9, 9, 9, 9}));
}
