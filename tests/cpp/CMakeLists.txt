# The tests of cuhandle.hpp, against the library file that CUHANDLE_LIBRARY names. CUDA_INCLUDE_DIR is a folder
# with cuda.h. Those that need the toolkit are in cuda/.
cmake_minimum_required(VERSION 3.21)
project(cuhandle_cpp_tests LANGUAGES CXX)
enable_testing()

set(CMAKE_CXX_STANDARD 17 CACHE STRING "The language version to test")
set(CMAKE_CXX_EXTENSIONS OFF)
set(root "${PROJECT_SOURCE_DIR}/../..")
include_directories("${root}/include" SYSTEM "${root}/c_examples" "${CUDA_INCLUDE_DIR}")
add_compile_options(-Wall -Wextra -Werror -pedantic -Wshadow -Wconversion -Wold-style-cast)

# The loader looks for the SONAME, which Cargo makes no file for.
file(CREATE_LINK "${CUHANDLE_LIBRARY}" "${PROJECT_BINARY_DIR}/libcuhandle.so.0" SYMBOLIC)
find_package(Threads REQUIRED)
link_libraries("${PROJECT_BINARY_DIR}/libcuhandle.so.0" Threads::Threads ${CMAKE_DL_LIBS})

set(sources main.cpp handles.cpp calls.cpp invoke.cpp buffers.cpp kernels.cpp submit.cpp)
add_library(without OBJECT ${sources})
target_compile_options(without PRIVATE -fno-exceptions -fno-rtti)
add_library(with OBJECT ${sources})
add_library(throwing OBJECT exceptions.cpp)

add_executable(without_exceptions $<TARGET_OBJECTS:without> aborts.cpp)
target_compile_options(without_exceptions PRIVATE -fno-exceptions)
add_executable(with_exceptions $<TARGET_OBJECTS:with> $<TARGET_OBJECTS:throwing>)
# The linker keeps the first copy of each inline function, and those that cannot throw come first.
add_executable(mixed $<TARGET_OBJECTS:without> $<TARGET_OBJECTS:throwing>)

foreach(program IN ITEMS without_exceptions with_exceptions mixed)
    add_test(NAME ${program} COMMAND ${program})
endforeach()
add_test(NAME before_cuda_12_4 COMMAND with_exceptions)
set_tests_properties(before_cuda_12_4 PROPERTIES ENVIRONMENT "CUHSIM_HIDE=cuKernelGetParamInfo,cuFuncGetParamInfo")
add_test(NAME spans COMMAND "${CMAKE_CXX_COMPILER}" -std=c++20 -fsyntax-only "-I${root}/include"
                            "${PROJECT_SOURCE_DIR}/spans.cpp")

# Each mistake must be refused, with a message that matches.
foreach(mistake IN ITEMS "WRONG_KIND:no match|no matching" "RELEASE_TWICE:released twice" "C_HANDLE:owning handle"
                         "RETURNS_BOOL:return nothing" "IGNORED_STATUS:nodiscard")
    string(REPLACE ":" ";" mistake "${mistake}")
    list(POP_FRONT mistake name complaint)
    add_test(NAME refuses_${name} COMMAND "${CMAKE_CXX_COMPILER}" -std=c++17 -fsyntax-only -Werror -D${name}
                                          "-I${root}/include" "${PROJECT_SOURCE_DIR}/mistakes.cpp")
    set_tests_properties(refuses_${name} PROPERTIES PASS_REGULAR_EXPRESSION "error.*(${complaint})")
endforeach()
