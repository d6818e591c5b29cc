# The target cuhandle_cargo, which runs Cargo and lays its products out in ${staging} as they are installed.

find_program(CUHANDLE_CARGO cargo HINTS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin" DOC "Rust's build tool")
if(NOT CUHANDLE_CARGO)
    message(FATAL_ERROR "cuhandle is built with Cargo: install Rust, or set CUHANDLE_CARGO to its path.")
endif()
if(NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
    message(FATAL_ERROR "This CMake project builds cuhandle for Linux. For Windows, see docs/platforms.md.")
endif()

set(CUHANDLE_CARGO_TARGET "" CACHE STRING "Rust's name for the platform to build for, if it is not this one")
set(target_option "")
if(CUHANDLE_CARGO_TARGET)
    set(target_option --target "${CUHANDLE_CARGO_TARGET}")
elseif(CMAKE_CROSSCOMPILING)
    message(FATAL_ERROR "To cross-compile cuhandle, set CUHANDLE_CARGO_TARGET, as to aarch64-unknown-linux-gnu.")
endif()

set(CUHANDLE_CARGO_TARGET_DIR "${PROJECT_BINARY_DIR}/cargo" CACHE PATH "Where Cargo builds")
cmake_path(APPEND CUHANDLE_CARGO_TARGET_DIR ${CUHANDLE_CARGO_TARGET} release OUTPUT_VARIABLE built)
set(staging "${PROJECT_BINARY_DIR}/lib")
file(MAKE_DIRECTORY "${staging}/cuhandle")

set(shared_library "libcuhandle.so.${PROJECT_VERSION}")
file(CREATE_LINK "${shared_library}" "${staging}/libcuhandle.so.0" SYMBOLIC)
file(CREATE_LINK libcuhandle.so.0 "${staging}/libcuhandle.so" SYMBOLIC)

# Only Ninja must be told where the files come from. With makefiles, CMake warns about installing byproducts.
set(byproducts "")
if(CMAKE_GENERATOR MATCHES Ninja)
    set(byproducts BYPRODUCTS "${staging}/${shared_library}" "${staging}/libcuhandle.a"
        "${staging}/cuhandle/libcuhandle_sim.so" "${PROJECT_BINARY_DIR}/cuhandle-info")
endif()

# It runs at every build, since only Cargo knows what is stale. Unchanged files keep their times.
set(copy "${CMAKE_COMMAND}" -E copy_if_different)
add_custom_target(cuhandle_cargo ALL
    # The jobserver in make's flags is closed to a custom command.
    COMMAND "${CMAKE_COMMAND}" -E env --unset=MAKEFLAGS --unset=MFLAGS
            "${CUHANDLE_CARGO}" build --release --locked --package cuhandle --package cuhandle-sim
            --target-dir "${CUHANDLE_CARGO_TARGET_DIR}" ${target_option}
    COMMAND ${copy} "${built}/libcuhandle.so" "${staging}/${shared_library}"
    COMMAND ${copy} "${built}/libcuhandle.a" "${staging}"
    COMMAND ${copy} "${built}/libcuhandle_sim.so" "${staging}/cuhandle"
    COMMAND ${copy} "${built}/cuhandle-info" "${PROJECT_BINARY_DIR}"
    ${byproducts}
    WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
    USES_TERMINAL VERBATIM)
