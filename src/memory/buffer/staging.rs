//! Transfers that wait for nothing, through pinned memory that is reused only once they are done.

use super::{DevicePtrHandle, Location};
use crate::Result;
use crate::core::context::ContextHandle;
use crate::core::stream::StreamHandle;
use crate::memory::pinned::PinnedHeap;
use crate::memory::resource::MemoryKind;
use crate::memory::shortage::Need;

impl DevicePtrHandle {
    /// Pinned host memory that no queued work still uses, so the host may write it at once. Drop it as soon as its
    /// copies are queued on `stream`, its deallocation stream. Unlike [`alloc_pinned`](Self::alloc_pinned) it never
    /// stalls the context, and it belongs to the primary context of the stream's device.
    pub fn alloc_staging(stream: &StreamHandle, size: usize) -> Result<DevicePtrHandle> {
        let home = stream.bound()?;
        let context = ContextHandle::primary_uncounted(home.0.context().device())?;
        let Some(heap) = PinnedHeap::of(&context)?.filter(|_| size > 0) else {
            return DevicePtrHandle::in_context(&context, home.into_owned(), size, MemoryKind::Pinned);
        };
        let attempt = || DevicePtrHandle::from_pinned_heap(|size| heap.allocate_promptly(size), &home, size);
        Need::in_context(&context.0, Location::PINNED, size).meet(attempt)?.held_if_capturing(&home)
    }

    /// Queues a copy of `from`, as it is now, into the buffer. In a capture, each launch copies those same bytes.
    pub fn write_async(&self, offset: usize, from: &[u8], stream: &StreamHandle) -> Result<()> {
        // SAFETY: the slice is readable until we return.
        unsafe { self.write_async_raw(offset, from.as_ptr(), from.len(), stream) }
    }

    /// # Safety
    /// `size` bytes at `from` are readable.
    pub(crate) unsafe fn write_async_raw(
        &self,
        offset: usize,
        from: *const u8,
        size: usize,
        stream: &StreamHandle,
    ) -> Result<()> {
        self.0.span(offset, size)?;
        let staging = DevicePtrHandle::alloc_staging(stream, size)?;
        // SAFETY: the caller's promise, and the staging memory is the host's, that long, and ours alone.
        unsafe { (staging.0.address as *mut u8).copy_from_nonoverlapping(from, size) };
        self.copy_from(offset, &staging, 0, size, stream)?;
        stream.bound().map(|stream| stream.0.willing_to_wait(|| drop(staging)))
    }

    /// Queues a copy of `size` bytes into new [staging memory](Self::alloc_staging), and returns that. The host may
    /// read it once the stream has got that far.
    pub fn read_async(&self, offset: usize, size: usize, stream: &StreamHandle) -> Result<DevicePtrHandle> {
        self.0.span(offset, size)?;
        let staging = DevicePtrHandle::alloc_staging(stream, size)?;
        staging.copy_from(0, self, offset, size, stream).map(|()| staging)
    }
}
