// invoke_in_context and invoke_in_context_or_undo, with steps that do not throw.
#include <cuda.h>

#include "test.hpp"

TEST(invoke_switches_and_restores) {
    const cuh::ContextHandle context = primary();
    CUctx_st *inside = nullptr;
    cuh::invoke_in_context(context, [&] { inside = current_in_driver(); }).check();
    EXPECT(inside == context.raw().value() && current_in_driver() == nullptr);
}

static cuh_status time_out() { return CUH_ERROR_TIMEOUT; }

TEST(invoke_passes_on_each_form_of_status) {
    EXPECT(cuh::invoke_in_context(primary(), [] { return CUDA_ERROR_NOT_READY; }).code() == 600);
    EXPECT(cuh::invoke_in_context(primary(), time_out).code() == CUH_ERROR_TIMEOUT);
    EXPECT(cuh::invoke_in_context(primary(), [] { return cuh::Status(2); }).code() == 2);
    EXPECT(cuh::invoke_in_context(nullptr, [] { std::abort(); }).code() == CUH_ERROR_INVALID_HANDLE);
}

TEST(another_librarys_enum_is_not_taken_for_the_drivers) {
    EXPECT(cuh::invoke_in_context(primary(), [] { return CUBLAS_STATUS_SUCCESS; }).ok());
    const cuh::Status failed = cuh::invoke_in_context(primary(), [] { return CUBLAS_STATUS_ALLOC_FAILED; });
    EXPECT(failed.code() == CUH_CUDA_ERROR_UNKNOWN);
    EXPECT(failed.message() == "cuh_context_invoke: the operation failed: it returned the cublasStatus_t 3");

    enum ncclResult_t { ncclSuccess, ncclUnhandledCudaError };
    EXPECT(cuh::invoke_in_context(primary(), [] { return ncclUnhandledCudaError; }).code() == CUH_CUDA_ERROR_UNKNOWN);
}

TEST(an_enum_of_the_programs_keeps_its_number) {
    enum class Scoped : uint8_t { bad = 200 };
    const cuh::Status failed = cuh::invoke_in_context(primary(), [] { return Scoped::bad; });
    EXPECT(failed.code() == 200 && says(failed, "Scoped 200"));
}

TEST(a_message_gives_way_to_the_next_failure) {
    EXPECT(says(cuh::invoke_in_context(primary(), [] { return CUBLAS_STATUS_ALLOC_FAILED; }), "cublasStatus_t"));
    const cuh::Status next = cuh::invoke_in_context(primary(), [] { return CUDA_ERROR_UNKNOWN; });
    EXPECT(next.code() == CUH_CUDA_ERROR_UNKNOWN && !says(next, "cublasStatus_t"));
}

TEST(invoke_keeps_the_inner_message) {
    const auto allocate = []() -> cuh::Status { return cuh::DevicePtrHandle::alloc(nullptr, 1); };
    EXPECT(says(cuh::invoke_in_context(primary(), allocate), "the operation failed: cuh_device_ptr_alloc: "));
    const auto nested = [] { return new_stream().submit({}, [](CUstream) { return CUBLAS_STATUS_ALLOC_FAILED; }); };
    EXPECT(says(cuh::invoke_in_context_or_undo(primary(), nested, [] {}),
                "the operation failed: cuh_stream_submit: the work failed: it returned the cublasStatus_t 3"));
}

TEST(undo_runs_only_when_the_restore_fails_after_a_success) {
    const cuh::ContextHandle context = primary();
    int undone = 0;
    const auto undo = [&] { ++undone; };
    cuh::invoke_in_context_or_undo(context, [] {}, undo).check();
    EXPECT(cuh::invoke_in_context_or_undo(context, time_out, undo).code() == CUH_ERROR_TIMEOUT);
    EXPECT(undone == 0);

    if (!fail_next_restore()) return;
    EXPECT(
        cuh::invoke_in_context_or_undo(context, [] {}, undo, CUH_UNDO_NEEDS_CONTEXT).code() == UNKNOWN_ERROR);
    EXPECT(undone == 1);
    recover_from_failed_restore();
}
