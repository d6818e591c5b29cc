//! The memory that each device sets aside for allocation nodes. Launches grow it, and it stays when they end.

use std::collections::BTreeMap;

use super::action::{Action, Allocation};
use crate::device;
use crate::machine::prelude::*;
use crate::pool::{CHUNK, Level};

const USED: i32 = 0;
const USED_HIGH: i32 = 1;
const RESERVED: i32 = 2;
const RESERVED_HIGH: i32 = 3;

/// By device.
pub type Reserves = BTreeMap<usize, Reserve>;

#[derive(Default)]
pub struct Reserve {
    bytes: Level,
    /// The region id of what launches have allocated, by address. Some of it may be gone.
    allocated: BTreeMap<u64, u64>,
}

fn of(state: &mut State, device: usize) -> &mut Reserve {
    state.graph.reserves.entry(device).or_default()
}

/// The size of each allocation that still exists, by address, and whether its free is queued.
fn existing(state: &mut State, device: usize) -> BTreeMap<u64, (usize, bool)> {
    let State { graph, regions, .. } = state;
    let mut found = BTreeMap::new();
    graph.reserves.entry(device).or_default().allocated.retain(|address, id| {
        let region = regions.find_even_freed(*address).filter(|region| region.id == *id);
        found.extend(region.map(|region| (*address, (region.size, region.freed_after.is_some()))));
        region.is_some()
    });
    found
}

/// Sets aside what a launch of `actions` needs at its peak. Memory whose free is queued serves again.
pub fn provide_for(state: &mut State, actions: &[Action]) -> Result {
    let mut devices: Vec<_> =
        actions.iter().filter_map(Action::allocation).map(|allocation| allocation.device).collect();
    devices.dedup();
    for device in devices {
        let unfreed = existing(state, device).into_iter().filter(|(_, (_, is_leaving))| !is_leaving);
        let mut live: BTreeMap<_, _> = unfreed.map(|(address, (size, _))| (address, size)).collect();
        let (mut now, mut peak) = (live.values().sum::<usize>(), 0);
        for action in actions {
            match action {
                Action::Allocate(own @ Allocation { size, .. }) if own.device == device => {
                    now += size - live.insert(own.address(), *size).unwrap_or(0);
                }
                Action::Free(address) => now -= live.remove(address).unwrap_or(0),
                _ => {}
            }
            peak = peak.max(now);
        }
        let reserved = of(state, device).bytes.now;
        let needed = peak.next_multiple_of(CHUNK).max(reserved);
        device::charge(state, device, needed - reserved)?;
        of(state, device).bytes.set(needed);
    }
    Ok(())
}

pub fn note_allocated(state: &mut State, allocation: &Allocation) {
    of(state, allocation.device).allocated.insert(allocation.address(), allocation.region);
}

/// Gives back what neither an allocation nor a pending launch needs.
pub fn trim(state: &mut State, device: usize) {
    let in_use: usize = existing(state, device).values().map(|(size, _)| size).sum();
    let bytes = &mut of(state, device).bytes;
    let spare = bytes.now.saturating_sub(in_use.next_multiple_of(CHUNK));
    bytes.now -= spare;
    device::refund(state, device, spare);
}

entry_points!(
    #[since(11040, PLAIN)]
    fn cuDeviceGraphMemTrim(sim: &mut Sim, device: i32) -> Result {
        device::index(sim, device).map(|device| trim(sim, device))
    }

    #[since(11040, PLAIN)]
    fn cuDeviceGetGraphMemAttribute(sim: &mut Sim, device: i32, which: i32, value: Out<u64>) -> Result {
        let device = device::index(sim, device)?;
        match which {
            USED | RESERVED => value.set(of(sim, device).bytes.now as u64),
            USED_HIGH | RESERVED_HIGH => value.set(of(sim, device).bytes.highest as u64),
            _ => Err(INVALID_VALUE),
        }
    }

    #[since(11040, PLAIN)]
    fn cuDeviceSetGraphMemAttribute(sim: &mut Sim, device: i32, which: i32, value: In<u64>) -> Result {
        let device = device::index(sim, device)?;
        require(matches!(which, USED_HIGH | RESERVED_HIGH) && value.get()? == 0, INVALID_VALUE)?;
        let bytes = &mut of(sim, device).bytes;
        bytes.highest = bytes.now;
        Ok(())
    }
);
