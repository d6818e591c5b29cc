//! The driver's virtual memory calls, as the heaps use them. None waits for the GPU or spoils a capture.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use super::extents::length;
use crate::core::device::device_attribute;
use crate::driver::{self, CUmemAllocationProp};
use crate::memory::access::{Access, on_device};
use crate::memory::buffer::Location;
use crate::memory::ledger;
use crate::runtime::diagnostics::log;
use crate::runtime::lock;
use crate::{Error, Result, Status};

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
}

/// What other devices may do with each device's pages.
static PEER_ACCESS: Mutex<BTreeMap<(i32, i32), Access>> = Mutex::new(BTreeMap::new());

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
        Ok(Some(Paging { device, granule, properties }))
    }

    pub fn reserve(&self, size: u64) -> Result<Range<u64>> {
        let mut start = 0;
        driver::cuMemAddressReserve(&mut start, size as usize, 0, 0, 0).map(|()| start..start + size)
    }

    /// A new page at `address`, which is reserved, is the caller's own, and has none.
    pub fn add(&self, address: u64, size: u64) -> Result<Page> {
        let page = self.create(size)?;
        // SAFETY: the page is new, and the driver refuses addresses that are not reserved or have one.
        unsafe { self.map(address, page).inspect_err(|_| self.release(page)) }.map(|()| page)
    }

    fn create(&self, size: u64) -> Result<Page> {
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
        let peers = lock(&PEER_ACCESS);
        let granted = peers
            .range((self.device, 0)..(self.device + 1, 0))
            .map(|((_, peer), access)| access.for_device(*peer));
        let access: Vec<_> = granted.chain([Access::ReadWrite.for_device(self.device)]).collect();
        drop(peers);
        // SAFETY: the caller's promise, and no one has used the mapping if it is undone.
        unsafe {
            driver::cuMemMap(address, page.size as usize, 0, page.raw, 0)?;
            driver::cuMemSetAccess(address, page.size as usize, access.as_ptr(), access.len()).inspect_err(
                |_| {
                    self.unmap(address, page.size)
                        .unwrap_or_else(|error| log::failure("a page has leaked", &error));
                },
            )
        }
    }

    /// # Safety
    /// It is a whole mapping of the caller's, which no work uses.
    pub unsafe fn unmap(&self, address: u64, size: u64) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { driver::cuMemUnmap(address, size as usize) }
    }

    /// Sets what `peer` may do with the `mapped` pages, and with all that are mapped for this device later.
    pub fn set_access(
        &self,
        peer: i32,
        access: Access,
        mut mapped: impl Iterator<Item = Range<u64>>,
    ) -> Result<()> {
        if peer == self.device {
            return Ok(());
        }
        match access {
            Access::None => lock(&PEER_ACCESS).remove(&(self.device, peer)),
            _ => lock(&PEER_ACCESS).insert((self.device, peer), access),
        };
        let change = access.for_device(peer);
        // SAFETY: there is one descriptor, and the driver checks the range.
        mapped.try_for_each(|range| unsafe {
            driver::cuMemSetAccess(range.start, length(&range) as usize, &change, 1)
        })
    }
}

pub(crate) fn no_virtual_memory(device: i32) -> Error {
    Error::new(Status::UNSUPPORTED, format!("device {device} has no virtual memory"))
}

pub(crate) fn has_virtual_memory(device: i32) -> Result<bool> {
    Ok(device_attribute(device, driver::CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED)? != 0)
}

pub(crate) fn granularity_of(properties: &CUmemAllocationProp) -> Result<usize> {
    let mut bytes = 0;
    driver::cuMemGetAllocationGranularity(&mut bytes, properties, driver::CU_MEM_ALLOC_GRANULARITY_MINIMUM)?;
    Ok(bytes)
}
