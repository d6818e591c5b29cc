//! Where the driver puts memory, and who may access it.

use crate::core::device::device_attribute;
use crate::driver::{self, CUmemAccessDesc, CUmemLocation};
use crate::{Error, Result};

/// What a device may do with some memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Nothing.
    None,
    /// Read it.
    Read,
    /// Read and write it.
    ReadWrite,
}

impl Access {
    pub(crate) fn from_flags(flags: u32) -> Result<Access> {
        let mut known = [Access::None, Access::Read, Access::ReadWrite].into_iter();
        known
            .find(|access| access.flags() == flags)
            .ok_or_else(|| Error::invalid(format!("unknown access {flags}")))
    }

    pub(crate) fn for_device(self, device: i32) -> CUmemAccessDesc {
        CUmemAccessDesc { location: on_device(device), flags: self.flags() }
    }

    pub(crate) fn flags(self) -> u32 {
        match self {
            Access::None => driver::CU_MEM_ACCESS_FLAGS_PROT_NONE,
            Access::Read => driver::CU_MEM_ACCESS_FLAGS_PROT_READ,
            Access::ReadWrite => driver::CU_MEM_ACCESS_FLAGS_PROT_READWRITE,
        }
    }
}

pub(crate) fn on_device(device: i32) -> CUmemLocation {
    CUmemLocation { kind: driver::CU_MEM_LOCATION_TYPE_DEVICE, id: device }
}

/// Where the driver is to put memory for `device`: on it, or in the host memory nearest to it.
pub(crate) fn place_of(device: i32, pinned_host: bool) -> Result<CUmemLocation> {
    if !pinned_host {
        return Ok(on_device(device));
    }
    let id = device_attribute(device, driver::CU_DEVICE_ATTRIBUTE_HOST_NUMA_ID)?.max(0);
    Ok(CUmemLocation { kind: driver::CU_MEM_LOCATION_TYPE_HOST_NUMA, id })
}
