//! Contexts.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use super::boundary::{
    Opaque, call_back, entry, get, get_optional, give, give_borrowed, give_optional, required, returning,
    set, zeroed,
};
use super::{cuh_handle, cuh_status};
use crate::error::check_flags;
use crate::raw::CUctx_st;
use crate::runtime::diagnostics::log;
use crate::{ContextFlags, ContextHandle, Undo};

/// What a `cuh_context` points to, in name only.
pub struct cuh_context_s(());
/// A context. Calls on it, and on what was made in it, work whichever context is current.
pub type cuh_context = *const cuh_context_s;

impl Opaque for cuh_context_s {
    type Handle = ContextHandle;
}

/// A step of the caller's, which returns CUH_OK or the status to pass on. It must not throw or jump out.
pub type cuh_operation = Option<unsafe extern "C" fn(user: *mut c_void) -> cuh_status>;

/// The undo runs only if the context is still current. Otherwise the leak is logged.
pub const CUH_UNDO_NEEDS_CONTEXT: u32 = 1;

/// The driver's CU_CTX_SCHED_SPIN: a thread that waits for the GPU spins.
pub const CUH_CONTEXT_SCHED_SPIN: u32 = 1;
/// The driver's CU_CTX_SCHED_YIELD: a thread that waits for the GPU yields.
pub const CUH_CONTEXT_SCHED_YIELD: u32 = 2;
/// The driver's CU_CTX_SCHED_BLOCKING_SYNC: a thread that waits for the GPU sleeps.
pub const CUH_CONTEXT_SCHED_BLOCKING_SYNC: u32 = 4;
/// The driver's CU_CTX_LMEM_RESIZE_TO_MAX: local memory does not shrink after a launch.
pub const CUH_CONTEXT_LMEM_RESIZE_TO_MAX: u32 = 16;
/// The driver's CU_CTX_SYNC_MEMOPS: synchronous memory operations always wait. It needs CUDA 12.1.
pub const CUH_CONTEXT_SYNC_MEMOPS: u32 = 128;

/// For a program that is done with `device`: gives its idle memory back, and lets go of its primary context.
/// The driver destroys that unless other code retains it, and handles of the context and of its default streams
/// are then lost, as after a reset. No other thread may use the device through the library meanwhile.
///
/// Owns: nothing.
/// Waits: yes, for the context's work and for releases.
/// Fails: CUH_ERROR_INVALID_ARGUMENT while any other handle holds the context.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_context_release_primary(device: i32) -> cuh_status {
    // SAFETY: the caller's promise.
    entry("cuh_context_release_primary", || unsafe { crate::release_primary_context(device) })
}

/// The primary context of `device`, which the CUDA runtime uses too. It stays retained until exit or
/// cuh_context_release_primary. After a reset, this gives a new handle.
///
/// Owns: `out` carries a reference.
/// Waits: no, but the first call for a device takes a while.
/// Fails: CUDA_ERROR_INVALID_DEVICE.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_context_primary(device: i32, out: Option<&mut MaybeUninit<cuh_context>>) -> cuh_status {
    returning("cuh_context_primary", out, || give(ContextHandle::primary(device)?))
}

/// Creates a context of its own on `device`, and does not make it current. `flags` are CUH_CONTEXT_ values.
/// It is destroyed in the background once nothing holds it, with whatever other code has made in it.
///
/// Owns: `out` carries a reference.
/// Waits: no, but it takes a while.
/// Fails: CUDA_ERROR_INVALID_DEVICE. CUH_ERROR_INVALID_ARGUMENT for unknown flags, or two ways to wait.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_context_create(
    device: i32,
    flags: u32,
    out: Option<&mut MaybeUninit<cuh_context>>,
) -> cuh_status {
    returning("cuh_context_create", out, || {
        give(ContextHandle::create(device, ContextFlags::from_bits_retain(flags))?)
    })
}

/// The context that is current on this thread, borrowed, or NULL when there is none.
///
/// Owns: `out` carries a reference, unless it is NULL.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_context_current(out: Option<&mut MaybeUninit<cuh_context>>) -> cuh_status {
    returning("cuh_context_current", out, || give_optional(ContextHandle::current()?))
}

/// A handle that never destroys `raw`. If `raw` is known, it is the known handle, with the keep-alive
/// added.
///
/// Optional: `keep_alive`.
/// Owns: `out` carries a reference, and holds `keep_alive`.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_context_borrow(
    raw: *mut CUctx_st,
    keep_alive: cuh_handle,
    out: Option<&mut MaybeUninit<cuh_context>>,
) -> cuh_status {
    returning("cuh_context_borrow", out, || {
        // SAFETY: the caller's promise.
        give_borrowed(keep_alive, || unsafe { ContextHandle::borrow(raw, None) })
    })
}

/// A handle that destroys `raw`, or the green context that it stands for, after its last release. If `raw`
/// is known, the known handle becomes owning.
///
/// Owns: `out` carries a reference, and takes `raw` over. After a failure `raw` is still the caller's.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a primary context.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_context_adopt(
    raw: *mut CUctx_st,
    out: Option<&mut MaybeUninit<cuh_context>>,
) -> cuh_status {
    // SAFETY: the caller's promise.
    returning("cuh_context_adopt", out, || give(unsafe { ContextHandle::adopt(raw) }?))
}

/// The driver's CUcontext.
///
/// Owns: nothing: the raw value is valid while the handle is held.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_context_raw(
    context: cuh_context,
    out: Option<&mut MaybeUninit<*mut CUctx_st>>,
) -> cuh_status {
    returning("cuh_context_raw", out, || get(context)?.raw())
}

/// The number of the context's device.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_context_device(context: cuh_context, out: Option<&mut MaybeUninit<i32>>) -> cuh_status {
    returning("cuh_context_device", out, || Ok(get(context)?.device()))
}

/// The least and the greatest stream priority. The greatest is the lower number.
///
/// Optional: `out_least`, `out_greatest`.
/// Owns: nothing.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_context_stream_priority_range(
    context: cuh_context,
    out_least: Option<&mut MaybeUninit<i32>>,
    out_greatest: Option<&mut MaybeUninit<i32>>,
) -> cuh_status {
    let (out_least, out_greatest) = (zeroed(out_least), zeroed(out_greatest));
    entry("cuh_context_stream_priority_range", || {
        let (least, greatest) = get(context)?.stream_priority_range()?;
        set(out_least, least);
        set(out_greatest, greatest);
        Ok(())
    })
}

/// Waits for all the work in the context. It voids a capture that other code has begun there on a non-
/// blocking stream that we do not know.
///
/// Owns: nothing.
/// Waits: yes.
/// Fails: CUH_ERROR_CAPTURING while any other stream of the context is capturing.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_context_synchronize(context: cuh_context) -> cuh_status {
    entry("cuh_context_synchronize", || get(context)?.synchronize())
}

/// The one call that changes the thread's context, as cuCtxSetCurrent does. `previous` gets the one that
/// was current, or NULL if there was none or it was reset. Being current is not a reference: keep a handle
/// meanwhile.
///
/// Optional: `context`, `previous`.
/// Owns: `previous` carries a reference, unless it is NULL.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_context_set_current(
    context: cuh_context,
    previous: Option<&mut MaybeUninit<cuh_context>>,
) -> cuh_status {
    let previous = zeroed(previous);
    entry("cuh_context_set_current", || {
        let was_current = ContextHandle::set_current(get_optional(context)?.as_deref())?;
        previous.map_or(Ok(()), |out| give_optional(was_current).map(|handle| *out = handle))
    })
}

/// Runs `operation` with `context` current, then restores the thread's own, or none.
///
/// Optional: `user`.
/// Owns: nothing.
/// Waits: no, unless the operation does.
/// Calls back: `operation`, on this thread.
/// Fails: with the operation's status, else with that of the switch or the restore. If both the operation
/// and the restore fail, the latter is logged.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_context_invoke(
    context: cuh_context,
    operation: cuh_operation,
    user: *mut c_void,
) -> cuh_status {
    entry("cuh_context_invoke", || {
        let operation = required(operation, "the operation")?;
        // SAFETY: the caller's promise.
        get(context)?.invoke(|| call_back("the operation", || unsafe { operation(user) }))
    })
}

/// Like cuh_context_invoke. When the operation succeeds but the restore fails, it runs `undo` and returns
/// the restore's status. `flags` is 0 or CUH_UNDO_NEEDS_CONTEXT.
///
/// Optional: `user`.
/// Owns: nothing.
/// Waits: no, unless a callback does.
/// Calls back: `operation` and `undo`, on this thread.
/// Fails: as cuh_context_invoke does. A failed undo is logged.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_context_invoke_or_undo(
    context: cuh_context,
    operation: cuh_operation,
    undo: cuh_operation,
    user: *mut c_void,
    flags: u32,
) -> cuh_status {
    entry("cuh_context_invoke_or_undo", || {
        let (operation, undo) = (required(operation, "the operation")?, required(undo, "the undo")?);
        check_flags(flags, CUH_UNDO_NEEDS_CONTEXT)?;
        let when = if flags == 0 { Undo::Anywhere } else { Undo::NeedsContext };
        // SAFETY: the caller's promise.
        let run = |step: unsafe extern "C" fn(_) -> _, what| call_back(what, || unsafe { step(user) });
        let undo =
            |()| run(undo, "the undo").unwrap_or_else(|error| log::failure("an operation is leaked", &error));
        get(context)?.invoke_or_undo(|| run(operation, "the operation"), undo, when)
    })
}
