//! Virtual memory: reserved addresses, and physical memory that is mapped at them. It belongs to no context.

use std::collections::BTreeMap;
use std::fs::File;
use std::sync::Arc;

use crate::device;
use crate::machine::prelude::*;
use crate::machine::regions::{self, Kind, REMAPPABLE, Region};
use crate::machine::storage::{self, Storage};
use crate::pool::{Access, Location, ON_DEVICE, PINNED};

pub const FAMILY: Family = Family { census, ..Family::of(ENTRIES) };

const GRANULE: usize = 2 << 20;
const MAPPING: Kind = Kind::Other(c"mapping");

#[derive(Default)]
pub struct Own {
    /// By their aligned address, each with its size.
    reservations: BTreeMap<u64, (usize, Storage)>,
    handles: Table<Arc<Physical>>,
    mappings: BTreeMap<u64, Arc<Physical>>,
}

struct Physical {
    file: File,
    size: usize,
    device: usize,
}

/// The beginning of `CUmemAllocationProp`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Properties {
    allocation_type: i32,
    _handle_types: i32,
    location: Location,
}

fn census(state: &State) -> Census {
    let Own { reservations, handles, mappings } = &state.virtual_memory;
    vec![
        (c"reservation", reservations.len()),
        (c"physical_memory", handles.len()),
        (c"mapping", mappings.len()),
    ]
}

fn check_size(size: usize) -> Result {
    require(size > 0 && size % GRANULE == 0, INVALID_VALUE)
}

fn reservation_around(state: &State, address: u64, size: usize) -> Result<&Storage> {
    let (start, (length, storage)) =
        state.virtual_memory.reservations.range(..=address).next_back().ok_or(INVALID_VALUE)?;
    require((address - start).saturating_add(size as u64) <= *length as u64, INVALID_VALUE).map(|()| storage)
}

/// The addresses of the whole mappings that make up a range.
fn mappings_of(state: &State, address: u64, size: usize) -> Result<Vec<u64>> {
    reservation_around(state, address, size)?;
    let (mut found, mut next) = (Vec::new(), address);
    while next < address + size as u64 {
        found.push(next);
        next += state.virtual_memory.mappings.get(&next).ok_or(INVALID_VALUE)?.size as u64;
    }
    require(size > 0 && next == address + size as u64, INVALID_VALUE).map(|()| found)
}

fn let_go(state: &mut State, physical: Arc<Physical>) {
    if let Some(Physical { size, device, .. }) = Arc::into_inner(physical) {
        device::refund(state, device, size);
    }
}

entry_points!(
    #[since(10020, PLAIN)]
    fn cuMemGetAllocationGranularity(
        _sim: &mut Sim,
        size: Out<usize>,
        _of: In<Properties>,
        _option: i32,
    ) -> Result {
        size.set(GRANULE)
    }

    #[since(10020, PLAIN)]
    fn cuMemAddressReserve(
        sim: &mut Sim,
        address: Out<u64>,
        size: usize,
        alignment: usize,
        _wanted: u64,
        flags: u64,
    ) -> Result {
        check_size(size)?;
        require(flags == 0 && (alignment == 0 || alignment.is_power_of_two()), INVALID_VALUE)?;
        let alignment = alignment.max(GRANULE);
        let storage = Storage::reserve(size.checked_add(alignment).ok_or(OUT_OF_MEMORY)?)?;
        let start = storage.address.next_multiple_of(alignment as u64);
        sim.virtual_memory.reservations.insert(start, (size, storage));
        address.set(start)
    }

    #[since(10020, PLAIN)]
    fn cuMemAddressFree(sim: &mut Sim, address: u64, size: usize) -> Result {
        let Own { reservations, mappings, .. } = &mut sim.virtual_memory;
        require(reservations.get(&address).is_some_and(|(length, _)| *length == size), INVALID_VALUE)?;
        require(mappings.range(address..address + size as u64).next().is_none(), INVALID_VALUE)?;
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
        let Properties { allocation_type, location, .. } = properties.get()?;
        check_size(size)?;
        require(flags == 0 && allocation_type == PINNED && location.kind == ON_DEVICE, INVALID_VALUE)?;
        let (device, file) = (device::index(sim, location.id)?, storage::memory_file(size as u64)?);
        device::charge(sim, device, size)?;
        handle.set(sim.virtual_memory.handles.insert(Arc::new(Physical { file, size, device })))
    }

    #[since(10020, PLAIN)]
    fn cuMemRelease(sim: &mut Sim, handle: Raw) -> Result {
        let physical = sim.virtual_memory.handles.remove(handle).map_err(|_| INVALID_VALUE)?;
        let_go(sim, physical);
        Ok(())
    }

    #[since(10020, PLAIN)]
    fn cuMemMap(sim: &mut Sim, address: u64, size: usize, offset: usize, handle: Raw, flags: u64) -> Result {
        let physical = sim.virtual_memory.handles.get(handle).map_err(|_| INVALID_VALUE)?.clone();
        require(offset == 0 && size == physical.size, NOT_SUPPORTED)?;
        let reservation = reservation_around(sim, address, size)?;
        let region =
            Region { accessible_to: 0, ..Region::new(REMAPPABLE, MAPPING, address, size, physical.device) };
        require(
            flags == 0 && address % GRANULE as u64 == 0 && !sim.regions.overlaps(&region.range()),
            INVALID_VALUE,
        )?;
        reservation.overlay(address, size, Some((&physical.file, 0)))?;
        sim.regions.insert(region);
        sim.virtual_memory.mappings.insert(address, physical);
        Ok(())
    }

    #[since(10020, PLAIN)]
    fn cuMemUnmap(sim: &mut Sim, address: u64, size: usize) -> Result {
        for start in mappings_of(sim, address, size)? {
            regions::free_now(sim, start);
            if let Some(physical) = sim.virtual_memory.mappings.remove(&start) {
                let_go(sim, physical);
            }
        }
        reservation_around(sim, address, size)?.overlay(address, size, None)
    }

    #[since(10020, PLAIN)]
    fn cuMemSetAccess(sim: &mut Sim, address: u64, size: usize, changes: In<Access>, count: usize) -> Result {
        let starts = mappings_of(sim, address, size)?;
        for Access { location, flags } in changes.to_vec(count)? {
            let bit = 1 << device::index(sim, location.id)?;
            for start in &starts {
                let devices = &mut sim.regions.find_mut(*start).ok_or(INVALID_VALUE)?.accessible_to;
                *devices = if flags == 0 { *devices & !bit } else { *devices | bit };
            }
        }
        Ok(())
    }
);
