// Launches that the compiler must refuse, one for each macro.
#include <cuhandle/cuda_launch.hpp>

void kernel(float *values, int count);

cuh::Status mistake(const cuh::StreamHandle &stream, const cuh::Buffer<float> &floats) {
#if defined(TOO_FEW)
    return cuh::launch(stream, {1, 1}, kernel, floats);
#elif defined(OTHER_ELEMENT)
    return cuh::launch(stream, {1, 1}, kernel, cuh::Buffer<double>(), 1);
#elif defined(SWAPPED)
    return cuh::launch(stream, {1, 1}, kernel, floats, floats.data());
#elif defined(BUFFER_FOR_NUMBER)
    return cuh::launch(stream, {1, 1}, kernel, floats, floats);
#elif defined(UNTYPED)
    return cuh::launch(stream, {1, 1}, kernel, floats.handle(), 1);
#else
    return cuh::launch(stream, {1, 1}, kernel, floats, 1);
#endif
}
