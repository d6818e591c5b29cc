//! Devices, which describe themselves much as an H100 does, and how much of their memory is taken.

use crate::machine::prelude::*;
use crate::{context, documented, pool};

pub const FAMILY: Family = Family::of(ENTRIES);

pub const MULTIPROCESSORS: u32 = 132;
pub const MAX_GRID: [u32; 3] = [i32::MAX as u32, 65535, 65535];
pub const MAX_BLOCK: [u32; 3] = [1024, 1024, 64];
pub const MAX_THREADS: u32 = 1024;
pub const SHARED_BYTES: i32 = 48 << 10;
pub const SHARED_BYTES_BY_OPTING_IN: i32 = 227 << 10;

#[derive(Default)]
pub struct Own {
    taken: Vec<usize>,
    /// Devices and bytes that come back at the next synchronization.
    deferred: Vec<(usize, usize)>,
}

pub fn start(state: &mut State) {
    state.device.taken = vec![0; state.config.devices];
    context::start(state);
    pool::start(state);
}

pub fn index(state: &State, device: i32) -> Result<usize> {
    usize::try_from(device).ok().filter(|index| *index < state.config.devices).ok_or(INVALID_DEVICE)
}

pub fn has_pools(state: &State, device: usize) -> bool {
    !state.config.without_pools.contains(&device)
}

pub fn has_virtual_memory(state: &State, device: usize) -> bool {
    !state.config.without_virtual_memory.contains(&device)
}

pub fn free_bytes(state: &State, device: usize) -> usize {
    state.config.device_memory - state.device.taken[device]
}

/// Takes some of a device's memory, if need be from what its pools keep in reserve.
pub fn charge(state: &mut State, device: usize, bytes: usize) -> Result {
    if bytes > free_bytes(state, device) {
        pool::trim_all_of(state, device);
    }
    require(bytes <= free_bytes(state, device), OUT_OF_MEMORY)?;
    state.device.taken[device] += bytes;
    Ok(())
}

pub fn refund(state: &mut State, device: usize, bytes: usize) {
    state.device.taken[device] -= bytes;
}

/// For memory that no pool has, and that was freed in stream order.
pub fn refund_later(state: &mut State, device: usize, bytes: usize) {
    match state.device.deferred.iter_mut().find(|(known, _)| *known == device) {
        Some((_, total)) => *total += bytes,
        None => state.device.deferred.push((device, bytes)),
    }
}

pub fn refund_deferred(state: &mut State) {
    std::mem::take(&mut state.device.deferred)
        .into_iter()
        .for_each(|(device, bytes)| refund(state, device, bytes));
}

/// How many blocks of `threads` a multiprocessor runs at once.
pub fn resident_blocks(threads: u32) -> u32 {
    (2048 / threads.max(1).next_multiple_of(32)).min(32)
}

entry_points!(
    #[since(2000, PLAIN)]
    fn cuDeviceGetCount(sim: &mut Sim, count: Out<i32>) -> Result {
        count.set(sim.config.devices as i32)
    }

    #[since(2000, PLAIN)]
    fn cuDeviceGet(sim: &mut Sim, device: Out<i32>, ordinal: i32) -> Result {
        device.set(index(sim, ordinal)? as i32)
    }

    #[since(2000, PLAIN)]
    fn cuDeviceGetName(sim: &mut Sim, name: MaybeOut<u8>, size: i32, device: i32) -> Result {
        require(!name.is_null() && size > 0, INVALID_VALUE)?;
        name.set_text(size as usize, &format!("cuhandle simulated GPU {}", index(sim, device)?));
        Ok(())
    }

    #[since(11040, PLAIN)]
    fn cuDeviceGetUuid_v2(sim: &mut Sim, uuid: Out<[u8; 16]>, device: i32) -> Result {
        let mut bytes = *b"cuhandle-sim-gpu";
        bytes[15] = index(sim, device)? as u8;
        uuid.set(bytes)
    }

    #[since(3020, PLAIN)]
    fn cuDeviceTotalMem_v2(sim: &mut Sim, bytes: Out<usize>, device: i32) -> Result {
        index(sim, device)?;
        bytes.set(sim.config.device_memory)
    }

    #[since(2000, PLAIN)]
    fn cuDeviceGetAttribute(sim: &mut Sim, value: Out<i32>, which: i32, device: i32) -> Result {
        value.set(attribute(sim, which, index(sim, device)?)?)
    }

    #[since(4000, PLAIN)]
    fn cuDeviceCanAccessPeer(sim: &mut Sim, can: Out<i32>, device: i32, peer: i32) -> Result {
        can.set((index(sim, device)? != index(sim, peer)?).into())
    }

    #[since(3020, CONTEXT)]
    fn cuMemGetInfo_v2(sim: &mut Sim, free: MaybeOut<usize>, total: MaybeOut<usize>) -> Result {
        let device = context::current(sim)?.device;
        free.set(free_bytes(sim, device));
        total.set(sim.config.device_memory);
        Ok(())
    }
);

/// A `CU_DEVICE_ATTRIBUTE_` value. Those that are not simulated are 0.
fn attribute(state: &State, which: i32, device: usize) -> Result<i32> {
    require(which <= documented::last_device_attribute(state), INVALID_VALUE)?;
    Ok(match which {
        1 => MAX_THREADS as i32,
        2..=4 => MAX_BLOCK[which as usize - 2] as i32,
        5..=7 => MAX_GRID[which as usize - 5] as i32,
        8 => SHARED_BYTES,
        10 => 32,       // WARP_SIZE
        11 => i32::MAX, // MAX_PITCH
        14 => 512,      // TEXTURE_ALIGNMENT
        16 => MULTIPROCESSORS as i32,
        33 => device as i32, // PCI_BUS_ID
        39 => 2048,          // MAX_THREADS_PER_MULTIPROCESSOR
        51 => 32,            // TEXTURE_PITCH_ALIGNMENT
        75 => 9,             // COMPUTE_CAPABILITY_MAJOR
        97 => SHARED_BYTES_BY_OPTING_IN,
        // Host memory mapped and registered, concurrent kernels, unified addresses, priorities, managed memory.
        19 | 31 | 41 | 78 | 83 | 99 | 113 => 1,
        // CONCURRENT_MANAGED_ACCESS, CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM
        89 | 91 => (!state.config.strict).into(),
        125 => 1, // IPC_EVENT_SUPPORTED
        // Virtual memory, shared by file descriptor, for RDMA, also on the host.
        103 | 119 if !crate::machine::platform::HAS_FILE_DESCRIPTORS => 0,
        102 | 103 | 110 | 141 => has_virtual_memory(state, device).into(),
        // Pools, shared by file descriptor, also on the host.
        115 | 119 | 142 => has_pools(state, device).into(),
        9.. => 0,
        _ => return Err(INVALID_VALUE),
    })
}
