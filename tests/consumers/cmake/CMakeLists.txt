# A project outside ours. It fetches cuhandle from REPOSITORY if that is set, and otherwise finds it.
cmake_minimum_required(VERSION 3.21)
project(consumer LANGUAGES C CXX)

if(REPOSITORY)
    include(FetchContent)
    FetchContent_Declare(cuhandle GIT_REPOSITORY "${REPOSITORY}" GIT_TAG main)
    FetchContent_MakeAvailable(cuhandle)
else()
    find_package(cuhandle 0.1 REQUIRED)
    find_package(cuhandle REQUIRED) # As when two dependencies both ask for it.
endif()

add_executable(shared ../main.c)
target_link_libraries(shared PRIVATE cuhandle::cuhandle)

add_executable(static ../main.c)
target_link_libraries(static PRIVATE cuhandle::static)

add_executable(cpp ../main.cpp)
target_compile_features(cpp PRIVATE cxx_std_17)
target_link_libraries(cpp PRIVATE cuhandle::cuhandle cuhandle::simulator)

enable_testing()
foreach(program IN ITEMS shared static cpp)
    add_test(NAME ${program} COMMAND ${program})
    set_tests_properties(${program} PROPERTIES ENVIRONMENT "CUHANDLE_DRIVER=$<TARGET_FILE:cuhandle::simulator>")
endforeach()
