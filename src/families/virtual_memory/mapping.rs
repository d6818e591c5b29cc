//! Mappings of physical memory into reserved addresses.

use super::reservation::Claim;
use super::{PhysicalMemoryHandle, ReservationHandle};
use crate::core::device::check_device;
use crate::core::device::device_count;
use crate::core::teardown::{Cost, Teardown};
use crate::driver::{self, CUmemAccessDesc};
use crate::memory::access::{Access, on_device};
use crate::runtime::ownership::Ownership;
use crate::runtime::registry::{self, Key};
use crate::runtime::release::{Site, Wait};
use crate::runtime::scope::relaxed;
use crate::runtime::table::{Description, Lifecycle, Vacancy};
use crate::{AnyHandle, Error, Result};

handle! {
    /// A whole physical allocation at an address. It holds the allocation and the reservation.
    ///
    /// The driver unmaps at once, whatever is running. So use a mapping through a
    /// [buffer](crate::DevicePtrHandle::from_mappings), or have each stream that uses it
    /// [hold](crate::StreamHandle::hold) it.
    ///
    /// ```no_run
    /// # use cuhandle::*;
    /// # let memory = PhysicalMemoryHandle::create(0, 2 << 20, &PhysicalMemoryOptions::default())?;
    /// let mapping = MappingHandle::create(&ReservationHandle::create(1 << 30, 0, 0)?, 0, &memory)?;
    /// mapping.set_access(0, Access::ReadWrite)?;
    /// # Ok::<(), Error>(())
    /// ```
    MappingHandle(Mapping) = MAPPING
}

pub(crate) struct Mapping {
    address: u64,
    /// `None` if someone else made the mapping.
    _claim: Option<Claim>,
    memory: PhysicalMemoryHandle,
    reservation: ReservationHandle,
    ownership: Ownership,
}

/// The devices that may access a mapping, and how.
pub(super) type Grants = Vec<(i32, Access)>;

impl MappingHandle {
    /// Maps all of `memory` at `offset`, a multiple of its granularity, in `reservation`. The memory's device may
    /// read and write it, and so may the host if it is host memory.
    pub fn create(
        reservation: &ReservationHandle,
        offset: usize,
        memory: &PhysicalMemoryHandle,
    ) -> Result<MappingHandle> {
        aligned_address(reservation, offset, memory)?;
        let claim = reservation.claim(offset, memory.size())?;
        MappingHandle::map(claim, memory, &first_grants(memory.0.device))
    }

    /// `claim` has the size of `memory`.
    pub(super) fn map(claim: Claim, memory: &PhysicalMemoryHandle, grants: &Grants) -> Result<MappingHandle> {
        let reservation = claim.reservation.clone();
        let address = reservation.address() + claim.offset as u64;
        let for_host = memory.0.options.pinned_host.then_some((memory.0.place, Access::ReadWrite));
        let access = grants.iter().map(|(device, access)| (on_device(*device), *access)).chain(for_host);
        let access: Vec<_> =
            access.map(|(location, access)| CUmemAccessDesc { location, flags: access.flags() }).collect();
        relaxed(|| {
            let vacancy = Vacancy::new()?;
            // SAFETY: the memory and the reservation are alive, and the range is claimed.
            unsafe { driver::cuMemMap(address, memory.size(), 0, memory.raw(), 0) }?;
            let (memory, ownership) = (memory.clone(), Ownership::owned());
            let mapping =
                vacancy.fill(Mapping { address, _claim: Some(claim), memory, reservation, ownership });
            registry::insert(Key::at(address), &mapping);
            if !access.is_empty() {
                mapping.set_access(&access)?;
            }
            Ok(MappingHandle(mapping))
        })
    }

    /// A handle that never unmaps, and that holds `keep_alive`. If the mapping is known, it is the known handle.
    ///
    /// # Safety
    /// All of `memory` is mapped at `offset` in `reservation`, and stays so for as long as this handle is used.
    pub unsafe fn borrow(
        reservation: &ReservationHandle,
        offset: usize,
        memory: &PhysicalMemoryHandle,
        keep_alive: Option<&AnyHandle>,
    ) -> Result<MappingHandle> {
        let address = aligned_address(reservation, offset, memory)?;
        let is_same = |known: &Mapping| {
            known.ownership.is_assured() || (&known.memory, &known.reservation) == (memory, reservation)
        };
        let make = || {
            let (memory, reservation, ownership) =
                (memory.clone(), reservation.clone(), Ownership::default());
            Ok(Vacancy::new()?.fill(Mapping { address, _claim: None, memory, reservation, ownership }))
        };
        let mapping = registry::find_or_insert(Key::at(address), is_same, make)?;
        if mapping.memory != *memory {
            return Err(Error::invalid(format!("other memory is mapped at offset {offset}")));
        }
        mapping.as_any().keep_alive(keep_alive);
        Ok(MappingHandle(mapping))
    }

    /// Takes over a mapping, which is unmapped with the last handle. After a failure it is still the caller's.
    ///
    /// # Safety
    /// All of `memory` is mapped at `offset` in `reservation`, and no one else will unmap it.
    pub unsafe fn adopt(
        reservation: &ReservationHandle,
        offset: usize,
        memory: &PhysicalMemoryHandle,
    ) -> Result<MappingHandle> {
        // SAFETY: the caller's promise.
        unsafe { MappingHandle::borrow(reservation, offset, memory, None) }
            .inspect(|mapping| mapping.0.ownership.adopt())
    }

    /// The first byte's address.
    pub fn address(&self) -> u64 {
        self.0.address
    }

    /// The size in bytes, which is that of its memory.
    pub fn size(&self) -> usize {
        self.0.memory.size()
    }

    /// The memory that is mapped.
    pub fn physical_memory(&self) -> &PhysicalMemoryHandle {
        &self.0.memory
    }

    /// The reservation that it is mapped into.
    pub fn reservation(&self) -> &ReservationHandle {
        &self.0.reservation
    }

    /// What `device` may do with the mapping.
    pub fn access(&self, device: i32) -> Result<Access> {
        check_device(device)?;
        let mut flags = 0;
        relaxed(|| driver::cuMemGetAccess(&mut flags, &on_device(device), self.address()))?;
        Access::from_flags(flags as u32)
    }

    /// Grants or revokes a device's access. It takes effect at once, for queued work too.
    pub fn set_access(&self, device: i32, access: Access) -> Result<()> {
        check_device(device)?;
        relaxed(|| {
            self.0.set_access(&[CUmemAccessDesc { location: on_device(device), flags: access.flags() }])
        })
    }

    /// The address just past it.
    pub(super) fn end(&self) -> u64 {
        self.address() + self.size() as u64
    }

    /// Asks the driver, since other code may have changed them.
    pub(super) fn grants(&self) -> Result<Grants> {
        let all = (0..device_count()?).map(|device| Ok((device, self.access(device)?)));
        all.filter(|grant| !matches!(grant, Ok((_, Access::None)))).collect()
    }
}

/// What a new mapping of memory for `device` starts with.
pub(super) fn first_grants(device: i32) -> Grants {
    vec![(device, Access::ReadWrite)]
}

fn aligned_address(
    reservation: &ReservationHandle,
    offset: usize,
    memory: &PhysicalMemoryHandle,
) -> Result<u64> {
    let (address, granularity) = (reservation.range(offset, memory.size())?, memory.0.granularity()?);
    if !address.is_multiple_of(granularity as u64) {
        return Err(Error::invalid(format!("offset {offset} is not aligned to {granularity} bytes")));
    }
    Ok(address)
}

impl Mapping {
    /// The caller is in relaxed mode.
    fn set_access(&self, access: &[CUmemAccessDesc]) -> Result<()> {
        // SAFETY: the range is mapped, and the count is the slice's.
        unsafe { driver::cuMemSetAccess(self.address, self.memory.size(), access.as_ptr(), access.len()) }
    }
}

impl Lifecycle for Mapping {
    fn retire(&mut self, site: &Site) -> Result<(), Wait> {
        if !self.ownership.is_owned() {
            return Ok(());
        }
        // SAFETY: it is ours, and the buffers and holds that tracked its uses have let go of it.
        Teardown::new(Cost::Prompt)
            .run(site, || unsafe { driver::cuMemUnmap(self.address, self.memory.size()) })
    }

    fn describe(&self, description: &mut Description) {
        description.detail(format_args!("{} bytes at {:#x}", self.memory.size(), self.address));
        description.holds([&self.memory]).holds([&self.reservation]);
    }

    fn ownership(&self) -> Option<&Ownership> {
        Some(&self.ownership)
    }
}
