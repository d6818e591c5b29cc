// Mistakes that the compiler must refuse, one for each macro.
#include <cuhandle.hpp>

void mistake(const cuh::StreamHandle &stream, const cuh::EventHandle &event,
             const cuh::KernelHandle &kernel) {
#if defined(WRONG_KIND)
    cuh::call<cuh_stream_synchronize>(event).check();
#elif defined(RELEASE_TWICE)
    cuh::call<cuh_release>(stream).check();
#elif defined(C_HANDLE)
    kernel.launch(stream, cuh::launch_config({1}, {1}), cuh_device_ptr()).check();
#elif defined(RETURNS_BOOL)
    cuh::invoke_in_context(nullptr, [] { return true; }).check();
#elif defined(IGNORED_STATUS)
    stream.synchronize();
#endif
}
