//! Memory pools, and allocation in stream order. Both outlive contexts.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use crate::machine::clock::{Point, WHOLE};
use crate::machine::lanes;
use crate::machine::prelude::*;
use crate::machine::regions::{self, Kind, Region};
use crate::machine::storage::{SharedFile, Storage};
use crate::machine::work::Op;
use crate::memory::{FREEABLE, HOST_MEMORY};
use crate::stream::{self, Stream};
use crate::{capture, context, device, documented, graph, ipc};

pub const FAMILY: Family = Family { census, ..Family::of(ENTRIES) };

/// A pool reserves memory in multiples of this.
pub const CHUNK: usize = 2 << 20;
/// How many of the latest queued frees an allocation looks at.
const REUSE_DEPTH: usize = 64;

pub const PINNED: i32 = 1;
pub const FILE_DESCRIPTOR: i32 = 1;
pub const ON_DEVICE: i32 = 1;
const ON_HOST: i32 = 2;
pub const ON_HOST_NUMA: i32 = 3;
const READ_WRITE: u32 = 3;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Location {
    pub kind: i32,
    pub id: i32,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Access {
    pub location: Location,
    pub flags: u32,
}

/// The beginning of `CUmemPoolProps`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Properties {
    allocation_type: i32,
    handle_types: i32,
    location: Location,
    security_attributes: usize,
    max_size: usize,
}

#[derive(Default)]
pub struct Own {
    handles: Table<PoolId>,
    /// A destroyed pool stays until its memory is back.
    pools: BTreeMap<u64, Pool>,
    /// Each device's default and current pool.
    of_devices: Vec<(Raw, Raw)>,
}

struct PoolId(u64);

#[derive(Default)]
pub struct Pool {
    pub id: u64,
    /// 0 once it is destroyed.
    handle: Raw,
    /// `None` on the host.
    pub device: Option<usize>,
    pub accessible_to: u64,
    /// Where its memory is, if it can be shared.
    pub file: Option<Arc<SharedFile>>,
    /// Nothing can be allocated from it.
    pub is_imported: bool,
    pub sharing: ipc::PoolSharing,
    max_size: usize,
    forbidden_reuse: [bool; 3],
    threshold: u64,
    used: Level,
    reserved: Level,
    /// The most that it has held since the host last synchronized. A trim cannot go below that.
    unsynchronized: usize,
    /// Blocks whose free is queued, each with its size.
    leaving: VecDeque<(u64, usize)>,
    leaving_bytes: usize,
}

#[derive(Default)]
pub struct Level {
    pub now: usize,
    pub highest: usize,
}

impl Level {
    pub fn set(&mut self, bytes: usize) {
        (self.now, self.highest) = (bytes, self.highest.max(bytes));
    }
}

impl Pool {
    /// What it cannot give up.
    fn held(&self) -> usize {
        self.used.now + self.leaving_bytes
    }

    fn forget_leaving(&mut self, address: u64) {
        let index = self.leaving.iter().position(|(own, _)| *own == address);
        self.leaving_bytes -= index.and_then(|index| self.leaving.remove(index)).map_or(0, |(_, size)| size);
    }
}

fn census(state: &State) -> Census {
    let Own { handles, of_devices, .. } = &state.pool;
    vec![(c"pool", handles.len() - of_devices.len()), (c"pool_memory", state.regions.count(Kind::Pooled))]
}

pub fn start(state: &mut State) {
    for device in 0..state.config.devices {
        let raw = create(state, Some(device), |_| {});
        state.pool.of_devices.push((raw, raw));
    }
}

pub fn create(state: &mut State, device: Option<usize>, adjust: impl FnOnce(&mut Pool)) -> Raw {
    let id = state.new_id();
    let handle = state.pool.handles.insert(PoolId(id));
    let mut pool =
        Pool { id, handle, device, accessible_to: device.map_or(0, |own| 1 << own), ..Pool::default() };
    adjust(&mut pool);
    state.pool.pools.insert(id, pool);
    handle
}

pub fn get(state: &mut State, raw: Raw) -> Result<&mut Pool> {
    let id = state.pool.handles.get(raw).map_err(|_| INVALID_VALUE)?.0;
    by_id(state, id)
}

/// Like `get`, for a call that an imported pool refuses.
fn get_own(state: &mut State, raw: Raw) -> Result<&mut Pool> {
    Some(get(state, raw)?).filter(|pool| !pool.is_imported).ok_or(INVALID_VALUE)
}

pub fn by_id(state: &mut State, id: u64) -> Result<&mut Pool> {
    state.pool.pools.get_mut(&id).ok_or(INVALID_VALUE)
}

pub fn handle_of(state: &State, region: &Region) -> Raw {
    region.pool.and_then(|id| state.pool.pools.get(&id)).map_or(0, |pool| pool.handle)
}

fn of_device(state: &mut State, device: i32) -> Result<&mut (Raw, Raw)> {
    let device = device::index(state, device)?;
    require(device::has_pools(state, device), NOT_SUPPORTED)?;
    Ok(&mut state.pool.of_devices[device])
}

/// Gives up reserves beyond `keep`, and the pool itself once it is destroyed and empty.
fn trim(state: &mut State, id: u64, keep: usize) {
    let Ok(pool) = by_id(state, id) else { return };
    let kept = pool.held().max(keep).min(pool.reserved.now).next_multiple_of(CHUNK);
    let (released, is_gone) = (pool.reserved.now - kept, pool.handle == 0 && pool.held() == 0);
    pool.reserved.now = kept;
    if let Some(device) = pool.device {
        device::refund(state, device, released);
    }
    if is_gone {
        state.pool.pools.remove(&id);
    }
}

fn trim_each(state: &mut State, keep: impl Fn(&Pool) -> Option<usize>) {
    let with_reserves = state.pool.pools.values().filter(|pool| pool.reserved.now > 0);
    let chosen: Vec<_> = with_reserves.filter_map(|pool| Some((pool.id, keep(pool)?))).collect();
    chosen.into_iter().for_each(|(id, keep)| trim(state, id, keep));
}

/// What every synchronization does.
pub fn trim_to_thresholds(state: &mut State) {
    device::refund_deferred(state);
    state.pool.pools.values_mut().for_each(|pool| pool.unsynchronized = pool.held());
    trim_each(state, |pool| Some(pool.threshold as usize));
}

/// Under pressure a pool gives up what it can, which is not the memory whose free no one has synchronized.
pub fn trim_all_of(state: &mut State, device: usize) {
    trim_each(state, |pool| (pool.device == Some(device)).then_some(pool.unsynchronized));
}

/// A region's memory stops being in use when its free is queued.
pub fn free_queued(state: &mut State, address: u64) {
    let Some(&Region { pool: Some(id), size, .. }) = state.regions.find(address) else { return };
    if let Some(pool) = by_id(state, id).ok().filter(|pool| !pool.is_imported) {
        pool.used.now -= size;
        pool.leaving_bytes += size;
        pool.leaving.push_back((address, size));
    }
}

/// Takes back the memory of a region that has gone.
pub fn give_back(state: &mut State, region: &Region) {
    let Some(pool) = region.pool.and_then(|id| by_id(state, id).ok()).filter(|pool| !pool.is_imported) else {
        return;
    };
    match region.freed_after {
        Some(_) => pool.forget_leaving(region.address),
        None => pool.used.now -= region.size,
    }
    if let Pool { handle: 0, id, .. } = *pool {
        trim(state, id, 0);
    }
}

/// Takes a block whose free has not run yet, but which nothing uses after what `stream` has queued.
fn reuse(state: &mut State, id: u64, size: usize, stream: Stream) -> Option<Arc<Storage>> {
    let clock = state.lanes.before_next(stream.lane);
    let is_past = |point: Point| clock.covers(point) || state.lanes.is_known(point);
    let fits = |&(address, own_size): &(u64, usize)| {
        let freed_after = || state.regions.find_even_freed(address)?.freed_after.as_ref();
        own_size == size && freed_after().is_some_and(|after| after.points().all(is_past))
    };
    let (address, _) =
        state.pool.pools.get(&id)?.leaving.iter().copied().rev().take(REUSE_DEPTH).find(fits)?;
    by_id(state, id).ok()?.forget_leaving(address);
    state.regions.find_even_freed(address)?.storage.clone()
}

fn grow(state: &mut State, id: u64, size: usize) -> Result<Arc<Storage>> {
    let device_memory = state.config.device_memory;
    let pool = by_id(state, id)?;
    let limit = if pool.device.is_some() { device_memory } else { HOST_MEMORY };
    let limit = if pool.max_size == 0 { limit } else { pool.max_size.min(limit).next_multiple_of(CHUNK) };
    let needed = pool.held().checked_add(size).filter(|needed| *needed <= limit).ok_or(OUT_OF_MEMORY)?;
    let storage = pool.file.as_ref().map_or_else(|| Storage::allocate(size), |file| file.allocate(size))?;
    if needed > pool.reserved.now {
        let (device, reserved) = (pool.device, needed.next_multiple_of(CHUNK));
        // With no reserves left, the charge cannot trim this pool under our feet.
        trim(state, id, 0);
        let more = reserved - by_id(state, id)?.reserved.now;
        if let Some(device) = device
            && device::charge(state, device, more).is_err()
        {
            // Up to its threshold, the pool keeps what it got before it ran out (`failed_pool_growth` in the probe).
            let got = device::free_bytes(state, device) / CHUNK * CHUNK;
            device::charge(state, device, got)?;
            let pool = by_id(state, id)?;
            pool.reserved.now += got;
            let keep = (pool.threshold as usize).max(reserved - more);
            trim(state, id, keep);
            return Err(OUT_OF_MEMORY);
        }
        by_id(state, id)?.reserved.set(reserved);
    }
    Ok(Arc::new(storage))
}

/// Allocates from `pool`, or else from the current pool of the stream's device.
fn allocate(state: &mut State, size: usize, pool: Option<Raw>, stream: Raw) -> Result<u64> {
    let stream = stream::resolve(state, stream)?;
    let pool =
        pool.map_or_else(|| of_device(state, stream.context.device as i32).map(|pools| pools.1), Ok)?;
    let &mut Pool { id, device, accessible_to, .. } = get_own(state, pool)?;
    if capture::is_capturing(state, stream) {
        return graph::capture_allocation(state, stream, size);
    }
    capture::refuse_unsafe_call(state)?;
    if size == 0 {
        return Ok(0);
    }
    let storage = reuse(state, id, size, stream).map_or_else(|| grow(state, id, size), Ok)?;
    let pool = by_id(state, id)?;
    pool.used.set(pool.used.now + size);
    pool.unsynchronized = pool.unsynchronized.max(pool.held());
    let region =
        Region::over(state.new_id(), Kind::Pooled, storage, size, device.unwrap_or(stream.context.device));
    let mut region = Region { pool: Some(id), is_on_host: device.is_none(), accessible_to, ..region };
    let point = lanes::submit(state, stream.lane, Op::Nothing.into());
    region.history.add(&state.lanes, point, WHOLE);
    Ok(state.regions.insert(region))
}

fn accessor(state: &State, location: Location) -> Result<usize> {
    require(location.kind == ON_DEVICE, INVALID_VALUE)?;
    device::index(state, location.id)
}

entry_points!(
    #[since(11020, UNSAFE_IN_CAPTURE)]
    fn cuMemPoolCreate(sim: &mut Sim, pool: Out<Raw>, properties: In<Properties>) -> Result {
        let Properties { allocation_type, handle_types, location, security_attributes, max_size } =
            properties.get()?;
        require(allocation_type == PINNED && security_attributes == 0, INVALID_VALUE)?;
        require(matches!(handle_types, 0 | FILE_DESCRIPTOR), NOT_SUPPORTED)?;
        documented::needs_version(sim, 12020, max_size != 0 || location.kind == ON_HOST_NUMA)?;
        documented::needs_version(sim, 13000, location.kind == ON_HOST)?;
        let device = match location {
            Location { kind: ON_HOST, .. } | Location { kind: ON_HOST_NUMA, id: 0 } => None,
            _ => Some(accessor(sim, location).map_err(|_| INVALID_VALUE)?),
        };
        require(device::has_pools(sim, device.unwrap_or(0)), NOT_SUPPORTED)?;
        let file = (handle_types == FILE_DESCRIPTOR).then(SharedFile::new).transpose()?;
        pool.set(create(sim, device, |pool| (pool.file, pool.max_size) = (file, max_size)))
    }

    #[since(11020, UNSAFE_IN_CAPTURE)]
    fn cuMemPoolDestroy(sim: &mut Sim, pool: Raw) -> Result {
        require(sim.pool.of_devices.iter().all(|(default, _)| *default != pool), INVALID_VALUE)?;
        let known = sim.pool.handles.find(pool).and_then(|id| sim.pool.pools.get(&id.0));
        require(!known.is_some_and(|known| known.sharing.has_blocks(sim)), INVALID_VALUE)?;
        if known.is_some_and(|known| known.sharing.further_imports > 0) {
            return get(sim, pool).map(|pool| pool.sharing.further_imports -= 1);
        }
        let id = sim.pool.handles.remove(pool).map_err(|_| INVALID_VALUE)?.0;
        for (default, current) in sim.pool.of_devices.iter_mut().filter(|(_, current)| *current == pool) {
            *current = *default;
        }
        by_id(sim, id)?.handle = 0;
        trim(sim, id, 0);
        Ok(())
    }

    #[since(11020, UNSAFE_IN_CAPTURE)]
    fn cuMemPoolGetAttribute(sim: &mut Sim, pool: Raw, which: i32, value: MaybeOut<u64>) -> Result {
        require(!value.is_null(), INVALID_VALUE)?;
        let pool = get_own(sim, pool)?;
        match which {
            1..=3 => value.cast().set(i32::from(!pool.forbidden_reuse[which as usize - 1])),
            4 => value.set(pool.threshold),
            5..=8 => {
                let levels = [pool.reserved.now, pool.reserved.highest, pool.used.now, pool.used.highest];
                value.set(levels[which as usize - 5] as u64);
            }
            _ => return Err(INVALID_VALUE),
        }
        Ok(())
    }

    #[since(11020, UNSAFE_IN_CAPTURE)]
    fn cuMemPoolSetAttribute(sim: &mut Sim, pool: Raw, which: i32, value: In<u64>) -> Result {
        let pool = get(sim, pool)?;
        match which {
            1..=3 => pool.forbidden_reuse[which as usize - 1] = value.cast::<i32>().get()? == 0,
            4 => pool.threshold = value.get()?,
            6 if value.get()? == 0 => pool.reserved.highest = pool.reserved.now,
            8 if value.get()? == 0 => pool.used.highest = pool.used.now,
            _ => return Err(INVALID_VALUE),
        }
        Ok(())
    }

    #[since(11020, UNSAFE_IN_CAPTURE)]
    fn cuMemPoolTrimTo(sim: &mut Sim, pool: Raw, keep: usize) -> Result {
        let &mut Pool { id, unsynchronized, .. } = get_own(sim, pool)?;
        trim(sim, id, keep.max(unsynchronized));
        Ok(())
    }

    #[since(11020, UNSAFE_IN_CAPTURE)]
    fn cuMemPoolSetAccess(sim: &mut Sim, pool: Raw, changes: In<Access>, count: usize) -> Result {
        let &mut Pool { id, device: own, mut accessible_to, .. } = get(sim, pool)?;
        for Access { location, flags } in changes.to_vec(count)? {
            let device = accessor(sim, location)?;
            match flags {
                READ_WRITE => accessible_to |= 1 << device,
                0 if own != Some(device) => accessible_to &= !(1 << device),
                0 => return Err(INVALID_DEVICE),
                _ => return Err(INVALID_VALUE),
            }
        }
        get(sim, pool)?.accessible_to = accessible_to;
        for region in sim.regions.values_mut().filter(|region| region.pool == Some(id)) {
            region.accessible_to = accessible_to;
        }
        Ok(())
    }

    #[since(11020, UNSAFE_IN_CAPTURE)]
    fn cuMemPoolGetAccess(sim: &mut Sim, flags: Out<u32>, pool: Raw, location: In<Location>) -> Result {
        let device = accessor(sim, location.get()?)?;
        flags.set(if get(sim, pool)?.accessible_to >> device & 1 == 1 { READ_WRITE } else { 0 })
    }

    #[since(11020, PLAIN)]
    fn cuDeviceGetDefaultMemPool(sim: &mut Sim, pool: Out<Raw>, device: i32) -> Result {
        pool.set(of_device(sim, device)?.0)
    }

    #[since(11020, PLAIN)]
    fn cuDeviceGetMemPool(sim: &mut Sim, pool: Out<Raw>, device: i32) -> Result {
        pool.set(of_device(sim, device)?.1)
    }

    #[since(11020, PLAIN)]
    fn cuDeviceSetMemPool(sim: &mut Sim, device: i32, pool: Raw) -> Result {
        require(Some(device::index(sim, device)?) == get(sim, pool)?.device, INVALID_VALUE)?;
        of_device(sim, device)?.1 = pool;
        Ok(())
    }

    #[since(11020, PLAIN)]
    fn cuMemAllocAsync(sim: &mut Sim, address: Out<u64>, size: usize, stream: Raw) -> Result {
        address.set(allocate(sim, size, None, stream)?)
    }

    #[since(11020, PLAIN)]
    fn cuMemAllocFromPoolAsync(
        sim: &mut Sim,
        address: Out<u64>,
        size: usize,
        pool: Raw,
        stream: Raw,
    ) -> Result {
        address.set(allocate(sim, size, Some(pool), stream)?)
    }

    #[since(11020, PLAIN)]
    fn cuMemFreeAsync(sim: &mut Sim, address: u64, stream: Raw) -> Result {
        if stream::is_default(stream) {
            sim.wait_out_stalls();
        }
        stream::wait_for_room(sim, stream)?;
        let stream = stream::resolve(sim, stream)?;
        if capture::is_capturing(sim, stream) {
            return graph::capture_free(sim, stream, address);
        }
        capture::refuse_unsafe_call(sim)?;
        if address != 0 {
            let &Region { kind, context: owner, .. } = sim.regions.to_free(address, FREEABLE)?;
            require(kind != Kind::Managed, NOT_SUPPORTED)?;
            owner.map_or(Ok(()), |owner| context::check(sim, owner).map(drop))?;
            regions::free_on(sim, address, stream.lane);
        }
        Ok(())
    }
);
