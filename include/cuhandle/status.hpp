// Failures. A part of cuhandle.hpp.
// SPDX-License-Identifier: MIT OR Apache-2.0

#ifndef CUHANDLE_STATUS_HPP
#define CUHANDLE_STATUS_HPP

// A program that saw only some parts would have handle classes without their members.
#ifndef CUHANDLE_HPP
#error "include <cuhandle.hpp>, not its parts"
#endif

#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <utility>

#include "../cuhandle.h"

namespace cuh {

namespace detail {

inline std::string library_message(cuh_status code) {
    std::string text(cuh_error_message(code, nullptr, 0), '\0');
    cuh_error_message(code, text.data(), text.size() + 1);
    return text;
}

/// The thread's latest failure of those that the library has no words for, because these headers found them.
/// It has no destructor, so that it lasts through the thread's exit.
struct OwnFailure {
    cuh_status code;
    char text[512];
};
inline thread_local OwnFailure own_failure{};

/// Makes `text` the message of `code` until the thread's next failure. To notice that one, it leaves a failure
/// in the library as a mark, which any later one replaces.
inline cuh_status fail(cuh_status code, const std::string &text) noexcept {
    int32_t unused;
    cuh_handle_kind(nullptr, &unused);
    own_failure.code = code;
    own_failure.text[text.copy(own_failure.text, sizeof own_failure.text - 1)] = '\0';
    return code;
}

inline bool is_own_failure(cuh_status code) {
    return code != CUH_OK && code == own_failure.code &&
           library_message(CUH_ERROR_INVALID_HANDLE).rfind("cuh_handle_kind:", 0) == 0;
}

/// For messages. It does without typeid, which a program may have turned off.
template <class Named>
const char *signature() noexcept {
#ifdef _MSC_VER
    return __FUNCSIG__;
#else
    return __PRETTY_FUNCTION__;
#endif
}

inline std::string type_in(const std::string &signature) {
    const std::size_t equals = signature.find(" = ");
    return equals == std::string::npos ? signature : signature.substr(equals + 3, signature.size() - equals - 4);
}

}  // namespace detail

/// What check() and value() throw.
class Error : public std::runtime_error {
public:
    Error(cuh_status code, const std::string &message) : std::runtime_error(message), code_(code) {}
    cuh_status code() const noexcept { return code_; }

private:
    cuh_status code_;
};

/// What a call came to.
class [[nodiscard]] Status {
public:
    constexpr explicit Status(cuh_status code = CUH_OK) noexcept : code_(code) {}

    constexpr cuh_status code() const noexcept { return code_; }
    constexpr bool ok() const noexcept { return code_ == CUH_OK; }
    const char *name() const noexcept { return cuh_status_name(code_); }

    /// It names the call and the cause if asked on the failing thread, before its next failure.
    std::string message() const {
        return detail::is_own_failure(code_) ? detail::own_failure.text : detail::library_message(code_);
    }

    /// Returns only if the call succeeded.
    template <bool = CUH_HAS_EXCEPTIONS>
    void check() const {
        if (ok()) return;
#ifdef __cpp_exceptions
        throw Error(code_, message());
#else
        std::fprintf(stderr, "cuhandle: %s\n", message().c_str());
        std::abort();
#endif
    }

private:
    cuh_status code_;
};

/// A call's status and its output.
template <class T>
class [[nodiscard]] Result : public Status {
public:
    Result(Status status, T value) noexcept : Status(status), value_(std::move(value)) {}

    /// The output, after check().
    template <bool Throws = CUH_HAS_EXCEPTIONS>
    const T &value() const & {
        check<Throws>();
        return value_;
    }
    template <bool Throws = CUH_HAS_EXCEPTIONS>
    T value() && {
        check<Throws>();
        return std::move(value_);
    }

private:
    T value_;
};

}  // namespace cuh

#endif  // CUHANDLE_STATUS_HPP
