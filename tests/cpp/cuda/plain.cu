// Every test of cuhandle.hpp again, as nvcc compiles it. It calls no runtime, so it runs on the simulator too.
#include <cuda.h>

#include "../buffers.cpp"
#include "../calls.cpp"
#include "../exceptions.cpp"
#include "../handles.cpp"
#include "../invoke.cpp"
#include "../kernels.cpp"
#include "../submit.cpp"

TEST(the_runtimes_statuses_are_the_drivers) {
    EXPECT(cuh::invoke_in_context(primary(), [] { return cudaErrorMemoryAllocation; }).code() == 2);
}
