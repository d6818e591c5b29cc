//! What a texture is made over, and whether that suits its context.

use std::ptr::null_mut;

use crate::core::context::ContextHandle;
use crate::core::device::device_attribute;
use crate::driver::{self, CUDA_RESOURCE_DESC, CUcontext};
use crate::families::array::{ArrayFormat, ArrayHandle, MipmappedArrayHandle};
use crate::memory::buffer::DevicePtrHandle;
use crate::runtime::scope::relaxed;
use crate::{AnyHandle, Error, Result, Status};

/// What a texture reads.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum TextureSource<'a> {
    /// An array, or one level of a mipmapped array.
    Array(&'a ArrayHandle),
    /// Every level of a mipmapped array.
    MipmappedArray(&'a MipmappedArrayHandle),
    /// Device, managed or pinned memory, whose address has the device's texture alignment.
    Buffer(&'a DevicePtrHandle, TextureLayout),
}

/// How a texture reads a buffer. Start from [`linear`](Self::linear) or [`pitched`](Self::pitched) and set fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TextureLayout {
    /// The type of each channel.
    pub format: ArrayFormat,
    /// The number of channels in an element: 1, 2 or 4.
    pub channels: u32,
    /// The elements in a row. In one dimension, 0 means as many as the buffer has.
    pub width: usize,
    /// The number of rows, or 0 for one dimension.
    pub height: usize,
    /// The bytes from one row to the next, or 0 for no gap. It has the device's texture pitch alignment.
    pub row_pitch: usize,
}

impl TextureLayout {
    /// The whole buffer in one dimension, with one channel.
    pub fn linear(format: ArrayFormat) -> TextureLayout {
        TextureLayout::pitched(format, 0, 0, 0)
    }

    /// Two dimensions, with one channel.
    pub fn pitched(format: ArrayFormat, width: usize, height: usize, row_pitch: usize) -> TextureLayout {
        TextureLayout { format, channels: 1, width, height, row_pitch }
    }

    fn descriptor(&self, buffer: &DevicePtrHandle, device: i32) -> Result<CUDA_RESOURCE_DESC> {
        let TextureLayout { format, channels, width, height, row_pitch } = *self;
        let element_bytes = format.element_bytes(channels)?;
        let width = if (width, height) == (0, 0) { buffer.size() / element_bytes } else { width };
        let row_bytes = width.saturating_mul(element_bytes);
        let row_pitch = if row_pitch == 0 { row_bytes } else { row_pitch };
        if !(1..=row_pitch).contains(&row_bytes) {
            return Err(Error::invalid(format!(
                "a row cannot have {row_bytes} bytes with a pitch of {row_pitch}"
            )));
        }
        let span = height.saturating_sub(1).saturating_mul(row_pitch).saturating_add(row_bytes);
        let linear = CUDA_RESOURCE_DESC {
            resType: driver::CU_RESOURCE_TYPE_LINEAR,
            source: buffer.0.span(0, span)?.exposed(),
            format: format.code(),
            numChannels: channels,
            widthOrBytes: row_bytes,
            ..Default::default()
        };
        check_aligned("address", linear.source, device, driver::CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT)?;
        if height == 0 {
            return Ok(linear);
        }
        check_aligned(
            "pitch",
            row_pitch as u64,
            device,
            driver::CU_DEVICE_ATTRIBUTE_TEXTURE_PITCH_ALIGNMENT,
        )?;
        Ok(CUDA_RESOURCE_DESC {
            resType: driver::CU_RESOURCE_TYPE_PITCH2D,
            widthOrBytes: width,
            height,
            pitchInBytes: row_pitch,
            ..linear
        })
    }
}

impl<'a> TextureSource<'a> {
    pub(super) fn handle(self) -> &'a AnyHandle {
        match self {
            TextureSource::Array(array) => array.as_ref(),
            TextureSource::MipmappedArray(mipmap) => mipmap.as_ref(),
            TextureSource::Buffer(buffer, _) => buffer.as_ref(),
        }
    }

    pub(super) fn descriptor_for(self, context: &ContextHandle) -> Result<CUDA_RESOURCE_DESC> {
        context.0.check()?;
        self.handle().resource().check()?;
        let opaque = |kind, raw: u64, owner: &ContextHandle| {
            context.0.check_shares_with(&owner.0, "the array")?;
            Ok(CUDA_RESOURCE_DESC { resType: kind, source: raw, ..Default::default() })
        };
        match self {
            TextureSource::Array(ArrayHandle(array)) => {
                opaque(driver::CU_RESOURCE_TYPE_ARRAY, array.raw.0 as u64, &array.context)
            }
            TextureSource::MipmappedArray(MipmappedArrayHandle(mipmap)) => {
                opaque(driver::CU_RESOURCE_TYPE_MIPMAPPED_ARRAY, mipmap.raw.0 as u64, &mipmap.context)
            }
            TextureSource::Buffer(buffer, layout) => {
                let descriptor = layout.descriptor(buffer, context.device())?;
                check_memory_is_of(context, buffer).map(|()| descriptor)
            }
        }
    }
}

/// The driver takes memory of any context here, and a kernel then faults, or reads what that context has freed.
fn check_memory_is_of(context: &ContextHandle, buffer: &DevicePtrHandle) -> Result<()> {
    let (location, device) = (buffer.location()?, context.device());
    if !location.is_device_accessible() {
        return Err(Error::invalid("the buffer is not accessible to devices"));
    }
    if ![-1, device].contains(&location.device()) {
        let cause = format!("the buffer is {location}, and the context on device {device}");
        return Err(Error::new(Status::WRONG_CONTEXT, cause));
    }
    let mut owner: CUcontext = null_mut();
    let (attribute, value) = (driver::CU_POINTER_ATTRIBUTE_CONTEXT, (&raw mut owner).cast());
    // SAFETY: there is one attribute, and its value is a context.
    relaxed(|| unsafe { driver::cuPointerGetAttributes(1, &attribute, &value, buffer.address()) })?;
    // Pool memory and virtual memory belong to no context.
    if owner.is_null() {
        return Ok(());
    }
    // SAFETY: the driver just gave it to us.
    context.0.check_shares_with(&unsafe { ContextHandle::find(owner) }?.0, "the buffer")
}

fn check_aligned(what: &str, value: u64, device: i32, attribute: i32) -> Result<()> {
    let alignment = device_attribute(device, attribute)? as u64;
    if value.is_multiple_of(alignment) {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "a texture's {what} must be a multiple of {alignment}, and {value:#x} is not"
    )))
}
