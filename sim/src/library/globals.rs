//! The global variables that some code has in one context. They begin as zeros.

use crate::machine::prelude::*;
use crate::machine::regions::{self, Kind};
use crate::memory;

#[derive(Default)]
pub struct Globals(Vec<Global>);

struct Global {
    name: String,
    address: u64,
    size: usize,
}

impl Globals {
    /// In the current context, from the name and the size of each.
    pub fn allocate(sim: &mut Sim, declared: &[(String, usize)]) -> Result<Globals> {
        let mut globals = Globals::default();
        for (name, size) in declared.iter().cloned() {
            let region =
                memory::allocate(sim, Kind::Other(c"module"), size).inspect_err(|_| globals.free(sim))?;
            // SAFETY: the region has just been allocated, with this size.
            unsafe { (region.address as *mut u8).write_bytes(0, size) };
            globals.0.push(Global { name, address: sim.regions.insert(region), size });
        }
        Ok(globals)
    }

    pub fn find(&self, name: &str, address: MaybeOut<u64>, size: MaybeOut<usize>) -> Result {
        let global = self.0.iter().find(|global| global.name == name).ok_or(NOT_FOUND)?;
        address.set(global.address);
        size.set(global.size);
        Ok(())
    }

    pub fn free(&self, state: &mut State) {
        self.0.iter().for_each(|global| regions::free_now(state, global.address));
    }
}
