// Running the caller's code inside a call. A part of cuhandle.hpp.
// SPDX-License-Identifier: MIT OR Apache-2.0

#ifndef CUHANDLE_INVOKE_HPP
#define CUHANDLE_INVOKE_HPP

#include <cstddef>
#include <exception>
#include <string>
#include <tuple>
#include <type_traits>

#include "reference.hpp"

namespace cuh {

namespace detail {

/// Whether an enum is CUresult, or cudaError_t, which has the same numbers. Neither header need be included.
template <class Enum, class = void>
inline constexpr bool is_driver_result = false;
template <class Enum>
inline constexpr bool is_driver_result<Enum, std::void_t<decltype(Enum::CUDA_ERROR_UNKNOWN)>> = true;
template <class Enum, class = void>
inline constexpr bool is_runtime_result = false;
template <class Enum>
inline constexpr bool is_runtime_result<Enum, std::void_t<decltype(Enum::cudaErrorUnknown)>> = true;

/// Whether an enum is the status of one of NVIDIA's libraries, whose numbers mean other things than the driver's.
template <class Enum>
std::false_type has_own_numbers(const void *);
#define CUH_LIBRARY_STATUS(SUCCESS) \
    template <class Enum>           \
    std::true_type has_own_numbers(decltype(Enum::SUCCESS) *);
CUH_LIBRARY_STATUS(CUBLAS_STATUS_SUCCESS)
CUH_LIBRARY_STATUS(CUDNN_STATUS_SUCCESS)
CUH_LIBRARY_STATUS(CUFFT_SUCCESS)
CUH_LIBRARY_STATUS(CURAND_STATUS_SUCCESS)
CUH_LIBRARY_STATUS(CUSOLVER_STATUS_SUCCESS)
CUH_LIBRARY_STATUS(CUSPARSE_STATUS_SUCCESS)
CUH_LIBRARY_STATUS(CUTENSOR_STATUS_SUCCESS)
CUH_LIBRARY_STATUS(NPP_NO_ERROR)
CUH_LIBRARY_STATUS(NVJITLINK_SUCCESS)
CUH_LIBRARY_STATUS(NVJPEG_STATUS_SUCCESS)
CUH_LIBRARY_STATUS(NVML_SUCCESS)
CUH_LIBRARY_STATUS(NVRTC_SUCCESS)
CUH_LIBRARY_STATUS(ncclSuccess)
#undef CUH_LIBRARY_STATUS

template <class Step, class... Arguments>
cuh_status status_of(Step &step, Arguments... arguments) {
    using Returned = std::decay_t<decltype(step(arguments...))>;
    if constexpr (std::is_void_v<Returned>) {
        step(arguments...);
        return CUH_OK;
    } else if constexpr (std::is_same_v<Returned, Status>) {
        return step(arguments...).code();
    } else if constexpr (std::is_enum_v<Returned> && !is_driver_result<Returned> && !is_runtime_result<Returned>) {
        constexpr bool foreign = decltype(has_own_numbers<Returned>(static_cast<Returned *>(nullptr)))::value;
        const auto value = static_cast<long long>(step(arguments...));
        if (value == 0) return CUH_OK;
        return fail(foreign ? CUH_CUDA_ERROR_UNKNOWN : static_cast<cuh_status>(value),
                    "it returned the " + type_in(signature<Returned>()) + " " + std::to_string(value));
    } else {
        static_assert(std::is_same_v<Returned, cuh_status> || std::is_enum_v<Returned>,
                      "return nothing, a cuh::Status, a cuh_status or a library's status enum");
        return static_cast<cuh_status>(step(arguments...));
    }
}

/// Carries the steps through a C call, and around it what cannot go through: an exception, or a message of
/// these headers.
template <bool Throws, class... Steps>
class Callbacks {
public:
    explicit Callbacks(Steps &...steps) noexcept : steps_(steps...) {}

    template <std::size_t Index, class... Arguments>
    static cuh_status run(void *user, Arguments... arguments) noexcept {
        auto &self = *static_cast<Callbacks *>(user);
#ifdef __cpp_exceptions
        try {
            return self.template step<Index>(arguments...);
        } catch (...) {
            self.thrown_ = std::current_exception();
            return CUH_ERROR_INTERNAL;  // Any failure will do: finish() throws in its place.
        }
#else
        return self.template step<Index>(arguments...);
#endif
    }

    Status finish(cuh_status status, const char *what) const {
        if (thrown_) std::rethrow_exception(thrown_);
        return Status(message_.empty() ? status : fail(status, what + (" failed: " + message_)));
    }

private:
    template <std::size_t Index, class... Arguments>
    cuh_status step(Arguments... arguments) {
        const cuh_status status = status_of(std::get<Index>(steps_), arguments...);
        // Only the first step's status is ever passed on.
        if (Index == 0 && is_own_failure(status)) message_ = own_failure.text;
        return status;
    }

    std::tuple<Steps &...> steps_;
    std::exception_ptr thrown_;
    std::string message_;
};

}  // namespace detail

/// Runs `operation` with `context` current, then restores the thread's own. It returns nothing, a Status, a
/// cuh_status, a CUresult or a cudaError_t. Any other enum is a success if it is 0, and else the message has
/// its type and value. The status is then CUH_CUDA_ERROR_UNKNOWN for the enums of NVIDIA's libraries, such as
/// cublasStatus_t, and the value for the rest. What it throws is caught, and thrown again once the context is
/// restored.
template <class Operation, bool Throws = CUH_HAS_EXCEPTIONS>
Status invoke_in_context(Borrowed<cuh_context> context, Operation &&operation) {
    using Callbacks = detail::Callbacks<Throws, Operation>;
    Callbacks callbacks(operation);
    return callbacks.finish(cuh_context_invoke(context, &Callbacks::template run<0>, &callbacks),
                            "cuh_context_invoke: the operation");
}

/// Like invoke_in_context. If `operation` succeeds but the restore fails, it runs `undo`, and returns the
/// restore's status or throws what `undo` threw. `flags` is 0 or CUH_UNDO_NEEDS_CONTEXT.
template <class Operation, class Undo, bool Throws = CUH_HAS_EXCEPTIONS>
Status invoke_in_context_or_undo(Borrowed<cuh_context> context, Operation &&operation, Undo &&undo,
                                 uint32_t flags = 0) {
    using Callbacks = detail::Callbacks<Throws, Operation, Undo>;
    Callbacks callbacks(operation, undo);
    return callbacks.finish(cuh_context_invoke_or_undo(context, &Callbacks::template run<0>,
                                                       &Callbacks::template run<1>, &callbacks, flags),
                            "cuh_context_invoke_or_undo: the operation");
}

}  // namespace cuh

#endif  // CUHANDLE_INVOKE_HPP
