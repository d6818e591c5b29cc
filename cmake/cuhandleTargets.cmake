# The imported targets, for a build tree and an installation alike. The includer sets cuhandle_VERSION,
# cuhandle_include_dirs, cuhandle_library_dir and cuhandle_target_scope.

add_library(cuhandle::cuhandle SHARED IMPORTED ${cuhandle_target_scope})
set_target_properties(cuhandle::cuhandle PROPERTIES
    IMPORTED_LOCATION "${cuhandle_library_dir}/libcuhandle.so.${cuhandle_VERSION}"
    IMPORTED_SONAME libcuhandle.so.0)

# What Rust's standard library needs. A shared object that takes the archive in must never be unmapped, since
# our threads run its code until exit.
set(cuhandle_static_flags -lpthread -ldl -lrt -lutil -lm -Wl,-z,nodelete)
add_library(cuhandle::static STATIC IMPORTED ${cuhandle_target_scope})
set_target_properties(cuhandle::static PROPERTIES
    IMPORTED_LOCATION "${cuhandle_library_dir}/libcuhandle.a"
    INTERFACE_LINK_LIBRARIES "${cuhandle_static_flags}")

# In a folder that the dynamic loader does not search, under a name that no driver has.
add_library(cuhandle::simulator SHARED IMPORTED ${cuhandle_target_scope})
set_target_properties(cuhandle::simulator PROPERTIES
    IMPORTED_LOCATION "${cuhandle_library_dir}/cuhandle/libcuhandle_sim.so"
    IMPORTED_NO_SONAME TRUE)

set_target_properties(cuhandle::cuhandle cuhandle::static cuhandle::simulator PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${cuhandle_include_dirs}")
