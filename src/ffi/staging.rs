//! Transfers that wait for nothing.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use super::boundary::{check_array, entry, get, give, returning};
use super::{cuh_device_ptr, cuh_status, cuh_stream};
use crate::DevicePtrHandle;

/// Pinned host memory that no queued work still uses, so the host may write it at once. Release it as soon
/// as its copies are queued: it is reused only after them. Unlike cuh_device_ptr_alloc_pinned it never stalls
/// the context, and it belongs to the primary context of the stream's device. cuh_flush frees what is unused.
///
/// Owns: `out` carries a reference, and holds `stream` as its deallocation stream.
/// Waits: yes, but only if it must pin more memory while a launch queue of the context is full.
/// Fails: CUDA_ERROR_OUT_OF_MEMORY.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_device_ptr_alloc_staging(
    stream: cuh_stream,
    size: usize,
    out: Option<&mut MaybeUninit<cuh_device_ptr>>,
) -> cuh_status {
    returning("cuh_device_ptr_alloc_staging", out, || {
        give(DevicePtrHandle::alloc_staging(&*get(stream)?, size)?)
    })
}

/// Queues a copy of `size` bytes into the buffer, through staging memory, so `from` is free again at once. In
/// a capture, each launch of the graph copies the bytes as they are now.
///
/// Optional: `from` if `size` is 0.
/// Owns: `ptr` outlives the copy, or in a capture the graph.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a range that exceeds the buffer. CUDA_ERROR_OUT_OF_MEMORY.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_device_ptr_write_async(
    ptr: cuh_device_ptr,
    offset: usize,
    from: *const c_void,
    size: usize,
    stream: cuh_stream,
) -> cuh_status {
    entry("cuh_device_ptr_write_async", || {
        check_array(from.cast::<u8>(), size, "the source")?;
        // SAFETY: the caller's promise.
        unsafe { get(ptr)?.write_async_raw(offset, from.cast(), size, &*get(stream)?) }
    })
}

/// Queues a copy of `size` bytes of the buffer into new staging memory. The host may read that, at its
/// address, once the stream has got this far: after an event, a notification or a host function.
///
/// Owns: `out` carries a reference. `ptr` outlives the copy, or in a capture the graph.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a range that exceeds the buffer. CUDA_ERROR_OUT_OF_MEMORY.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_device_ptr_read_async(
    ptr: cuh_device_ptr,
    offset: usize,
    size: usize,
    stream: cuh_stream,
    out: Option<&mut MaybeUninit<cuh_device_ptr>>,
) -> cuh_status {
    returning("cuh_device_ptr_read_async", out, || {
        give(get(ptr)?.read_async(offset, size, &*get(stream)?)?)
    })
}
