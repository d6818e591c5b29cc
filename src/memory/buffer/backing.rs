//! Memory that is not freed in stream order, but once all its uses are done.

use std::any::Any;
use std::ffi::c_void;

use crate::core::context::ContextHandle;
use crate::core::declare::Raw;
use crate::core::teardown::{Cost, Teardown};
use crate::runtime::ownership::Ownership;
use crate::runtime::release::{Site, Wait};
use crate::runtime::table::Description;
use crate::{AnyHandle, Result, driver};

/// How such memory is given back. Each family that makes buffers has one.
pub(crate) trait Backing: Any + Send + Sync {
    /// Like `Lifecycle::retire`, after the buffer's last use is done.
    fn free(&mut self, address: u64, size: usize, site: &Site) -> Result<(), Wait>;

    /// Lists the handles that it holds.
    fn describe(&self, description: &mut Description);

    /// Like `Lifecycle::check`.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// How many bytes from `address` on one copy or fill may cover.
    fn reach_from(&self, _address: u64) -> usize {
        usize::MAX
    }

    /// For a buffer that is entered in the registry.
    fn ownership(&self) -> Option<&Ownership> {
        None
    }
}

/// Someone else's memory, and what keeps it valid.
pub(super) struct Borrowed(pub Option<AnyHandle>);

impl Backing for Borrowed {
    fn free(&mut self, _: u64, _: usize, _: &Site) -> Result<(), Wait> {
        Ok(())
    }

    fn describe(&self, description: &mut Description) {
        description.holds(&self.0);
    }
}

/// Memory that dies with its context, and whose free waits for every stream there.
pub(super) struct InContext {
    pub context: ContextHandle,
    pub free: Free,
}

pub(super) enum Free {
    Device,
    Host,
    /// The host's own address of the memory, and what keeps that valid.
    Unregister(Raw<c_void>, Option<AnyHandle>),
}

impl Backing for InContext {
    fn free(&mut self, address: u64, _: usize, site: &Site) -> Result<(), Wait> {
        let teardown = Teardown::new(Cost::Waits).inside(self.context.0.root());
        // SAFETY: the buffer owned the memory, which came from the call that this one undoes.
        unsafe {
            match &self.free {
                Free::Device => teardown.run(site, || driver::cuMemFree(address)),
                Free::Host => teardown.run(site, || driver::cuMemFreeHost(address as *mut c_void)),
                // The keep-alive may free the memory.
                Free::Unregister(pointer, _) => {
                    teardown.run_or_retry(site, || driver::cuMemHostUnregister(pointer.0))
                }
            }
        }
    }

    fn describe(&self, description: &mut Description) {
        description.holds([&self.context]);
        if let Free::Unregister(_, keep_alive) = &self.free {
            description.holds(keep_alive);
        }
    }

    fn check(&self) -> Result<()> {
        self.context.0.check()
    }
}
