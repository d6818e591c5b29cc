//! Arrays and mipmapped arrays.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use super::boundary::{
    Opaque, check_array, entry, get, give, give_borrowed, read_options, required, returning, set, zeroed,
};
use super::{cuh_context, cuh_device_ptr, cuh_handle, cuh_status, cuh_stream};
use crate::raw::{CUarray_st, CUmipmappedArray_st};
use crate::{ArrayFlags, ArrayFormat, ArrayHandle, ArrayRegion, ArrayShape, MipmappedArrayHandle, Result};

/// What a `cuh_array` points to, in name only.
pub struct cuh_array_s(());
/// An array: opaque memory that is laid out for textures and surfaces. It holds its context.
pub type cuh_array = *const cuh_array_s;

impl Opaque for cuh_array_s {
    type Handle = ArrayHandle;
}

/// What a `cuh_mipmapped_array` points to, in name only.
pub struct cuh_mipmapped_array_s(());
/// An array at several resolutions. It holds its context.
pub type cuh_mipmapped_array = *const cuh_mipmapped_array_s;

impl Opaque for cuh_mipmapped_array_s {
    type Handle = MipmappedArrayHandle;
}

/// The driver's CU_AD_FORMAT_UNSIGNED_INT8.
pub const CUH_FORMAT_U8: i32 = 1;
/// The driver's CU_AD_FORMAT_UNSIGNED_INT16.
pub const CUH_FORMAT_U16: i32 = 2;
/// The driver's CU_AD_FORMAT_UNSIGNED_INT32.
pub const CUH_FORMAT_U32: i32 = 3;
/// The driver's CU_AD_FORMAT_SIGNED_INT8.
pub const CUH_FORMAT_I8: i32 = 8;
/// The driver's CU_AD_FORMAT_SIGNED_INT16.
pub const CUH_FORMAT_I16: i32 = 9;
/// The driver's CU_AD_FORMAT_SIGNED_INT32.
pub const CUH_FORMAT_I32: i32 = 10;
/// The driver's CU_AD_FORMAT_HALF.
pub const CUH_FORMAT_F16: i32 = 16;
/// The driver's CU_AD_FORMAT_FLOAT.
pub const CUH_FORMAT_F32: i32 = 32;

/// The depth counts layers.
pub const CUH_ARRAY_LAYERED: u32 = 1;
/// A surface can be made over the array.
pub const CUH_ARRAY_SURFACE: u32 = 2;
/// The depth counts the faces of cubes, six for each.
pub const CUH_ARRAY_CUBEMAP: u32 = 4;
/// Kernels can gather from the array, which has two dimensions.
pub const CUH_ARRAY_TEXTURE_GATHER: u32 = 8;

/// The size and format of an array.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct cuh_array_shape {
    /// The size of this struct.
    pub struct_size: usize,
    /// A CUH_FORMAT_ value. Any other CU_AD_FORMAT_ value of the driver's makes an array that we cannot copy.
    pub format: i32,
    /// The number of channels in an element: 1, 2 or 4. The default is 1.
    pub channels: u32,
    /// Any of the CUH_ARRAY_ flags.
    pub flags: u32,
    /// The width, height and depth in elements, with 0 for an axis that the array lacks.
    pub extent: [usize; 3],
}

/// A box of an array's elements, and how a copy lays it out in linear memory. The default is the whole array,
/// tightly packed.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct cuh_array_region {
    /// The size of this struct.
    pub struct_size: usize,
    /// The x, y and z of the first element.
    pub origin: [usize; 3],
    /// The number of elements along each axis, or 0 for all from the origin on.
    pub extent: [usize; 3],
    /// The bytes from one row to the next in linear memory, or 0 for no gap.
    pub row_pitch: usize,
    /// The rows from one slice to the next in linear memory, or 0 for no gap.
    pub rows_per_slice: usize,
}

/// # Safety
/// As for `read_options`.
unsafe fn read_shape(shape: *const cuh_array_shape) -> Result<ArrayShape> {
    required((!shape.is_null()).then_some(()), "the shape")?;
    // SAFETY: the caller's promise.
    let cuh_array_shape { format, channels, flags, extent, .. } = unsafe { read_options(shape) }?;
    let (format, flags) = (ArrayFormat::from_code(format), ArrayFlags::from_bits_retain(flags));
    Ok(ArrayShape { extent, format, channels: channels.max(1), flags })
}

/// # Safety
/// As for `read_options`.
unsafe fn read_region(region: *const cuh_array_region) -> Result<ArrayRegion> {
    // SAFETY: the caller's promise.
    let cuh_array_region { origin, extent, row_pitch, rows_per_slice, .. } = unsafe { read_options(region) }?;
    Ok(ArrayRegion { origin, extent, row_pitch, rows_per_slice })
}

/// Creates an array in `context`. Its contents are undefined. It is destroyed in the background, which
/// stalls the context as cuMemFree does.
///
/// Owns: `out` carries a reference, and holds `context`.
/// Waits: yes, if memory has run out: for memory that is on its way back, within cuh_memory_set_patience.
/// Calls back: the collectors, if memory has run out.
/// Fails: CUH_ERROR_INVALID_ARGUMENT or CUDA_ERROR_INVALID_VALUE for a shape that cannot be.
/// CUDA_ERROR_OUT_OF_MEMORY.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_array_create(
    context: cuh_context,
    shape: *const cuh_array_shape,
    out: Option<&mut MaybeUninit<cuh_array>>,
) -> cuh_status {
    returning("cuh_array_create", out, || {
        // SAFETY: the caller's promise.
        give(ArrayHandle::create(&*get(context)?, &unsafe { read_shape(shape) }?)?)
    })
}

/// A handle that never destroys `raw`, an array of `context`. If `raw` is known, it is the known handle,
/// with the keep-alive added.
///
/// Optional: `keep_alive`.
/// Owns: `out` carries a reference, and holds `context` and `keep_alive`.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_array_borrow(
    context: cuh_context,
    raw: *mut CUarray_st,
    keep_alive: cuh_handle,
    out: Option<&mut MaybeUninit<cuh_array>>,
) -> cuh_status {
    returning("cuh_array_borrow", out, || {
        // SAFETY: the caller's promise.
        give_borrowed(keep_alive, || unsafe { ArrayHandle::borrow(&*get(context)?, raw, None) })
    })
}

/// A handle that destroys `raw`, an array of `context`, after its last release. If `raw` is known, the
/// known handle becomes owning.
///
/// Owns: `out` carries a reference, holds `context`, and takes `raw` over. After a failure `raw` is still
/// the caller's.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a level of a mipmapped array that we know.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_array_adopt(
    context: cuh_context,
    raw: *mut CUarray_st,
    out: Option<&mut MaybeUninit<cuh_array>>,
) -> cuh_status {
    // SAFETY: the caller's promise.
    returning("cuh_array_adopt", out, || give(unsafe { ArrayHandle::adopt(&*get(context)?, raw) }?))
}

/// The driver's CUarray. After queuing work with it, call cuh_stream_hold.
///
/// Owns: nothing: the raw value is valid while the handle is held.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_array_raw(
    array: cuh_array,
    out: Option<&mut MaybeUninit<*mut CUarray_st>>,
) -> cuh_status {
    returning("cuh_array_raw", out, || get(array)?.raw())
}

/// The context that the array belongs to.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_array_context(
    array: cuh_array,
    out: Option<&mut MaybeUninit<cuh_context>>,
) -> cuh_status {
    returning("cuh_array_context", out, || give(get(array)?.context().clone()))
}

/// The array's width, height and depth in elements, with 0 for an axis that it lacks.
///
/// Optional: `out_width`, `out_height`, `out_depth`.
/// Owns: nothing.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_array_extent(
    array: cuh_array,
    out_width: Option<&mut MaybeUninit<usize>>,
    out_height: Option<&mut MaybeUninit<usize>>,
    out_depth: Option<&mut MaybeUninit<usize>>,
) -> cuh_status {
    let outs = [zeroed(out_width), zeroed(out_height), zeroed(out_depth)];
    entry("cuh_array_extent", || {
        outs.into_iter().zip(get(array)?.shape()?.extent).for_each(|(out, length)| set(out, length));
        Ok(())
    })
}

/// The rest of the array's shape, as in cuh_array_shape.
///
/// Optional: `out_format`, `out_channels`, `out_flags`.
/// Owns: nothing.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_array_format(
    array: cuh_array,
    out_format: Option<&mut MaybeUninit<i32>>,
    out_channels: Option<&mut MaybeUninit<u32>>,
    out_flags: Option<&mut MaybeUninit<u32>>,
) -> cuh_status {
    let (out_format, out_channels, out_flags) = (zeroed(out_format), zeroed(out_channels), zeroed(out_flags));
    entry("cuh_array_format", || {
        let shape = get(array)?.shape()?;
        set(out_format, shape.format.code());
        set(out_channels, shape.channels);
        set(out_flags, shape.flags.bits());
        Ok(())
    })
}

/// Copies into the region from `size` bytes of any host memory, after the work on `stream`. Neither we nor
/// the driver touch that memory once the call has returned.
///
/// Optional: `region`.
/// Owns: nothing.
/// Waits: yes, for the stream.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a region outside the array or larger than `size`.
/// CUH_ERROR_WRONG_CONTEXT for a stream of another context. CUH_ERROR_CAPTURING for a capturing stream.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_array_write(
    array: cuh_array,
    region: *const cuh_array_region,
    from: *const c_void,
    size: usize,
    stream: cuh_stream,
) -> cuh_status {
    entry("cuh_array_write", || {
        check_array(from.cast::<u8>(), size, "the source")?;
        // SAFETY: the caller's promise.
        unsafe { get(array)?.write_raw(&read_region(region)?, from.cast(), size, &*get(stream)?) }
    })
}

/// Copies the region to `size` bytes of any host memory, after the work on `stream`. The bytes are there
/// when the call returns; after a failure they are not zeroed.
///
/// Optional: `region`.
/// Owns: nothing.
/// Waits: yes, for the stream.
/// Fails: as cuh_array_write does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_array_read(
    array: cuh_array,
    region: *const cuh_array_region,
    to: *mut c_void,
    size: usize,
    stream: cuh_stream,
) -> cuh_status {
    entry("cuh_array_read", || {
        check_array(to.cast::<u8>(), size, "the destination")?;
        // SAFETY: the caller's promise.
        unsafe { get(array)?.read_raw(&read_region(region)?, to.cast(), size, &*get(stream)?) }
    })
}

/// Queues a copy into the region, from `offset` on in `from`.
///
/// Optional: `region`.
/// Owns: the array and the buffer outlive the copy, or in a capture the graph.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a region outside the array or the buffer. CUH_ERROR_WRONG_CONTEXT
/// for a stream of another context.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_array_copy_from_buffer(
    array: cuh_array,
    region: *const cuh_array_region,
    from: cuh_device_ptr,
    offset: usize,
    stream: cuh_stream,
) -> cuh_status {
    entry("cuh_array_copy_from_buffer", || {
        // SAFETY: the caller's promise.
        let region = unsafe { read_region(region) }?;
        get(array)?.copy_from_buffer(&region, &*get(from)?, offset, &*get(stream)?)
    })
}

/// Queues a copy of the region, to `offset` on in `to`.
///
/// Optional: `region`.
/// Owns: the array and the buffer outlive the copy, or in a capture the graph.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: as cuh_array_copy_from_buffer does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_array_copy_to_buffer(
    array: cuh_array,
    region: *const cuh_array_region,
    to: cuh_device_ptr,
    offset: usize,
    stream: cuh_stream,
) -> cuh_status {
    entry("cuh_array_copy_to_buffer", || {
        // SAFETY: the caller's promise.
        let region = unsafe { read_region(region) }?;
        get(array)?.copy_to_buffer(&region, &*get(to)?, offset, &*get(stream)?)
    })
}

/// Queues a copy between two regions that have the same extent and size of element, and do not overlap.
///
/// Optional: `to_region`, `from_region`.
/// Owns: both arrays outlive the copy, or in a capture the graph.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for regions that are not so, or are outside their arrays.
/// CUH_ERROR_WRONG_CONTEXT unless the arrays and the stream are of one context.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_array_copy(
    to: cuh_array,
    to_region: *const cuh_array_region,
    from: cuh_array,
    from_region: *const cuh_array_region,
    stream: cuh_stream,
) -> cuh_status {
    entry("cuh_array_copy", || {
        // SAFETY: the caller's promise.
        let (to_region, from_region) = unsafe { (read_region(to_region)?, read_region(from_region)?) };
        get(to)?.copy_from(&to_region, &*get(from)?, &from_region, &*get(stream)?)
    })
}

/// Creates `levels` arrays in `context`: the first of `shape`, and each other half as large along each
/// axis.
///
/// Owns: `out` carries a reference, and holds `context`.
/// Waits: yes, if memory has run out: for memory that is on its way back, within cuh_memory_set_patience.
/// Calls back: the collectors, if memory has run out.
/// Fails: as cuh_array_create does. CUH_ERROR_INVALID_ARGUMENT for no levels, or more than the shape can be
/// halved into.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_mipmapped_array_create(
    context: cuh_context,
    shape: *const cuh_array_shape,
    levels: u32,
    out: Option<&mut MaybeUninit<cuh_mipmapped_array>>,
) -> cuh_status {
    returning("cuh_mipmapped_array_create", out, || {
        // SAFETY: the caller's promise.
        give(MipmappedArrayHandle::create(&*get(context)?, &unsafe { read_shape(shape) }?, levels)?)
    })
}

/// A handle that never destroys `raw`, a mipmapped array of `context`. If `raw` is known, it is the known
/// handle, with the keep-alive added.
///
/// Optional: `keep_alive`.
/// Owns: `out` carries a reference, and holds `context` and `keep_alive`.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_mipmapped_array_borrow(
    context: cuh_context,
    raw: *mut CUmipmappedArray_st,
    keep_alive: cuh_handle,
    out: Option<&mut MaybeUninit<cuh_mipmapped_array>>,
) -> cuh_status {
    returning("cuh_mipmapped_array_borrow", out, || {
        // SAFETY: the caller's promise.
        give_borrowed(keep_alive, || unsafe { MipmappedArrayHandle::borrow(&*get(context)?, raw, None) })
    })
}

/// A handle that destroys `raw`, a mipmapped array of `context`, after its last release. If `raw` is known,
/// the known handle becomes owning.
///
/// Owns: `out` carries a reference, holds `context`, and takes `raw` over. After a failure `raw` is still
/// the caller's.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_mipmapped_array_adopt(
    context: cuh_context,
    raw: *mut CUmipmappedArray_st,
    out: Option<&mut MaybeUninit<cuh_mipmapped_array>>,
) -> cuh_status {
    returning("cuh_mipmapped_array_adopt", out, || {
        // SAFETY: the caller's promise.
        give(unsafe { MipmappedArrayHandle::adopt(&*get(context)?, raw) }?)
    })
}

/// The driver's CUmipmappedArray. After queuing work with it, call cuh_stream_hold.
///
/// Owns: nothing: the raw value is valid while the handle is held.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_mipmapped_array_raw(
    mipmap: cuh_mipmapped_array,
    out: Option<&mut MaybeUninit<*mut CUmipmappedArray_st>>,
) -> cuh_status {
    returning("cuh_mipmapped_array_raw", out, || get(mipmap)?.raw())
}

/// The context that the mipmapped array belongs to.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_mipmapped_array_context(
    mipmap: cuh_mipmapped_array,
    out: Option<&mut MaybeUninit<cuh_context>>,
) -> cuh_status {
    returning("cuh_mipmapped_array_context", out, || give(get(mipmap)?.context().clone()))
}

/// One level, counted from 0.
///
/// Owns: `out` carries a reference, and holds `mipmap`.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_VALUE past the last level.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_mipmapped_array_level(
    mipmap: cuh_mipmapped_array,
    level: u32,
    out: Option<&mut MaybeUninit<cuh_array>>,
) -> cuh_status {
    returning("cuh_mipmapped_array_level", out, || give(get(mipmap)?.level(level)?))
}
