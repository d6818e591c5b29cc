# Builds cuhandle with Cargo, and gives it to CMake projects. See docs/install.md.
cmake_minimum_required(VERSION 3.21)

file(STRINGS Cargo.toml version REGEX "^version = " LIMIT_COUNT 1)
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version}")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS Cargo.toml)
project(cuhandle VERSION ${version} DESCRIPTION "Shared handles to CUDA resources" LANGUAGES C)

option(CUHANDLE_INSTALL "Give cuhandle install rules" ${PROJECT_IS_TOP_LEVEL})

include(cmake/cargo.cmake)

# A parent project gets the same targets as find_package gives.
set(cuhandle_include_dirs "${PROJECT_SOURCE_DIR}/include" "${PROJECT_SOURCE_DIR}/sim/include")
set(cuhandle_library_dir "${staging}")
set(cuhandle_target_scope GLOBAL)
include(cmake/cuhandleTargets.cmake)
foreach(target IN ITEMS cuhandle static simulator)
    add_dependencies(cuhandle::${target} cuhandle_cargo)
endforeach()

if(CUHANDLE_INSTALL)
    include(cmake/install.cmake)
endif()
