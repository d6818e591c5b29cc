// A program outside the project, which also links the simulator to ask it what happened.
#include <cuhandle_sim.h>

#include <cuhandle.hpp>

int main() {
    const auto context = cuh::ContextHandle::primary(0).value();
    const int64_t before = cuhsim_live_count("stream");
    const auto stream = cuh::StreamHandle::create(context).value();
    return cuhsim_live_count("stream") > before ? 0 : 1;
}
