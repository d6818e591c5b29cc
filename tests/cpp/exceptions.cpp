// What is thrown, and that nothing is thrown through the C library.
#include "test.hpp"

namespace {

struct Mine {
    int value;
};

template <class Exception, class Body>
Exception thrown_by(Body body) {
    try {
        body();
    } catch (const Exception &exception) {
        return exception;
    }
    std::fputs("nothing was thrown\n", stderr);
    std::abort();
}

}  // namespace

TEST(check_and_value_throw_the_status_and_message) {
    const auto from_value = thrown_by<cuh::Error>([] { cuh::StreamHandle::create(nullptr).value(); });
    EXPECT(from_value.code() == CUH_ERROR_INVALID_HANDLE);
    EXPECT(std::string(from_value.what()).find("cuh_stream_create") == 0);
    const auto from_check = thrown_by<cuh::Error>([] { cuh::StreamHandle().synchronize().check(); });
    EXPECT(std::string(from_check.what()).find("cuh_stream_synchronize") == 0);
}

TEST(an_exception_from_an_operation_arrives_after_the_restore) {
    const auto nested = [] { cuh::invoke_in_context(primary(), [] { throw Mine{7}; }).check(); };
    EXPECT(thrown_by<Mine>([&] { cuh::invoke_in_context(primary(), nested).check(); }).value == 7);
    EXPECT(current_in_driver() == nullptr);
}

TEST(an_operation_that_throws_is_not_undone) {
    const cuh::ContextHandle context = primary();
    const bool restore_fails = fail_next_restore();
    const auto run = [&] {
        cuh::invoke_in_context_or_undo(context, [] { throw Mine{1}; }, [] { std::abort(); }).check();
    };
    EXPECT(thrown_by<Mine>(run).value == 1);
    if (restore_fails) recover_from_failed_restore();
}

TEST(an_exception_from_an_undo_arrives) {
    const cuh::ContextHandle context = primary();
    if (!fail_next_restore()) return;
    const auto run = [&] { cuh::invoke_in_context_or_undo(context, [] {}, [] { throw Mine{2}; }).check(); };
    EXPECT(thrown_by<Mine>(run).value == 2);
    recover_from_failed_restore();
}

TEST(an_exception_cancels_a_guarded_capture) {
    const cuh::StreamHandle stream = new_stream();
    const auto memory = cuh::GraphMemoryHandle::create(0).value();
    const auto fail_midway = [&] {
        const cuh::CaptureGuard guard = stream.capture(CUH_CAPTURE_GLOBAL, memory).value();
        cuh::DevicePtrHandle::alloc(stream, 256).value().fill(0, 256, 1, stream).check();
        throw Mine{3};
    };
    EXPECT(thrown_by<Mine>(fail_midway).value == 3);
    EXPECT(!cuh::call<cuh_stream_graph_memory>(stream).value());
    stream.synchronize().check();
}

TEST(an_exception_passes_through_submit) {
    const cuh::StreamHandle stream = new_stream();
    const auto run = [&] { stream.submit({}, [](CUstream_st *) { throw Mine{4}; }).check(); };
    EXPECT(thrown_by<Mine>(run).value == 4 && current_in_driver() == nullptr);
    stream.capture(CUH_CAPTURE_GLOBAL).value().end().check();

    const auto foreign = [&] { stream.submit({}, [](CUstream_st *) { return CUBLAS_STATUS_ALLOC_FAILED; }).check(); };
    EXPECT(strstr(thrown_by<cuh::Error>(foreign).what(), "cublasStatus_t 3") != nullptr);
}
