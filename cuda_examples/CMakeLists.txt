# Builds the server against a library that Cargo has built, and gives it to ctest. It needs the CUDA toolkit, and
# a GPU to run on:
#
#   cmake -S cuda_examples -B build && cmake --build build && ctest --test-dir build
cmake_minimum_required(VERSION 3.24)
project(cuhandle_cuda_examples LANGUAGES CXX CUDA)

cmake_path(GET PROJECT_SOURCE_DIR PARENT_PATH root)
set(CUHANDLE_LIBRARY "${root}/target/release/libcuhandle.so" CACHE FILEPATH "The shared library")

find_package(CUDAToolkit REQUIRED)
find_package(Threads REQUIRED)
enable_testing()

# With an installed cuhandle, find_package(cuhandle) and cuhandle::cuhandle take the place of this target.
# Programs look for the library by its SONAME, and Cargo writes no file of that name.
set(by_soname "${PROJECT_BINARY_DIR}/libcuhandle.so.0")
file(CREATE_LINK "${CUHANDLE_LIBRARY}" "${by_soname}" SYMBOLIC)
add_library(cuhandle INTERFACE)
target_include_directories(cuhandle INTERFACE "${root}/include")
target_link_libraries(cuhandle INTERFACE "${by_soname}" Threads::Threads)

add_executable(server main.cpp server.cpp model.cu)
target_compile_features(server PRIVATE cxx_std_17 cuda_std_17)
target_link_libraries(server PRIVATE cuhandle CUDA::cublas CUDA::cudart_static)

add_test(NAME server COMMAND server)
set_tests_properties(server PROPERTIES LABELS gpu TIMEOUT 120)
