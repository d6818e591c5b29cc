//! Reserved addresses.

use std::collections::BTreeMap;

use super::{PhysicalMemoryOptions, round_up, virtual_memory_granularity};
use crate::core::device::device_count;
use crate::core::teardown::{Cost, Teardown};
use crate::memory::heap::has_virtual_memory;
use crate::runtime::Lock;
use crate::runtime::ownership::Ownership;
use crate::runtime::registry::{self, Key};
use crate::runtime::release::{Site, Wait};
use crate::runtime::scope::relaxed;
use crate::runtime::table::{Description, Lifecycle, Vacancy};
use crate::{AnyHandle, Error, Result, Status, driver};

handle! {
    /// A range of addresses that physical memory can be mapped into.
    ///
    /// ```no_run
    /// # use cuhandle::*;
    /// let addresses = ReservationHandle::create(1 << 30, 0, 0)?;
    /// assert_eq!(addresses.size(), 1 << 30);
    /// # Ok::<(), Error>(())
    /// ```
    ReservationHandle(Reservation) = RESERVATION
}

pub(crate) struct Reservation {
    address: u64,
    size: usize,
    /// Whether we made it for a buffer. Only then may a buffer grow into what is left of it.
    pub(super) for_buffer: bool,
    /// The start and the end of each range that we have mapped, or are about to.
    claims: Lock<BTreeMap<usize, usize>>,
    ownership: Ownership,
}

/// A part of a reservation that no other mapping of ours can take until this is dropped.
pub(super) struct Claim {
    pub reservation: ReservationHandle,
    pub offset: usize,
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.reservation.0.claims.lock().remove(&self.offset);
    }
}

impl ReservationHandle {
    /// Reserves `size` bytes of addresses, rounded up to the devices' granularity. `alignment` is a power of two,
    /// or 0 for the granularity. `hint` is the address to ask for, or 0; the driver may choose another.
    pub fn create(size: usize, alignment: usize, hint: u64) -> Result<ReservationHandle> {
        if alignment != 0 && !alignment.is_power_of_two() {
            return Err(Error::invalid(format!("an alignment of {alignment} is no power of two")));
        }
        let granularity = largest_granularity()?;
        if !hint.is_multiple_of(granularity as u64) {
            return Err(Error::invalid(format!("the hint {hint:#x} is no multiple of {granularity}")));
        }
        ReservationHandle::reserve(round_up(size, granularity)?, alignment, hint, false)
    }

    /// `size` and `hint` are multiples of the granularity.
    pub(super) fn reserve(size: usize, alignment: usize, hint: u64, for_buffer: bool) -> Result<Self> {
        relaxed(|| {
            let (vacancy, mut address) = (Vacancy::new()?, 0);
            driver::cuMemAddressReserve(&mut address, size, alignment, hint, 0)?;
            let reservation =
                Reservation { for_buffer, ownership: Ownership::owned(), ..Reservation::new(address, size) };
            let reservation = vacancy.fill(reservation);
            registry::insert(Key::at(address), &reservation);
            Ok(ReservationHandle(reservation))
        })
    }

    /// A handle that never frees the range, and that holds `keep_alive`. If `address` is known, it is the known handle.
    ///
    /// # Safety
    /// `address` and `size` are exactly those of a reservation, which lasts for as long as this handle is used.
    pub unsafe fn borrow(
        address: u64,
        size: usize,
        keep_alive: Option<&AnyHandle>,
    ) -> Result<ReservationHandle> {
        if address == 0 || size == 0 || address.checked_add(size as u64).is_none() {
            return Err(Error::invalid(format!("{size} bytes at {address:#x} are no reservation")));
        }
        let is_same = |known: &Reservation| known.ownership.is_assured() || known.size == size;
        let make = || Ok(Vacancy::new()?.fill(Reservation::new(address, size)));
        let reservation = registry::find_or_insert(Key::at(address), is_same, make)?;
        if reservation.size != size {
            return Err(Error::invalid(format!(
                "the reservation has {} bytes, not {size}",
                reservation.size
            )));
        }
        reservation.as_any().keep_alive(keep_alive);
        Ok(ReservationHandle(reservation))
    }

    /// Takes over a reservation, which is freed with the last handle. After a failure it is still the caller's.
    ///
    /// # Safety
    /// `address` and `size` are exactly those of a reservation that no one else will free.
    pub unsafe fn adopt(address: u64, size: usize) -> Result<ReservationHandle> {
        // SAFETY: the caller's promise.
        unsafe { ReservationHandle::borrow(address, size, None) }.inspect(|known| known.0.ownership.adopt())
    }

    /// The first address.
    pub fn address(&self) -> u64 {
        self.0.address
    }

    /// The size in bytes, after rounding.
    pub fn size(&self) -> usize {
        self.0.size
    }

    /// The address of `size` bytes at `offset`, if they lie within the reservation.
    pub(super) fn range(&self, offset: usize, size: usize) -> Result<u64> {
        let whole = self.size();
        if offset.checked_add(size).is_none_or(|end| end > whole) {
            return Err(Error::invalid(format!(
                "{size} bytes at offset {offset} exceed a reservation of {whole}"
            )));
        }
        Ok(self.address() + offset as u64)
    }

    /// Fails if any of the range is outside the reservation, or taken.
    pub(super) fn claim(&self, offset: usize, size: usize) -> Result<Claim> {
        self.range(offset, size)?;
        let mut claims = self.0.claims.lock();
        if claims.range(..offset + size).next_back().is_some_and(|(_, end)| *end > offset) {
            return Err(Error::invalid(format!(
                "{size} bytes at offset {offset} overlap a mapping, which may be one whose release is pending"
            )));
        }
        claims.insert(offset, offset + size);
        Ok(Claim { reservation: self.clone(), offset })
    }
}

/// Addresses belong to no device, so they must suit all.
fn largest_granularity() -> Result<usize> {
    let mut largest = None;
    for device in 0..device_count()? {
        if has_virtual_memory(device)? {
            largest =
                largest.max(Some(virtual_memory_granularity(device, &PhysicalMemoryOptions::default())?));
        }
    }
    largest.ok_or_else(|| Error::new(Status::UNSUPPORTED, "no device has virtual memory"))
}

impl Reservation {
    /// A borrowed reservation.
    fn new(address: u64, size: usize) -> Reservation {
        Reservation {
            address,
            size,
            for_buffer: false,
            claims: Lock::default(),
            ownership: Ownership::default(),
        }
    }
}

impl Lifecycle for Reservation {
    fn retire(&mut self, site: &Site) -> Result<(), Wait> {
        if !self.ownership.is_owned() {
            return Ok(());
        }
        // SAFETY: it is ours, and our mappings in it, which held it, are gone.
        Teardown::new(Cost::Prompt).run(site, || unsafe { driver::cuMemAddressFree(self.address, self.size) })
    }

    fn describe(&self, description: &mut Description) {
        description.detail(format_args!("{} bytes at {:#x}", self.size, self.address));
    }

    fn ownership(&self) -> Option<&Ownership> {
        Some(&self.ownership)
    }
}
