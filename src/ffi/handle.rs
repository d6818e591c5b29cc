//! What all handles have in common.

use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

use super::boundary::{
    Opaque, UserData, copy_text, entry, entry_even_if_forked, from_c, get_optional, give, message_for,
    required, returning, timeout,
};
use super::cuh_context;
use crate::runtime::{release, table};
use crate::{Error, Kind, OwnerHandle, Status};

/// 0 is success, a positive value is the driver's CUresult, a negative value is ours.
pub type cuh_status = i32;
/// A handle of any kind: every handle type converts to it. It is a checked value, never an address. While
/// any caller holds a resource it has one handle value, so `==` compares resources.
pub type cuh_handle = *const c_void;
/// A function of the caller's, and the pointer that was given with it.
pub type cuh_callback = Option<unsafe extern "C" fn(user: *mut c_void)>;

/// How many resources can be alive at once, the library's own few included.
pub const CUH_MAX_HANDLES: u32 = 16777216;
const _: () = assert!(CUH_MAX_HANDLES as usize == table::MAX_SLOTS);

/// What a `cuh_owner` points to, in name only.
pub struct cuh_owner_s(());
/// A handle for something of the caller's.
pub type cuh_owner = *const cuh_owner_s;

impl Opaque for cuh_owner_s {
    type Handle = OwnerHandle;
}

/// The name of any status.
///
/// Owns: nothing: the text is static.
/// Waits: no.
/// Calls back: no.
/// Fails: never.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_status_name(status: cuh_status) -> *const c_char {
    Status::from_code(status).name().as_ptr()
}

/// Copies out, as snprintf would, this OS thread's account of its latest failure if that had this status,
/// and otherwise a general description. Returns the whole length. The status alone is enough to act on.
///
/// Optional: `buffer`.
/// Owns: nothing.
/// Waits: no.
/// Calls back: no.
/// Fails: never.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_error_message(status: cuh_status, buffer: *mut c_char, size: usize) -> usize {
    let message = std::panic::catch_unwind(|| message_for(Status::from_code(status))).unwrap_or_default();
    // SAFETY: the caller's buffer has that size.
    unsafe { copy_text(message.as_bytes(), buffer, size) }
}

/// Adds a reference.
///
/// Owns: the caller gains a reference to `handle`.
/// Waits: no.
/// Calls back: no.
/// Fails: only for a bad handle, or at 2^32 - 1 references.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_retain(handle: cuh_handle) -> cuh_status {
    entry_even_if_forked("cuh_retain", || table::retain(handle as u64))
}

/// Gives up a reference. It is safe on any thread at any time: with no context, during a capture, in a
/// driver callback, in a forked child and during exit. What cannot be done safely at once is done in the
/// background, and failures there go to the log.
///
/// Optional: `handle`.
/// Owns: takes a reference to `handle`.
/// Waits: no.
/// Calls back: owners' and allocators' callbacks, and the log.
/// Fails: only for a bad handle.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_release(handle: cuh_handle) -> cuh_status {
    entry_even_if_forked(
        "cuh_release",
        || if handle.is_null() { Ok(()) } else { table::release(handle as u64) },
    )
}

/// Like cuh_release, but calls neither the driver nor user code on this thread.
///
/// Optional: `handle`.
/// Owns: takes a reference to `handle`.
/// Waits: no.
/// Calls back: no.
/// Fails: only for a bad handle.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_release_deferred(handle: cuh_handle) -> cuh_status {
    entry_even_if_forked("cuh_release_deferred", || {
        if handle.is_null() { Ok(()) } else { release::only_queue(|| table::release(handle as u64)) }
    })
}

/// From now until the matching cuh_defer_end, releases on every thread only queue. Calls nest. Put the pair
/// around a capture that other code begins, if a release may race its beginning or its end.
/// A queued release cannot see such a capture, so call cuh_device_ptr_record_use after captured work that
/// uses a raw address.
///
/// Owns: nothing.
/// Waits: no, only for calls of ours that are queuing work just now.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_defer_begin() -> cuh_status {
    entry("cuh_defer_begin", release::defer_begin)
}

/// Ends one cuh_defer_begin, of any thread. After the last, the queued releases go on in the background.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT if none is open.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_defer_end() -> cuh_status {
    entry("cuh_defer_end", release::defer_end)
}

/// Some frees wait for all the work of a context, and hold up its launches meanwhile: those of arrays,
/// libraries, modules, contexts, graphics resources, and managed and registered memory. By default they begin at
/// once, in the background, which can deadlock work that waits for a later launch, as a collective does. With
/// `confined` not 0, they begin only during cuh_flush, an allocation that has run out of memory, or pinning
/// memory again.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_confine_stalling_frees(confined: i32) -> cuh_status {
    entry("cuh_confine_stalling_frees", || crate::confine_stalling_frees(confined != 0))
}

/// Waits for the releases that went to the background so far, except those that an open capture or a live
/// graph still holds, and frees the pinned memory that is kept for reuse. A negative timeout means none.
///
/// Owns: nothing.
/// Waits: yes, for the work that those releases wait for.
/// Fails: CUH_ERROR_TIMEOUT. CUH_ERROR_WOULD_DEADLOCK in a host function, in a callback on one of our
/// threads, or with no timeout while releases are deferred.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_flush(timeout_ms: i64) -> cuh_status {
    entry("cuh_flush", || crate::flush(timeout(timeout_ms)))
}

/// How many resources of a CUH_KIND_ callers made that are not gone yet, deferred releases included. A
/// primary context and the library's own pool live until exit, and count only while a caller holds them. It
/// looks at every handle.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for an unknown kind.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_live_count(kind: i32, out: Option<&mut MaybeUninit<u64>>) -> cuh_status {
    returning("cuh_live_count", out, || {
        let unknown = || Error::invalid(format!("unknown kind {kind}"));
        let kind =
            (kind != super::CUH_KIND_ANY).then(|| Kind::from_code(kind).ok_or_else(unknown)).transpose()?;
        Ok(crate::live_count(kind))
    })
}

/// The handle's CUH_KIND_.
///
/// Owns: nothing.
/// Waits: no.
/// Calls back: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_handle_kind(handle: cuh_handle, out: Option<&mut MaybeUninit<i32>>) -> cuh_status {
    returning("cuh_handle_kind", out, || Ok(from_c(handle)?.kind().code()))
}

/// A handle for something of the caller's. `destroy` runs once, on the releasing thread or one of ours, in
/// relaxed capture mode, and in `context` if one is given and still alive. It does not run in a forked
/// child, during exit, or if this call fails.
///
/// Optional: `context`, `user`.
/// Owns: `out` carries a reference, and holds `context`.
/// Waits: no.
/// Calls back: `destroy`, later.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_owner_create(
    context: cuh_context,
    destroy: cuh_callback,
    user: *mut c_void,
    out: Option<&mut MaybeUninit<cuh_owner>>,
) -> cuh_status {
    returning("cuh_owner_create", out, || {
        // SAFETY: the caller's promise.
        let destroy = unsafe { closure(destroy, user) }?;
        give(OwnerHandle::new(get_optional(context)?.as_deref(), destroy)?)
    })
}

/// # Safety
/// `callback` may be called with `user`, on any thread.
pub(super) unsafe fn closure(
    callback: cuh_callback,
    user: *mut c_void,
) -> crate::Result<impl Fn() + Send + Sync> {
    let (callback, user) = (required(callback, "the callback")?, UserData(user));
    // SAFETY: the caller's promise.
    Ok(move || unsafe { callback(user.get()) })
}
