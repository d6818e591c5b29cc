//! Copies of boxes, between arrays and linear memory.

use std::sync::Arc;

use crate::machine::prelude::*;
use crate::machine::work::{Op, Span, Work};
use crate::transfer::End;
use crate::{capture, stream};

const HOST: u32 = 1;
const DEVICE: u32 = 2;
const ARRAY: u32 = 3;
const UNIFIED: u32 = 4;

/// `CUDA_MEMCPY3D`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Copy3d {
    from: Side,
    to: Side,
    /// With x in bytes.
    extent: [usize; 3],
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Side {
    /// With x in bytes.
    origin: [usize; 3],
    level: usize,
    memory_type: u32,
    host: u64,
    device: u64,
    array: Raw,
    reserved: usize,
    pitch: usize,
    height: usize,
}

/// Where the rows of one side lie.
#[derive(Clone, Copy)]
struct Rows {
    first: u64,
    pitch: usize,
    per_slice: usize,
}

impl Rows {
    fn at(self, row: usize, slice: usize) -> *mut u8 {
        (self.first as usize + (slice * self.per_slice + row) * self.pitch) as *mut u8
    }
}

impl Side {
    /// `extent` is not empty. Pageable memory has no spans.
    fn locate(&self, state: &State, extent: [usize; 3]) -> Result<(Rows, Vec<Span>)> {
        let end = [0, 1, 2].map(|axis| self.origin[axis].saturating_add(extent[axis]));
        let (kind, base, pitch, per_slice): (fn(u64) -> End, _, _, _) = match self.memory_type {
            HOST => (End::Any, self.host, self.pitch, self.height),
            DEVICE => (End::Device, self.device, self.pitch, self.height),
            UNIFIED => (End::Any, self.device, self.pitch, self.height),
            ARRAY => {
                let array = super::get(state, self.array)?;
                let ([width, height, depth], element) =
                    (array.descriptor.lengths(), array.descriptor.element_size()?);
                require(end[0] <= width * element && end[1] <= height && end[2] <= depth, INVALID_VALUE)?;
                (End::Device, array.address, width * element, height)
            }
            _ => return Err(INVALID_VALUE),
        };
        require(
            (end[1] == 1 && end[2] == 1 || end[0] <= pitch) && (end[2] == 1 || end[1] <= per_slice),
            INVALID_VALUE,
        )?;
        let offset = |[x, y, z]: [usize; 3]| {
            z.checked_mul(per_slice)?.checked_add(y)?.checked_mul(pitch)?.checked_add(x)
        };
        let (start, past) =
            offset(self.origin).zip(offset([end[0], end[1] - 1, end[2] - 1])).ok_or(INVALID_VALUE)?;
        let (first, spans) =
            kind(base.checked_add(start as u64).ok_or(INVALID_VALUE)?).cover(state, past - start)?;
        Ok((Rows { first, pitch, per_slice }, spans))
    }
}

impl Copy3d {
    /// The copy, which reads and writes its memory when it runs, and whether any of that is pageable.
    pub fn work(&self, state: &State) -> Result<(Work, bool)> {
        let [width, height, depth] = self.extent;
        if self.extent.contains(&0) {
            return Ok((Op::Nothing.into(), false));
        }
        let ((to, written), (from, read)) =
            (self.to.locate(state, self.extent)?, self.from.locate(state, self.extent)?);
        let run = move || {
            for (row, slice) in (0..depth).flat_map(|slice| (0..height).map(move |row| (row, slice))) {
                // SAFETY: work only runs while its spans exist, and pageable memory is the caller's to keep.
                unsafe { std::ptr::copy(from.at(row, slice), to.at(row, slice), width) };
            }
        };
        let is_pageable = written.is_empty() || read.is_empty();
        Ok((Work { op: Op::Memory(Arc::new(run)), spans: [written, read].concat() }, is_pageable))
    }

    pub(super) fn queue(&self, sim: &mut Sim, stream: Raw) -> Result {
        let stream = stream::resolve(sim, stream)?;
        let (work, is_pageable) = self.work(sim)?;
        let must_wait = is_pageable && !capture::is_capturing(sim, stream);
        stream::enqueue(sim, stream, work)?;
        if must_wait { stream::synchronize(sim, stream) } else { Ok(()) }
    }
}
