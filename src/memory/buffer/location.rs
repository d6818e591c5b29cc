//! Where memory is.

use std::fmt;

use crate::core::device::device_index;
use crate::runtime::scope::relaxed;
use crate::{Error, Result, driver};

/// Where some memory is, and who can access it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location {
    device: i8,
    device_accessible: bool,
    host_accessible: bool,
}

impl Location {
    /// Pinned host memory.
    pub const PINNED: Location = Location { device: -1, device_accessible: true, host_accessible: true };

    /// Memory on `device`, or with -1 on the host.
    pub fn new(device: i32, device_accessible: bool, host_accessible: bool) -> Result<Location> {
        if device != -1 {
            device_index(device)?;
        }
        Ok(Location { device: device as i8, device_accessible, host_accessible })
    }

    /// `device` is known to exist.
    pub(crate) fn device_memory(device: i32) -> Location {
        Location { device: device as i8, device_accessible: true, host_accessible: false }
    }

    /// `device` is known to exist.
    pub(crate) fn managed(device: i32) -> Location {
        Location { host_accessible: true, ..Location::device_memory(device) }
    }

    /// Memory on `device`, or the host memory nearest to it.
    pub(crate) fn of(device: i32, pinned_host: bool) -> Location {
        if pinned_host { Location::PINNED } else { Location::device_memory(device) }
    }

    /// The device that the memory is on, or for managed memory was allocated for; -1 for host memory.
    #[inline]
    pub fn device(self) -> i32 {
        self.device.into()
    }

    /// Whether kernels can use its addresses.
    pub fn is_device_accessible(self) -> bool {
        self.device_accessible
    }

    /// Whether host code can use its addresses.
    pub fn is_host_accessible(self) -> bool {
        self.host_accessible
    }

    pub(crate) fn ask_driver(address: u64) -> Result<Location> {
        let attributes = [
            driver::CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
            driver::CU_POINTER_ATTRIBUTE_IS_MANAGED,
            driver::CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
        ];
        let (mut memory_type, mut managed, mut device) = (0u32, 0u32, 0i32);
        let values = [(&raw mut memory_type).cast(), (&raw mut managed).cast(), (&raw mut device).cast()];
        // SAFETY: there are three attributes, and none is wider than its value.
        relaxed(|| unsafe {
            driver::cuPointerGetAttributes(3, attributes.as_ptr(), values.as_ptr(), address)
        })?;
        match memory_type {
            _ if managed != 0 => Location::new(device, true, true),
            driver::CU_MEMORYTYPE_DEVICE => Location::new(device, true, false),
            driver::CU_MEMORYTYPE_HOST => Ok(Location::PINNED),
            _ => Err(Error::invalid(format!("the driver knows no memory at {address:#x}"))),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.device < 0 { f.write_str("on the host") } else { write!(f, "on device {}", self.device) }
    }
}
