//! Buffers that are known by address alone, for adapters to other allocators' interfaces.

use smallvec::SmallVec;

use crate::core::context::ContextHandle;
use crate::core::stream::{BoundStream, LEGACY, PER_THREAD, StreamHandle};
use crate::core::uses::StreamOnThread;
use crate::driver::CUstream;
use crate::memory::buffer::{DevicePtrHandle, check_alignment};
use crate::os::process;
use crate::runtime::Lock;
use crate::{Error, Result, Status};

/// Each bucket has the buffers that start in 64 KiB of addresses. Streams borrow spans at least that long, so
/// threads on different streams seldom meet.
const BUCKET_BITS: u32 = 16;
const BUCKETS: usize = 1 << 16;

/// An empty one is all zeros, so the table takes no room in the library's file.
type Bucket = SmallVec<[Allocation; 1]>;

/// Buckets that shared a line would make threads take it from each other, however far apart their memory is.
#[repr(align(64))]
struct CacheLine(Lock<Bucket>);

const _: () = assert!(size_of::<CacheLine>() == align_of::<CacheLine>());

struct Allocation {
    address: u64,
    buffer: DevicePtrHandle,
    /// The streams whose work the free must follow, besides the deallocation stream.
    shared_with: Vec<StreamOnThread>,
}

#[inline(always)]
fn bucket_of(address: u64) -> &'static Lock<Bucket> {
    static TABLE: [CacheLine; BUCKETS] = [const { CacheLine(Lock::new(Bucket::new_const())) }; BUCKETS];
    &TABLE[((address >> BUCKET_BITS) + (address >> 32)) as usize % BUCKETS].0
}

fn with_allocation<T>(address: u64, look: impl FnOnce(&mut Allocation) -> T) -> Option<T> {
    bucket_of(address).lock().iter_mut().find(|known| known.address == address).map(look)
}

/// Allocates in the order of a raw stream. Size 0 gives address 0.
///
/// # Safety
/// As for `runtime_stream`.
#[inline(always)]
pub(crate) unsafe fn allocate(device: i32, stream: CUstream, size: usize, alignment: usize) -> Result<u64> {
    // SAFETY: the caller's promise.
    let (stream, is_clear) = unsafe { runtime_stream(device, stream) }?;
    check_device_of(&stream, device)?;
    Ok(enter(match check_alignment(alignment)? {
        true if is_clear => DevicePtrHandle::alloc_as_found(stream, false, size),
        true => DevicePtrHandle::alloc_on(stream.into(), size),
        false => DevicePtrHandle::alloc_aligned(&stream, size, alignment),
    }?))
}

/// Allocates in the order of `stream`, or with `None` as `cudaMalloc` does. Size 0 gives address 0.
pub(crate) fn allocate_on(device: i32, stream: Option<StreamHandle>, size: usize) -> Result<u64> {
    Ok(enter(match stream.map(StreamHandle::into_bound).transpose()? {
        None => {
            let context = ContextHandle::primary_uncounted(device)?;
            DevicePtrHandle::alloc_sync(&context, None, size)
                .inspect(|buffer| buffer.free_after_all_of(&context))
        }
        Some(stream) => {
            check_device_of(&stream, device).and_then(|()| DevicePtrHandle::alloc_on_bound(stream, size))
        }
    }?))
}

#[inline(always)]
fn check_device_of(stream: &BoundStream, device: i32) -> Result<()> {
    if stream.0.context().device() == device {
        return Ok(());
    }
    Err(Error::new(Status::WRONG_CONTEXT, format!("the stream is not on device {device}")))
}

#[inline(always)]
fn enter(buffer: DevicePtrHandle) -> u64 {
    let address = buffer.0.address_for_anyone();
    if address != 0 {
        let mut bucket = bucket_of(address).lock();
        // An entry that it replaces died in a reset of its context, and is dropped outside the lock.
        let stale = take(&mut bucket, address);
        bucket.push(Allocation { address, buffer, shared_with: Vec::new() });
        drop((bucket, stale));
    }
    address
}

#[inline(always)]
fn take(bucket: &mut Bucket, address: u64) -> Option<Allocation> {
    Some(bucket.swap_remove(bucket.iter().rposition(|known| known.address == address)?))
}

/// Makes the free of `address` follow the work that `stream` has queued by the time of that free. It ignores
/// memory that is not ours, as PyTorch's own allocator does.
///
/// # Safety
/// As for `runtime_stream`.
pub(crate) unsafe fn share_with(address: u64, stream: CUstream) -> Result<()> {
    let Some(buffer) = with_allocation(address, |known| known.buffer.clone()) else { return Ok(()) };
    // SAFETY: the caller's promise.
    let (stream, _) = unsafe { runtime_stream(buffer.location()?.device(), stream) }?;
    let on = StreamOnThread::here(stream.clone());
    with_allocation(address, |known| {
        if !known.shared_with.contains(&on) {
            known.shared_with.push(on.clone());
        }
    });
    buffer.held_if_capturing(&stream).map(drop)
}

/// Frees in the order of the stream that it was allocated on, or of `stream`, which the caller has ordered after
/// that one's uses. A failure changes nothing.
///
/// # Safety
/// As for `runtime_stream`.
#[inline(always)]
pub(crate) unsafe fn free(address: u64, stream: Option<CUstream>) -> Result<()> {
    if address == 0 {
        return Ok(());
    }
    let allocation = take(&mut bucket_of(address).lock(), address);
    let mut allocation =
        allocation.ok_or_else(|| Error::invalid(format!("{address:#x} is no live allocation of ours")))?;
    if let Some(stream) = stream.filter(|stream| !allocation.buffer.has_deallocation_stream(*stream)) {
        let buffer = &allocation.buffer;
        // SAFETY: the caller's promise.
        let found =
            buffer.location().and_then(|location| unsafe { runtime_stream(location.device(), stream) });
        // SAFETY: the caller has ordered it so.
        if let Err(error) = found.and_then(|(stream, _)| unsafe { buffer.replace_home(&stream) }) {
            bucket_of(address).lock().push(allocation);
            return Err(error);
        }
    }
    allocation.shared_with.drain(..).for_each(|on| allocation.buffer.free_after(on));
    Ok(())
}

impl DevicePtrHandle {
    /// The buffer that contains `address`, among those whose memory we free. It is quick for the start of memory that
    /// an adapter has allocated by address. For any other address, it looks at every handle.
    pub fn containing(address: u64) -> Result<Option<DevicePtrHandle>> {
        process::check()?;
        Ok(with_allocation(address, |known| known.buffer.clone())
            .or_else(|| DevicePtrHandle::search(address)))
    }
}

/// A stream as the CUDA runtime names it, where a default stream is that of the device's primary context. Nothing
/// says when another stream will be destroyed, so it gets no keep-alive. Also returns whether it has been found alive
/// and not capturing.
///
/// # Safety
/// `raw` is a stream, which outlasts the frees that name it or that follow its work.
#[inline(always)]
unsafe fn runtime_stream(device: i32, raw: CUstream) -> Result<(BoundStream, bool)> {
    match raw.addr() {
        which @ ..=PER_THREAD => {
            let context = ContextHandle::primary_uncounted(device)?;
            Ok((BoundStream::default_of(which.max(LEGACY), &context)?, which != PER_THREAD))
        }
        // SAFETY: the caller's promise.
        _ => unsafe { BoundStream::named(raw) },
    }
}
