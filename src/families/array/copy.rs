//! Copies to and from arrays.

use std::ptr::null_mut;

use super::ArrayHandle;
use crate::core::stream::StreamHandle;
use crate::driver::{self, CUDA_MEMCPY3D, CUarray};
use crate::memory::buffer::DevicePtrHandle;
use crate::{AnyHandle, Error, Result};

/// A box of an array's elements, and how a copy lays it out in linear memory. The default is the whole array,
/// tightly packed. Start from that and set fields.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ArrayRegion {
    /// The x, y and z of the first element.
    pub origin: [usize; 3],
    /// The number of elements along each axis, or 0 for all from the origin on.
    pub extent: [usize; 3],
    /// The bytes from one row to the next in linear memory, or 0 for no gap.
    pub row_pitch: usize,
    /// The rows from one slice to the next in linear memory, or 0 for no gap.
    pub rows_per_slice: usize,
}

/// Where a copy reads or writes.
#[derive(Clone, Copy)]
struct End {
    memory_type: u32,
    array: CUarray,
    /// With x in bytes.
    origin: [usize; 3],
    address: u64,
    row_pitch: usize,
    rows_per_slice: usize,
}

/// A region that lies within its array.
struct Block {
    array: End,
    element_bytes: usize,
    /// With x in bytes.
    extent: [usize; 3],
    /// How much linear memory it reaches over.
    span: usize,
}

impl Block {
    fn new(array: &ArrayHandle, region: &ArrayRegion) -> Result<Block> {
        let shape = array.shape()?;
        let element_bytes = shape.format.element_bytes(shape.channels)?;
        let ArrayRegion { mut origin, mut extent, row_pitch, rows_per_slice } = *region;
        for axis in 0..3 {
            let room = shape.extent[axis].max(1).saturating_sub(origin[axis]);
            if room == 0 || extent[axis] > room {
                let ArrayRegion { origin, extent, .. } = region;
                return Err(Error::invalid(format!("a region of {extent:?} at {origin:?} exceeds {shape}")));
            }
            extent[axis] = or_default(extent[axis], room);
        }
        origin[0] *= element_bytes;
        extent[0] *= element_bytes;

        let [row_bytes, rows, slices] = extent;
        let (row_pitch, rows_per_slice) =
            (or_default(row_pitch, row_bytes), or_default(rows_per_slice, rows));
        let span = || {
            let last_row = (slices - 1).checked_mul(rows_per_slice)?.checked_add(rows - 1)?;
            last_row.checked_mul(row_pitch)?.checked_add(row_bytes)
        };
        let span = span().filter(|_| row_pitch >= row_bytes && rows_per_slice >= rows).ok_or_else(|| {
            Error::invalid(format!(
                "a pitch of {row_pitch} and {rows_per_slice} rows per slice do not suit {rows} rows of {row_bytes} bytes"
            ))
        })?;
        let (memory_type, array) = (driver::CU_MEMORYTYPE_ARRAY, array.0.raw.0);
        let array = End { memory_type, array, origin, address: 0, row_pitch, rows_per_slice };
        Ok(Block { array, element_bytes, extent, span })
    }

    fn in_buffer(&self, buffer: &DevicePtrHandle, offset: usize) -> Result<End> {
        Ok(self.in_memory(driver::CU_MEMORYTYPE_UNIFIED, buffer.0.span(offset, self.span)?.for_one_copy()?))
    }

    fn in_host_memory(&self, pointer: *const u8, size: usize) -> Result<End> {
        if size < self.span {
            return Err(Error::invalid(format!(
                "the region needs {} bytes, but there are {size}",
                self.span
            )));
        }
        Ok(self.in_memory(driver::CU_MEMORYTYPE_HOST, pointer as u64))
    }

    fn in_memory(&self, memory_type: u32, address: u64) -> End {
        End { memory_type, array: null_mut(), origin: [0; 3], address, ..self.array }
    }

    fn overlaps(&self, other: &Block) -> bool {
        let (here, there) = (self.array, other.array);
        here.array == there.array
            && (0..3).all(|axis| here.origin[axis].abs_diff(there.origin[axis]) < self.extent[axis])
    }

    /// The driver ignores the fields that do not go with an end's memory type.
    fn copy(&self, to: End, from: End) -> CUDA_MEMCPY3D {
        CUDA_MEMCPY3D {
            srcMemoryType: from.memory_type,
            srcArray: from.array,
            srcXInBytes: from.origin[0],
            srcY: from.origin[1],
            srcZ: from.origin[2],
            srcHost: from.address,
            srcDevice: from.address,
            srcPitch: from.row_pitch,
            srcHeight: from.rows_per_slice,
            dstMemoryType: to.memory_type,
            dstArray: to.array,
            dstXInBytes: to.origin[0],
            dstY: to.origin[1],
            dstZ: to.origin[2],
            dstHost: to.address,
            dstDevice: to.address,
            dstPitch: to.row_pitch,
            dstHeight: to.rows_per_slice,
            WidthInBytes: self.extent[0],
            Height: self.extent[1],
            Depth: self.extent[2],
            ..CUDA_MEMCPY3D::default()
        }
    }
}

fn or_default(value: usize, default: usize) -> usize {
    if value == 0 { default } else { value }
}

impl ArrayHandle {
    /// Copies `from` into the region after the work on `stream`, and waits for that. It refuses a capturing stream.
    pub fn write(&self, region: &ArrayRegion, from: &[u8], stream: &StreamHandle) -> Result<()> {
        // SAFETY: the slice is readable until we return.
        unsafe { self.write_raw(region, from.as_ptr(), from.len(), stream) }
    }

    /// Copies the region into `to` after the work on `stream`, and waits for that. It refuses a capturing stream.
    pub fn read(&self, region: &ArrayRegion, to: &mut [u8], stream: &StreamHandle) -> Result<()> {
        // SAFETY: the slice is writable until we return.
        unsafe { self.read_raw(region, to.as_mut_ptr(), to.len(), stream) }
    }

    /// Queues a copy into the region, from `offset` on in `from`.
    pub fn copy_from_buffer(
        &self,
        region: &ArrayRegion,
        from: &DevicePtrHandle,
        offset: usize,
        stream: &StreamHandle,
    ) -> Result<()> {
        let block = Block::new(self, region)?;
        self.queue(block.copy(block.array, block.in_buffer(from, offset)?), from.as_ref(), stream)
    }

    /// Queues a copy of the region, to `offset` on in `to`.
    pub fn copy_to_buffer(
        &self,
        region: &ArrayRegion,
        to: &DevicePtrHandle,
        offset: usize,
        stream: &StreamHandle,
    ) -> Result<()> {
        let block = Block::new(self, region)?;
        self.queue(block.copy(block.in_buffer(to, offset)?, block.array), to.as_ref(), stream)
    }

    /// Queues a copy into the region from one of `from`. The two have the same extent and size of element, and
    /// do not overlap.
    pub fn copy_from(
        &self,
        region: &ArrayRegion,
        from: &ArrayHandle,
        from_region: &ArrayRegion,
        stream: &StreamHandle,
    ) -> Result<()> {
        self.0.context.0.check_shares_with(&from.0.context.0, "the other array")?;
        let (target, source) = (Block::new(self, region)?, Block::new(from, from_region)?);
        if (target.extent, target.element_bytes) != (source.extent, source.element_bytes) {
            return Err(Error::invalid("the two regions differ in extent or in the size of an element"));
        }
        if target.overlaps(&source) {
            return Err(Error::invalid("the two regions overlap"));
        }
        self.queue(target.copy(target.array, source.array), from.as_ref(), stream)
    }

    /// # Safety
    /// `size` bytes at `from` are readable.
    pub(crate) unsafe fn write_raw(
        &self,
        region: &ArrayRegion,
        from: *const u8,
        size: usize,
        stream: &StreamHandle,
    ) -> Result<()> {
        let block = Block::new(self, region)?;
        self.copy_and_wait(block.copy(block.array, block.in_host_memory(from, size)?), stream)
    }

    /// # Safety
    /// `size` bytes at `to` are writable.
    pub(crate) unsafe fn read_raw(
        &self,
        region: &ArrayRegion,
        to: *mut u8,
        size: usize,
        stream: &StreamHandle,
    ) -> Result<()> {
        let block = Block::new(self, region)?;
        self.copy_and_wait(block.copy(block.in_host_memory(to, size)?, block.array), stream)
    }

    /// `copy` is between this array and `other`.
    fn queue(&self, copy: CUDA_MEMCPY3D, other: &AnyHandle, stream: &StreamHandle) -> Result<()> {
        stream.bound_to_share_with(&self.0.context)?.enqueue([self.as_ref(), other], |submission| {
            // SAFETY: both ends were checked to lie within resources that outlive the work.
            submission.stream.enter_to_copy(|| unsafe { driver::cuMemcpy3DAsync(&copy, submission.raw()) })
        })
    }

    /// `copy` is between this array and a caller's memory.
    fn copy_and_wait(&self, copy: CUDA_MEMCPY3D, stream: &StreamHandle) -> Result<()> {
        let stream = stream.bound_to_share_with(&self.0.context)?;
        // SAFETY: both ends were checked, and the copy is over when this returns.
        stream.with_host_memory(|raw| unsafe { driver::cuMemcpy3DAsync(&copy, raw) })
    }
}
