//! What stands behind the allocator entry points for PyTorch and CuPy: buffers that are known by address alone.

use std::collections::BTreeMap;
use std::sync::Mutex;

use crossbeam_utils::CachePadded;

use crate::core::context::ContextHandle;
use crate::core::device::device_index;
use crate::core::stream::StreamHandle;
use crate::core::uses::StreamOnThread;
use crate::driver::CUstream;
use crate::memory::buffer::DevicePtrHandle;
use crate::runtime::bytes::MAX_DEVICES;
use crate::runtime::{Lock, lock};
use crate::{Error, Result, Status};

/// How many ways the table is split, so that threads seldom meet.
const SHARDS: usize = 64;

type Shard = Mutex<BTreeMap<u64, Allocation>>;

struct Allocation {
    buffer: DevicePtrHandle,
    /// The streams whose work the free must follow, besides the deallocation stream.
    shared_with: Vec<StreamOnThread>,
}

fn shard_of(address: u64) -> &'static Shard {
    static TABLE: [CachePadded<Shard>; SHARDS] =
        [const { CachePadded::new(Mutex::new(BTreeMap::new())) }; SHARDS];
    // Addresses are aligned, so their low bits would not do: this is Fibonacci hashing.
    &TABLE[(address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - SHARDS.ilog2())) as usize]
}

/// Allocates in the order of `stream`, or with `None` as `cudaMalloc` does. Size 0 gives address 0.
pub(crate) fn allocate(device: i32, stream: Option<StreamHandle>, size: usize) -> Result<u64> {
    let buffer = match stream.map(StreamHandle::into_bound).transpose()? {
        None => DevicePtrHandle::alloc_sync(&ContextHandle::primary_uncounted(device)?, None, size),
        Some(stream) if stream.0.context().device() == device => DevicePtrHandle::alloc_on(stream, size),
        Some(_) => Err(Error::new(Status::WRONG_CONTEXT, format!("the stream is not on device {device}"))),
    }?;
    let address = buffer.address();
    if address != 0 {
        // An entry that it replaces died in a reset of its context, and is dropped outside the lock.
        let _stale = lock(shard_of(address)).insert(address, Allocation { buffer, shared_with: Vec::new() });
    }
    Ok(address)
}

/// Makes the free of `address` follow the work that `stream` has queued by the time of that free. It ignores
/// memory that is not ours, as PyTorch's own allocator does.
///
/// # Safety
/// As for `runtime_stream`.
pub(crate) unsafe fn share_with(address: u64, stream: CUstream) -> Result<()> {
    let buffer = lock(shard_of(address)).get(&address).map(|known| known.buffer.clone());
    let Some(buffer) = buffer else { return Ok(()) };
    // SAFETY: the caller's promise.
    let stream = unsafe { runtime_stream(buffer.location()?.device(), stream) }?;
    let on = StreamOnThread::here(stream.clone());
    if let Some(known) = lock(shard_of(address)).get_mut(&address)
        && !known.shared_with.contains(&on)
    {
        known.shared_with.push(on);
    }
    buffer.held_if_capturing(&stream).map(drop)
}

pub(crate) fn free(address: u64) -> Result<()> {
    if address == 0 {
        return Ok(());
    }
    let allocation = lock(shard_of(address)).remove(&address);
    let Allocation { buffer, shared_with } =
        allocation.ok_or_else(|| Error::invalid(format!("{address:#x} is no live allocation of ours")))?;
    shared_with.into_iter().for_each(|on| buffer.free_after(on));
    Ok(())
}

/// A stream as the CUDA runtime names it, where a default stream is that of the device's primary context.
///
/// Nothing says when another stream will be destroyed, so it gets no keep-alive, and hence no cache, unless
/// the program has borrowed it with one. The driver's pool serves it, and each free is queued on it at once.
///
/// # Safety
/// `raw` is a stream, which outlasts the frees of the memory that is allocated on it or shared with it.
pub(crate) unsafe fn runtime_stream(device: i32, raw: CUstream) -> Result<StreamHandle> {
    match raw.addr() {
        0 | 1 => legacy_stream(device),
        2 => StreamHandle::per_thread(Some(&ContextHandle::primary_uncounted(device)?)),
        // SAFETY: the caller's promise.
        _ => unsafe { StreamHandle::borrow(raw, None) },
    }
}

/// Kept until exit, so that its cache lasts through moments when nothing is allocated.
fn legacy_stream(device: i32) -> Result<StreamHandle> {
    static KEPT: [Lock<Option<StreamHandle>>; MAX_DEVICES] = [const { Lock::new(None) }; MAX_DEVICES];
    let kept = &KEPT[device_index(device)?];
    let known = kept.lock().clone();
    if let Some(stream) = known
        && !stream.0.context().0.is_lost()?
    {
        return Ok(stream);
    }
    let stream = StreamHandle::legacy_of(&ContextHandle::primary_uncounted(device)?)?;
    stream.as_ref().make_permanent();
    *kept.lock() = Some(stream.clone());
    Ok(stream)
}
