// invoke_in_context and invoke_in_context_or_undo, with steps that do not throw.
#include "test.hpp"

TEST(invoke_switches_and_restores) {
    const cuh::ContextHandle context = primary();
    CUctx_st *inside = nullptr;
    cuh::invoke_in_context(context, [&] { inside = current_in_driver(); }).check();
    EXPECT(inside == context.raw().value() && current_in_driver() == nullptr);
}

static cuh_status time_out() { return CUH_ERROR_TIMEOUT; }

TEST(invoke_passes_on_each_form_of_status) {
    enum DriverResult { NOT_READY = 600 };
    const auto named = [] { return NOT_READY; };
    EXPECT(cuh::invoke_in_context(primary(), named).code() == 600);
    EXPECT(cuh::invoke_in_context(primary(), time_out).code() == CUH_ERROR_TIMEOUT);
    EXPECT(cuh::invoke_in_context(primary(), [] { return cuh::Status(2); }).code() == 2);
    EXPECT(cuh::invoke_in_context(nullptr, [] { std::abort(); }).code() == CUH_ERROR_INVALID_HANDLE);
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
