// What a launch checks, its attributes, and what libraries and modules give.
#include "add_one.h"
#include "test.hpp"

namespace {

const cuh_launch_config FOUR_THREADS = cuh::launch_config({1}, {4});

cuh::KernelHandle increment() {
    const cuh_jit_options options{sizeof options, CUH_JIT_LINE_INFO, 0};
    return cuh::LibraryHandle::load_with(ADD_ONE_PTX, sizeof ADD_ONE_PTX, options).value().kernel("add_one").value();
}

}  // namespace

TEST(a_launch_checks_its_arguments_if_the_driver_can_tell) {
    const cuh::StreamHandle stream = new_stream();
    const cuh::KernelHandle kernel = increment();
    const auto buffer = buffer_of(Numbers{0}, stream);
    if (cuh::call<cuh_kernel_parameters>(kernel, stream.context().value(), nullptr, 0).code() != CUH_ERROR_UNSUPPORTED) {
        const cuh::Status wide = kernel.launch(stream, FOUR_THREADS, buffer, 2.0);
        EXPECT(wide.code() == CUH_ERROR_INVALID_ARGUMENT);
        EXPECT(says(wide, "argument 2, of type double, has size 8, and the kernel's parameter has size 4"));
        EXPECT(says(kernel.launch(stream, FOUR_THREADS, 0, 1), "argument 1, of type int, has size 4"));
        EXPECT(says(kernel.launch(stream, FOUR_THREADS), "takes 2 arguments, and was given 0"));
        EXPECT(says(kernel.launch(stream, FOUR_THREADS, buffer, 1, 1), "takes 2 arguments, and was given 3"));
        EXPECT(says(buffer.view(0, 2), "cuh_device_ptr_view"));
    }
    kernel.launch(stream, FOUR_THREADS, buffer, 1u).check();
    EXPECT(elements(buffer, stream) == Numbers{1});
}

TEST(a_launch_asks_for_the_parameters_in_the_streams_context) {
    const cuh::StreamHandle stream = new_stream();
    const auto buffer = buffer_of(Numbers{0}, stream);
    const cuh::KernelHandle kernel = increment();
    kernel.launch(stream, FOUR_THREADS, buffer, 1u).check();
    EXPECT(elements(buffer, stream) == Numbers{1} && current_in_driver() == nullptr);
}

TEST(an_empty_grid_does_nothing) {
    const cuh::StreamHandle stream = new_stream();
    const auto buffer = buffer_of(Numbers{0}, stream);
    increment().launch(stream, cuh::launch_config({0}, {1}), buffer, 1u).check();
    increment().launch(stream, cuh::launch_config({1, 1, 0}, {1}), buffer, 1u).check();
    EXPECT(elements(buffer, stream) == Numbers{0});
}

TEST(a_launch_takes_attributes) {
    const cuh::StreamHandle stream = new_stream();
    const auto buffer = buffer_of(Numbers{0, 0}, stream);
    const auto launch = [&](const cuh_launch_attributes &attributes) {
        return increment().launch_with(stream, cuh::launch_config({2}, {1}), attributes, buffer, 2u);
    };
    launch(cuh::launch_attributes(CUH_LAUNCH_COOPERATIVE)).check();
    EXPECT(!launch(cuh::launch_attributes(0, {3})).ok());
    EXPECT(launch(cuh::launch_attributes(1u << 31)).code() == CUH_ERROR_INVALID_ARGUMENT);
    EXPECT((elements(buffer, stream) == Numbers{1, 1}));
}

TEST(libraries_and_modules_give_kernels_and_globals) {
    const std::string code = ADD_ONE_PTX + std::string(".visible .global .align 4 .u32 table[4];\n");
    const cuh::StreamHandle stream = new_stream();
    const auto count_in = [&](const cuh::KernelHandle &kernel, const cuh::DevicePtrHandle &global) {
        const auto table = cuh::Buffer<uint32_t>::of(global).value();
        kernel.launch(stream, FOUR_THREADS, table, 3u).check();
        EXPECT((elements(table, stream) == Numbers{1, 1, 1, 0}));
    };
    const auto library = cuh::LibraryHandle::load(code.data(), code.size()).value();
    count_in(library.kernel("add_one").value(), library.global(primary(), "table").value());
    const auto loaded = cuh::ModuleHandle::load(primary(), code.data(), code.size()).value();
    count_in(loaded.kernel("add_one").value(), loaded.global("table").value());
    EXPECT(loaded.raw().value() && loaded.kernel("absent").code() == CUH_CUDA_ERROR_NOT_FOUND);
}
