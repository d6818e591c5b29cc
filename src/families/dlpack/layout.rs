//! How a tensor's elements lie in a buffer.

use std::ops::Range;

use super::{DLDataType, abi};
use crate::{Error, Result};

/// The most dimensions that a tensor can have.
pub const MAX_DIMENSIONS: usize = 64;

/// How a tensor's elements lie in a buffer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Layout {
    /// The type of the elements.
    pub dtype: DLDataType,
    /// The length of each dimension.
    pub shape: Vec<i64>,
    /// The step along each dimension, in elements. It may be negative or 0.
    pub strides: Vec<i64>,
    /// Where in the buffer the element with all indices 0 is.
    pub byte_offset: usize,
    /// Whether the consumer must not write.
    pub read_only: bool,
    /// Whether a lane of fewer than 8 bits takes a whole byte.
    pub padded: bool,
}

impl Layout {
    /// Writable elements with no gaps, from the buffer's start, with the last index changing fastest.
    pub fn row_major(dtype: DLDataType, shape: &[i64]) -> Result<Layout> {
        check_shape(shape)?;
        let (mut strides, mut step) = (vec![0; shape.len()], 1);
        for (stride, length) in strides.iter_mut().zip(shape).rev() {
            *stride = step;
            step *= length.max(&1);
        }
        Ok(Layout { dtype, shape: shape.to_vec(), strides, byte_offset: 0, read_only: false, padded: false })
    }

    pub(super) fn flags(&self) -> u64 {
        (if self.read_only { abi::READ_ONLY } else { 0 }) | (if self.padded { abi::PADDED } else { 0 })
    }

    /// The bytes that the elements span, counted from the one with all indices 0. It checks all but the offset.
    pub(super) fn extent(&self) -> Result<Range<i64>> {
        let Layout { dtype: DLDataType { bits, lanes, .. }, shape, strides, .. } = self;
        check_shape(shape)?;
        if strides.len() != shape.len() {
            return Err(Error::invalid(format!("strides {strides:?} do not fit shape {shape:?}")));
        }
        if *bits == 0 || *lanes == 0 {
            return Err(Error::invalid(format!("no element type has {lanes} lane(s) of {bits} bits")));
        }
        if shape.contains(&0) {
            return Ok(0..0);
        }
        let element_bits = i64::from(if self.padded { *bits.max(&8) } else { *bits }) * i64::from(*lanes);
        let in_bytes = || {
            let (mut start, mut end) = (0i64, element_bits);
            for (length, stride) in shape.iter().zip(strides) {
                let reach = (length - 1).checked_mul(*stride)?.checked_mul(element_bits)?;
                let side = if reach < 0 { &mut start } else { &mut end };
                *side = side.checked_add(reach)?;
            }
            Some(start.div_euclid(8)..end.checked_add(7)? / 8)
        };
        in_bytes().ok_or_else(|| Error::invalid(format!("strides {strides:?} overflow with shape {shape:?}")))
    }

    /// What the address of an element must be a multiple of, or a kernel that loads it faults.
    pub(super) fn alignment(&self) -> u64 {
        const COMPLEX: u8 = 5;
        let bytes = u64::from(self.dtype.bits) / if self.dtype.code == COMPLEX { 16 } else { 8 };
        if bytes.is_power_of_two() { bytes } else { 1 }
    }
}

/// Checks a number of dimensions, before arrays of that length are read.
pub(crate) fn check_dimensions(count: impl TryInto<usize> + std::fmt::Display + Copy) -> Result<usize> {
    count.try_into().ok().filter(|count| *count <= MAX_DIMENSIONS).ok_or_else(|| {
        Error::invalid(format!("a shape cannot have {count} dimensions, only 0 to {MAX_DIMENSIONS}"))
    })
}

fn check_shape(shape: &[i64]) -> Result<()> {
    check_dimensions(shape.len())?;
    if shape.iter().any(|length| *length < 0) {
        return Err(Error::invalid(format!("shape {shape:?} has a negative length")));
    }
    match shape.iter().try_fold(1i64, |count, length| count.checked_mul(*length.max(&1))) {
        Some(_) => Ok(()),
        None => Err(Error::invalid(format!("shape {shape:?} has too many elements"))),
    }
}
