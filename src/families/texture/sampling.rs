//! How a texture is sampled.

use crate::error::check_flags;
use crate::{Error, Result, driver};

/// No mipmapped array has a level past this one.
const LAST_POSSIBLE_LEVEL: f32 = 15.0;

/// What a coordinate outside the texture reads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(i32)]
pub enum AddressMode {
    /// The texture repeats. Without normalized coordinates this clamps.
    #[default]
    Wrap = driver::CU_TR_ADDRESS_MODE_WRAP,
    /// The nearest element.
    Clamp = driver::CU_TR_ADDRESS_MODE_CLAMP,
    /// The texture repeats, mirrored each time. Without normalized coordinates this clamps.
    Mirror = driver::CU_TR_ADDRESS_MODE_MIRROR,
    /// The border colour.
    Border = driver::CU_TR_ADDRESS_MODE_BORDER,
}

/// What a coordinate between two elements, or two levels, reads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(i32)]
pub enum Filter {
    /// The nearest one.
    #[default]
    Point = driver::CU_TR_FILTER_MODE_POINT,
    /// A blend of them.
    Linear = driver::CU_TR_FILTER_MODE_LINEAR,
}

bitflags::bitflags! {
    /// The driver's `CU_TRSF_` flags.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct TextureFlags: u32 {
        /// Integers are read as they are, not scaled to floats.
        const READ_AS_INTEGER = driver::CU_TRSF_READ_AS_INTEGER;
        /// Coordinates run from 0 to 1. A mipmapped array needs this.
        const NORMALIZED_COORDINATES = driver::CU_TRSF_NORMALIZED_COORDINATES;
        /// Elements are converted from sRGB as they are read.
        const SRGB = driver::CU_TRSF_SRGB;
        /// Filtering between levels takes no shortcut.
        const DISABLE_TRILINEAR_OPTIMIZATION = driver::CU_TRSF_DISABLE_TRILINEAR_OPTIMIZATION;
        /// Filtering crosses the edges between a cube's faces.
        const SEAMLESS_CUBEMAP = driver::CU_TRSF_SEAMLESS_CUBEMAP;
    }
}

/// How a texture is sampled. Start from the default and set fields.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct TextureOptions {
    /// For x, y and z.
    pub address_modes: [AddressMode; 3],
    /// Between elements.
    pub filter: Filter,
    /// How coordinates and elements are read.
    pub flags: TextureFlags,
    /// The most samples that anisotropic filtering takes, up to 16.
    pub max_anisotropy: u32,
    /// Between the levels of a mipmapped array.
    pub level_filter: Filter,
    /// Added to the level that a kernel asks for.
    pub level_bias: f32,
    /// The first level that is read.
    pub min_level: f32,
    /// The last level that is read, or `None` for the last there is.
    pub max_level: Option<f32>,
    /// The red, green, blue and alpha of [`AddressMode::Border`].
    pub border_color: [f32; 4],
}

impl TextureOptions {
    pub(super) fn descriptor(&self) -> Result<driver::CUDA_TEXTURE_DESC> {
        check_flags(self.flags.bits(), TextureFlags::all().bits())?;
        let (min_level, max_level) = (self.min_level, self.max_level.unwrap_or(LAST_POSSIBLE_LEVEL));
        if !(0.0..=max_level).contains(&min_level) || !self.level_bias.is_finite() {
            let bias = self.level_bias;
            return Err(Error::invalid(format!(
                "levels {min_level} to {max_level} with bias {bias} are no range"
            )));
        }
        Ok(driver::CUDA_TEXTURE_DESC {
            addressMode: self.address_modes.map(|mode| mode as i32),
            filterMode: self.filter as i32,
            flags: self.flags.bits(),
            maxAnisotropy: self.max_anisotropy,
            mipmapFilterMode: self.level_filter as i32,
            mipmapLevelBias: self.level_bias,
            minMipmapLevelClamp: min_level,
            maxMipmapLevelClamp: max_level,
            borderColor: self.border_color,
            ..Default::default()
        })
    }
}
