//! Memory that is not freed in stream order, but once all its uses are done.

use std::any::Any;
use std::ffi::c_void;
use std::ops::Range;

use super::Location;
use crate::core::context::{Context, ContextHandle};
use crate::core::teardown::{Cost, Teardown};
use crate::core::uses::StreamOnThread;
use crate::memory::pool::has_pools;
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

    /// Whether `range` lies all on the host or all on devices.
    fn is_of_one_kind(&self, _range: Range<u64>) -> bool {
        true
    }

    /// Whether `free` only lets go of memory whose own free follows the work of `stream`.
    fn follows(&self, _stream: &StreamOnThread) -> bool {
        false
    }

    /// Whether its caller takes a flush as the sign that the memory is free of all work.
    fn is_awaited_by_flush(&self) -> bool {
        false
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

    fn is_awaited_by_flush(&self) -> bool {
        self.0.is_none()
    }
}

/// An allocation that dies with its context.
pub(super) struct InContext {
    pub context: ContextHandle,
    pub location: Location,
}

impl Backing for InContext {
    fn free(&mut self, address: u64, _: usize, site: &Site) -> Result<(), Wait> {
        let (context, location) = (self.context.0.root(), self.location);
        site.permit_driver()?;
        if !location.is_host_accessible() && has_pools(context.device)? {
            return free_without_stalling(context, address, site);
        }
        // SAFETY: the buffer owned the memory, which came from the call that this one undoes.
        Teardown::new(Cost::Waits).inside(context).run(site, || unsafe {
            match location.device() {
                ..0 => driver::cuMemFreeHost(address as *mut c_void),
                _ => driver::cuMemFree(address),
            }
        })
    }

    fn describe(&self, description: &mut Description) {
        description.holds([&self.context]);
    }

    fn check(&self) -> Result<()> {
        self.context.0.check()
    }
}

/// `cuMemFree` would hold up every launch in the context until all its work is done. This holds up nothing, though it
/// takes milliseconds (`plain_free_async` in the probe).
fn free_without_stalling(context: &Context, address: u64, site: &Site) -> Result<(), Wait> {
    site.permit_held_up()?;
    if context.is_dead()? {
        return Ok(());
    }
    let side = context.side_stream().inspect_err(|error| _ = context.note_fault(error))?;
    // SAFETY: the buffer owned the memory, and the stream lives as long as its context.
    Teardown::new(Cost::HeldUp).inside(context).run(site, || unsafe {
        driver::cuMemFreeAsync(address, side).and_then(|()| driver::cuStreamSynchronize(side))
    })
}
