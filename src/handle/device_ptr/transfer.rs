//! Filling and copying buffers.

use super::DevicePtrHandle;
use crate::driver::{self, CUstream};
use crate::handle::common::Lifecycle;
use crate::handle::{StreamHandle, is_ready};
use crate::runtime::wait_until;
use crate::{Error, Result};

impl DevicePtrHandle {
    /// Queues setting `size` bytes from `offset` on to `value`.
    pub fn fill(&self, offset: usize, size: usize, value: u8, stream: &StreamHandle) -> Result<()> {
        let address = self.0.range(offset, size)?;
        stream.submit([self.as_ref()], |submission| match size {
            0 => Ok(()),
            // SAFETY: the range is within the buffer, which outlives the work.
            _ => unsafe { driver::cuMemsetD8Async(address, value, size, submission.raw()) },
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
        let (target, source) = (self.0.range(offset, size)?, from.0.range(from_offset, size)?);
        if target.abs_diff(source) < size as u64 {
            return Err(Error::invalid("the two ranges overlap"));
        }
        stream.submit([self.as_ref(), from.as_ref()], |submission| match size {
            0 => Ok(()),
            // SAFETY: the ranges are within the buffers, which outlive the work.
            _ => unsafe { driver::cuMemcpyAsync(target, source, size, submission.raw()) },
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
        // SAFETY: the caller's promise, and the other range is within the buffer.
        unsafe { self.copy_and_wait(self.0.range(offset, size)?, from as u64, size, stream) }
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
        // SAFETY: the caller's promise, and the other range is within the buffer.
        unsafe { self.copy_and_wait(to as u64, self.0.range(offset, size)?, size, stream) }
    }

    /// # Safety
    /// Both ranges are valid until this returns.
    unsafe fn copy_and_wait(&self, to: u64, from: u64, size: usize, stream: &StreamHandle) -> Result<()> {
        self.0.check()?;
        match size {
            0 => stream.outside_capture(|_| Ok(())),
            // SAFETY: the caller's promise, and the copy is over when this returns.
            _ => stream.with_host_memory(|raw| unsafe { driver::cuMemcpyAsync(to, from, size, raw) }),
        }
    }
}

impl StreamHandle {
    /// Queues a copy that touches a caller's host memory, and returns only once the driver is done with it.
    pub(crate) fn with_host_memory(&self, copy: impl FnOnce(CUstream) -> Result<()>) -> Result<()> {
        self.outside_capture(|raw| {
            copy(raw)?;
            // SAFETY: the stream is alive. If the wait fails and the stream runs on, polling outlasts the copy.
            unsafe {
                driver::cuStreamSynchronize(raw)
                    .inspect_err(|_| wait_until(|| is_ready(driver::cuStreamQuery(raw)).unwrap_or(true)))
            }
        })
    }
}
