//! Memory that belongs to a context: device, managed, pinned and registered. To free any of it waits.

use std::sync::Arc;

use crate::machine::prelude::*;
use crate::machine::regions::{self, ALL_DEVICES, Kind, Region};
use crate::machine::storage::{self, Storage};
use crate::{context, device, graph};

pub const FAMILY: Family = Family { census, ..Family::of(ENTRIES) };

pub type Own = ();

/// What `cuMemFree` and `cuMemFreeAsync` take.
pub const FREEABLE: &[Kind] = &[Kind::Device, Kind::Managed, Kind::Pooled];

/// The most that one allocation of host or managed memory can be.
pub const HOST_MEMORY: usize = 64 << 30;

const DEVICE_MAP: u32 = 2;
const PITCH_ALIGNMENT: usize = 512;

fn census(state: &State) -> Census {
    let kinds = [
        (c"device_memory", Kind::Device),
        (c"managed_memory", Kind::Managed),
        (c"host_memory", Kind::Pinned),
        (c"host_registration", Kind::Registered),
    ];
    kinds.map(|(name, kind)| (name, state.regions.count(kind))).into()
}

/// New memory of the current context, which is yet to be inserted. Any but managed or pinned is the device's.
pub fn allocate(state: &mut State, kind: Kind, size: usize) -> Result<Region> {
    require(size > 0, INVALID_VALUE)?;
    let context = context::current(state)?;
    let is_devices = !matches!(kind, Kind::Managed | Kind::Pinned);
    require(size <= if is_devices { state.config.device_memory } else { HOST_MEMORY }, OUT_OF_MEMORY)?;
    let storage = Arc::new(Storage::allocate(size)?);
    let mut region = Region::over(state.new_id(), kind, storage, size, context.device);
    (region.context, region.is_on_host) = (Some(context.root), kind == Kind::Pinned);
    if is_devices {
        if size > device::free_bytes(state, context.device) {
            graph::trim_reserve(state, context.device);
        }
        device::charge(state, context.device, size)?;
        region.charge = size;
    } else {
        region.accessible_to = ALL_DEVICES;
    }
    Ok(region)
}

fn insert_new(state: &mut State, out: Out<u64>, kind: Kind, size: usize, flags: u32) -> Result {
    let region = Region { flags, ..allocate(state, kind, size)? };
    out.set(state.regions.insert(region))
}

fn allocate_pinned(state: &mut State, out: Out<u64>, size: usize, flags: u32) -> Result {
    require(flags < 8, INVALID_VALUE)?;
    if size == 0 { out.set(0) } else { insert_new(state, out, Kind::Pinned, size, flags | DEVICE_MAP) }
}

/// Waits for the streams of `context` as a free does. The context must be usable before and after.
pub fn wait_to_free(sim: &mut Sim, context: Raw) -> Result {
    context::check(sim, context)?;
    sim.stall(context);
    context::check(sim, context).map(drop)
}

/// Waits for the streams of the memory's context, if it has one, and frees it.
pub fn free(sim: &mut Sim, address: u64, kinds: &[Kind]) -> Result {
    if address == 0 {
        return Ok(());
    }
    if let Some(context) = sim.regions.to_free(address, kinds)?.context {
        wait_to_free(sim, context)?;
        sim.regions.to_free(address, kinds)?;
    }
    regions::free_now(sim, address);
    Ok(())
}

/// Gives registered memory device addresses of its own, and takes the host's away from kernels.
fn move_to_a_view(state: &mut State, host: &mut Region) -> Result {
    let offset = host.address as usize % storage::page_size();
    let storage = Arc::new(Storage::reserve(offset + host.size)?);
    let view = Region::over(state.new_id(), Kind::DeviceView, storage, host.size, host.device);
    host.twin = Some(state.regions.insert(Region {
        address: view.address + offset as u64,
        is_on_host: true,
        context: host.context,
        accessible_to: std::mem::take(&mut host.accessible_to),
        flags: host.flags,
        twin: Some(host.address),
        ..view
    }));
    Ok(())
}

fn host_region(state: &State, address: u64) -> Result<&Region> {
    state.regions.find(address).filter(|region| region.is_on_host).ok_or(INVALID_VALUE)
}

entry_points!(
    #[since(3020, CONTEXT | UNSAFE_IN_CAPTURE | HELD_UP | EXCLUSIVE)]
    fn cuMemAlloc_v2(sim: &mut Sim, address: Out<u64>, size: usize) -> Result {
        insert_new(sim, address, Kind::Device, size, 0)
    }

    #[since(3020, CONTEXT | UNSAFE_IN_CAPTURE | HELD_UP | EXCLUSIVE)]
    fn cuMemAllocPitch_v2(
        sim: &mut Sim,
        address: Out<u64>,
        pitch: Out<usize>,
        width: usize,
        height: usize,
        element_size: u32,
    ) -> Result {
        require(matches!(element_size, 4 | 8 | 16), INVALID_VALUE)?;
        let padded = width.checked_next_multiple_of(PITCH_ALIGNMENT).ok_or(OUT_OF_MEMORY)?;
        insert_new(sim, address, Kind::Device, padded.saturating_mul(height), 0)?;
        pitch.set(padded)
    }

    #[since(6000, CONTEXT | UNSAFE_IN_CAPTURE | HELD_UP | EXCLUSIVE)]
    fn cuMemAllocManaged(sim: &mut Sim, address: Out<u64>, size: usize, attachment: u32) -> Result {
        require(matches!(attachment, 1 | 2), INVALID_VALUE)?;
        insert_new(sim, address, Kind::Managed, size, 0)
    }

    #[since(3020, UNSAFE_IN_CAPTURE | HELD_UP)]
    fn cuMemFree_v2(sim: &mut Sim, address: u64) -> Result {
        free(sim, address, FREEABLE)
    }

    #[since(3020, CONTEXT | UNSAFE_IN_CAPTURE | HELD_UP | EXCLUSIVE)]
    fn cuMemAllocHost_v2(sim: &mut Sim, pointer: Out<u64>, size: usize) -> Result {
        allocate_pinned(sim, pointer, size, 0)
    }

    #[since(2020, CONTEXT | UNSAFE_IN_CAPTURE | HELD_UP | EXCLUSIVE)]
    fn cuMemHostAlloc(sim: &mut Sim, pointer: Out<u64>, size: usize, flags: u32) -> Result {
        allocate_pinned(sim, pointer, size, flags)
    }

    #[since(2000, UNSAFE_IN_CAPTURE | HELD_UP)]
    fn cuMemFreeHost(sim: &mut Sim, pointer: u64) -> Result {
        free(sim, pointer, &[Kind::Pinned])
    }

    #[since(6050, CONTEXT | UNSAFE_IN_CAPTURE | HELD_UP | EXCLUSIVE)]
    fn cuMemHostRegister_v2(sim: &mut Sim, pointer: u64, size: usize, flags: u32) -> Result {
        require(pointer != 0 && size > 0 && flags < 16 && storage::is_mapped(pointer, size), INVALID_VALUE)?;
        let context = context::current(sim)?;
        let mut region = Region {
            is_on_host: true,
            context: Some(context.root),
            accessible_to: ALL_DEVICES,
            flags: flags | DEVICE_MAP,
            ..Region::new(sim.new_id(), Kind::Registered, pointer, size, context.device)
        };
        require(!storage::is_ours(pointer), INVALID_VALUE)?;
        require(!sim.regions.overlaps(&region.range()), HOST_MEMORY_ALREADY_REGISTERED)?;
        if sim.config.strict {
            move_to_a_view(sim, &mut region)?;
        }
        sim.regions.insert(region);
        Ok(())
    }

    #[since(4000, UNSAFE_IN_CAPTURE | HELD_UP)]
    fn cuMemHostUnregister(sim: &mut Sim, pointer: u64) -> Result {
        require(pointer != 0, INVALID_VALUE)?;
        let is_known = sim.regions.find(pointer).is_some();
        free(sim, pointer, &[Kind::Registered])
            .map_err(|code| if is_known { code } else { HOST_MEMORY_NOT_REGISTERED })
    }

    #[since(3020, CONTEXT)]
    fn cuMemHostGetDevicePointer_v2(sim: &mut Sim, address: Out<u64>, pointer: u64, flags: u32) -> Result {
        require(flags == 0, INVALID_VALUE)?;
        address.set(host_region(sim, pointer)?.on_device(pointer))
    }

    #[since(2030, CONTEXT)]
    fn cuMemHostGetFlags(sim: &mut Sim, flags: Out<u32>, pointer: u64) -> Result {
        flags.set(host_region(sim, pointer)?.flags)
    }
);
