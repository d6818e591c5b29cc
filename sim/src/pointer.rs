//! What the driver says about an address.

use crate::machine::prelude::*;
use crate::machine::regions::{Kind, Region};
use crate::{context, pool, virtual_memory};

pub const FAMILY: Family = Family::of(ENTRIES);

pub type Own = ();

const HOST: u32 = 1;
const DEVICE: u32 = 2;
const NO_ORDINAL: i32 = -2;

/// Writes a `CU_POINTER_ATTRIBUTE_` value, which is mostly 0 for an address that the driver does not know.
fn write_attribute(state: &mut State, which: i32, out: MaybeOut<u8>, address: u64) -> Result {
    require(!out.is_null(), INVALID_VALUE)?;
    let device = context::current(state).map(|context| context.device);
    let region = state.regions.find(address);
    let wide = |value: &dyn Fn(&Region) -> u64| out.cast().set(region.map_or(0, value));
    let narrow = |value: &dyn Fn(&Region) -> u32| out.cast().set(region.map_or(0, value));
    let is_hosts_too = |region: &Region| region.is_on_host || region.kind == Kind::Managed;
    let read_write =
        |region: &Region| 3 * (region.accessible_to >> device.unwrap_or(region.device) & 1) as u32;
    match which {
        1 => wide(&|region| region.context.unwrap_or(0) as u64), // CONTEXT
        2 => narrow(&|region| if region.is_on_host { HOST } else { DEVICE }), // MEMORY_TYPE
        3 => wide(&|region| region.on_device(address)),          // DEVICE_POINTER
        4 => wide(&|region| if is_hosts_too(region) { region.on_host(address) } else { 0 }), // HOST_POINTER
        7 => wide(&|region| region.id),                          // BUFFER_ID
        8 => narrow(&|region| (region.kind == Kind::Managed).into()), // IS_MANAGED
        9 => out.cast().set(region.map_or(NO_ORDINAL, |region| region.device as i32)), // DEVICE_ORDINAL
        10 => narrow(&|region| (region.kind == Kind::Device).into()), // IS_LEGACY_CUDA_IPC_CAPABLE
        11 => wide(&|region| region.address),                    // RANGE_START_ADDR
        12 => wide(&|region| region.size as u64),                // RANGE_SIZE
        13 => narrow(&|_| 1),                                    // MAPPED
        15 => narrow(&|region| {
            (region.kind == Kind::Device || virtual_memory::is_for_rdma(state, address)).into()
        }), // IS_GPU_DIRECT_RDMA_CAPABLE
        16 => narrow(&read_write),                               // ACCESS_FLAGS
        17 => wide(&|region| pool::handle_of(state, region) as u64), // MEMPOOL_HANDLE
        _ => return Err(INVALID_VALUE),
    }
    Ok(())
}

entry_points!(
    #[since(4000, PLAIN)]
    fn cuPointerGetAttribute(sim: &mut Sim, value: MaybeOut<u8>, which: i32, address: u64) -> Result {
        sim.regions.find(address).ok_or(INVALID_VALUE)?;
        write_attribute(sim, which, value, address)
    }

    #[since(7000, PLAIN)]
    fn cuPointerGetAttributes(
        sim: &mut Sim,
        count: u32,
        which: In<i32>,
        values: In<MaybeOut<u8>>,
        address: u64,
    ) -> Result {
        (0..count as usize)
            .try_for_each(|index| write_attribute(sim, which.at(index)?, values.at(index)?, address))
    }

    #[since(3020, CONTEXT)]
    fn cuMemGetAddressRange_v2(
        sim: &mut Sim,
        base: MaybeOut<u64>,
        size: MaybeOut<usize>,
        address: u64,
    ) -> Result {
        let region = sim.regions.find(address).ok_or(NOT_FOUND)?;
        base.set(region.address);
        size.set(region.size);
        Ok(())
    }
);
