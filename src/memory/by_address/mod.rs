//! Buffers that are known by address alone, for adapters to other allocators' interfaces.

mod table;

use table::{Allocation, with_allocation};

use crate::core::context::ContextHandle;
use crate::core::stream::{BoundStream, StreamHandle};
use crate::core::uses::StreamOnThread;
use crate::driver::CUstream;
use crate::memory::buffer::{DevicePtrHandle, check_alignment};
use crate::os::process;
use crate::{Error, Result, Status};

/// Allocates in the order of a raw stream. Size 0 gives address 0.
///
/// # Safety
/// As for [`BoundStream::named`].
#[inline(always)]
pub(crate) unsafe fn allocate(device: i32, stream: CUstream, size: usize, alignment: usize) -> Result<u64> {
    // SAFETY: the caller's promise.
    unsafe {
        reuse(device, stream, size, alignment)?
            .or_else(|known| allocate_slowly(device, stream, known, size, alignment))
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
    // SAFETY: the caller's promise.
    unsafe { reuse(device, stream, size, alignment) }.map(Result::ok)
}

/// The address of memory that the stream had at hand, or else the stream, if that much has been found.
///
/// # Safety
/// As for `allocate`.
#[inline(always)]
unsafe fn reuse(
    device: i32,
    stream: CUstream,
    size: usize,
    alignment: usize,
) -> Result<Result<u64, Option<BoundStream>>> {
    let is_usual = check_alignment(alignment)?;
    // SAFETY: the caller's promise.
    Ok(match unsafe { BoundStream::named_again(device, stream) } {
        Some(stream) if is_usual && stream.0.context().device() == device => {
            match DevicePtrHandle::reuse(stream, size) {
                Ok(buffer) => Ok(enter(buffer)),
                Err(stream) => Err(Some(stream)),
            }
        }
        known => Err(known),
    })
}

/// # Safety
/// As for `allocate`.
#[inline(never)]
unsafe fn allocate_slowly(
    device: i32,
    raw: CUstream,
    known: Option<BoundStream>,
    size: usize,
    alignment: usize,
) -> Result<u64> {
    // SAFETY: the caller's promise.
    let stream = known.map_or_else(|| unsafe { BoundStream::named(device, raw) }, Ok)?;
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
        // An entry that it replaces died in a reset of its context.
        table::insert(Allocation::new(address, buffer));
    }
    address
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
    Ok(take_or_free(address, Some(stream))?.map(table::insert).is_none())
}

/// Takes an allocation out of the table, and returns it unless its block has gone straight back to its heap.
#[inline(always)]
fn take_or_free(address: u64, stream: Option<CUstream>) -> Result<Option<Allocation>> {
    if address == 0 {
        return Ok(None);
    }
    match table::remove(address) {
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
                table::insert(self);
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
