//! Textures and surfaces.

use std::mem::MaybeUninit;

use super::boundary::{Opaque, from_c_optional, get, give, give_borrowed, read_options, required, returning};
use super::{cuh_array, cuh_context, cuh_device_ptr, cuh_handle, cuh_mipmapped_array, cuh_status};
use crate::{
    AddressMode, ArrayFormat, Error, Filter, Result, SurfaceHandle, TextureFlags, TextureHandle,
    TextureLayout, TextureOptions, TextureSource,
};

/// What a `cuh_texture` points to, in name only.
pub struct cuh_texture_s(());
/// A texture object. It holds its context and its backing. Name it among the uses of a launch that samples
/// it.
pub type cuh_texture = *const cuh_texture_s;

impl Opaque for cuh_texture_s {
    type Handle = TextureHandle;
}

/// What a `cuh_surface` points to, in name only.
pub struct cuh_surface_s(());
/// A surface object. It holds its context and its array. Name it among the uses of a launch that accesses
/// it.
pub type cuh_surface = *const cuh_surface_s;

impl Opaque for cuh_surface_s {
    type Handle = SurfaceHandle;
}

/// Outside its edges a texture repeats. Without normalized coordinates this clamps.
pub const CUH_ADDRESS_WRAP: i32 = 0;
/// Outside its edges a texture has the nearest element.
pub const CUH_ADDRESS_CLAMP: i32 = 1;
/// Outside its edges a texture repeats, mirrored each time. Without normalized coordinates this clamps.
pub const CUH_ADDRESS_MIRROR: i32 = 2;
/// Outside its edges a texture has the border colour.
pub const CUH_ADDRESS_BORDER: i32 = 3;

/// Between two elements or levels, the nearest is read.
pub const CUH_FILTER_POINT: i32 = 0;
/// Between two elements or levels, they are blended.
pub const CUH_FILTER_LINEAR: i32 = 1;

/// Integers are read as they are, not scaled to floats.
pub const CUH_TEXTURE_READ_AS_INTEGER: u32 = 1;
/// Coordinates run from 0 to 1. A mipmapped array needs this.
pub const CUH_TEXTURE_NORMALIZED_COORDINATES: u32 = 2;
/// Elements are converted from sRGB as they are read.
pub const CUH_TEXTURE_SRGB: u32 = 16;
/// Filtering between levels takes no shortcut.
pub const CUH_TEXTURE_DISABLE_TRILINEAR_OPTIMIZATION: u32 = 32;
/// Filtering crosses the edges between a cube's faces.
pub const CUH_TEXTURE_SEAMLESS_CUBEMAP: u32 = 64;

/// How a texture is sampled.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct cuh_texture_options {
    /// The size of this struct.
    pub struct_size: usize,
    /// A CUH_ADDRESS_ value for each of x, y and z.
    pub address_modes: [i32; 3],
    /// A CUH_FILTER_ value, for between elements.
    pub filter: i32,
    /// Any of the CUH_TEXTURE_ flags.
    pub flags: u32,
    /// The most samples that anisotropic filtering takes, up to 16.
    pub max_anisotropy: u32,
    /// A CUH_FILTER_ value, for between the levels of a mipmapped array.
    pub level_filter: i32,
    /// Added to the level that a kernel asks for.
    pub level_bias: f32,
    /// The first level that is read.
    pub min_level: f32,
    /// The last level that is read, or 0 for the last there is.
    pub max_level: f32,
    /// The red, green, blue and alpha of CUH_ADDRESS_BORDER.
    pub border_color: [f32; 4],
}

/// How a texture reads a buffer.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct cuh_texture_layout {
    /// The size of this struct.
    pub struct_size: usize,
    /// A CUH_FORMAT_ value.
    pub format: i32,
    /// The number of channels in an element: 1, 2 or 4. The default is 1.
    pub channels: u32,
    /// The elements in a row. In one dimension, 0 means as many as the buffer has.
    pub width: usize,
    /// The number of rows, or 0 for one dimension.
    pub height: usize,
    /// The bytes from one row to the next, or 0 for no gap. It has the device's texture pitch alignment.
    pub row_pitch: usize,
}

fn address_mode(code: i32) -> Result<AddressMode> {
    match code {
        CUH_ADDRESS_WRAP => Ok(AddressMode::Wrap),
        CUH_ADDRESS_CLAMP => Ok(AddressMode::Clamp),
        CUH_ADDRESS_MIRROR => Ok(AddressMode::Mirror),
        CUH_ADDRESS_BORDER => Ok(AddressMode::Border),
        _ => Err(Error::invalid(format!("unknown address mode {code}"))),
    }
}

fn filter(code: i32) -> Result<Filter> {
    match code {
        CUH_FILTER_POINT => Ok(Filter::Point),
        CUH_FILTER_LINEAR => Ok(Filter::Linear),
        _ => Err(Error::invalid(format!("unknown filter {code}"))),
    }
}

/// # Safety
/// As for `read_options`.
unsafe fn create(
    context: cuh_context,
    source: TextureSource<'_>,
    options: *const cuh_texture_options,
) -> Result<cuh_texture> {
    // SAFETY: the caller's promise.
    let options = unsafe { read_options(options) }?;
    let [x, y, z] = options.address_modes.map(address_mode);
    let options = TextureOptions {
        address_modes: [x?, y?, z?],
        filter: filter(options.filter)?,
        flags: TextureFlags::from_bits_retain(options.flags),
        max_anisotropy: options.max_anisotropy,
        level_filter: filter(options.level_filter)?,
        level_bias: options.level_bias,
        min_level: options.min_level,
        max_level: Some(options.max_level).filter(|level| *level != 0.0),
        border_color: options.border_color,
    };
    give(TextureHandle::create(&*get(context)?, source, &options)?)
}

/// Creates a texture over `array` for the kernels of `context`.
///
/// Optional: `options`.
/// Owns: `out` carries a reference, and holds `context` and `array`.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: CUH_ERROR_WRONG_CONTEXT for an array of another context. CUH_ERROR_INVALID_ARGUMENT or
/// CUDA_ERROR_INVALID_VALUE for options that cannot be.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_texture_create_from_array(
    context: cuh_context,
    array: cuh_array,
    options: *const cuh_texture_options,
    out: Option<&mut MaybeUninit<cuh_texture>>,
) -> cuh_status {
    returning("cuh_texture_create_from_array", out, || {
        // SAFETY: the caller's promise.
        unsafe { create(context, TextureSource::Array(&*get(array)?), options) }
    })
}

/// Creates a texture over every level of `mipmap` for the kernels of `context`.
///
/// Optional: `options`.
/// Owns: `out` carries a reference, and holds `context` and `mipmap`.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: as cuh_texture_create_from_array does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_texture_create_from_mipmapped_array(
    context: cuh_context,
    mipmap: cuh_mipmapped_array,
    options: *const cuh_texture_options,
    out: Option<&mut MaybeUninit<cuh_texture>>,
) -> cuh_status {
    returning("cuh_texture_create_from_mipmapped_array", out, || {
        // SAFETY: the caller's promise.
        unsafe { create(context, TextureSource::MipmappedArray(&*get(mipmap)?), options) }
    })
}

/// Creates a texture over device, managed or pinned memory for the kernels of `context`. The address must
/// have the device's texture alignment, as those of whole allocations do.
///
/// Optional: `options`.
/// Owns: `out` carries a reference, and holds `context` and `buffer`.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: CUH_ERROR_WRONG_CONTEXT for memory of another context or device. CUH_ERROR_INVALID_ARGUMENT for a
/// layout that exceeds the buffer or is not aligned. CUH_ERROR_UNSUPPORTED for an unknown format.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_texture_create_from_buffer(
    context: cuh_context,
    buffer: cuh_device_ptr,
    layout: *const cuh_texture_layout,
    options: *const cuh_texture_options,
    out: Option<&mut MaybeUninit<cuh_texture>>,
) -> cuh_status {
    returning("cuh_texture_create_from_buffer", out, || {
        required((!layout.is_null()).then_some(()), "the layout")?;
        // SAFETY: the caller's promise.
        let cuh_texture_layout { format, channels, width, height, row_pitch, .. } =
            unsafe { read_options(layout) }?;
        let (format, channels) = (ArrayFormat::from_code(format), channels.max(1));
        let layout = TextureLayout { format, channels, width, height, row_pitch };
        // SAFETY: the caller's promise.
        unsafe { create(context, TextureSource::Buffer(&*get(buffer)?, layout), options) }
    })
}

/// A handle that never destroys `raw`, a texture of `context`. If `raw` is known, it is the known handle,
/// with the keep-alive added.
///
/// Optional: `keep_alive`.
/// Owns: `out` carries a reference, and holds `context` and `keep_alive`.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_texture_borrow(
    context: cuh_context,
    raw: u64,
    keep_alive: cuh_handle,
    out: Option<&mut MaybeUninit<cuh_texture>>,
) -> cuh_status {
    returning("cuh_texture_borrow", out, || {
        // SAFETY: the caller's promise.
        give_borrowed(keep_alive, || unsafe { TextureHandle::borrow(&*get(context)?, raw, None) })
    })
}

/// A handle that destroys `raw`, a texture of `context`, after its last release. `backing` is what it was
/// made over. If `raw` is known, the known handle becomes owning.
///
/// Optional: `backing`.
/// Owns: `out` carries a reference, holds `context` and `backing`, and takes `raw` over. After a failure
/// `raw` is still the caller's.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_texture_adopt(
    context: cuh_context,
    raw: u64,
    backing: cuh_handle,
    out: Option<&mut MaybeUninit<cuh_texture>>,
) -> cuh_status {
    returning("cuh_texture_adopt", out, || {
        let backing = from_c_optional(backing)?;
        // SAFETY: the caller's promise.
        give(unsafe { TextureHandle::adopt(&*get(context)?, raw, backing.as_ref()) }?)
    })
}

/// The driver's CUtexObject, to pass to a kernel of its context. In another it is some other texture.
///
/// Owns: nothing: the raw value is valid while the handle is held.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_texture_raw(texture: cuh_texture, out: Option<&mut MaybeUninit<u64>>) -> cuh_status {
    returning("cuh_texture_raw", out, || get(texture)?.raw())
}

/// The context that the texture belongs to.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_texture_context(
    texture: cuh_texture,
    out: Option<&mut MaybeUninit<cuh_context>>,
) -> cuh_status {
    returning("cuh_texture_context", out, || give(get(texture)?.context().clone()))
}

/// Creates a surface over `array` for the kernels of `context`.
///
/// Owns: `out` carries a reference, and holds `context` and `array`.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: CUH_ERROR_WRONG_CONTEXT for an array of another context. CUH_ERROR_INVALID_ARGUMENT for one
/// without CUH_ARRAY_SURFACE.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_surface_create(
    context: cuh_context,
    array: cuh_array,
    out: Option<&mut MaybeUninit<cuh_surface>>,
) -> cuh_status {
    returning("cuh_surface_create", out, || give(SurfaceHandle::create(&*get(context)?, &*get(array)?)?))
}

/// A handle that never destroys `raw`, a surface of `context`. If `raw` is known, it is the known handle,
/// with the keep-alive added.
///
/// Optional: `keep_alive`.
/// Owns: `out` carries a reference, and holds `context` and `keep_alive`.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_surface_borrow(
    context: cuh_context,
    raw: u64,
    keep_alive: cuh_handle,
    out: Option<&mut MaybeUninit<cuh_surface>>,
) -> cuh_status {
    returning("cuh_surface_borrow", out, || {
        // SAFETY: the caller's promise.
        give_borrowed(keep_alive, || unsafe { SurfaceHandle::borrow(&*get(context)?, raw, None) })
    })
}

/// A handle that destroys `raw`, a surface of `context`, after its last release. `backing` is what it was
/// made over. If `raw` is known, the known handle becomes owning.
///
/// Optional: `backing`.
/// Owns: `out` carries a reference, holds `context` and `backing`, and takes `raw` over. After a failure
/// `raw` is still the caller's.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_surface_adopt(
    context: cuh_context,
    raw: u64,
    backing: cuh_handle,
    out: Option<&mut MaybeUninit<cuh_surface>>,
) -> cuh_status {
    returning("cuh_surface_adopt", out, || {
        let backing = from_c_optional(backing)?;
        // SAFETY: the caller's promise.
        give(unsafe { SurfaceHandle::adopt(&*get(context)?, raw, backing.as_ref()) }?)
    })
}

/// The driver's CUsurfObject, to pass to a kernel of its context. In another it is some other surface.
///
/// Owns: nothing: the raw value is valid while the handle is held.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_surface_raw(surface: cuh_surface, out: Option<&mut MaybeUninit<u64>>) -> cuh_status {
    returning("cuh_surface_raw", out, || get(surface)?.raw())
}

/// The context that the surface belongs to.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_surface_context(
    surface: cuh_surface,
    out: Option<&mut MaybeUninit<cuh_context>>,
) -> cuh_status {
    returning("cuh_surface_context", out, || give(get(surface)?.context().clone()))
}
