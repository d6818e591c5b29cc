//! Libraries and kernels.

use std::ffi::{c_char, c_void};

use smallvec::SmallVec;

use super::boundary::*;
use super::cuh_stream;
use crate::error::check_flags;
use crate::os::files::path_from_c;
use crate::raw::{CUkern_st, CUlib_st};
use crate::{AnyHandle, KernelHandle, LaunchConfig, LibraryHandle, Result};

/// What a `cuh_library` points to, in name only.
pub struct cuh_library_s(());
/// Device code, usable in every context.
pub type cuh_library = *const cuh_library_s;

impl Opaque for cuh_library_s {
    type Handle = LibraryHandle;
}

/// What a `cuh_kernel` points to, in name only.
pub struct cuh_kernel_s(());
/// A kernel, which runs in the context of whichever stream it is launched on. It holds its library.
pub type cuh_kernel = *const cuh_kernel_s;

impl Opaque for cuh_kernel_s {
    type Handle = KernelHandle;
}

/// The shape of a launch. A dimension of 0 means 1.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct cuh_launch_config {
    /// The size of this struct.
    pub struct_size: usize,
    /// The number of blocks along x, y and z.
    pub grid: [u32; 3],
    /// The number of threads in a block along x, y and z.
    pub block: [u32; 3],
    /// Dynamic shared memory for each block.
    pub shared_memory_bytes: u32,
    /// None are defined: 0.
    pub flags: u32,
}

/// # Safety
/// As for `read_options`.
pub(super) unsafe fn launch_config(config: *const cuh_launch_config) -> Result<LaunchConfig> {
    // SAFETY: the caller's promise.
    let cuh_launch_config { grid, block, shared_memory_bytes, flags, .. } = unsafe { read_options(config) }?;
    check_flags(flags, 0)?;
    Ok(LaunchConfig { grid: grid.map(|n| n.max(1)), block: block.map(|n| n.max(1)), shared_memory_bytes })
}

/// The resources behind an array of handles.
///
/// # Safety
/// As for `slice`.
pub(super) unsafe fn from_c_array(
    handles: *const cuh_handle,
    count: usize,
) -> Result<SmallVec<[AnyHandle; 8]>> {
    // SAFETY: the caller's promise.
    unsafe { slice(handles, count, "the array of handles") }?.iter().map(|handle| from_c(*handle)).collect()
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

/// The kernel of this name, as the compiler mangled it.
///
/// Owns: `out` carries a reference, and holds `library`.
/// Waits: no.
/// Fails: CUDA_ERROR_NOT_FOUND.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_library_kernel(
    library: cuh_library,
    name: *const c_char,
    out: Option<&mut MaybeUninit<cuh_kernel>>,
) -> cuh_status {
    // SAFETY: the caller's promise.
    returning("cuh_library_kernel", out, || give(get(library)?.kernel(unsafe { string(name, "the name") }?)?))
}

/// A handle for `raw`. If `raw` is known, it is the known handle, with the keep-alive added. A kernel goes
/// with its library, so there is none to adopt.
///
/// Optional: `keep_alive`.
/// Owns: `out` carries a reference, and holds `keep_alive`.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_kernel_borrow(
    raw: *mut CUkern_st,
    keep_alive: cuh_handle,
    out: Option<&mut MaybeUninit<cuh_kernel>>,
) -> cuh_status {
    returning("cuh_kernel_borrow", out, || {
        // SAFETY: the caller's promise.
        give_borrowed(keep_alive, || unsafe { KernelHandle::borrow(raw, None) })
    })
}

/// The driver's CUkernel.
///
/// Owns: nothing: the raw value is valid while the handle is held.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_kernel_raw(
    kernel: cuh_kernel,
    out: Option<&mut MaybeUninit<*mut CUkern_st>>,
) -> cuh_status {
    returning("cuh_kernel_raw", out, || Ok(get(kernel)?.raw()))
}

/// One of the driver's CU_FUNC_ATTRIBUTE_ values, on `device`.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE. CUDA_ERROR_INVALID_VALUE for an unknown attribute.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_kernel_get_attribute(
    kernel: cuh_kernel,
    device: i32,
    attribute: i32,
    out: Option<&mut MaybeUninit<i32>>,
) -> cuh_status {
    returning("cuh_kernel_get_attribute", out, || get(kernel)?.attribute(device, attribute))
}

/// Sets a writable attribute on `device`, such as the limit of dynamic shared memory.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE. CUDA_ERROR_INVALID_VALUE for a read-only attribute or a value out of
/// range.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_kernel_set_attribute(
    kernel: cuh_kernel,
    device: i32,
    attribute: i32,
    value: i32,
) -> cuh_status {
    entry("cuh_kernel_set_attribute", || get(kernel)?.set_attribute(device, attribute, value))
}

/// Queues the kernel on `stream`. `parameters` has a pointer to the value of each, as for cuLaunchKernel.
/// `uses` names the handles, of any kind, that the kernel needs. With no `config`, it runs as one thread.
///
/// Optional: `config`, `parameters` if the kernel has none, `uses` if `use_count` is 0.
/// Owns: the kernel and each of `uses` outlive the launch, or in a capture the graph. The parameters are
/// copied.
/// Waits: yes, while a launch queue of the context is full, or the driver loads the kernel on its first launch.
/// Fails: CUDA_ERROR_INVALID_VALUE for a shape that the device refuses.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_kernel_launch(
    kernel: cuh_kernel,
    stream: cuh_stream,
    config: *const cuh_launch_config,
    parameters: *mut *mut c_void,
    uses: *const cuh_handle,
    use_count: usize,
) -> cuh_status {
    entry("cuh_kernel_launch", || {
        // SAFETY: the caller's promise.
        unsafe {
            let (config, uses) = (launch_config(config)?, from_c_array(uses, use_count)?);
            get(kernel)?.launch_raw(&*get(stream)?, &config, parameters.cast_const().cast(), uses.iter())
        }
    })
}
