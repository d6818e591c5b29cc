//! Virtual memory: reserved addresses, and physical memory that is mapped at them. It belongs to no context.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::ipc::{Header, Holds};
use crate::machine::platform::{HAS_FILE_DESCRIPTORS, MemoryFile};
use crate::machine::prelude::*;
use crate::machine::regions::{self, Kind, REMAPPABLE, Region};
use crate::machine::storage::{self, SharedFile, Storage};
use crate::memory::HOST_MEMORY;
use crate::pool::{Access, FILE_DESCRIPTOR, Location, ON_DEVICE, ON_HOST_NUMA, PINNED};
use crate::{device, documented};

pub const FAMILY: Family = Family { census, ..Family::of(ENTRIES) };

const GRANULE: usize = 2 << 20;
/// The most addresses that all reservations together can have.
const ADDRESS_SPACE: usize = 1 << 40;
const MAPPING: Kind = Kind::Other(c"mapping");

#[derive(Default)]
pub struct Own {
    /// One range holds every reservation, so that they can be neighbours.
    space: Option<(Storage, usize)>,
    /// The start and the end of each.
    reservations: BTreeMap<u64, u64>,
    common_file: Option<Arc<SharedFile>>,
    handles: Table<Allocation>,
    mappings: BTreeMap<u64, Mapping>,
}

struct Allocation {
    physical: Arc<Physical>,
    references: usize,
}

struct Physical {
    bytes: Bytes,
    size: usize,
    /// `None` on the host.
    device: Option<usize>,
    handle_types: i32,
    is_for_rdma: bool,
    /// Its device's bytes are then another process's.
    is_imported: bool,
}

enum Bytes {
    /// For memory that can be shared: a page for the header, then the memory.
    InOwnFile(MemoryFile),
    /// A process may have few files open, and a heap has thousands of pages.
    InCommonFile(Storage),
}

struct Mapping {
    physical: Arc<Physical>,
    /// By device, or `None` for the host.
    access: BTreeMap<Option<usize>, u32>,
}

/// `CUmemAllocationProp`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Properties {
    allocation_type: i32,
    handle_types: i32,
    location: Location,
    security_attributes: usize,
    compression: u8,
    rdma: u8,
    rest: [u8; 6],
}

fn census(state: &State) -> Census {
    let Own { reservations, handles, mappings, .. } = &state.virtual_memory;
    vec![
        (c"reservation", reservations.len()),
        (c"physical_memory", handles.len()),
        (c"mapping", mappings.len()),
    ]
}

fn check_size(size: usize) -> Result {
    require(size > 0 && size.is_multiple_of(GRANULE), INVALID_VALUE)
}

/// A device, or `None` for the host.
fn place(state: &State, location: Location) -> Result<Option<usize>> {
    match location {
        Location { kind: ON_DEVICE, id } => device::index(state, id).map(Some),
        Location { kind: ON_HOST_NUMA, id: 0 } => {
            documented::needs_version(state, 12020, true).map(|()| None)
        }
        _ => Err(INVALID_VALUE),
    }
}

impl Own {
    /// As much as the process may have, which under a sanitizer or a limit is less.
    fn space(&mut self) -> Result<&(Storage, usize)> {
        if self.space.is_none() {
            let mut sizes = (0..12).map(|halvings| ADDRESS_SPACE >> halvings);
            self.space = sizes.find_map(|size| Some((Storage::reserve(size).ok()?, size)));
        }
        self.space.as_ref().ok_or(OUT_OF_MEMORY)
    }

    /// At `hint` if that is free, and else in the first gap.
    fn reserve(&mut self, size: u64, alignment: u64, hint: u64) -> Result<u64> {
        let (first, last) =
            self.space().map(|(space, size)| (space.address, space.address + *size as u64))?;
        let is_free = |start: &u64| {
            let end = start.saturating_add(size);
            let before = self.reservations.range(..end).next_back();
            first <= *start && end <= last && before.is_none_or(|(_, taken_to)| taken_to <= start)
        };
        let candidates = [hint, first].into_iter().chain(self.reservations.values().copied());
        let mut aligned = candidates.filter_map(|start| start.checked_next_multiple_of(alignment));
        let start = aligned.find(is_free).ok_or(OUT_OF_MEMORY)?;
        self.reservations.insert(start, start + size);
        Ok(start)
    }

    fn check_reserved(&self, address: u64, size: usize) -> Result {
        let (_, end) = self.reservations.range(..=address).next_back().ok_or(INVALID_VALUE)?;
        require(size > 0 && address.saturating_add(size as u64) <= *end, INVALID_VALUE)
    }

    /// The addresses of the whole mappings that make up a range.
    fn mappings_of(&self, address: u64, size: usize) -> Result<Vec<u64>> {
        let (mut found, mut next, end) = (Vec::new(), address, address.saturating_add(size as u64));
        while next < end {
            found.push(next);
            next += self.mappings.get(&next).ok_or(INVALID_VALUE)?.physical.size as u64;
        }
        require(size > 0 && next == end, INVALID_VALUE).map(|()| found)
    }

    fn mapping_at(&self, address: u64) -> Result<&Mapping> {
        let (start, mapping) = self.mappings.range(..=address).next_back().ok_or(INVALID_VALUE)?;
        require(address - start < mapping.physical.size as u64, INVALID_VALUE).map(|()| mapping)
    }

    fn physical(&self, handle: Raw) -> Result<&Arc<Physical>> {
        self.handles.get(handle).map(|allocation| &allocation.physical).map_err(|_| INVALID_VALUE)
    }

    fn new_handle(&mut self, physical: impl Into<Arc<Physical>>) -> Raw {
        self.handles.insert(Allocation { physical: physical.into(), references: 1 })
    }
}

/// Whether the memory that is mapped at `address` was made for GPUDirect RDMA.
pub fn is_for_rdma(state: &State, address: u64) -> bool {
    state.virtual_memory.mapping_at(address).is_ok_and(|mapping| mapping.physical.is_for_rdma)
}

fn let_go(state: &mut State, physical: Arc<Physical>) {
    if let Some(Physical { size, device: Some(device), is_imported: false, .. }) = Arc::into_inner(physical) {
        device::refund(state, device, size);
    }
}

entry_points!(
    #[since(10020, PLAIN)]
    fn cuMemGetAllocationGranularity(
        sim: &mut Sim,
        size: Out<usize>,
        properties: In<Properties>,
        option: u32,
    ) -> Result {
        place(sim, properties.get()?.location)?;
        require(option <= 1, INVALID_VALUE)?;
        size.set(GRANULE)
    }

    #[since(10020, PLAIN)]
    fn cuMemAddressReserve(
        sim: &mut Sim,
        address: Out<u64>,
        size: usize,
        alignment: usize,
        hint: u64,
        flags: u64,
    ) -> Result {
        check_size(size)?;
        require(flags == 0 && (alignment == 0 || alignment.is_power_of_two()), INVALID_VALUE)?;
        require(hint.is_multiple_of(GRANULE as u64), INVALID_VALUE)?;
        address.set(sim.virtual_memory.reserve(size as u64, alignment.max(GRANULE) as u64, hint)?)
    }

    #[since(10020, PLAIN)]
    fn cuMemAddressFree(sim: &mut Sim, address: u64, size: usize) -> Result {
        let Own { reservations, mappings, .. } = &mut sim.virtual_memory;
        let Some(&end) = reservations.get(&address) else {
            violation::record(Violation::DoubleFree, format_args!("{address:#x} is not reserved"));
            return Err(INVALID_VALUE);
        };
        require(
            end - address == size as u64 && mappings.range(address..end).next().is_none(),
            INVALID_VALUE,
        )?;
        reservations.remove(&address);
        Ok(())
    }

    #[since(10020, PLAIN)]
    fn cuMemCreate(
        sim: &mut Sim,
        handle: Out<Raw>,
        size: usize,
        properties: In<Properties>,
        flags: u64,
    ) -> Result {
        let Properties { allocation_type, handle_types, location, rdma, .. } = properties.get()?;
        check_size(size)?;
        require(flags == 0 && allocation_type == PINNED, INVALID_VALUE)?;
        require(handle_types == 0 || handle_types == FILE_DESCRIPTOR && HAS_FILE_DESCRIPTORS, NOT_SUPPORTED)?;
        let device = place(sim, location)?;
        require(device.is_none_or(|device| device::has_virtual_memory(sim, device)), NOT_SUPPORTED)?;
        require(
            size <= if device.is_some() { sim.config.device_memory } else { HOST_MEMORY },
            OUT_OF_MEMORY,
        )?;
        let bytes = match (handle_types, &mut sim.virtual_memory.common_file) {
            (FILE_DESCRIPTOR, _) => Bytes::InOwnFile(MemoryFile::new((storage::page_size() + size) as u64)?),
            (_, Some(file)) => Bytes::InCommonFile(file.allocate(size)?),
            (_, none) => Bytes::InCommonFile(none.insert(SharedFile::new()?).allocate(size)?),
        };
        device.map_or(Ok(()), |device| device::charge(sim, device, size))?;
        handle.set(sim.virtual_memory.new_handle(Physical {
            bytes,
            size,
            device,
            handle_types,
            is_for_rdma: rdma != 0,
            is_imported: false,
        }))
    }

    #[since(11000, PLAIN)]
    fn cuMemRetainAllocationHandle(sim: &mut Sim, handle: Out<Raw>, address: u64) -> Result {
        let own = &mut sim.virtual_memory;
        let physical = own.mapping_at(address)?.physical.clone();
        let known = own.handles.iter().find(|(_, known)| Arc::ptr_eq(&known.physical, &physical));
        match known.map(|(raw, _)| raw) {
            Some(raw) => {
                own.handles.get_mut(raw)?.references += 1;
                handle.set(raw)
            }
            None => handle.set(own.new_handle(physical)),
        }
    }

    #[since(10020, PLAIN)]
    fn cuMemRelease(sim: &mut Sim, handle: Raw) -> Result {
        let handles = &mut sim.virtual_memory.handles;
        if let Some(allocation) = handles.find_mut(handle).filter(|allocation| allocation.references > 1) {
            allocation.references -= 1;
            return Ok(());
        }
        let physical = handles.remove(handle).map_err(|_| INVALID_VALUE)?.physical;
        let_go(sim, physical);
        Ok(())
    }

    #[since(10020, PLAIN)]
    fn cuMemGetAllocationPropertiesFromHandle(
        sim: &mut Sim,
        properties: Out<Properties>,
        handle: Raw,
    ) -> Result {
        let Physical { device, handle_types, is_for_rdma, .. } = **sim.virtual_memory.physical(handle)?;
        let location = match device {
            Some(device) => Location { kind: ON_DEVICE, id: device as i32 },
            None => Location { kind: ON_HOST_NUMA, id: 0 },
        };
        properties.set(Properties {
            allocation_type: PINNED,
            handle_types,
            location,
            security_attributes: 0,
            compression: 0,
            rdma: is_for_rdma.into(),
            rest: [0; 6],
        })
    }

    #[since(10020, PLAIN)]
    fn cuMemExportToShareableHandle(
        sim: &mut Sim,
        fd: Out<i32>,
        handle: Raw,
        handle_type: i32,
        flags: u64,
    ) -> Result {
        let physical = sim.virtual_memory.physical(handle)?;
        require(
            flags == 0 && handle_type == FILE_DESCRIPTOR && physical.handle_types == handle_type,
            INVALID_VALUE,
        )?;
        let Bytes::InOwnFile(file) = &physical.bytes else { return Err(INVALID_VALUE) };
        let header = Header { holds: Holds::PhysicalMemory, device: physical.device };
        fd.set(header.export(file, true)?)
    }

    #[since(10020, PLAIN)]
    fn cuMemImportFromShareableHandle(
        sim: &mut Sim,
        handle: Out<Raw>,
        fd: usize,
        handle_type: i32,
    ) -> Result {
        let (file, device) = Header::import(sim, fd, handle_type, Holds::PhysicalMemory)?;
        let size = (file.size()? as usize).saturating_sub(storage::page_size());
        handle.set(sim.virtual_memory.new_handle(Physical {
            bytes: Bytes::InOwnFile(file),
            size,
            device,
            handle_types: 0,
            is_for_rdma: false,
            is_imported: true,
        }))
    }

    #[since(10020, PLAIN)]
    fn cuMemMap(sim: &mut Sim, address: u64, size: usize, offset: usize, handle: Raw, flags: u64) -> Result {
        let physical = sim.virtual_memory.physical(handle)?.clone();
        require(offset == 0 && size == physical.size, NOT_SUPPORTED)?;
        require(flags == 0 && address.is_multiple_of(GRANULE as u64), INVALID_VALUE)?;
        sim.virtual_memory.check_reserved(address, size)?;
        let region = Region::new(REMAPPABLE, MAPPING, address, size, physical.device.unwrap_or(0));
        require(!sim.regions.overlaps(&region.range()), INVALID_VALUE)?;
        let memory = match &physical.bytes {
            Bytes::InOwnFile(file) => (file, storage::page_size() as u64),
            Bytes::InCommonFile(part) => part.place_in_file().ok_or(INVALID_VALUE)?,
        };
        sim.virtual_memory.space()?.0.overlay(address, size, Some(memory))?;
        sim.regions.insert(Region { accessible_to: 0, is_on_host: physical.device.is_none(), ..region });
        sim.virtual_memory.mappings.insert(address, Mapping { physical, access: BTreeMap::new() });
        Ok(())
    }

    #[since(10020, PLAIN)]
    fn cuMemUnmap(sim: &mut Sim, address: u64, size: usize) -> Result {
        if sim.virtual_memory.check_reserved(address, size).is_ok()
            && !sim.regions.overlaps(&(address..address + size as u64))
        {
            // The driver lets this pass.
            violation::record(Violation::DoubleFree, format_args!("{address:#x} is not mapped"));
            return Ok(());
        }
        for start in sim.virtual_memory.mappings_of(address, size)? {
            regions::free_now(sim, start);
            if let Some(mapping) = sim.virtual_memory.mappings.remove(&start) {
                sim.virtual_memory.space()?.0.overlay(start, mapping.physical.size, None)?;
                let_go(sim, mapping.physical);
            }
        }
        Ok(())
    }

    #[since(10020, PLAIN)]
    fn cuMemSetAccess(sim: &mut Sim, address: u64, size: usize, changes: In<Access>, count: usize) -> Result {
        require(count > 0, INVALID_VALUE)?;
        let starts = sim.virtual_memory.mappings_of(address, size)?;
        for Access { location, flags } in changes.to_vec(count)? {
            require(matches!(flags, 0 | 1 | 3), INVALID_VALUE)?;
            let accessor = place(sim, location)?;
            for start in &starts {
                let mapping = sim.virtual_memory.mappings.get_mut(start).ok_or(INVALID_VALUE)?;
                require(accessor.is_some() || mapping.physical.device.is_none(), NOT_SUPPORTED)?;
                mapping.access.insert(accessor, flags);
                let granted =
                    mapping.access.iter().filter_map(|(device, flags)| device.filter(|_| *flags != 0));
                let devices = granted.map(|device| 1 << device).sum();
                sim.regions.find_mut(*start).ok_or(INVALID_VALUE)?.accessible_to = devices;
            }
        }
        Ok(())
    }

    #[since(10020, PLAIN)]
    fn cuMemGetAccess(sim: &mut Sim, flags: Out<u64>, location: In<Location>, address: u64) -> Result {
        let accessor = place(sim, location.get()?)?;
        flags.set(
            sim.virtual_memory.mapping_at(address)?.access.get(&accessor).map_or(0, |flags| (*flags).into()),
        )
    }
);
