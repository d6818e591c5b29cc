//! Green contexts, and the multiprocessors that work runs on.

use std::mem::MaybeUninit;

use super::boundary::{entry, get, give, give_borrowed, returning, set, zeroed};
use super::{cuh_context, cuh_handle, cuh_status, cuh_stream};
use crate::raw::CUgreenCtx_st;
use crate::{ContextHandle, sm_partitions};

/// How the multiprocessors of `device` divide into equal partitions of at least `min_sm_count`: how many
/// partitions there are, and how many multiprocessors each has.
///
/// Optional: `out_count`, `out_sm_count`.
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE. CUH_ERROR_INVALID_ARGUMENT for 0 multiprocessors, or more than the
/// device has. CUH_ERROR_UNSUPPORTED before CUDA 12.4.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_device_sm_partitions(
    device: i32,
    min_sm_count: u32,
    out_count: Option<&mut MaybeUninit<u32>>,
    out_sm_count: Option<&mut MaybeUninit<u32>>,
) -> cuh_status {
    let (out_count, out_sm_count) = (zeroed(out_count), zeroed(out_sm_count));
    entry("cuh_device_sm_partitions", || {
        let partitions = sm_partitions(device, min_sm_count)?;
        set(out_count, partitions.count);
        set(out_sm_count, partitions.sm_count);
        Ok(())
    })
}

/// Creates a green context, whose kernels run on one of the partitions that cuh_device_sm_partitions tells
/// of, counted from 0. It shares memory, arrays, textures and modules with the device's primary context. It
/// is destroyed in the background.
///
/// Owns: `out` carries a reference.
/// Waits: yes, it can.
/// Fails: as cuh_device_sm_partitions does. CUH_ERROR_INVALID_ARGUMENT past the last partition.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_context_create_green(
    device: i32,
    min_sm_count: u32,
    partition: u32,
    out: Option<&mut MaybeUninit<cuh_context>>,
) -> cuh_status {
    returning("cuh_context_create_green", out, || {
        give(ContextHandle::create_green(device, min_sm_count, partition)?)
    })
}

/// A handle that never destroys the green context `raw`. If `raw` is known, it is the known handle, with
/// the keep-alive added.
///
/// Optional: `keep_alive`.
/// Owns: `out` carries a reference, and holds `keep_alive`.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_context_borrow_green(
    raw: *mut CUgreenCtx_st,
    keep_alive: cuh_handle,
    out: Option<&mut MaybeUninit<cuh_context>>,
) -> cuh_status {
    returning("cuh_context_borrow_green", out, || {
        // SAFETY: the caller's promise.
        give_borrowed(keep_alive, || unsafe { ContextHandle::borrow_green(raw, None) })
    })
}

/// A handle that destroys the green context `raw` after its last release. If `raw` is known, the known
/// handle becomes owning.
///
/// Owns: `out` carries a reference, and takes `raw` over. After a failure `raw` is still the caller's.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_context_adopt_green(
    raw: *mut CUgreenCtx_st,
    out: Option<&mut MaybeUninit<cuh_context>>,
) -> cuh_status {
    // SAFETY: the caller's promise.
    returning("cuh_context_adopt_green", out, || give(unsafe { ContextHandle::adopt_green(raw) }?))
}

/// The driver's CUgreenCtx, or NULL if the context is not a green one.
///
/// Owns: nothing: the raw value is valid while the handle is held.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_context_raw_green(
    context: cuh_context,
    out: Option<&mut MaybeUninit<*mut CUgreenCtx_st>>,
) -> cuh_status {
    returning("cuh_context_raw_green", out, || Ok(get(context)?.raw_green()?.unwrap_or_default()))
}

/// How many multiprocessors the context's kernels run on.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_context_sm_count(
    context: cuh_context,
    out: Option<&mut MaybeUninit<u32>>,
) -> cuh_status {
    returning("cuh_context_sm_count", out, || get(context)?.sm_count())
}

/// How many multiprocessors the stream's kernels run on. An unbound default stream answers for the context
/// that is current at this call.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_CONTEXT for an unbound default stream with no current context.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_stream_sm_count(stream: cuh_stream, out: Option<&mut MaybeUninit<u32>>) -> cuh_status {
    returning("cuh_stream_sm_count", out, || get(stream)?.sm_count())
}
