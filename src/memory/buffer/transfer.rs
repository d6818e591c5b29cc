//! Filling and copying buffers.

use super::DevicePtrHandle;
use crate::core::event::is_ready;
use crate::core::stream::StreamHandle;
use crate::driver::{self, CUstream};
use crate::runtime::table::Lifecycle;
use crate::runtime::wait_until;
use crate::{Error, Result};

impl DevicePtrHandle {
    /// Queues setting `size` bytes from `offset` on to `value`.
    pub fn fill(&self, offset: usize, size: usize, value: u8, stream: &StreamHandle) -> Result<()> {
        let span = self.0.span(offset, size)?;
        stream.enqueue([self.as_ref()], |submission| {
            // SAFETY: the range is within the buffer, which outlives the work.
            span.in_pieces(|address, _, size| unsafe {
                driver::cuMemsetD8Async(address, value, size, submission.raw())
            })
        })
    }

    /// Queues a copy of `size` bytes into this buffer. The two ranges must not overlap.
    pub fn copy_from(
        &self,
        offset: usize,
        from: &DevicePtrHandle,
        from_offset: usize,
        size: usize,
        stream: &StreamHandle,
    ) -> Result<()> {
        let (target, source) = (self.0.span(offset, size)?, from.0.span(from_offset, size)?);
        if target.overlaps(source) {
            return Err(Error::invalid("the two ranges overlap"));
        }
        stream.enqueue([self.as_ref(), from.as_ref()], |submission| {
            // SAFETY: the ranges are within the buffers, which outlive the work.
            let copy = |to, from, size| unsafe { driver::cuMemcpyAsync(to, from, size, submission.raw()) };
            submission.stream.enter_to_copy(|| target.in_pieces_from(source, copy))
        })
    }

    /// Copies `from` into the buffer after the work on `stream`, and waits for that. It refuses a capturing stream.
    pub fn write(&self, offset: usize, from: &[u8], stream: &StreamHandle) -> Result<()> {
        // SAFETY: the slice is readable until we return.
        unsafe { self.write_raw(offset, from.as_ptr(), from.len(), stream) }
    }

    /// Copies from the buffer into `to` after the work on `stream`, and waits for that. It refuses a capturing stream.
    pub fn read(&self, offset: usize, to: &mut [u8], stream: &StreamHandle) -> Result<()> {
        // SAFETY: the slice is writable until we return.
        unsafe { self.read_raw(offset, to.as_mut_ptr(), to.len(), stream) }
    }

    /// # Safety
    /// `size` bytes at `from` are readable.
    pub(crate) unsafe fn write_raw(
        &self,
        offset: usize,
        from: *const u8,
        size: usize,
        stream: &StreamHandle,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.copy_and_wait(offset, size, |own, at| (own, from as u64 + at), stream) }
    }

    /// # Safety
    /// `size` bytes at `to` are writable.
    pub(crate) unsafe fn read_raw(
        &self,
        offset: usize,
        to: *mut u8,
        size: usize,
        stream: &StreamHandle,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.copy_and_wait(offset, size, |own, at| (to as u64 + at, own), stream) }
    }

    /// `ends` gives the target and the source of a piece, from its address in this buffer and its offset.
    ///
    /// # Safety
    /// The other end is valid until this returns.
    unsafe fn copy_and_wait(
        &self,
        offset: usize,
        size: usize,
        ends: impl Fn(u64, u64) -> (u64, u64),
        stream: &StreamHandle,
    ) -> Result<()> {
        let span = self.0.span(offset, size)?;
        self.0.check()?;
        if size == 0 {
            return stream.outside_capture(|_| Ok(()));
        }
        span.in_pieces(|own, at, size| {
            let (to, from) = ends(own, at as u64);
            // SAFETY: the caller's promise, and the copy is over when this returns.
            stream.with_host_memory(|raw| unsafe { driver::cuMemcpyAsync(to, from, size, raw) })
        })
    }
}

impl StreamHandle {
    /// Queues a copy that touches a caller's host memory, and returns only once the driver is done with it.
    pub(crate) fn with_host_memory(&self, copy: impl FnOnce(CUstream) -> Result<()>) -> Result<()> {
        let stream = self.bound()?;
        stream.outside_capture(|raw| {
            stream.0.enter_to_copy(|| copy(raw))?;
            // SAFETY: the stream is alive. If the wait fails and the stream runs on, polling outlasts the copy.
            unsafe {
                driver::cuStreamSynchronize(raw)
                    .inspect_err(|_| wait_until(|| is_ready(driver::cuStreamQuery(raw)).unwrap_or(true)))
            }
        })
    }
}
