//! Filling and copying buffers.

use super::{Buffer, DevicePtrHandle, Origin};
use crate::core::event::is_ready;
use crate::core::stream::StreamHandle;
use crate::driver::{self, CUstream};
use crate::runtime::table::Lifecycle;
use crate::runtime::wait_until;
use crate::{Error, Result};

impl DevicePtrHandle {
    /// Queues setting `size` bytes from `offset` on to `value`.
    pub fn fill(&self, offset: usize, size: usize, value: u8, stream: &StreamHandle) -> Result<()> {
        let address = self.0.range_for_own_work(offset, size)?;
        stream.submit([self.as_ref()], |submission| {
            // SAFETY: the range is within the buffer, which outlives the work.
            in_pieces(size, &[(&self.0, address)], |at, size| unsafe {
                driver::cuMemsetD8Async(address + at, value, size, submission.raw())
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
        let (target, source) =
            (self.0.range_for_own_work(offset, size)?, from.0.range_for_own_work(from_offset, size)?);
        if target.abs_diff(source) < size as u64 {
            return Err(Error::invalid("the two ranges overlap"));
        }
        stream.submit([self.as_ref(), from.as_ref()], |submission| {
            // SAFETY: the ranges are within the buffers, which outlive the work.
            let copy =
                |at, size| unsafe { driver::cuMemcpyAsync(target + at, source + at, size, submission.raw()) };
            // The driver's documentation wants the context current for copies of pool memory.
            submission
                .stream
                .context()
                .0
                .enter(|| in_pieces(size, &[(&self.0, target), (&from.0, source)], copy))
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
        let own = self.0.range_for_own_work(offset, size)?;
        // SAFETY: the caller's promise, and the other range is within the buffer.
        unsafe { self.copy_and_wait(own, (own, from as u64), size, stream) }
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
        let own = self.0.range_for_own_work(offset, size)?;
        // SAFETY: the caller's promise, and the other range is within the buffer.
        unsafe { self.copy_and_wait(own, (to as u64, own), size, stream) }
    }

    /// `own` is whichever of the two addresses is in this buffer.
    ///
    /// # Safety
    /// Both ranges are valid until this returns.
    unsafe fn copy_and_wait(
        &self,
        own: u64,
        (to, from): (u64, u64),
        size: usize,
        stream: &StreamHandle,
    ) -> Result<()> {
        self.0.check()?;
        match size {
            0 => stream.outside_capture(|_| Ok(())),
            _ => in_pieces(size, &[(&self.0, own)], |at, size| {
                // SAFETY: the caller's promise, and the copy is over when this returns.
                stream.with_host_memory(|raw| unsafe { driver::cuMemcpyAsync(to + at, from + at, size, raw) })
            }),
        }
    }
}

/// Calls `transfer` with the offset and the size of each piece that the driver takes in one call. `ends` are the
/// buffers, and where in them the range begins. Only virtual memory has more than one piece.
#[inline]
fn in_pieces(
    size: usize,
    ends: &[(&Buffer, u64)],
    mut transfer: impl FnMut(u64, usize) -> Result<()>,
) -> Result<()> {
    let mut done = 0;
    while done < size {
        let reach = |(buffer, start): &(&Buffer, u64)| match &buffer.whole().origin {
            Origin::Backed(backing) => backing.reach_from(start + done as u64),
            _ => usize::MAX,
        };
        let piece = ends.iter().map(reach).fold(size - done, usize::min);
        transfer(done as u64, piece)?;
        done += piece;
    }
    Ok(())
}

impl StreamHandle {
    /// Queues a copy that touches a caller's host memory, and returns only once the driver is done with it.
    pub(crate) fn with_host_memory(&self, copy: impl FnOnce(CUstream) -> Result<()>) -> Result<()> {
        let stream = self.bound()?;
        stream.outside_capture(|raw| {
            stream.0.context().0.enter(|| copy(raw))?;
            // SAFETY: the stream is alive. If the wait fails and the stream runs on, polling outlasts the copy.
            unsafe {
                driver::cuStreamSynchronize(raw)
                    .inspect_err(|_| wait_until(|| is_ready(driver::cuStreamQuery(raw)).unwrap_or(true)))
            }
        })
    }
}
