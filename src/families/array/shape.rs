//! The size and format of an array.

use std::fmt;

use crate::error::check_flags;
use crate::{Error, Result, Status, driver};

/// The type of each channel of an element: one of the driver's `CU_AD_FORMAT_` values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ArrayFormat(i32);

impl ArrayFormat {
    /// `u8`.
    pub const U8: ArrayFormat = ArrayFormat(driver::CU_AD_FORMAT_UNSIGNED_INT8);
    /// `u16`.
    pub const U16: ArrayFormat = ArrayFormat(driver::CU_AD_FORMAT_UNSIGNED_INT16);
    /// `u32`.
    pub const U32: ArrayFormat = ArrayFormat(driver::CU_AD_FORMAT_UNSIGNED_INT32);
    /// `i8`.
    pub const I8: ArrayFormat = ArrayFormat(driver::CU_AD_FORMAT_SIGNED_INT8);
    /// `i16`.
    pub const I16: ArrayFormat = ArrayFormat(driver::CU_AD_FORMAT_SIGNED_INT16);
    /// `i32`.
    pub const I32: ArrayFormat = ArrayFormat(driver::CU_AD_FORMAT_SIGNED_INT32);
    /// A 16-bit float.
    pub const F16: ArrayFormat = ArrayFormat(driver::CU_AD_FORMAT_HALF);
    /// `f32`.
    pub const F32: ArrayFormat = ArrayFormat(driver::CU_AD_FORMAT_FLOAT);

    /// The format with this code. Arrays can have any that the driver knows, but only those named here can be
    /// copied, or used for a texture over a buffer.
    pub const fn from_code(code: i32) -> ArrayFormat {
        ArrayFormat(code)
    }

    /// The driver's code.
    pub const fn code(self) -> i32 {
        self.0
    }

    pub(crate) fn element_bytes(self, channels: u32) -> Result<usize> {
        let channel_bytes = match self {
            ArrayFormat::U8 | ArrayFormat::I8 => 1,
            ArrayFormat::U16 | ArrayFormat::I16 | ArrayFormat::F16 => 2,
            ArrayFormat::U32 | ArrayFormat::I32 | ArrayFormat::F32 => 4,
            ArrayFormat(code) => {
                let cause = format!("the size of an element of format {code:#x} is not known");
                return Err(Error::new(Status::UNSUPPORTED, cause));
            }
        };
        match channels {
            1 | 2 | 4 => Ok(channel_bytes * channels as usize),
            _ => Err(Error::invalid(format!("an element has 1, 2 or 4 channels, not {channels}"))),
        }
    }
}

bitflags::bitflags! {
    /// The driver's `CUDA_ARRAY3D_` flags.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct ArrayFlags: u32 {
        /// The depth counts layers.
        const LAYERED = driver::CUDA_ARRAY3D_LAYERED;
        /// A surface can be made over the array.
        const SURFACE = driver::CUDA_ARRAY3D_SURFACE_LDST;
        /// The depth counts the faces of cubes, six for each.
        const CUBEMAP = driver::CUDA_ARRAY3D_CUBEMAP;
        /// Kernels can gather from the array, which has two dimensions.
        const TEXTURE_GATHER = driver::CUDA_ARRAY3D_TEXTURE_GATHER;
    }
}

/// The size and format of an array. Start from [`new`](Self::new) and set fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ArrayShape {
    /// The width, height and depth in elements, with 0 for an axis that the array lacks.
    pub extent: [usize; 3],
    /// The type of each channel.
    pub format: ArrayFormat,
    /// The number of channels in an element: 1, 2 or 4.
    pub channels: u32,
    /// What else the array is or allows.
    pub flags: ArrayFlags,
}

impl ArrayShape {
    /// A shape with one channel and no flags.
    pub fn new(extent: [usize; 3], format: ArrayFormat) -> ArrayShape {
        ArrayShape { extent, format, channels: 1, flags: ArrayFlags::empty() }
    }

    pub(super) fn descriptor(&self) -> Result<driver::CUDA_ARRAY3D_DESCRIPTOR> {
        check_flags(self.flags.bits(), ArrayFlags::all().bits())?;
        // The driver judges the formats that we do not know.
        if self.format.element_bytes(1).is_ok() {
            self.format.element_bytes(self.channels)?;
        }
        let [width, height, depth] = self.extent;
        if width == 0 {
            return Err(Error::invalid("an array's width cannot be 0"));
        }
        Ok(driver::CUDA_ARRAY3D_DESCRIPTOR {
            Width: width,
            Height: height,
            Depth: depth,
            Format: self.format.0,
            NumChannels: self.channels,
            Flags: self.flags.bits(),
        })
    }

    pub(super) fn from_descriptor(descriptor: &driver::CUDA_ARRAY3D_DESCRIPTOR) -> ArrayShape {
        ArrayShape {
            extent: [descriptor.Width, descriptor.Height, descriptor.Depth],
            format: ArrayFormat(descriptor.Format),
            channels: descriptor.NumChannels,
            flags: ArrayFlags::from_bits_retain(descriptor.Flags),
        }
    }

    /// How many levels it takes to halve the shape down to one element. Layers and faces are not halved.
    pub(super) fn most_levels(&self) -> u32 {
        let axes = if self.flags.intersects(ArrayFlags::LAYERED | ArrayFlags::CUBEMAP) { 2 } else { 3 };
        self.extent[..axes].iter().fold(1, |longest, length| longest.max(*length)).ilog2() + 1
    }
}

impl fmt::Display for ArrayShape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ArrayShape { extent: [width, height, depth], format: ArrayFormat(format), channels, .. } = self;
        write!(f, "an array of {width} x {height} x {depth} with {channels} channels of format {format:#x}")
    }
}
