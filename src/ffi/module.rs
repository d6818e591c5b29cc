//! Modules.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use super::boundary::{Opaque, get, give, give_borrowed, returning, slice, string};
use super::library::with_compiler_log;
use super::{cuh_context, cuh_device_ptr, cuh_handle, cuh_kernel, cuh_status};
use crate::ModuleHandle;
use crate::raw::{CUfunc_st, CUmod_st};

/// What a `cuh_module` points to, in name only.
pub struct cuh_module_s(());
/// Device code in one context, which it holds. New code is better off with a cuh_library.
pub type cuh_module = *const cuh_module_s;

impl Opaque for cuh_module_s {
    type Handle = ModuleHandle;
}

/// Like cuh_library_load, into `context` alone.
///
/// Optional: `log`.
/// Owns: `out` carries a reference, and holds `context`. The code is copied.
/// Waits: yes, it can, and compiling takes a while.
/// Fails: as cuh_library_load does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_module_load(
    context: cuh_context,
    code: *const c_void,
    size: usize,
    log: *mut c_char,
    log_size: usize,
    out: Option<&mut MaybeUninit<cuh_module>>,
) -> cuh_status {
    // SAFETY: the caller's promise.
    unsafe {
        let load = with_compiler_log(log, log_size, || {
            ModuleHandle::load(&*get(context)?, slice(code.cast(), size, "the code")?)
        });
        returning("cuh_module_load", out, || give(load()?))
    }
}

/// A handle that never unloads `raw`, a module of `context`. If `raw` is known, it is the known handle,
/// with the keep-alive added.
///
/// Optional: `keep_alive`.
/// Owns: `out` carries a reference, and holds `context` and `keep_alive`.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_module_borrow(
    context: cuh_context,
    raw: *mut CUmod_st,
    keep_alive: cuh_handle,
    out: Option<&mut MaybeUninit<cuh_module>>,
) -> cuh_status {
    returning("cuh_module_borrow", out, || {
        // SAFETY: the caller's promise.
        give_borrowed(keep_alive, || unsafe { ModuleHandle::borrow(&*get(context)?, raw, None) })
    })
}

/// A handle that unloads `raw`, a module of `context`, after its last release. If `raw` is known, the known
/// handle becomes owning.
///
/// Owns: `out` carries a reference, holds `context`, and takes `raw` over. After a failure `raw` is still
/// the caller's.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_module_adopt(
    context: cuh_context,
    raw: *mut CUmod_st,
    out: Option<&mut MaybeUninit<cuh_module>>,
) -> cuh_status {
    // SAFETY: the caller's promise.
    returning("cuh_module_adopt", out, || give(unsafe { ModuleHandle::adopt(&*get(context)?, raw) }?))
}

/// The driver's CUmodule.
///
/// Owns: nothing: the raw value is valid while the handle is held.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_module_raw(
    module: cuh_module,
    out: Option<&mut MaybeUninit<*mut CUmod_st>>,
) -> cuh_status {
    returning("cuh_module_raw", out, || get(module)?.raw())
}

/// The context that the module belongs to.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_module_context(
    module: cuh_module,
    out: Option<&mut MaybeUninit<cuh_context>>,
) -> cuh_status {
    returning("cuh_module_context", out, || give(get(module)?.context().clone()))
}

/// The driver's CUfunction of this name, as the compiler mangled it. After capturing a launch of it, give
/// the module to cuh_stream_hold.
///
/// Owns: nothing: the raw value is valid while the handle is held.
/// Waits: yes, it can, if the driver loads the function now.
/// Fails: CUDA_ERROR_NOT_FOUND.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_module_raw_function(
    module: cuh_module,
    name: *const c_char,
    out: Option<&mut MaybeUninit<*mut CUfunc_st>>,
) -> cuh_status {
    returning("cuh_module_raw_function", out, || {
        // SAFETY: the caller's promise.
        get(module)?.raw_function(unsafe { string(name, "the name") }?)
    })
}

/// The kernel of this name, as the compiler mangled it, for the streams of the module's context.
///
/// Owns: `out` carries a reference, and holds `module`.
/// Waits: yes, it can, if the driver loads the function now.
/// Fails: CUDA_ERROR_NOT_FOUND.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_module_kernel(
    module: cuh_module,
    name: *const c_char,
    out: Option<&mut MaybeUninit<cuh_kernel>>,
) -> cuh_status {
    // SAFETY: the caller's promise.
    returning("cuh_module_kernel", out, || give(get(module)?.kernel(unsafe { string(name, "the name") }?)?))
}

/// A buffer over the global variable of this name.
///
/// Owns: `out` carries a reference, and holds `module`.
/// Waits: no.
/// Fails: CUDA_ERROR_NOT_FOUND.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_module_global(
    module: cuh_module,
    name: *const c_char,
    out: Option<&mut MaybeUninit<cuh_device_ptr>>,
) -> cuh_status {
    // SAFETY: the caller's promise.
    returning("cuh_module_global", out, || give(get(module)?.global(unsafe { string(name, "the name") }?)?))
}
