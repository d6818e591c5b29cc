//! Streams.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use super::boundary::{
    Opaque, Pinned, call_back, entry, from_c, from_c_array, from_c_optional, get, get_optional, give,
    give_borrowed, quickly_returning, required, returning,
};
use super::{closure, cuh_callback, cuh_context, cuh_event, cuh_graph, cuh_handle, cuh_host, cuh_status};
use crate::raw::CUstream_st;
use crate::{CaptureMode, Error, HostHandle, StreamFlags, StreamHandle};

/// What a `cuh_stream` points to, in name only.
pub struct cuh_stream_s(());
/// A stream. It holds its context. An unbound default stream follows the current context at each use, and
/// fails with CUDA_ERROR_INVALID_CONTEXT if there is none. Work on the legacy stream is refused with
/// CUH_ERROR_CAPTURING while a blocking stream captures.
pub type cuh_stream = *const cuh_stream_s;

impl Opaque for cuh_stream_s {
    type Handle = StreamHandle;
}

/// The driver's CU_STREAM_NON_BLOCKING.
pub const CUH_STREAM_NON_BLOCKING: u32 = 1;
/// The driver's CU_STREAM_CAPTURE_MODE_GLOBAL. The capture must end on the thread that began it.
pub const CUH_CAPTURE_GLOBAL: i32 = 0;
/// The driver's CU_STREAM_CAPTURE_MODE_THREAD_LOCAL. The capture must end on the thread that began it.
pub const CUH_CAPTURE_THREAD_LOCAL: i32 = 1;
/// The driver's CU_STREAM_CAPTURE_MODE_RELAXED. The capture may end on any thread.
pub const CUH_CAPTURE_RELAXED: i32 = 2;

/// Creates a stream in `context`. `flags` are the driver's. A lower `priority` runs sooner, and 0 is the
/// default.
///
/// Owns: `out` carries a reference, and holds `context`.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for unknown flags.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_stream_create(
    context: cuh_context,
    flags: u32,
    priority: i32,
    out: Option<&mut MaybeUninit<cuh_stream>>,
) -> cuh_status {
    returning("cuh_stream_create", out, || {
        give(StreamHandle::create(&*get(context)?, StreamFlags::from_bits_retain(flags), priority)?)
    })
}

/// The legacy default stream: bound to `context`, or with NULL to whichever is current at each use.
///
/// Optional: `context`.
/// Owns: `out` carries a reference, and holds `context`.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_stream_legacy(
    context: cuh_context,
    out: Option<&mut MaybeUninit<cuh_stream>>,
) -> cuh_status {
    returning("cuh_stream_legacy", out, || give(StreamHandle::legacy(get_optional(context)?.as_deref())?))
}

/// The per-thread default stream of whichever thread uses the handle: bound to `context`, or with NULL to
/// whichever is current at each use.
///
/// Optional: `context`.
/// Owns: `out` carries a reference, and holds `context`.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_stream_per_thread(
    context: cuh_context,
    out: Option<&mut MaybeUninit<cuh_stream>>,
) -> cuh_status {
    returning("cuh_stream_per_thread", out, || {
        give(StreamHandle::per_thread(get_optional(context)?.as_deref())?)
    })
}

/// A handle that never destroys `raw`. If `raw` is known, it is the known handle, with the keep-alive
/// added. The values 0, 1 and 2 give an unbound default stream. With no keep-alive, the caller keeps the
/// stream alive until its buffers are released. Memory that is released when we cannot use the stream comes
/// back only after a wait for its whole context.
///
/// Optional: `raw`, `keep_alive`.
/// Owns: `out` carries a reference, and holds `keep_alive`.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_stream_borrow(
    raw: *mut CUstream_st,
    keep_alive: cuh_handle,
    out: Option<&mut MaybeUninit<cuh_stream>>,
) -> cuh_status {
    returning("cuh_stream_borrow", out, || {
        let kept = from_c_optional(keep_alive)?;
        // SAFETY: the caller's promise.
        give_borrowed(keep_alive, || unsafe { StreamHandle::borrow(raw, kept.as_ref()) })
    })
}

/// A handle that destroys `raw` at its last release. If `raw` is known, the known handle becomes owning.
///
/// Owns: `out` carries a reference, and takes `raw` over. After a failure `raw` is still the caller's.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a default stream.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_stream_adopt(
    raw: *mut CUstream_st,
    out: Option<&mut MaybeUninit<cuh_stream>>,
) -> cuh_status {
    // SAFETY: the caller's promise.
    returning("cuh_stream_adopt", out, || give(unsafe { StreamHandle::adopt(raw) }?))
}

/// The driver's CUstream, which is 1 or 2 for a default stream.
///
/// Owns: nothing: the raw value is valid while the handle is held.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_stream_raw(
    stream: cuh_stream,
    out: Option<&mut MaybeUninit<*mut CUstream_st>>,
) -> cuh_status {
    quickly_returning("cuh_stream_raw", out, || get(stream)?.raw())
}

/// The stream's context.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_CONTEXT for an unbound default stream with no current context.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_stream_context(
    stream: cuh_stream,
    out: Option<&mut MaybeUninit<cuh_context>>,
) -> cuh_status {
    returning("cuh_stream_context", out, || give(get(stream)?.context()?))
}

/// The number of the stream's device.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_CONTEXT for an unbound default stream with no current context.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_stream_device(stream: cuh_stream, out: Option<&mut MaybeUninit<i32>>) -> cuh_status {
    returning("cuh_stream_device", out, || get(stream)?.device())
}

/// The stream's priority.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUH_ERROR_CAPTURING for the legacy stream while a blocking stream captures.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_stream_priority(stream: cuh_stream, out: Option<&mut MaybeUninit<i32>>) -> cuh_status {
    returning("cuh_stream_priority", out, || get(stream)?.priority())
}

/// The flags that the stream was created with.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUH_ERROR_CAPTURING for a capturing stream that we did not create.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_stream_flags(stream: cuh_stream, out: Option<&mut MaybeUninit<u32>>) -> cuh_status {
    returning("cuh_stream_flags", out, || Ok(get(stream)?.flags()?.bits()))
}

/// Whether all the work queued so far is done: 1 or 0.
///
/// Owns: nothing.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: CUH_ERROR_CAPTURING for a capturing stream.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_stream_query(
    stream: cuh_stream,
    out_done: Option<&mut MaybeUninit<i32>>,
) -> cuh_status {
    returning("cuh_stream_query", out_done, || Ok(get(stream)?.query()?.into()))
}

/// Waits for the work queued so far.
///
/// Owns: nothing.
/// Waits: yes.
/// Fails: CUH_ERROR_CAPTURING for a capturing stream.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_stream_synchronize(stream: cuh_stream) -> cuh_status {
    entry("cuh_stream_synchronize", || get(stream)?.synchronize())
}

/// Makes later work wait for `event`, of any context or device. Waiting for an event that was recorded in a
/// capture joins that capture.
///
/// Owns: nothing.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: CUH_ERROR_CAPTURING if a capture would wait for work outside it.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_stream_wait_event(stream: cuh_stream, event: cuh_event) -> cuh_status {
    entry("cuh_stream_wait_event", || get(stream)?.wait_event(&*get(event)?))
}

/// Makes later work wait for what `other`, of any context or device, has queued so far. Waiting for a
/// capturing stream joins its capture.
///
/// Owns: nothing.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: CUH_ERROR_CAPTURING if a capture would wait for work outside it.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_stream_wait_stream(stream: cuh_stream, other: cuh_stream) -> cuh_status {
    entry("cuh_stream_wait_stream", || get(stream)?.wait_stream(&*get(other)?))
}

/// Queues work of the caller's on `stream`, and returns CUH_OK or the status to pass on. It must not throw or
/// jump out.
pub type cuh_work_fn =
    Option<unsafe extern "C" fn(user: *mut c_void, stream: *mut CUstream_st) -> cuh_status>;

/// Runs `work` with the raw stream and with its context current: a launch, a copy or a library call of your
/// own. `uses` names the handles, of any kind, that it needs. `work` may allocate and queue more work through
/// us, but must not begin, join or end a capture.
///
/// Optional: `user`, `uses` if `use_count` is 0.
/// Owns: each of `uses` outlives what `work` has queued, even if that fails, or in a capture the graph.
/// Waits: yes, while a launch queue of the context is full, or if the work does.
/// Calls back: `work`, on this thread.
/// Fails: with the status of `work`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_stream_submit(
    stream: cuh_stream,
    work: cuh_work_fn,
    user: *mut c_void,
    uses: *const cuh_handle,
    use_count: usize,
) -> cuh_status {
    entry("cuh_stream_submit", || {
        // SAFETY: the caller's promise.
        unsafe {
            let (work, uses) = (required(work, "the work")?, from_c_array(uses, use_count)?);
            get(stream)?.submit_all(uses.iter(), |raw| call_back("the work", || work(user, raw)))
        }
    })
}

/// Keeps `handle` alive until the work queued so far is done; in a capture, for as long as the graph.
///
/// Owns: takes a reference of its own to `handle`.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: CUH_ERROR_CAPTURING for the legacy stream while a blocking stream captures.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_stream_hold(stream: cuh_stream, handle: cuh_handle) -> cuh_status {
    entry("cuh_stream_hold", || get(stream)?.hold(from_c(handle)?))
}

/// Queues `function` to run on a thread of the driver's, once for each launch if it is captured. It must
/// not call CUDA, but may release handles. It is skipped once `host` is detached, and may be after a kernel
/// fault.
///
/// Optional: `host`, `user`, `keep_alive`.
/// Owns: holds `keep_alive` for as long as the function can run.
/// Waits: yes, but only while a launch queue of the context is full.
/// Calls back: `function`, later.
/// Fails: CUH_ERROR_CAPTURING for the legacy stream while a blocking stream captures.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_stream_launch_host_function(
    stream: cuh_stream,
    host: cuh_host,
    function: cuh_callback,
    user: *mut c_void,
    keep_alive: cuh_handle,
) -> cuh_status {
    entry("cuh_stream_launch_host_function", || {
        // SAFETY: the caller's promise.
        let function = unsafe { closure(function, user) }?;
        let held = (get_optional(host)?.map(Pinned::into_inner), from_c_optional(keep_alive)?);
        get(stream)?.launch_host_function(move || {
            // Named whole, so that the closure holds the keep-alive too.
            let (host, _keep_alive) = &held;
            HostHandle::run_for(host.as_ref(), &function);
        })
    })
}

/// Begins to record the stream's work into a graph, in a CUH_CAPTURE_ mode. The graph holds every handle
/// that is allocated, used or recorded on the stream meanwhile. No call of ours on any thread can void the
/// capture by racing this one.
///
/// Owns: nothing.
/// Waits: yes, while another thread is synchronizing the stream or its context.
/// Fails: CUH_ERROR_CAPTURING if it is capturing already. CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED for the
/// legacy stream.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_stream_begin_capture(stream: cuh_stream, mode: i32) -> cuh_status {
    entry("cuh_stream_begin_capture", || get(stream)?.begin_capture(capture_mode(mode)?))
}

pub(super) fn capture_mode(mode: i32) -> crate::Result<CaptureMode> {
    match mode {
        CUH_CAPTURE_GLOBAL => Ok(CaptureMode::Global),
        CUH_CAPTURE_THREAD_LOCAL => Ok(CaptureMode::ThreadLocal),
        CUH_CAPTURE_RELAXED => Ok(CaptureMode::Relaxed),
        _ => Err(Error::invalid(format!("unknown capture mode {mode}"))),
    }
}

/// Ends the capture that began on the stream, on any thread, and lets go of what it has recorded. It does
/// nothing if there is none. A graph that it went into keeps the nodes that it has got, unless the capture is
/// void, or is on another thread and not relaxed: then that graph is lost. The driver does not say whose a
/// graph is, so do not cancel a capture that other code began into a graph of its own.
///
/// Owns: nothing.
/// Waits: yes, but only in a capture into a graph, behind a call on that graph that a full queue has blocked.
/// Fails: CUDA_ERROR_STREAM_CAPTURE_UNMATCHED on a stream that has only joined the capture, which is then void.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_stream_cancel_capture(stream: cuh_stream) -> cuh_status {
    entry("cuh_stream_cancel_capture", || get(stream)?.cancel_capture())
}

/// Ends the capture, and gives its graph.
///
/// Owns: `out` carries a reference.
/// Waits: yes, but only in a capture into a graph, behind a call on that graph that a full queue has blocked.
/// Fails: CUDA_ERROR_STREAM_CAPTURE_INVALIDATED if it was voided: it has ended, and there is no graph.
/// CUH_ERROR_CAPTURING on a thread that may not end it: it goes on.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_stream_end_capture(
    stream: cuh_stream,
    out: Option<&mut MaybeUninit<cuh_graph>>,
) -> cuh_status {
    returning("cuh_stream_end_capture", out, || give(get(stream)?.end_capture()?))
}

/// Whether the stream is in a capture, valid or voided, whoever began it: 1 or 0.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_CONTEXT for an unbound default stream with no current context.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_stream_is_capturing(
    stream: cuh_stream,
    out: Option<&mut MaybeUninit<i32>>,
) -> cuh_status {
    returning("cuh_stream_is_capturing", out, || Ok(get(stream)?.is_capturing()?.into()))
}
