//! Regions: every range of addresses that the driver knows as memory, and how each is freed.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::ops::Range;
use std::sync::Arc;

use super::clock::{Clock, History, WHOLE, overlap};
use super::lanes::{self, LaneId};
use super::prelude::*;
use super::storage::Storage;
use super::work::Op;
use crate::{device, pool};

/// The id of regions that may take each other's place under a graph, and that one copy may span.
pub const REMAPPABLE: u64 = 0;

/// A set of devices.
pub const ALL_DEVICES: u64 = u64::MAX;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Device,
    Managed,
    Pinned,
    Registered,
    /// The device addresses of registered memory, with nothing behind them.
    DeviceView,
    Pooled,
    /// Another family's, which only that family frees.
    Other(&'static CStr),
}

pub struct Region {
    pub address: u64,
    pub size: usize,
    pub kind: Kind,
    pub id: u64,
    pub device: usize,
    pub is_on_host: bool,
    /// The context that it dies with.
    pub context: Option<Raw>,
    /// The devices whose kernels may use it, without peer access.
    pub accessible_to: u64,
    /// Those of `cuMemHostAlloc` or `cuMemHostRegister`.
    pub flags: u32,
    /// The id of the pool that it goes back to.
    pub pool: Option<u64>,
    /// How many of its device's bytes it gives back when it goes.
    pub charge: usize,
    pub storage: Option<Arc<Storage>>,
    /// Where the same bytes are too, for registered memory whose device address is not the host's.
    pub twin: Option<u64>,
    pub history: History,
    /// Once its free is queued: what comes before that.
    pub freed_after: Option<Clock>,
}

impl Region {
    /// Device memory that belongs to no context, over addresses that someone else keeps.
    pub fn new(id: u64, kind: Kind, address: u64, size: usize, device: usize) -> Region {
        Region {
            address,
            size,
            kind,
            id,
            device,
            is_on_host: false,
            context: None,
            accessible_to: 1 << device,
            flags: 0,
            pool: None,
            charge: 0,
            storage: None,
            twin: None,
            history: History::default(),
            freed_after: None,
        }
    }

    /// Like `new`, over all the storage that it keeps.
    pub fn over(id: u64, kind: Kind, storage: Arc<Storage>, size: usize, device: usize) -> Region {
        let address = storage.address;
        Region { storage: Some(storage), ..Region::new(id, kind, address, size, device) }
    }

    pub fn range(&self) -> Range<u64> {
        self.address..self.address + self.size as u64
    }

    /// The device's address of one of its bytes.
    pub fn on_device(&self, address: u64) -> u64 {
        self.twin
            .filter(|_| self.kind != Kind::DeviceView)
            .map_or(address, |twin| twin + (address - self.address))
    }

    /// Where one of its bytes really is.
    pub fn on_host(&self, address: u64) -> u64 {
        self.twin
            .filter(|_| self.kind == Kind::DeviceView)
            .map_or(address, |twin| twin + (address - self.address))
    }

    fn check_free(&self, state: &State, after: &Clock) {
        self.history.check(&state.lanes, after, &WHOLE, format_args!("{:#x} is freed", self.address));
    }
}

#[derive(Default)]
pub struct Regions(BTreeMap<u64, Region>);

impl Regions {
    /// Returns its address.
    pub fn insert(&mut self, region: Region) -> u64 {
        let address = region.address;
        self.0.insert(address, region);
        address
    }

    /// The region that holds `address`, unless its free has been queued.
    pub fn find(&self, address: u64) -> Option<&Region> {
        self.find_even_freed(address).filter(|region| region.freed_after.is_none())
    }

    pub fn find_mut(&mut self, address: u64) -> Option<&mut Region> {
        self.find_even_freed_mut(address).filter(|region| region.freed_after.is_none())
    }

    pub fn find_even_freed(&self, address: u64) -> Option<&Region> {
        let (_, region) = self.0.range(..=address).next_back()?;
        region.range().contains(&address).then_some(region)
    }

    pub fn find_even_freed_mut(&mut self, address: u64) -> Option<&mut Region> {
        let (_, region) = self.0.range_mut(..=address).next_back()?;
        region.range().contains(&address).then_some(region)
    }

    /// Where the byte at `address` really is.
    pub fn on_host(&self, address: u64) -> u64 {
        self.find_even_freed(address).map_or(address, |region| region.on_host(address))
    }

    pub fn overlaps(&self, range: &Range<u64>) -> bool {
        self.0.range(..range.end).next_back().is_some_and(|(_, region)| overlap(&region.range(), range))
    }

    /// The region that a caller wants to free, which must begin at `address` and be of one of `kinds`.
    pub fn to_free(&self, address: u64, kinds: &[Kind]) -> Result<&Region> {
        let Some(region) = self.find(address) else {
            violation::record(Violation::DoubleFree, format_args!("{address:#x} is not allocated"));
            return Err(INVALID_VALUE);
        };
        require(region.address == address && kinds.contains(&region.kind), INVALID_VALUE).map(|()| region)
    }

    pub fn count(&self, kind: Kind) -> usize {
        self.0.values().filter(|region| region.kind == kind && region.freed_after.is_none()).count()
    }

    pub fn values_mut(&mut self) -> impl Iterator<Item = &mut Region> {
        self.0.values_mut()
    }
}

/// Frees the region that begins at `address`. The host must know that its uses are complete.
pub fn free_now(state: &mut State, address: u64) {
    if let Some(region) = state.regions.find(address) {
        region.check_free(state, &Clock::default());
        remove(state, address);
    }
}

/// Frees the region that begins at `address` when `lane` gets there. Its uses must be ordered before that.
pub fn free_on(state: &mut State, address: u64, lane: LaneId) {
    let after = state.lanes.before_next(lane);
    let Some(region) = state.regions.find(address) else { return };
    region.check_free(state, &after);
    let id = region.id;
    pool::free_queued(state, address);
    if let Some(region) = state.regions.find_mut(address) {
        region.freed_after = Some(after);
    }
    let finish = move |state: &mut State| {
        // Its pool or its graph may have allocated it again meanwhile.
        let is_this_free = |after: &Clock| state.lanes.has_passed(after);
        let region = state.regions.0.get(&address).filter(|region| region.id == id);
        if region.and_then(|region| region.freed_after.as_ref()).is_some_and(is_this_free) {
            remove(state, address);
        }
    };
    lanes::submit(state, lane, Op::bookkeeping(finish).into());
}

/// Frees what dies with `context`.
pub fn context_ended(state: &mut State, context: Raw) {
    let dead = state.regions.0.values().filter(|region| region.context == Some(context));
    for address in dead.map(|region| region.address).collect::<Vec<_>>() {
        remove(state, address);
    }
}

fn remove(state: &mut State, address: u64) {
    if let Some(region) = state.regions.0.remove(&address) {
        let refund = if region.freed_after.is_some() { device::refund_later } else { device::refund };
        refund(state, region.device, region.charge);
        pool::give_back(state, &region);
        if let Some(twin) = region.twin {
            state.regions.0.remove(&twin);
        }
    }
}
