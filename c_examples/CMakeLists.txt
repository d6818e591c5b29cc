# Builds each C program here against a library that Cargo has built, and gives it to ctest:
#
#   cmake -S c_examples -B build && cmake --build build && ctest --test-dir build
#
# Without a GPU, set CUHANDLE_DRIVER to the simulator. A program that exits with 77 counts as skipped.
cmake_minimum_required(VERSION 3.21)
project(cuhandle_examples C)

cmake_path(GET PROJECT_SOURCE_DIR PARENT_PATH root)
set(CUHANDLE_LIBRARY "${root}/target/release/libcuhandle.so" CACHE FILEPATH "The shared library")
set(CUDA_INCLUDE_DIR "" CACHE PATH "A folder with cuda.h, for the programs that call the driver too")

set(CMAKE_C_STANDARD 99)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
find_package(Threads REQUIRED)
enable_testing()

if(WIN32)
    # Programs look for the DLL beside them, and link the import library that Cargo writes beside it.
    file(MAKE_DIRECTORY "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
    configure_file("${CUHANDLE_LIBRARY}" "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}" COPYONLY)
    cmake_path(GET CUHANDLE_LIBRARY PARENT_PATH folder)
    find_file(libraries NAMES cuhandle.dll.lib libcuhandle.dll.a PATHS "${folder}" NO_DEFAULT_PATH NO_CACHE REQUIRED)
else()
    # Programs look for the library by its SONAME, and Cargo writes no file of that name.
    set(by_soname "${PROJECT_BINARY_DIR}/libcuhandle.so.0")
    file(CREATE_LINK "${CUHANDLE_LIBRARY}" "${by_soname}" SYMBOLIC)
    set(libraries "${by_soname}" Threads::Threads ${CMAKE_DL_LIBS} m)
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c)
foreach(source IN LISTS sources)
    cmake_path(GET source STEM name)
    add_executable(${name} "${source}")
    if(NOT MSVC)
        target_compile_options(${name} PRIVATE -Wall -Wextra -Werror -pedantic)
    endif()
    target_include_directories(${name} PRIVATE "${root}/include" "${root}/sim/include")
    target_include_directories(${name} SYSTEM PRIVATE ${CUDA_INCLUDE_DIR})
    target_link_libraries(${name} PRIVATE ${libraries})
    add_test(NAME ${name} COMMAND ${name})
    set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 TIMEOUT 120 ENVIRONMENT CUHSIM_ON_VIOLATION=abort)
endforeach()
