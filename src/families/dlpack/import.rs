//! Borrowing a producer's tensor as a buffer.

use std::ops::Range;
use std::ptr::NonNull;

use super::Loan;
use super::{DLDataType, DLDevice, DLTensor, Layout, ManagedTensor, abi, check_dimensions};
use crate::core::device::check_device;
use crate::core::host::HostHandle;
use crate::core::owner::OwnerHandle;
use crate::core::stream::StreamHandle;
use crate::memory::buffer::{Buffer, DevicePtrHandle, Location, Origin};
use crate::runtime::table::Vacancy;
use crate::{Error, Result, Status};

/// Takes over `tensor`, and returns a buffer that spans its elements, and how they lie in it.
///
/// `stream`, the one that the producer was told of, becomes the deallocation stream. The deleter runs exactly
/// once: after a failure before this returns, and otherwise as an [owner](OwnerHandle)'s callback does, once
/// the buffer is dropped and its uses are done. That is skipped once `host` is detached.
///
/// # Safety
/// `tensor` is a DLPack struct whose deleter no one else will call, and whose memory is valid until then.
pub unsafe fn import<M: ManagedTensor>(
    tensor: NonNull<M>,
    stream: Option<&StreamHandle>,
    host: Option<&HostHandle>,
) -> Result<(DevicePtrHandle, Layout)> {
    // SAFETY: the caller's promise.
    unsafe { Received::new(tensor) }.import(stream, host)
}

/// A producer's tensor, whose deleter runs when this is dropped.
pub(crate) struct Received<M: ManagedTensor>(NonNull<M>);

// SAFETY: DLPack lets a deleter run on any thread.
unsafe impl<M: ManagedTensor> Send for Received<M> {}

impl<M: ManagedTensor> Drop for Received<M> {
    fn drop(&mut self) {
        let tensor = self.0.as_ptr();
        // SAFETY: the promise made to `new`.
        unsafe { M::deleter(tensor).inspect(|deleter| deleter(tensor)) };
    }
}

impl<M: ManagedTensor> Received<M> {
    /// # Safety
    /// As for `import`.
    pub unsafe fn new(tensor: NonNull<M>) -> Self {
        Received(tensor)
    }

    pub fn import(
        self,
        stream: Option<&StreamHandle>,
        host: Option<&HostHandle>,
    ) -> Result<(DevicePtrHandle, Layout)> {
        // SAFETY: the promise made to `new`.
        let (tensor, flags) = unsafe { M::contents(self.0.as_ptr()) }?;
        // SAFETY: as above.
        let mut layout = unsafe { layout_of(&tensor, flags) }?;
        let extent = layout.extent()?;
        layout.byte_offset = extent.start.unsigned_abs() as usize;
        let bytes = addresses(&tensor, extent)?;
        let location = locate(tensor.device, &bytes)?;

        let home = stream.map(|stream| stream.clone().into_bound()).transpose()?;
        if let Some(device) = home.as_ref().map(|home| home.0.context().device())
            && !location.is_host_accessible()
            && device != location.device()
        {
            let cause = format!("the tensor is {location}, and the stream on device {device}");
            return Err(Error::new(Status::WRONG_CONTEXT, cause));
        }

        let (vacancy, delete) = (Vacancy::new()?, move || drop(self));
        let producer = match host {
            Some(host) => host.owner(None, delete),
            None => OwnerHandle::new(None, delete),
        }?;
        let (size, origin) =
            ((bytes.end - bytes.start) as usize, Origin::Backed(Box::new(Loan::new(producer))));
        let buffer = Buffer::new(bytes.start, size, origin, Some(location), home);
        Ok((DevicePtrHandle(vacancy.fill(buffer)), layout))
    }
}

/// # Safety
/// The tensor's shape and strides are null, or as long as it says.
unsafe fn layout_of(tensor: &DLTensor, flags: u64) -> Result<Layout> {
    let count = check_dimensions(tensor.ndim)?;
    // SAFETY: the caller's promise.
    let read =
        |array: *mut i64| (!array.is_null()).then(|| unsafe { std::slice::from_raw_parts(array, count) });
    let shape = if count == 0 { Some(&[][..]) } else { read(tensor.shape) };
    let shape = shape.ok_or_else(|| Error::invalid(format!("the shape of {count} dimension(s) is NULL")))?;
    let row_major = Layout::row_major(tensor.dtype, shape)?;
    let strides = read(tensor.strides).unwrap_or(&row_major.strides);
    Ok(Layout {
        strides: strides.iter().map(|stride| with_its_sign(*stride, tensor.dtype)).collect(),
        read_only: flags & abi::READ_ONLY != 0,
        padded: flags & abi::PADDED != 0,
        ..row_major
    })
}

/// CuPy divides a negative stride in bytes by the element's size as if it were unsigned. Multiplying gives
/// those bytes back, and no stride that large could mean anything else.
fn with_its_sign(stride: i64, dtype: DLDataType) -> i64 {
    let size = u64::from(dtype.bits / 8) * u64::from(dtype.lanes);
    match (stride as u64).checked_mul(size).map(|bytes| bytes as i64) {
        Some(bytes @ ..0) if size.is_power_of_two() => bytes / size as i64,
        _ => stride,
    }
}

fn addresses(tensor: &DLTensor, extent: Range<i64>) -> Result<Range<u64>> {
    if extent.is_empty() {
        return Ok(0..0);
    }
    if tensor.data.is_null() {
        return Err(Error::invalid("the tensor has elements, and its data is NULL"));
    }
    let at = |offset| (tensor.data as u64).checked_add(tensor.byte_offset)?.checked_add_signed(offset);
    let bytes = at(extent.start).zip(at(extent.end)).map(|(start, end)| start..end);
    bytes.ok_or_else(|| Error::invalid("the tensor's strides or offset lead out of the address space"))
}

/// Where `bytes` are, if the driver agrees with what the producer says.
fn locate(device: DLDevice, bytes: &Range<u64>) -> Result<Location> {
    let claimed = match device.device_type {
        // Pinned memory often comes as the CPU's.
        DLDevice::CPU | DLDevice::CUDA_HOST => Location::PINNED,
        DLDevice::CUDA => {
            check_device(device.device_id).map(|()| Location::device_memory(device.device_id))?
        }
        DLDevice::CUDA_MANAGED => Location::managed(0),
        other => return Err(Error::invalid(format!("DLPack device type {other} is not CUDA memory"))),
    };
    if bytes.is_empty() {
        return Ok(claimed);
    }
    let found = Location::ask_driver(bytes.start)
        .map_err(|error| error.because("a tensor must be in device, pinned or managed memory"))?;
    let is_managed = |location: Location| location.device() >= 0 && location.is_host_accessible();
    // Managed memory suits every device, and so passes under any name.
    if found != claimed && !is_managed(found) {
        let DLDevice { device_type, device_id } = device;
        return Err(Error::invalid(format!(
            "the tensor names device type {device_type}, number {device_id}, but its memory is {found}"
        )));
    }
    // Only the ends: a tensor may span many of the driver's mappings.
    match Location::ask_driver(bytes.end - 1) {
        Ok(last) if last == found => Ok(found),
        Err(error) if error.status() != Status::INVALID_ARGUMENT => Err(error),
        _ => Err(Error::invalid("the tensor's shape and strides reach beyond its memory")),
    }
}
