//! Lending a buffer to a consumer.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{NonNull, null_mut};

use super::{DLDevice, DLTensor, Layout, Loan, ManagedTensor};
use crate::core::capture::Capture;
use crate::core::context::ContextHandle;
use crate::core::stream::{BoundStream, StreamHandle};
use crate::memory::buffer::{Buffer, DevicePtrHandle, Location, Origin};
use crate::runtime::table::Vacancy;
use crate::{AnyHandle, Error, Result};

/// What the consumer's struct is the start of.
#[repr(C)]
struct Exported<M> {
    managed: M,
    /// Owns the shape and the strides that the struct points to.
    layout: Layout,
    /// Untyped, so that its drop vouches for no borrowed stream: the consumer's may be gone by then.
    loan: AnyHandle,
}

/// Lends `buffer` as a tensor, until the consumer calls the deleter, which is safe wherever a drop is.
///
/// `consumer` is made to wait for `producer`, by default the buffer's deallocation stream, and the buffer is
/// held until the work that `consumer` has queued by the deleter's call is done. With no `consumer`, nothing
/// is made to wait. Then, or if it was borrowed with no keep-alive, the loan ends after all the work in
/// the context, which is slow.
pub fn export<M: ManagedTensor>(
    buffer: &DevicePtrHandle,
    layout: &Layout,
    producer: Option<&StreamHandle>,
    consumer: Option<&StreamHandle>,
) -> Result<NonNull<M>> {
    export_as(buffer, layout.clone(), producer, consumer)
}

/// `export`, for a layout that the tensor may keep.
pub(crate) fn export_as<M: ManagedTensor>(
    buffer: &DevicePtrHandle,
    mut layout: Layout,
    producer: Option<&StreamHandle>,
    consumer: Option<&StreamHandle>,
) -> Result<NonNull<M>> {
    buffer.as_ref().resource().check()?;
    let location = buffer.location()?;
    let tensor = DLTensor {
        data: first_element(buffer, &layout)?,
        device: device_of(location, buffer)?,
        ndim: layout.shape.len() as i32,
        dtype: layout.dtype,
        shape: layout.shape.as_mut_ptr(),
        strides: layout.strides.as_mut_ptr(),
        // Some consumers ignore it.
        byte_offset: 0,
    };
    let managed = M::new(tensor, layout.flags(), delete::<M>)?;
    let producer = match producer {
        Some(stream) => Some(stream.clone()),
        None => buffer.home_from_here()?.map(Into::into),
    };
    let loan = lend(buffer, location, producer.as_ref(), consumer)?.into();
    Ok(NonNull::from(Box::leak(Box::new(Exported { managed, layout, loan }))).cast())
}

fn lend(
    buffer: &DevicePtrHandle,
    location: Location,
    producer: Option<&StreamHandle>,
    consumer: Option<&StreamHandle>,
) -> Result<DevicePtrHandle> {
    let (vacancy, mut loan) = (Vacancy::new()?, Loan::new(buffer.clone()));
    let consumer = consumer.map(|stream| stream.clone().into_bound()).transpose()?;
    match (producer, &consumer) {
        (Some(producer), Some(consumer)) => follow(consumer, &*producer.bound()?)?,
        (None, Some(_)) => {}
        (Some(producer), None) => loan.other_uses.add_context(producer.bound()?.0.context()),
        (None, None) => {
            loan.other_uses.add_context(&ContextHandle::primary_uncounted(location.device().max(0))?)
        }
    }
    let origin = Origin::Backed(Box::new(loan));
    let lent =
        Buffer::new(buffer.0.address_for_anyone(), buffer.size(), origin, Some(location), consumer.clone());
    let lent = DevicePtrHandle(vacancy.fill(lent));
    match &consumer {
        Some(consumer) if consumer.0.has_capture()? => lent.held_if_capturing(consumer),
        _ => Ok(lent),
    }
}

/// Orders the consumer's later work after what the producer has queued.
fn follow(consumer: &BoundStream, producer: &BoundStream) -> Result<()> {
    if consumer == producer {
        return Ok(());
    }
    if !consumer.0.has_capture()? {
        match producer.0.steady().look()? {
            // An event on a blocking stream would cover the legacy stream's work too, and a query does not.
            Ok(clear) if producer.0.is_known_not_to_block() && clear.needs_no_event()? => {
                return consumer.0.capture()?.refuse();
            }
            // Waiting would draw the consumer's stream into the capture behind its back.
            Err(Capture::Active | Capture::Voided) => {
                return Err(Error::capturing(
                    "the producer's stream is capturing, and the consumer's is not",
                ));
            }
            _ => {}
        }
    }
    consumer.wait_stream(producer)
}

/// Checks that every element is inside the buffer.
fn first_element(buffer: &DevicePtrHandle, layout: &Layout) -> Result<*mut c_void> {
    let (extent, offset) = (layout.extent()?, layout.byte_offset as i128);
    let (start, end) = (offset + i128::from(extent.start), offset + i128::from(extent.end));
    if start < 0 || end > buffer.size() as i128 {
        return Err(Error::invalid(format!(
            "shape {:?} with strides {:?} spans bytes {start} to {end}, and the buffer has {}",
            layout.shape,
            layout.strides,
            buffer.size()
        )));
    }
    let address = if extent.is_empty() { return Ok(null_mut()) } else { buffer.address() + offset as u64 };
    if !address.is_multiple_of(layout.alignment()) {
        return Err(Error::invalid(format!("{address:#x} is not aligned to {} bytes", layout.alignment())));
    }
    Ok(address as *mut c_void)
}

fn device_of(location: Location, buffer: &DevicePtrHandle) -> Result<DLDevice> {
    let (device_type, device_id) = match location.device() {
        _ if !location.is_device_accessible() => (DLDevice::CPU, 0),
        // Registered memory whose address only devices can use.
        ..0 if !location.is_host_accessible() => {
            (DLDevice::CUDA, buffer.home_from_here()?.map_or(Ok(0), |home| home.device())?)
        }
        ..0 => (DLDevice::CUDA_HOST, 0),
        _ if location.is_host_accessible() => (DLDevice::CUDA_MANAGED, 0),
        device => (DLDevice::CUDA, device),
    };
    Ok(DLDevice { device_type, device_id })
}

/// # Safety
/// `managed` is null, or came from `export` and is not used again.
unsafe extern "C" fn delete<M>(managed: *mut M) {
    if !managed.is_null() {
        // SAFETY: the caller's promise, and the struct is the box's first field.
        let exported = unsafe { Box::from_raw(managed.cast::<Exported<M>>()) };
        let _ = catch_unwind(AssertUnwindSafe(|| drop(exported)));
    }
}
