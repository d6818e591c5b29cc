//! The driver's virtual memory calls, as the heaps use them. None waits for the GPU or spoils a capture.

use std::ops::Range;

use super::extents::length;
use crate::Result;
use crate::core::device::device_attribute;
use crate::driver::{self, CUmemAccessDesc, CUmemAllocationProp};
use crate::memory::access::{Access, on_device};
use crate::memory::buffer::Location;
use crate::memory::ledger;
use crate::runtime::diagnostics::log;

/// Physical memory, which its holder must `release`.
#[derive(Clone, Copy)]
pub(crate) struct Page {
    raw: u64,
    pub size: u64,
}

/// How the pages of one device are made, and who may access them.
pub(crate) struct Paging {
    pub device: i32,
    pub granule: u64,
    properties: CUmemAllocationProp,
    access: Vec<CUmemAccessDesc>,
}

impl Paging {
    /// `None` for a device without virtual memory.
    pub fn of(device: i32) -> Result<Option<Paging>> {
        if !has_virtual_memory(device)? {
            return Ok(None);
        }
        let rdma =
            device_attribute(device, driver::CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED)?;
        let properties = CUmemAllocationProp {
            kind: driver::CU_MEM_ALLOCATION_TYPE_PINNED,
            location: on_device(device),
            gpuDirectRDMACapable: u8::from(rdma != 0),
            ..Default::default()
        };
        let granule = granularity_of(&properties)? as u64;
        Ok(Some(Paging { device, granule, properties, access: vec![Access::ReadWrite.for_device(device)] }))
    }

    pub fn reserve(&self, size: u64) -> Result<Range<u64>> {
        let mut start = 0;
        driver::cuMemAddressReserve(&mut start, size as usize, 0, 0, 0).map(|()| start..start + size)
    }

    pub fn create(&self, size: u64) -> Result<Page> {
        ledger::admit(Location::device_memory(self.device), size, || {
            let mut raw = 0;
            driver::cuMemCreate(&mut raw, size as usize, &self.properties, 0)?;
            ledger::of(self.device).add_heap_memory(size);
            Ok(Page { raw, size })
        })
    }

    /// # Safety
    /// The page is not used again.
    pub unsafe fn release(&self, page: Page) {
        ledger::of(self.device).subtract_heap_memory(page.size);
        // SAFETY: the caller's promise.
        unsafe { driver::cuMemRelease(page.raw) }
            .unwrap_or_else(|error| log::failure("a page may have leaked", &error));
    }

    /// # Safety
    /// The page is alive, and the addresses are reserved, the caller's own, and have no page.
    pub unsafe fn map(&self, address: u64, page: Page) -> Result<()> {
        let size = page.size as usize;
        // SAFETY: the caller's promise, and no one has used the mapping if it is undone.
        unsafe {
            driver::cuMemMap(address, size, 0, page.raw, 0)?;
            driver::cuMemSetAccess(address, size, self.access.as_ptr(), self.access.len()).inspect_err(|_| {
                driver::cuMemUnmap(address, size)
                    .unwrap_or_else(|error| log::failure("a page has leaked", &error));
            })
        }
    }

    /// Sets what `peer` may do with the `mapped` pages, and with all later ones.
    pub fn set_access(
        &mut self,
        peer: i32,
        access: Access,
        mapped: impl Iterator<Item = Range<u64>>,
    ) -> Result<()> {
        let change = access.for_device(peer);
        for range in mapped {
            // SAFETY: there is one descriptor, and the driver checks the range.
            unsafe { driver::cuMemSetAccess(range.start, length(&range) as usize, &change, 1) }?;
        }
        self.access.retain(|known| known.location.id != peer);
        self.access.extend((access != Access::None).then_some(change));
        Ok(())
    }
}

pub(crate) fn has_virtual_memory(device: i32) -> Result<bool> {
    Ok(device_attribute(device, driver::CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED)? != 0)
}

pub(crate) fn granularity_of(properties: &CUmemAllocationProp) -> Result<usize> {
    let mut bytes = 0;
    driver::cuMemGetAllocationGranularity(&mut bytes, properties, driver::CU_MEM_ALLOC_GRANULARITY_MINIMUM)?;
    Ok(bytes)
}
