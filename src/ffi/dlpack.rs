//! DLPack.

use std::mem::MaybeUninit;
use std::ptr::NonNull;

use super::boundary::{get, get_optional, give_new, required, returning, zeroed};
use super::{cuh_device_ptr, cuh_host, cuh_status, cuh_stream};
use crate::Result;
use crate::dlpack::{
    self, DLDataType, DLManagedTensor, DLManagedTensorVersioned, Layout, ManagedTensor, Received,
    check_dimensions,
};
use crate::error::check_flags;

/// The most dimensions that a tensor can have.
pub const CUH_TENSOR_MAX_DIMENSIONS: usize = 64;
/// The layout's strides are set. Without this flag they are ignored, and the tensor is row-major.
pub const CUH_TENSOR_STRIDED: u32 = 1;
/// The consumer must not write to the tensor.
pub const CUH_TENSOR_READ_ONLY: u32 = 2;
/// A lane of fewer than 8 bits takes a whole byte.
pub const CUH_TENSOR_PADDED: u32 = 4;

const _: () = assert!(CUH_TENSOR_MAX_DIMENSIONS == dlpack::MAX_DIMENSIONS);

/// How a tensor's elements lie in a buffer. Like DLPack's DLTensor it never grows, so it has no size field.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct cuh_tensor_layout {
    /// DLPack's DLDataTypeCode: 0 signed, 1 unsigned, 2 float, 4 bfloat, 5 complex, 6 bool, and so on.
    pub type_code: u8,
    /// The bits in one lane.
    pub type_bits: u8,
    /// The lanes in one element, where 0 means 1.
    pub type_lanes: u16,
    /// Any of CUH_TENSOR_STRIDED, CUH_TENSOR_READ_ONLY and CUH_TENSOR_PADDED.
    pub flags: u32,
    /// Where in the buffer the element with all indices 0 is.
    pub byte_offset: usize,
    /// How many dimensions there are.
    pub dimensions: usize,
    /// The length of each.
    pub shape: [i64; 64],
    /// The step along each, in elements. It may be negative or 0.
    pub strides: [i64; 64],
}

impl Default for cuh_tensor_layout {
    fn default() -> Self {
        // SAFETY: it is all integers.
        unsafe { std::mem::zeroed() }
    }
}

impl cuh_tensor_layout {
    fn checked(&self) -> Result<Layout> {
        check_flags(self.flags, CUH_TENSOR_STRIDED | CUH_TENSOR_READ_ONLY | CUH_TENSOR_PADDED)?;
        let count = check_dimensions(self.dimensions)?;
        let dtype = DLDataType { code: self.type_code, bits: self.type_bits, lanes: self.type_lanes.max(1) };
        let mut layout = Layout::row_major(dtype, &self.shape[..count])?;
        if self.flags & CUH_TENSOR_STRIDED != 0 {
            layout.strides.copy_from_slice(&self.strides[..count]);
        }
        layout.byte_offset = self.byte_offset;
        layout.read_only = self.flags & CUH_TENSOR_READ_ONLY != 0;
        layout.padded = self.flags & CUH_TENSOR_PADDED != 0;
        Ok(layout)
    }

    fn describe(&mut self, layout: &Layout) {
        DLDataType { code: self.type_code, bits: self.type_bits, lanes: self.type_lanes } = layout.dtype;
        self.flags = CUH_TENSOR_STRIDED
            | if layout.read_only { CUH_TENSOR_READ_ONLY } else { 0 }
            | if layout.padded { CUH_TENSOR_PADDED } else { 0 };
        self.byte_offset = layout.byte_offset;
        self.dimensions = layout.shape.len();
        self.shape[..self.dimensions].copy_from_slice(&layout.shape);
        self.strides[..self.dimensions].copy_from_slice(&layout.strides);
    }
}

/// Lends a buffer as a tensor, with no copy. `consumer` is made to wait for `producer`, by default the
/// buffer's deallocation stream. The deleter is safe wherever cuh_release is, and lets go of the buffer once
/// the work that `consumer` has queued by then is done. With no `consumer` nothing is made to wait. Then, or
/// if `consumer` was borrowed with no keep-alive and so may be gone, the deleter lets go after all the work
/// in the context, which is slow.
///
/// Optional: `producer`, `consumer`.
/// Owns: `out` holds `ptr` and `consumer` until its deleter is called, exactly once.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for elements that are outside the buffer or not aligned.
/// CUH_ERROR_CAPTURING if one of the two streams is in a capture that the other is not in.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_dlpack_export(
    ptr: cuh_device_ptr,
    layout: Option<&cuh_tensor_layout>,
    producer: cuh_stream,
    consumer: cuh_stream,
    out: Option<&mut MaybeUninit<*mut DLManagedTensorVersioned>>,
) -> cuh_status {
    returning("cuh_dlpack_export", out, || export(ptr, layout, producer, consumer))
}

/// Like cuh_dlpack_export, for a consumer of DLPack before 1.0.
///
/// Optional: `producer`, `consumer`.
/// Owns: `out` holds `ptr` and `consumer` until its deleter is called, exactly once.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: as cuh_dlpack_export does. CUH_ERROR_INVALID_ARGUMENT for a read-only or padded tensor.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_dlpack_export_legacy(
    ptr: cuh_device_ptr,
    layout: Option<&cuh_tensor_layout>,
    producer: cuh_stream,
    consumer: cuh_stream,
    out: Option<&mut MaybeUninit<*mut DLManagedTensor>>,
) -> cuh_status {
    returning("cuh_dlpack_export_legacy", out, || export(ptr, layout, producer, consumer))
}

/// Takes over a tensor in device, pinned or managed memory, as a buffer that spans its elements. `stream`,
/// the one that the producer was told of, becomes the deallocation stream. The deleter runs as an owner's
/// callback does, once the buffer is released and its uses are done, unless `host` is detached by then.
///
/// Optional: `stream`, `host`, `out_layout`.
/// Owns: `out` carries a reference. It takes `tensor` over even if it fails: the deleter has then run.
/// Waits: no.
/// Calls back: the tensor's deleter, exactly once.
/// Fails: CUH_ERROR_UNSUPPORTED for another major version. CUH_ERROR_INVALID_ARGUMENT for a device, type,
/// shape or strides that are malformed or do not fit the memory. CUDA_ERROR_INVALID_DEVICE.
/// CUH_ERROR_WRONG_CONTEXT for a stream of another device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_dlpack_import(
    tensor: *mut DLManagedTensorVersioned,
    stream: cuh_stream,
    host: cuh_host,
    out_layout: Option<&mut MaybeUninit<cuh_tensor_layout>>,
    out: Option<&mut MaybeUninit<cuh_device_ptr>>,
) -> cuh_status {
    // SAFETY: the caller's promise.
    unsafe { import("cuh_dlpack_import", tensor, stream, host, out_layout, out) }
}

/// Like cuh_dlpack_import, from a producer of DLPack before 1.0.
///
/// Optional: `stream`, `host`, `out_layout`.
/// Owns: `out` carries a reference. It takes `tensor` over even if it fails: the deleter has then run.
/// Waits: no.
/// Calls back: the tensor's deleter, exactly once.
/// Fails: as cuh_dlpack_import does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_dlpack_import_legacy(
    tensor: *mut DLManagedTensor,
    stream: cuh_stream,
    host: cuh_host,
    out_layout: Option<&mut MaybeUninit<cuh_tensor_layout>>,
    out: Option<&mut MaybeUninit<cuh_device_ptr>>,
) -> cuh_status {
    // SAFETY: the caller's promise.
    unsafe { import("cuh_dlpack_import_legacy", tensor, stream, host, out_layout, out) }
}

fn export<M: ManagedTensor>(
    ptr: cuh_device_ptr,
    layout: Option<&cuh_tensor_layout>,
    producer: cuh_stream,
    consumer: cuh_stream,
) -> Result<*mut M> {
    let (buffer, layout) = (get(ptr)?, required(layout, "the layout")?.checked()?);
    let (producer, consumer) = (get_optional(producer)?, get_optional(consumer)?);
    dlpack::export_as(&buffer, layout, producer.as_deref(), consumer.as_deref()).map(NonNull::as_ptr)
}

/// # Safety
/// `tensor` is null, or as `dlpack::import` needs it.
unsafe fn import<M: ManagedTensor>(
    name: &'static str,
    tensor: *mut M,
    stream: cuh_stream,
    host: cuh_host,
    out_layout: Option<&mut MaybeUninit<cuh_tensor_layout>>,
    out: Option<&mut MaybeUninit<cuh_device_ptr>>,
) -> cuh_status {
    let out_layout = zeroed(out_layout);
    // SAFETY: the caller's promise. It is taken first, so that every failure runs the deleter.
    let tensor = NonNull::new(tensor).map(|tensor| unsafe { Received::new(tensor) });
    returning(name, out, || {
        let (stream, host) = (get_optional(stream)?, get_optional(host)?);
        let (buffer, layout) = required(tensor, "the tensor")?.import(stream.as_deref(), host.as_deref())?;
        out_layout.into_iter().for_each(|out| out.describe(&layout));
        // SAFETY: no other thread has seen it.
        Ok(unsafe { give_new(buffer) })
    })
}
