//! Libraries.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use super::boundary::{Opaque, copy_text, get, give, give_borrowed, read_options, returning, slice, string};
use super::{cuh_context, cuh_device_ptr, cuh_handle, cuh_status};
use crate::error::check_flags;
use crate::os::files::path_from_c;
use crate::raw::CUlib_st;
use crate::{JitFlags, JitOptions, LibraryHandle, Result};

/// What a `cuh_library` points to, in name only.
pub struct cuh_library_s(());
/// Device code, usable in every context.
pub type cuh_library = *const cuh_library_s;

impl Opaque for cuh_library_s {
    type Handle = LibraryHandle;
}

/// A flag of cuh_jit_options: keep line numbers, for profilers.
pub const CUH_JIT_LINE_INFO: u32 = 1;
/// A flag of cuh_jit_options: keep what a debugger needs.
pub const CUH_JIT_DEBUG_INFO: u32 = 2;
/// A flag of cuh_jit_options: do not optimize.
pub const CUH_JIT_UNOPTIMIZED: u32 = 4;

/// How PTX is compiled.
#[repr(C)]
#[derive(Clone, Copy, Default)]
#[non_exhaustive]
pub struct cuh_jit_options {
    /// The size of this struct.
    pub struct_size: usize,
    /// CUH_JIT_ flags.
    pub flags: u32,
    /// The most registers that a thread may use.
    pub max_registers: u32,
}

/// # Safety
/// As for `copy_text`.
unsafe fn returning_library(
    name: &'static str,
    (log, log_size): (*mut c_char, usize),
    out: Option<&mut MaybeUninit<cuh_library>>,
    load: impl FnOnce() -> Result<LibraryHandle>,
) -> cuh_status {
    // SAFETY: the caller's promise.
    let load = unsafe { with_compiler_log(log, log_size, load) };
    returning(name, out, || give(load()?))
}

/// Empties `log` now, and returns `compile` such that a failure copies the compiler's log there.
///
/// # Safety
/// As for `copy_text`, until the result has been called.
pub(super) unsafe fn with_compiler_log<T>(
    log: *mut c_char,
    log_size: usize,
    compile: impl FnOnce() -> Result<T>,
) -> impl FnOnce() -> Result<T> {
    // SAFETY: the caller's promise.
    let write = move |text: &str| _ = unsafe { copy_text(text.as_bytes(), log, log_size) };
    write("");
    move || compile().inspect_err(|error| write(error.compiler_log().unwrap_or_default()))
}

/// Loads PTX, a cubin or a fatbin. PTX need not end in NUL. If it does not compile, the compiler's log is
/// copied to `log` as by snprintf, and is in the error message too.
///
/// Optional: `log`.
/// Owns: `out` carries a reference. The code is copied.
/// Waits: yes, it can, and compiling takes a while.
/// Fails: with the driver's status for code that it rejects. CUDA_ERROR_INVALID_IMAGE for a cubin or fatbin
/// that is cut short.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_library_load(
    code: *const c_void,
    size: usize,
    log: *mut c_char,
    log_size: usize,
    out: Option<&mut MaybeUninit<cuh_library>>,
) -> cuh_status {
    // SAFETY: the caller's promise.
    unsafe {
        returning_library("cuh_library_load", (log, log_size), out, || {
            LibraryHandle::load(slice(code.cast(), size, "the code")?)
        })
    }
}

/// Like cuh_library_load, with options for compiling PTX.
///
/// Optional: `options`, `log`.
/// Owns: `out` carries a reference. The code is copied.
/// Waits: yes, it can, and compiling takes a while.
/// Fails: as cuh_library_load does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_library_load_with(
    code: *const c_void,
    size: usize,
    options: *const cuh_jit_options,
    log: *mut c_char,
    log_size: usize,
    out: Option<&mut MaybeUninit<cuh_library>>,
) -> cuh_status {
    // SAFETY: the caller's promise.
    unsafe {
        returning_library("cuh_library_load_with", (log, log_size), out, || {
            let cuh_jit_options { flags, max_registers, .. } = read_options(options)?;
            check_flags(flags, JitFlags::all().bits())?;
            let options = JitOptions { flags: JitFlags::from_bits_retain(flags), max_registers };
            LibraryHandle::load_with(slice(code.cast(), size, "the code")?, &options)
        })
    }
}

/// Like cuh_library_load, from a file.
///
/// Optional: `log`.
/// Owns: `out` carries a reference.
/// Waits: yes, it can, and compiling takes a while.
/// Fails: as cuh_library_load does. CUDA_ERROR_FILE_NOT_FOUND if the file cannot be read.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_library_load_file(
    path: *const c_char,
    log: *mut c_char,
    log_size: usize,
    out: Option<&mut MaybeUninit<cuh_library>>,
) -> cuh_status {
    // SAFETY: the caller's promise.
    unsafe {
        returning_library("cuh_library_load_file", (log, log_size), out, || {
            LibraryHandle::load_file(path_from_c(string(path, "the path")?))
        })
    }
}

/// A handle that never unloads `raw`. If `raw` is known, it is the known handle, with the keep-alive added.
///
/// Optional: `keep_alive`.
/// Owns: `out` carries a reference, and holds `keep_alive`.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_library_borrow(
    raw: *mut CUlib_st,
    keep_alive: cuh_handle,
    out: Option<&mut MaybeUninit<cuh_library>>,
) -> cuh_status {
    returning("cuh_library_borrow", out, || {
        // SAFETY: the caller's promise.
        give_borrowed(keep_alive, || unsafe { LibraryHandle::borrow(raw, None) })
    })
}

/// A handle that unloads `raw` after its last release. If `raw` is known, the known handle becomes owning.
///
/// Owns: `out` carries a reference, and takes `raw` over. After a failure `raw` is still the caller's.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_library_adopt(
    raw: *mut CUlib_st,
    out: Option<&mut MaybeUninit<cuh_library>>,
) -> cuh_status {
    // SAFETY: the caller's promise.
    returning("cuh_library_adopt", out, || give(unsafe { LibraryHandle::adopt(raw) }?))
}

/// The driver's CUlibrary.
///
/// Owns: nothing: the raw value is valid while the handle is held.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_library_raw(
    library: cuh_library,
    out: Option<&mut MaybeUninit<*mut CUlib_st>>,
) -> cuh_status {
    returning("cuh_library_raw", out, || Ok(get(library)?.raw()))
}

/// A buffer over the global variable of this name, of which each context has its own.
///
/// Owns: `out` carries a reference, and holds `library` and `context`.
/// Waits: yes, it can, if the driver loads the code into the context now.
/// Fails: CUDA_ERROR_NOT_FOUND.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_library_global(
    library: cuh_library,
    context: cuh_context,
    name: *const c_char,
    out: Option<&mut MaybeUninit<cuh_device_ptr>>,
) -> cuh_status {
    returning("cuh_library_global", out, || {
        // SAFETY: the caller's promise.
        give(get(library)?.global(&*get(context)?, unsafe { string(name, "the name") }?)?)
    })
}
