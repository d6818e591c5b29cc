//! Buffers over mappings, and how they grow.
//!
//! A buffer's mappings never change. Growing makes a second buffer that shares them, or maps the same memory
//! again elsewhere. Each buffer lets go of its mappings once its own uses are done, and the last one unmaps.

use super::mapping::{Grants, first_grants};
use super::reservation::Claim;
use super::{
    MappingHandle, PhysicalMemoryHandle, PhysicalMemoryOptions, ReservationHandle, round_up,
    virtual_memory_granularity,
};
use crate::core::stream::{BoundStream, StreamHandle};
use crate::memory::buffer::{Backing, Buffer, DevicePtrHandle, Location, Origin};
use crate::runtime::release::{Site, Wait};
use crate::runtime::table::{Description, Vacancy};
use crate::{Error, Result};

/// A growing buffer reserves multiples of this, since the driver seldom follows the hint for less.
const ADDRESS_STEP: usize = 64 << 20;

#[derive(Clone)]
struct Mapped {
    /// In ascending order, with no gaps.
    mappings: Vec<MappingHandle>,
    /// What it grows with.
    device: i32,
    options: PhysicalMemoryOptions,
    /// The fewest addresses that it reserves at a time.
    capacity: usize,
}

impl Backing for Mapped {
    fn free(&mut self, _: u64, _: usize, _: &Site) -> Result<(), Wait> {
        Ok(())
    }

    fn describe(&self, description: &mut Description) {
        description.holds(&self.mappings);
    }

    /// Some transfers that cross into the next mapping fail, or crash the driver (`vmm_crossing` in the probe).
    fn reach_from(&self, address: u64) -> usize {
        let around = &self.mappings[self.mappings.partition_point(|mapping| mapping.end() <= address)];
        (around.end() - address) as usize
    }

    fn is_of_one_kind(&self, range: std::ops::Range<u64>) -> bool {
        let covered = self
            .mappings
            .iter()
            .filter(|mapping| mapping.address() < range.end && range.start < mapping.end());
        let mut kinds = covered.map(|mapping| mapping.physical_memory().location().device() < 0);
        kinds.next().is_none_or(|first| kinds.all(|kind| kind == first))
    }
}

impl DevicePtrHandle {
    /// A buffer that can [`grow`](Self::grow), for the device of `stream`, which orders its free. Addresses
    /// for `capacity` bytes are set aside, which costs no memory. Any stream may use it at once.
    pub fn alloc_virtual(
        stream: &StreamHandle,
        size: usize,
        capacity: usize,
        options: &PhysicalMemoryOptions,
    ) -> Result<DevicePtrHandle> {
        let home = stream.bound()?;
        let device = home.0.context().device();
        let capacity = round_up(capacity.max(1), virtual_memory_granularity(device, options)?)?;
        Mapped { mappings: Vec::new(), device, options: *options, capacity }
            .grown(size)?
            .into_buffer(size, &home)
    }

    /// A buffer over all of `mappings`, each of which must begin where the one before ends. It holds them until
    /// its uses are done. `stream` is its deallocation stream.
    pub fn from_mappings(mappings: &[MappingHandle], stream: &StreamHandle) -> Result<DevicePtrHandle> {
        if let Some(index) = mappings.windows(2).position(|pair| pair[0].end() != pair[1].address()) {
            return Err(Error::invalid(format!(
                "mapping {} does not begin where mapping {index} ends",
                index + 1
            )));
        }
        let home = stream.bound()?;
        let (device, options) = match mappings.last().map(|last| &last.physical_memory().0) {
            Some(memory) => (memory.device, memory.options),
            None => (home.0.context().device(), PhysicalMemoryOptions::default()),
        };
        let mapped = Mapped { mappings: mappings.to_vec(), device, options, capacity: 0 };
        let size = mapped.size();
        mapped.into_buffer(size, &home)
    }

    /// Like [`from_mappings`](Self::from_mappings), but maps `memory` itself, in order, at new addresses.
    pub fn from_physical_memory(
        memory: &[PhysicalMemoryHandle],
        stream: &StreamHandle,
    ) -> Result<DevicePtrHandle> {
        let mut mappings = Vec::new();
        if !memory.is_empty() {
            let size = memory.iter().try_fold(0usize, |size, part| size.checked_add(part.size()));
            let size = size.ok_or_else(|| Error::invalid("the sizes overflow"))?;
            let parts = memory.iter().map(|part| Ok((part, first_grants(part.0.device))));
            mappings = map_in_order(&ReservationHandle::reserve(size, 0, 0, true)?, parts)?;
        }
        DevicePtrHandle::from_mappings(&mappings, stream)
    }

    /// A new buffer of `size` bytes that begins with this one's memory: nothing is copied, and a write to either
    /// shows in both. This one stays as it is, also after a failure.
    ///
    /// The new buffer has the same address if the addresses after this one are free. It starts with this one's
    /// deallocation stream, and its new part has the kind of memory and the access of this one's last mapping.
    pub fn grow(&self, size: usize) -> Result<DevicePtrHandle> {
        let mapped = self.mapped()?;
        if size < self.size() {
            return Err(Error::invalid(format!("a buffer of {} bytes cannot grow to {size}", self.size())));
        }
        let home = self.home_from_here()?.expect("it was made with one");
        home.0.context().0.check()?;
        mapped.clone().grown(size)?.into_buffer(size, &home)
    }

    /// The mappings of a buffer of virtual memory, in order of address.
    pub fn mappings(&self) -> Result<&[MappingHandle]> {
        Ok(&self.mapped()?.mappings)
    }

    fn mapped(&self) -> Result<&Mapped> {
        self.0.backing().ok_or_else(|| Error::invalid("the buffer is a view, or is not of virtual memory"))
    }
}

impl Mapped {
    fn size(&self) -> usize {
        self.mappings.iter().map(MappingHandle::size).sum()
    }

    /// The same with at least `size` bytes. After a failure, dropping what was made is the undo.
    fn grown(mut self, size: usize) -> Result<Mapped> {
        let mapped = self.size();
        if size <= mapped {
            return Ok(self);
        }
        let size = round_up(size, virtual_memory_granularity(self.device, &self.options)?)?;
        let memory = PhysicalMemoryHandle::create(self.device, size - mapped, &self.options)?;
        let extra = memory.size();
        let grants =
            self.mappings.last().map_or_else(|| Ok(first_grants(self.device)), MappingHandle::grants)?;
        // Twice what is needed, so that a buffer that grows in small steps seldom needs more addresses.
        let wanted = if mapped == 0 { extra } else { round_up(2 * (mapped + extra), ADDRESS_STEP)? };
        let capacity = self.capacity.max(wanted);
        match self.claim_after_end(extra, wanted)? {
            Some(claim) => self.mappings.push(MappingHandle::map(claim, &memory, &grants)?),
            None => {
                let old =
                    self.mappings.iter().map(|mapping| Ok((mapping.physical_memory(), mapping.grants()?)));
                let reservation = ReservationHandle::reserve(capacity, 0, 0, true)?;
                self.mappings = map_in_order(&reservation, old.chain([Ok((&memory, grants))]))?;
            }
        }
        Ok(self)
    }

    /// The `size` bytes that follow the last mapping, if they can be had: from its own reservation, or else from
    /// a new one of `room` bytes next to that.
    fn claim_after_end(&self, size: usize, room: usize) -> Result<Option<Claim>> {
        let Some(last) = self.mappings.last() else { return Ok(None) };
        let reservation = last.reservation();
        let offset = (last.end() - reservation.address()) as usize;
        if offset < reservation.size() {
            return Ok(reservation.0.for_buffer.then(|| reservation.claim(offset, size).ok()).flatten());
        }
        let next = ReservationHandle::reserve(room, 0, last.end(), true)?;
        (next.address() == last.end()).then(|| next.claim(0, size)).transpose()
    }

    fn into_buffer(self, size: usize, home: &BoundStream) -> Result<DevicePtrHandle> {
        let address = self.mappings.first().map_or(0, MappingHandle::address);
        let mut locations = self.mappings.iter().map(|mapping| mapping.physical_memory().location());
        let first = locations.next().unwrap_or(self.options.location(self.device));
        let on_host = first.is_host_accessible() && locations.all(Location::is_host_accessible);
        let location = Location::new(first.device(), true, on_host)?;
        let buffer =
            Buffer::new(address, size, Origin::Backed(Box::new(self)), Some(location), Some(home.clone()));
        DevicePtrHandle(Vacancy::new()?.fill(buffer)).held_if_capturing(home)
    }
}

/// Maps `parts` end to end, from the start of a new reservation.
fn map_in_order<'a>(
    reservation: &ReservationHandle,
    parts: impl Iterator<Item = Result<(&'a PhysicalMemoryHandle, Grants)>>,
) -> Result<Vec<MappingHandle>> {
    let (mut mappings, mut offset) = (Vec::new(), 0);
    for part in parts {
        let (memory, grants) = part?;
        mappings.push(MappingHandle::map(reservation.claim(offset, memory.size())?, memory, &grants)?);
        offset += memory.size();
    }
    Ok(mappings)
}
