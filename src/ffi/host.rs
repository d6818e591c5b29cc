//! Garbage-collected hosts.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use super::boundary::{Opaque, check_array, entry, get, get_optional, give, returning, set, timeout, zeroed};
use super::{closure, cuh_callback, cuh_context, cuh_owner, cuh_status, cuh_stream};
use crate::HostHandle;

/// What a `cuh_host` points to, in name only.
pub struct cuh_host_s(());
/// A language runtime that cannot be called on just any thread, or at just any time. It gets tokens back
/// through a queue that it polls, and its callbacks can be cut off before it dies.
pub type cuh_host = *const cuh_host_s;

impl Opaque for cuh_host_s {
    type Handle = HostHandle;
}

/// Creates a host. It needs no driver.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: CUH_ERROR_SYSTEM if there is no file descriptor to be had.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_host_create(out: Option<&mut MaybeUninit<cuh_host>>) -> cuh_status {
    returning("cuh_host_create", out, || give(HostHandle::new()?))
}

/// A close-on-exec descriptor that is readable while tokens wait. Only wait on it: cuh_host_poll clears it.
///
/// Owns: nothing: the descriptor is valid while the handle is held.
/// Waits: no.
/// Fails: CUH_ERROR_UNSUPPORTED on Windows.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_host_fd(host: cuh_host, out: Option<&mut MaybeUninit<i32>>) -> cuh_status {
    returning("cuh_host_fd", out, || get(host)?.0.signal.number())
}

/// Moves up to `capacity` waiting tokens into `tokens`, oldest first.
///
/// Optional: `tokens` if `capacity` is 0.
/// Owns: nothing.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_host_poll(
    host: cuh_host,
    tokens: *mut u64,
    capacity: usize,
    out_count: Option<&mut MaybeUninit<usize>>,
) -> cuh_status {
    returning("cuh_host_poll", out_count, || {
        check_array(tokens, capacity, "the array of tokens")?;
        let taken = get(host)?.take_tokens(capacity)?;
        for (index, token) in taken.iter().enumerate() {
            // SAFETY: the caller's array has room for `capacity`, and no more were taken.
            unsafe { tokens.add(index).write(*token) };
        }
        Ok(taken.len())
    })
}

/// Takes the oldest token, waiting for one if need be: for runtimes that cannot poll a descriptor, and for
/// those that want a notification's status. That is the fault or the CUH_ERROR_CONTEXT_LOST that has ended
/// its work, or else CUH_OK. A negative timeout means none.
///
/// Optional: `out_status`.
/// Owns: nothing.
/// Waits: yes, for a token.
/// Fails: CUH_ERROR_TIMEOUT.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_host_wait(
    host: cuh_host,
    timeout_ms: i64,
    out_token: Option<&mut MaybeUninit<u64>>,
    out_status: Option<&mut MaybeUninit<cuh_status>>,
) -> cuh_status {
    let out_status = zeroed(out_status);
    returning("cuh_host_wait", out_token, || {
        let (token, status) = get(host)?.wait(timeout(timeout_ms))?;
        set(out_status, status.code());
        Ok(token)
    })
}

/// An owner that calls nothing: after its last release, `token` comes out of cuh_host_poll. After a failure
/// it does not.
///
/// Owns: `out` carries a reference, and holds `host`.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_host_token_owner(
    host: cuh_host,
    token: u64,
    out: Option<&mut MaybeUninit<cuh_owner>>,
) -> cuh_status {
    returning("cuh_host_token_owner", out, || give(get(host)?.token_owner(token)?))
}

/// Like cuh_owner_create, but `destroy` is skipped once `host` is detached.
///
/// Optional: `context`, `user`.
/// Owns: `out` carries a reference, and holds `host` and `context`.
/// Waits: no.
/// Calls back: `destroy`, later.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_host_callback_owner(
    host: cuh_host,
    context: cuh_context,
    destroy: cuh_callback,
    user: *mut c_void,
    out: Option<&mut MaybeUninit<cuh_owner>>,
) -> cuh_status {
    returning("cuh_host_callback_owner", out, || {
        // SAFETY: the caller's promise.
        let destroy = unsafe { closure(destroy, user) }?;
        give(get(host)?.owner(get_optional(context)?.as_deref(), destroy)?)
    })
}

/// Hands `token` back when `stream` has done the work queued so far, or a fault or a reset has ended that
/// work; cuh_host_wait tells which. It comes within a few milliseconds, even while releases are deferred,
/// and not always in order with the stream's other tokens. After a failure it does not come.
///
/// Owns: nothing.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: CUH_ERROR_CAPTURING for a capturing stream.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_host_notify(host: cuh_host, stream: cuh_stream, token: u64) -> cuh_status {
    entry("cuh_host_notify", || get(host)?.notify(&*get(stream)?, token))
}

/// Stops the host's callbacks for good, and waits for those in progress, so let go of any lock that they
/// need first. Tokens still come. A negative timeout means none.
///
/// Owns: nothing.
/// Waits: yes, for callbacks.
/// Fails: CUH_ERROR_TIMEOUT, or CUH_ERROR_WOULD_DEADLOCK inside one of its callbacks. Either way no new one
/// starts.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_host_detach(host: cuh_host, timeout_ms: i64) -> cuh_status {
    entry("cuh_host_detach", || get(host)?.detach(timeout(timeout_ms)))
}
