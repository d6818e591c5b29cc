# Install rules and the archive. Every path in them is relative, so an installation can be moved.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(PROGRAMS "${PROJECT_BINARY_DIR}/cuhandle-info" TYPE BIN)
install(PROGRAMS "${staging}/${shared_library}" TYPE LIB)
install(FILES "${staging}/libcuhandle.so.0" "${staging}/libcuhandle.so" "${staging}/libcuhandle.a" TYPE LIB)
install(PROGRAMS "${staging}/cuhandle/libcuhandle_sim.so" DESTINATION "${CMAKE_INSTALL_LIBDIR}/cuhandle")
install(FILES include/cuhandle.h include/cuhandle.hpp sim/include/cuhandle_sim.h TYPE INCLUDE)
install(DIRECTORY include/cuhandle TYPE INCLUDE)
install(FILES include/cuhandle.json DESTINATION "${CMAKE_INSTALL_DATADIR}/cuhandle")
install(FILES LICENSE-APACHE LICENSE-MIT TYPE DOC)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/cuhandle")
configure_package_config_file(cmake/cuhandleConfig.cmake.in package/cuhandleConfig.cmake
    INSTALL_DESTINATION "${package_dir}"
    PATH_VARS CMAKE_INSTALL_INCLUDEDIR CMAKE_INSTALL_LIBDIR)
write_basic_package_version_file(package/cuhandleConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES
    "${PROJECT_BINARY_DIR}/package/cuhandleConfig.cmake"
    "${PROJECT_BINARY_DIR}/package/cuhandleConfigVersion.cmake"
    cmake/cuhandleTargets.cmake
    DESTINATION "${package_dir}")

file(RELATIVE_PATH pc_to_prefix "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_PREFIX}")
string(REGEX REPLACE "/$" "" pc_to_prefix "${pc_to_prefix}")
file(RELATIVE_PATH prefix_to_lib "${CMAKE_INSTALL_PREFIX}" "${CMAKE_INSTALL_FULL_LIBDIR}")
file(RELATIVE_PATH prefix_to_include "${CMAKE_INSTALL_PREFIX}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
file(RELATIVE_PATH prefix_to_data "${CMAKE_INSTALL_PREFIX}" "${CMAKE_INSTALL_FULL_DATADIR}")
list(JOIN cuhandle_static_flags " " pc_static_flags)
configure_file(cmake/cuhandle.pc.in package/cuhandle.pc @ONLY)
install(FILES "${PROJECT_BINARY_DIR}/package/cuhandle.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

if(PROJECT_IS_TOP_LEVEL)
    set(CPACK_GENERATOR TGZ)
    set(CPACK_PACKAGE_FILE_NAME "cuhandle-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}")
    include(CPack)
endif()
