// Calling any C function with owning handles. A part of cuhandle.hpp.
// SPDX-License-Identifier: MIT OR Apache-2.0

#ifndef CUHANDLE_CALL_HPP
#define CUHANDLE_CALL_HPP

#include <cstddef>
#include <tuple>
#include <type_traits>
#include <utility>

#include "reference.hpp"

namespace cuh {

namespace detail {

template <class T>
using Argument = std::conditional_t<(kind<T> >= 0), Borrowed<T>, T>;

/// The form of a call that leaves out the last argument, if that can be an output.
template <auto Function, class Last, class... Leading>
struct Returning {
    void operator()(Returning) const = delete;
};

template <auto Function, class Output, class... Leading>
struct Returning<Function, Output *, Leading...> {
    template <class T = Output, std::enable_if_t<!std::is_void_v<T> && !std::is_const_v<T>, int> = 0>
    auto operator()(Argument<Leading>... arguments) const noexcept {
        T output{};
        const Status status(Function(arguments..., &output));
        if constexpr (kind<T> >= 0) {
            return Result<Handle<T>>(status, Handle<T>(take_reference, output));
        } else {
            return Result<T>(status, output);
        }
    }
};

template <auto Function, class Parameters, std::size_t... Index>
auto returning(std::index_sequence<Index...>)
    -> Returning<Function, std::tuple_element_t<sizeof...(Index), Parameters>,
                 std::tuple_element_t<Index, Parameters>...>;

template <auto Function>
struct Identity {};

template <auto Function, auto... Others>
inline constexpr bool is_any_of = (std::is_same_v<Identity<Function>, Identity<Others>> || ...);

template <auto Function, class = decltype(Function)>
struct Call;

template <auto Function>
struct Call<Function, cuh_status (*)()> {
    Status operator()() const noexcept { return Status(Function()); }
};

template <auto Function, class First, class... Rest>
struct Call<Function, cuh_status (*)(First, Rest...)>
    : decltype(returning<Function, std::tuple<First, Rest...>>(std::index_sequence_for<Rest...>())) {
    using Base =
        decltype(returning<Function, std::tuple<First, Rest...>>(std::index_sequence_for<Rest...>()));
    using Base::operator();
    static_assert(
        !is_any_of<Function, cuh_release, cuh_release_deferred, cuh_device_ptr_release_on>,
        "the handle would be released twice: use reset(), release_on(), or detach() with the C function");

    Status operator()(Argument<First> first, Argument<Rest>... rest) const noexcept {
        return Status(Function(first, rest...));
    }
};

}  // namespace detail

/// Calls any C function that returns a status, with owning handles as arguments. If its last argument is an
/// output and is left out, it comes back in a Result: `call<cuh_pool_default>(0).value()` is a PoolHandle.
template <auto Function>
inline constexpr detail::Call<Function> call{};

}  // namespace cuh

#endif  // CUHANDLE_CALL_HPP
