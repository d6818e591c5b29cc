# The tests of the headers that need the CUDA toolkit, and cuda_examples/. scripts/checks/cuda sets it up.
# Those with the label gpu call the CUDA runtime, which cannot run on the simulator.
cmake_minimum_required(VERSION 3.24)
project(cuhandle_cuda_tests LANGUAGES CXX CUDA)
enable_testing()

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CUDA_STANDARD 17)
add_compile_options(-Wall -Wextra "$<IF:$<COMPILE_LANGUAGE:CUDA>,--Werror=all-warnings,-Werror>")

set(root "${PROJECT_SOURCE_DIR}/../../..")
add_subdirectory("${root}/cuda_examples" examples)
find_package(CUDAToolkit REQUIRED)

add_library(harness OBJECT ../main.cpp)
target_include_directories(harness SYSTEM PUBLIC "${root}/c_examples")
target_link_libraries(harness PUBLIC cuhandle ${CMAKE_DL_LIBS})

# RMM_DIR and LOGGER_DIR are the folders of the wheels. RMM's own CCCL must come before the toolkit's.
add_library(rmm INTERFACE)
target_compile_features(rmm INTERFACE cxx_std_20 cuda_std_20)
target_compile_options(rmm INTERFACE "-I${RMM_DIR}/include/rapids")
target_include_directories(rmm SYSTEM INTERFACE "${RMM_DIR}/include" "${LOGGER_DIR}/include")
target_link_libraries(rmm INTERFACE "${RMM_DIR}/lib64/librmm.so" "${LOGGER_DIR}/lib64/librapids_logger.so")
# So that librmm.so finds the logger by our search path.
target_link_options(rmm INTERFACE LINKER:--no-as-needed)

function(add_program source label)
    cmake_path(GET source STEM name)
    add_executable(${name} ${source})
    target_link_libraries(${name} PRIVATE harness CUDA::cudart_static ${ARGN})
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES LABELS ${label} TIMEOUT 120)
endfunction()

add_program(containers.cu gpu rmm)
add_program(thrust.cu gpu)
add_program(launch.cu gpu CUDA::cublas)
add_program(plain.cu anywhere)
add_program(resource.cpp anywhere rmm)

# Each mistake must be refused, with a message that matches.
list(TRANSFORM CUDAToolkit_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE toolkit)
foreach(mistake IN ITEMS "TOO_FEW:another number" "OTHER_ELEMENT:another type" "SWAPPED:does not convert"
                         "BUFFER_FOR_NUMBER:or to a span" "UNTYPED:give the memory a type")
    string(REPLACE ":" ";" mistake "${mistake}")
    list(POP_FRONT mistake name complaint)
    add_test(NAME refuses_${name} COMMAND "${CMAKE_CXX_COMPILER}" -std=c++17 -fsyntax-only -D${name} ${toolkit}
                                          "-I${root}/include" "${PROJECT_SOURCE_DIR}/mistakes.cpp")
    set_tests_properties(refuses_${name} PROPERTIES PASS_REGULAR_EXPRESSION "error[^\n]*${complaint}")
endforeach()

# With no mistake it compiles, without nvcc and without exceptions.
add_library(no_mistake OBJECT mistakes.cpp)
target_compile_options(no_mistake PRIVATE -fno-exceptions)
target_link_libraries(no_mistake PRIVATE cuhandle CUDA::cudart_static)

# The benchmark is not run. It links the driver, which a toolkit made of wheels has no stub for.
add_library(benchmark OBJECT "${root}/benches/cuda_mr.cpp")
target_link_libraries(benchmark PUBLIC cuhandle rmm CUDA::cudart_static)
if(TARGET CUDA::cuda_driver)
    target_compile_options(benchmark PRIVATE -O2 -DNDEBUG)
    add_executable(cuda_mr)
    target_link_libraries(cuda_mr PRIVATE benchmark CUDA::cuda_driver)
endif()
