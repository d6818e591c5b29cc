// cuhandle for C++17: owning handles over cuhandle.h. SPDX-License-Identifier: MIT OR Apache-2.0
//
// Failures come back as a Status or a Result. Only check() and value() throw, and with exceptions off they
// print the message and abort. A member does what the C function of its name does: see cuhandle.h.
//
// Three more headers need the CUDA toolkit, so this one leaves them out:
//   <cuhandle/cuda_launch.hpp>  launches a __global__ function
//   <cuhandle/cuda_mr.hpp>      a cuda::mr resource, for the containers of RMM and CCCL
//   <cuhandle/thrust.hpp>       an allocator and an execution policy for Thrust

#ifndef CUHANDLE_HPP
#define CUHANDLE_HPP

// What depends on exceptions takes this as a template argument, so that files built with and without them
// can share a program, and the linker does not give one the other's code.
#ifdef __cpp_exceptions
#define CUH_HAS_EXCEPTIONS true
#else
#define CUH_HAS_EXCEPTIONS false
#endif

#include "cuhandle/buffer.hpp"
#include "cuhandle/call.hpp"
#include "cuhandle/context.hpp"
#include "cuhandle/graph.hpp"
#include "cuhandle/invoke.hpp"
#include "cuhandle/kernel.hpp"
#include "cuhandle/reference.hpp"
#include "cuhandle/status.hpp"
#include "cuhandle/stream.hpp"

#undef CUH_HAS_EXCEPTIONS

#endif  // CUHANDLE_HPP
