//! Initialization, versions, and finding entry points.

use std::ffi::c_char;

use crate::machine::entry::{Entry, unversioned};
use crate::machine::prelude::*;
use crate::machine::process::{self, Phase};

pub const FAMILY: Family = Family::of(ENTRIES);

pub type Own = ();

const FOUND: i32 = 0;
const SYMBOL_NOT_FOUND: i32 = 1;
const VERSION_NOT_SUFFICIENT: i32 = 2;
const LEGACY_STREAM: u64 = 1;

entry_points!(
    #[since(2000, ANY_TIME)]
    fn cuInit(sim: &mut Sim, flags: u32) -> Result {
        require(flags == 0, INVALID_VALUE)?;
        require(sim.config.devices > 0, NO_DEVICE)?;
        match sim.process.phase {
            Phase::Uninitialized => {
                process::start(sim);
                crate::device::start(sim);
                Ok(())
            }
            Phase::Running => Ok(()),
            Phase::Forked => Err(NOT_INITIALIZED),
            Phase::Exiting => Err(DEINITIALIZED),
        }
    }

    #[since(2020, ANY_TIME)]
    fn cuDriverGetVersion(sim: &mut Sim, version: Out<i32>) -> Result {
        version.set(sim.config.driver_version)
    }

    #[since(6000, ANY_TIME)]
    fn cuGetErrorName(_sim: &mut Sim, result: i32, name: Out<*const c_char>) -> Result {
        describe(result, name)
    }

    #[since(6000, ANY_TIME)]
    fn cuGetErrorString(_sim: &mut Sim, result: i32, text: Out<*const c_char>) -> Result {
        describe(result, text)
    }

    #[since(12000, ANY_TIME)]
    fn cuGetProcAddress_v2(
        sim: &mut Sim,
        name: Text,
        address: Out<usize>,
        version: i32,
        flags: u64,
        status: MaybeOut<i32>,
    ) -> Result {
        find(sim, name, address, version, flags, status)
    }

    #[since(11030, ANY_TIME)]
    fn cuGetProcAddress(sim: &mut Sim, name: Text, address: Out<usize>, version: i32, flags: u64) -> Result {
        find(sim, name, address, version, flags, MaybeOut::NULL)?;
        require(address.get()? != 0, NOT_FOUND)
    }

    /// NVIDIA's own libraries ask for the driver's private interfaces. This is the answer for an unknown one.
    #[since(3000, ANY_TIME)]
    fn cuGetExportTable(_sim: &mut Sim, table: Out<usize>, _id: usize) -> Result {
        table.set(0).and(Err(INVALID_VALUE))
    }
);

fn find(
    state: &State,
    name: Text,
    address: Out<usize>,
    version: i32,
    flags: u64,
    status: MaybeOut<i32>,
) -> Result {
    let name = name.get()?;
    require(version <= state.config.driver_version, INVALID_VALUE)?;
    require(flags <= LEGACY_STREAM, NOT_SUPPORTED)?;
    let exists =
        |entry: &&Entry| unversioned(entry.symbol) == name && entry.since <= state.config.driver_version;
    let versions = || Entry::all().filter(exists).filter(|_| !state.config.hidden.contains(&name));
    let found = versions().filter(|entry| entry.since <= version).max_by_key(|entry| entry.since);
    status.set(match (found, versions().next()) {
        (Some(_), _) => FOUND,
        (None, Some(_)) => VERSION_NOT_SUFFICIENT,
        (None, None) => SYMBOL_NOT_FOUND,
    });
    address.set(found.map_or(0, |entry| (entry.address)()))
}

fn describe(result: i32, out: Out<*const c_char>) -> Result {
    let name = name_of(result);
    out.set(name.map_or(std::ptr::null(), |name| name.as_ptr()))?;
    require(name.is_some(), INVALID_VALUE)
}
