//! Memory that is known by its address, for adapters to other allocators' interfaces.

use std::mem::MaybeUninit;

use super::boundary::{give_optional, quick_entry, quickly_returning, required, returning, zeroed};
use super::{cuh_device_ptr, cuh_status};
use crate::driver::CUDA_ERROR_NOT_READY;
use crate::memory::by_address;
use crate::raw::CUstream_st;
use crate::runtime::release::only_queue;
use crate::{DevicePtrHandle, Result};

/// cuh_device_ptr_alloc_aligned, for a caller that has a raw stream and keeps only the address. A default
/// stream, or NULL for the legacy one, is that of the primary context of `device`. Any other must be on
/// `device`. An `alignment` of 0 means 256, and size 0 gives address 0.
///
/// Optional: `stream`.
/// Owns: the caller gains the memory at `out`, for cuh_address_free.
/// Waits: yes, if memory has run out: for memory that is on its way back, within cuh_memory_set_patience.
/// Also as cuh_stream_set_graph_memory does, at the first allocation of a capture that has a graph memory.
/// Calls back: the collectors, if memory has run out.
/// Fails: CUDA_ERROR_OUT_OF_MEMORY, which leaves as much memory free as before.
/// CUH_ERROR_WRONG_CONTEXT for a stream of another device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_address_alloc(
    device: i32,
    stream: *mut CUstream_st,
    size: usize,
    alignment: usize,
    out: Option<&mut MaybeUninit<u64>>,
) -> cuh_status {
    // SAFETY: the caller's promise.
    quickly_returning("cuh_address_alloc", out, || unsafe {
        by_address::allocate(device, stream, size, alignment.max(1))
    })
}

/// Releases memory from cuh_address_alloc in the order of `stream`, as cudaFreeAsync does: if that is another
/// stream than it was allocated on, it must have been ordered after all the memory's unrecorded uses. Address
/// 0 is ignored.
///
/// Optional: `stream`.
/// Owns: takes `address` over. After a failure the caller keeps it.
/// Waits: no.
/// Calls back: those of a release.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for an address that is not the start of such memory, or is not live.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_address_free(address: u64, stream: *mut CUstream_st) -> cuh_status {
    // SAFETY: the caller's promise.
    quick_entry("cuh_address_free", || unsafe { by_address::free(address, Some(stream)) })
}

/// cuh_address_alloc, if `stream` has such memory free already, as it mostly has in a steady loop. It is for a
/// binding that holds a lock, such as Python's, and lets go of that only to fall back on cuh_address_alloc.
///
/// Optional: `stream`.
/// Owns: the caller gains the memory at `out`, for cuh_address_free.
/// Waits: no, and neither a full queue nor a free that waits can hold it up.
/// Calls back: no.
/// Fails: CUDA_ERROR_NOT_READY if it takes the other call, which does the job or says why not.
/// CUH_ERROR_INVALID_ARGUMENT for an alignment that is no power of two.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_address_try_alloc(
    device: i32,
    stream: *mut CUstream_st,
    size: usize,
    alignment: usize,
    out: Option<&mut MaybeUninit<u64>>,
) -> cuh_status {
    let out = zeroed(out);
    at_once("cuh_address_try_alloc", || {
        let out = required(out, "the output")?;
        // SAFETY: the caller's promise.
        let reused = unsafe { by_address::try_allocate(device, stream, size, alignment.max(1)) }?;
        Ok(reused.map(|address| *out = address).is_some())
    })
}

/// cuh_address_free, if the memory can go straight back to `stream`: the counterpart of cuh_address_try_alloc.
/// Memory from either way to allocate may be given to either way to free.
///
/// Optional: `stream`.
/// Owns: takes `address` over. After a failure the caller keeps it.
/// Waits: no, and neither a full queue nor a free that waits can hold it up.
/// Calls back: no.
/// Fails: as cuh_address_free does, and with CUDA_ERROR_NOT_READY if it takes that call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_address_try_free(address: u64, stream: *mut CUstream_st) -> cuh_status {
    at_once("cuh_address_try_free", || by_address::try_free(address, stream))
}

/// The entry of a call that says whether it has done its job, and leaves other releases to the background. To decline
/// is routine, so it does not replace the thread's latest message.
#[inline(always)]
fn at_once(name: &'static str, body: impl FnOnce() -> Result<bool>) -> cuh_status {
    let mut is_done = true;
    let status = quick_entry(name, || only_queue(body).map(|outcome| is_done = outcome));
    if is_done { status } else { CUDA_ERROR_NOT_READY }
}

/// The buffer that contains `address`, among those whose memory we free, or NULL if there is none. The handle
/// keeps the memory valid even after cuh_address_free. It is quick for an address that cuh_address_alloc or
/// an allocator hook gave; for any other it looks at every handle.
///
/// Owns: `out` carries a reference, unless it is NULL.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_address_find(
    address: u64,
    out: Option<&mut MaybeUninit<cuh_device_ptr>>,
) -> cuh_status {
    returning("cuh_address_find", out, || give_optional(DevicePtrHandle::containing(address)?))
}
