//! Devices, and the driver itself. Neither is a resource, so neither has a handle.

use std::ffi::CStr;
use std::path::PathBuf;

use crate::os::process;
use crate::runtime::bytes::{self, MAX_DEVICES, Tally};
use crate::{Error, Result, Status, driver};

/// The CUDA version that the driver supports, as 1000 × major + 10 × minor.
pub fn driver_version() -> Result<i32> {
    Ok(driver::load()?.version)
}

/// The file that the driver was loaded from.
pub fn driver_path() -> Result<PathBuf> {
    Ok(driver::load()?.path.clone())
}

/// Any entry point of the driver in use, by its name without a suffix such as `_v2`, with the signature that it had
/// in CUDA `version`. It is for calls that have no lifetime to manage, such as occupancy, limits and advice.
pub fn driver_proc_address(
    name: &std::ffi::CStr,
    version: i32,
) -> Result<std::ptr::NonNull<std::ffi::c_void>> {
    driver::load()?.proc_address(name, version)
}

/// How many devices the driver sees. They are numbered from 0.
pub fn device_count() -> Result<i32> {
    let mut count = 0;
    driver::cuDeviceGetCount(&mut count)?;
    Ok(count.min(MAX_DEVICES as i32))
}

/// The device's product name.
pub fn device_name(device: i32) -> Result<String> {
    check_device(device)?;
    let mut name = [0u8; 256];
    // SAFETY: the buffer is longer than the size given, so a NUL is left at its end.
    unsafe { driver::cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32 - 1, device) }?;
    Ok(CStr::from_bytes_until_nul(&name).unwrap_or_default().to_string_lossy().into_owned())
}

/// The device's UUID, which unlike its number is the same in every process.
pub fn device_uuid(device: i32) -> Result<[u8; 16]> {
    check_device(device)?;
    let mut uuid = [0; 16];
    driver::cuDeviceGetUuid(&mut uuid, device)?;
    Ok(uuid)
}

/// One of the driver's `CU_DEVICE_ATTRIBUTE_` values.
pub fn device_attribute(device: i32, attribute: i32) -> Result<i32> {
    check_device(device)?;
    let mut value = 0;
    driver::cuDeviceGetAttribute(&mut value, attribute, device)?;
    Ok(value)
}

/// How many bytes of memory the device has.
pub fn device_total_memory(device: i32) -> Result<usize> {
    check_device(device)?;
    let mut bytes = 0;
    driver::cuDeviceTotalMem(&mut bytes, device)?;
    Ok(bytes)
}

/// The bytes in buffers that the library owns, as their callers sized them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryUsage {
    /// In buffers that a handle or a graph still holds.
    pub live: u64,
    /// In buffers whose release has gone to the background.
    pub awaiting_release: u64,
}

/// The memory in buffers on `device`, or with -1 in host memory. It is cheap, and calls no driver.
pub fn memory_usage(device: i32) -> Result<MemoryUsage> {
    process::check()?;
    if device != -1 {
        device_index(device)?;
    }
    let total = |tally| bytes::total(device, tally);
    Ok(MemoryUsage { live: total(Tally::Live), awaiting_release: total(Tally::AwaitingRelease) })
}

/// Fails unless the driver has this device.
pub(crate) fn check_device(device: i32) -> Result<()> {
    match device_count()? {
        count if (0..count).contains(&device) => Ok(()),
        count => Err(no_such_device(device).because(format_args!("the driver sees {count}"))),
    }
}

/// The device's place in per-device arrays. It asks no driver.
pub(crate) fn device_index(device: i32) -> Result<usize> {
    usize::try_from(device).ok().filter(|index| *index < MAX_DEVICES).ok_or_else(|| no_such_device(device))
}

fn no_such_device(device: i32) -> Error {
    Error::new(Status::from_code(driver::CUDA_ERROR_INVALID_DEVICE), format!("there is no device {device}"))
}
