//! Buffers that are known by address alone, for adapters to other allocators' interfaces.

use smallvec::SmallVec;

use crate::core::context::ContextHandle;
use crate::core::stream::{BoundStream, StreamHandle};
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
type Bucket = SmallVec<[Allocation; 2]>;

/// Buckets that shared a line would make threads take it from each other, however far apart their memory is.
#[repr(align(64))]
struct CacheLine(Lock<Bucket>);

const _: () = assert!(size_of::<CacheLine>() == align_of::<CacheLine>());

struct Allocation {
    address: u64,
    buffer: DevicePtrHandle,
    /// The streams whose work the free must follow, besides the deallocation stream. Boxed, since few have any.
    #[allow(clippy::box_collection)]
    shared_with: Option<Box<Vec<StreamOnThread>>>,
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
/// As for [`BoundStream::named`].
#[inline(always)]
pub(crate) unsafe fn allocate(device: i32, stream: CUstream, size: usize, alignment: usize) -> Result<u64> {
    // SAFETY: the caller's promise.
    unsafe {
        match try_allocate(device, stream, size, alignment)? {
            Some(address) => Ok(address),
            None => allocate_slowly(device, stream, size, alignment),
        }
    }
}

/// `allocate`, if the stream has the memory at hand. Nothing that waits for the GPU can hold it up.
///
/// # Safety
/// As for `allocate`.
#[inline(always)]
pub(crate) unsafe fn try_allocate(
    device: i32,
    stream: CUstream,
    size: usize,
    alignment: usize,
) -> Result<Option<u64>> {
    if check_alignment(alignment)?
        // SAFETY: the caller's promise.
        && let Some(stream) = unsafe { BoundStream::named_again(device, stream) }
        && stream.0.context().device() == device
        && let Ok(buffer) = DevicePtrHandle::reuse(stream, size)
    {
        return Ok(Some(enter(buffer)));
    }
    Ok(None)
}

/// # Safety
/// As for `allocate`.
#[inline(never)]
unsafe fn allocate_slowly(device: i32, stream: CUstream, size: usize, alignment: usize) -> Result<u64> {
    // SAFETY: the caller's promise.
    let stream = unsafe { BoundStream::named(device, stream) }?;
    check_device_of(&stream, device)?;
    DevicePtrHandle::alloc_aligned(&stream, size, alignment).map(enter)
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
        bucket.push(Allocation::new(address, buffer));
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
/// As for [`BoundStream::named`].
pub(crate) unsafe fn share_with(address: u64, stream: CUstream) -> Result<()> {
    let Some(buffer) = with_allocation(address, |known| known.buffer.clone()) else { return Ok(()) };
    // SAFETY: the caller's promise.
    let stream = unsafe { BoundStream::named(buffer.location()?.device(), stream) }?;
    let on = StreamOnThread::here(stream.clone());
    with_allocation(address, |known| {
        let shared_with = known.shared_with.get_or_insert_default();
        if !shared_with.contains(&on) {
            shared_with.push(on.clone());
        }
    });
    buffer.held_if_capturing(&stream).map(drop)
}

/// Frees in the order of the stream that it was allocated on, or of `stream`, which the caller has ordered after
/// that one's uses. A failure changes nothing.
///
/// # Safety
/// As for [`BoundStream::named`].
#[inline(always)]
pub(crate) unsafe fn free(address: u64, stream: Option<CUstream>) -> Result<()> {
    // SAFETY: the caller's promise.
    take_or_free(address, stream)?.map_or(Ok(()), |allocation| unsafe { allocation.free_slowly(stream) })
}

/// `free`, if the memory can simply go back to `stream`. Nothing that waits for the GPU can hold it up. Returns whether
/// it is free.
#[inline(always)]
pub(crate) fn try_free(address: u64, stream: CUstream) -> Result<bool> {
    Ok(take_or_free(address, Some(stream))?.map(Allocation::put_back).is_none())
}

/// Takes an allocation out of the table, and returns it unless its block has gone straight back to its heap.
#[inline(always)]
fn take_or_free(address: u64, stream: Option<CUstream>) -> Result<Option<Allocation>> {
    if address == 0 {
        return Ok(None);
    }
    let taken = take(&mut bucket_of(address).lock(), address);
    match taken {
        Some(Allocation { buffer, shared_with: None, .. }) => {
            Ok(buffer.try_return_to_heap(stream).err().map(|buffer| Allocation::new(address, buffer)))
        }
        Some(shared) => Ok(Some(shared)),
        None => Err(not_live(address)),
    }
}

#[cold]
fn not_live(address: u64) -> Error {
    Error::invalid(format!("{address:#x} is no live allocation of ours"))
}

impl Allocation {
    fn new(address: u64, buffer: DevicePtrHandle) -> Allocation {
        Allocation { address, buffer, shared_with: None }
    }

    fn put_back(self) {
        bucket_of(self.address).lock().push(self);
    }

    /// # Safety
    /// As for `free`.
    #[inline(never)]
    unsafe fn free_slowly(self, stream: Option<CUstream>) -> Result<()> {
        let buffer = &self.buffer;
        if let Some(stream) = stream.filter(|stream| !buffer.has_deallocation_stream(*stream)) {
            // SAFETY: the caller's promise.
            let found = buffer.location().and_then(|at| unsafe { BoundStream::named(at.device(), stream) });
            // SAFETY: the caller has ordered it so.
            if let Err(error) = found.and_then(|stream| unsafe { buffer.replace_home(&stream) }) {
                self.put_back();
                return Err(error);
            }
        }
        self.shared_with.into_iter().flat_map(|streams| *streams).for_each(|on| buffer.free_after(on));
        Ok(())
    }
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
