//! Paths, and the files of loaded libraries.

use std::ffi::{CStr, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// The name under which the system's loader finds the CUDA driver.
pub(crate) const DRIVER: &str = "libcuda.so.1";

/// A path as C code spells it.
pub(crate) fn path_from_c(path: &CStr) -> PathBuf {
    OsStr::from_bytes(path.to_bytes()).into()
}

/// The file of the loaded library that contains `address`.
pub(crate) fn library_that_holds(address: *const c_void) -> Option<PathBuf> {
    // SAFETY: `Dl_info` is plain pointers, which `dladdr` fills; the name lives as long as its library.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        (libc::dladdr(address, &mut info) != 0).then(|| path_from_c(CStr::from_ptr(info.dli_fname)))
    }
}
