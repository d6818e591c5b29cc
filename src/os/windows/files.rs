//! Paths, and the files of loaded libraries.

use std::ffi::{CStr, OsString, c_void};
use std::os::windows::ffi::OsStringExt;
use std::path::PathBuf;

use windows_sys::Win32::System::LibraryLoader::{
    GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT, GetModuleFileNameW,
    GetModuleHandleExW,
};

/// The name under which the system's loader finds the CUDA driver.
pub(crate) const DRIVER: &str = "nvcuda.dll";

/// In UTF-16 units, with the NUL.
const LONGEST_PATH: usize = 1 << 15;

/// A path as C code spells it, which is in UTF-8.
pub(crate) fn path_from_c(path: &CStr) -> PathBuf {
    path.to_string_lossy().into_owned().into()
}

/// The file of the loaded library that contains `address`.
pub(crate) fn library_that_holds(address: *const c_void) -> Option<PathBuf> {
    let flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
    let (mut module, mut path) = (std::ptr::null_mut(), vec![0; LONGEST_PATH]);
    // SAFETY: with these flags the name is an address, and is not read. The buffer has the size given.
    let length = unsafe {
        (GetModuleHandleExW(flags, address.cast(), &mut module) != 0)
            .then(|| GetModuleFileNameW(module, path.as_mut_ptr(), LONGEST_PATH as u32))?
    };
    (length > 0).then(|| OsString::from_wide(&path[..length as usize]).into())
}
