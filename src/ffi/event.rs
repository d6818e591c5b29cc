//! Events.

use std::mem::MaybeUninit;

use super::boundary::{Opaque, entry, get, give, give_borrowed, give_new, quickly_returning, returning};
use super::{cuh_context, cuh_handle, cuh_status, cuh_stream};
use crate::raw::CUevent_st;
use crate::{Error, EventFlags, EventHandle, Status};

/// What a `cuh_event` points to, in name only.
pub struct cuh_event_s(());
/// An event. It holds its context.
pub type cuh_event = *const cuh_event_s;

impl Opaque for cuh_event_s {
    type Handle = EventHandle;
}

/// The driver's CU_EVENT_BLOCKING_SYNC.
pub const CUH_EVENT_BLOCKING_SYNC: u32 = 1;
/// The driver's CU_EVENT_DISABLE_TIMING.
pub const CUH_EVENT_DISABLE_TIMING: u32 = 2;
/// The driver's CU_EVENT_INTERPROCESS, which needs CUH_EVENT_DISABLE_TIMING.
pub const CUH_EVENT_INTERPROCESS: u32 = 4;

/// Creates an event in `context`. `flags` are the driver's. Released events are reused, but cannot be told
/// from new ones.
///
/// Owns: `out` carries a reference, and holds `context`.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for unknown flags.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_event_create(
    context: cuh_context,
    flags: u32,
    out: Option<&mut MaybeUninit<cuh_event>>,
) -> cuh_status {
    quickly_returning("cuh_event_create", out, || {
        let event = EventHandle::create(&*get(context)?, EventFlags::from_bits_retain(flags))?;
        // SAFETY: no other thread has seen it.
        Ok(unsafe { give_new(event) })
    })
}

/// A handle that never destroys `raw`, an event of `context`. If `raw` is known, it is the known handle,
/// with the keep-alive added.
///
/// Optional: `keep_alive`.
/// Owns: `out` carries a reference, and holds `keep_alive`.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_event_borrow(
    context: cuh_context,
    raw: *mut CUevent_st,
    keep_alive: cuh_handle,
    out: Option<&mut MaybeUninit<cuh_event>>,
) -> cuh_status {
    returning("cuh_event_borrow", out, || {
        // SAFETY: the caller's promise.
        give_borrowed(keep_alive, || unsafe { EventHandle::borrow(&*get(context)?, raw, None) })
    })
}

/// A handle that destroys `raw`, an event of `context`, at its last release. If `raw` is known, the known
/// handle becomes owning.
///
/// Owns: `out` carries a reference, and takes `raw` over. After a failure `raw` is still the caller's.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_event_adopt(
    context: cuh_context,
    raw: *mut CUevent_st,
    out: Option<&mut MaybeUninit<cuh_event>>,
) -> cuh_status {
    // SAFETY: the caller's promise.
    returning("cuh_event_adopt", out, || give(unsafe { EventHandle::adopt(&*get(context)?, raw) }?))
}

/// The driver's CUevent. An event whose raw value was taken is destroyed rather than reused.
///
/// Owns: nothing: the raw value is valid while the handle is held.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_event_raw(
    event: cuh_event,
    out: Option<&mut MaybeUninit<*mut CUevent_st>>,
) -> cuh_status {
    quickly_returning("cuh_event_raw", out, || get(event)?.raw())
}

/// The event's context.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_event_context(
    event: cuh_event,
    out: Option<&mut MaybeUninit<cuh_context>>,
) -> cuh_status {
    returning("cuh_event_context", out, || give(get(event)?.context().clone()))
}

/// The CUH_EVENT_ flags that the event was created with.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUH_ERROR_UNSUPPORTED for an event that other code created, whose flags the driver cannot say.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_event_flags(event: cuh_event, out: Option<&mut MaybeUninit<u32>>) -> cuh_status {
    let unknown =
        || Error::new(Status::UNSUPPORTED, "other code created the event, so its flags are unknown");
    returning("cuh_event_flags", out, || Ok(get(event)?.flags().ok_or_else(unknown)?.bits()))
}

/// Marks the work that `stream` has queued so far.
///
/// Owns: nothing.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: CUH_ERROR_WRONG_CONTEXT if the stream is not of the event's context.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_event_record(event: cuh_event, stream: cuh_stream) -> cuh_status {
    entry("cuh_event_record", || get(event)?.record(&*get(stream)?))
}

/// Whether the marked work is done: 1 or 0. It is 1 for an event that was never recorded.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUH_ERROR_CAPTURING if it was last recorded in a capture.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_event_query(event: cuh_event, out_done: Option<&mut MaybeUninit<i32>>) -> cuh_status {
    returning("cuh_event_query", out_done, || Ok(get(event)?.query()?.into()))
}

/// Waits for the marked work.
///
/// Owns: nothing.
/// Waits: yes.
/// Fails: CUH_ERROR_CAPTURING if it was last recorded in a capture.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_event_synchronize(event: cuh_event) -> cuh_status {
    entry("cuh_event_synchronize", || get(event)?.synchronize())
}

/// The milliseconds between two events.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_NOT_READY until both are done. CUDA_ERROR_INVALID_HANDLE if either keeps no time or
/// was never recorded.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_event_elapsed_time(
    start: cuh_event,
    end: cuh_event,
    out_ms: Option<&mut MaybeUninit<f32>>,
) -> cuh_status {
    returning("cuh_event_elapsed_time", out_ms, || get(end)?.elapsed_since(&*get(start)?))
}
