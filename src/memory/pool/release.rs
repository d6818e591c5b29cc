//! The last release of a pool that is ours: it gives up its memory, and becomes a [spare](spares) or is destroyed.

use std::ptr::null_mut;
use std::time::{Duration, Instant};

use super::frees::PendingFrees;
use super::{Access, Pool, PoolAttribute, on_device, spares};
use crate::core::device::device_count;
use crate::core::imports;
use crate::core::teardown::{Cost, Teardown};
use crate::runtime::registry::Key;
use crate::runtime::release::{Site, Wait};
use crate::runtime::scope::relaxed;
use crate::status::driver_codes;
use crate::{Error, Result, Status, driver};

/// How long a pool waits to be empty, where that may never come. Destroying it races worst with the first call to see
/// one of its frees, and we cannot make that call for a stream that is being destroyed, or is not ours to touch.
const PATIENCE: Duration = Duration::from_millis(100);

/// Where a released pool's memory is.
#[derive(PartialEq)]
enum Memory {
    Gone,
    /// We are still waiting for some stream, though perhaps for an unrelated one.
    MayBeBehindWork,
    /// Only other code can free it, or synchronize its free.
    OutOfReach,
}

/// How far the release has got, between its tries.
#[derive(Default)]
pub(crate) struct Leaving {
    frees: Option<PendingFrees>,
    deadline: Option<Instant>,
}

impl Pool {
    pub(super) fn release(&mut self, site: &Site) -> Result<(), Wait> {
        if self.sharing.is_imported() {
            return imports::give_up::<Pool>(Key::of(self.raw.0), || self.destroy(site));
        }
        if let Some(heap) = &self.heap {
            self.streams.get_mut().extend(heap.streams_freed_on());
            heap.dissolve(site)?;
        }
        site.permit_driver()?;
        match self.empty_and_keep(site) {
            Ok(true) => Ok(()),
            Err(Wait::Failed(error)) if is_final(&error) => self.destroy(site),
            outcome => outcome.and_then(|_| self.destroy(site)),
        }
    }

    /// Whether it has become a spare. If not, now is the time to destroy it.
    fn empty_and_keep(&mut self, site: &Site) -> Result<bool, Wait> {
        let is_late =
            Instant::now() >= *self.leaving.deadline.get_or_insert_with(|| Instant::now() + PATIENCE);
        let memory = if self.trim_to_nothing()? { Memory::Gone } else { self.synchronize_frees(site)? };
        // A spare has no peers, and one that loses its access under queued work faults.
        let is_ready =
            memory == Memory::Gone || (memory == Memory::OutOfReach || is_late) && self.peers()?.is_empty();
        if is_ready && self.become_spare()? {
            return Ok(true);
        }
        let may_destroy = memory == Memory::Gone || memory == Memory::OutOfReach && is_late;
        if may_destroy { Ok(false) } else { Err(Wait::Poll) }
    }

    fn synchronize_frees(&mut self, site: &Site) -> Result<Memory, Wait> {
        let passes = (site.permit()?, site.no_stall()?);
        let frees = self.leaving.frees.take().unwrap_or_else(|| PendingFrees::of(self, false));
        let all_seen = self.leaving.frees.insert(frees).see_done()?;
        drop(passes);
        Ok(match self.trim_to_nothing()? {
            true => Memory::Gone,
            false if all_seen => Memory::OutOfReach,
            false => Memory::MayBeBehindWork,
        })
    }

    /// Whether that leaves it with no memory. The threshold leaves the rest to other code's next synchronization.
    fn trim_to_nothing(&self) -> Result<bool> {
        // SAFETY: the pool is alive.
        relaxed(|| unsafe {
            PoolAttribute::RELEASE_THRESHOLD.write(self.raw.0, 0)?;
            driver::cuMemPoolTrimTo(self.raw.0, 0)?;
            Ok(PoolAttribute::RESERVED_MEM_CURRENT.read(self.raw.0)? == 0)
        })
    }

    /// Whether it did.
    fn become_spare(&self) -> Result<bool> {
        let (Some(recipe), mut current) = (self.recipe, null_mut()) else { return Ok(false) };
        relaxed(|| {
            driver::cuDeviceGetMemPool(&mut current, self.device).and_then(|()| self.revoke_peer_access())
        })?;
        // If other code has made it the device's pool, destroying it brings the default one back. Nothing may fail
        // after the `put`, or the release would be tried again.
        Ok(current != self.raw.0 && spares::put(recipe, self))
    }

    fn destroy(&self, site: &Site) -> Result<(), Wait> {
        // The fault has had its report.
        if self.sharing.is_stranded() {
            return Ok(());
        }
        Teardown::new(Cost::Alone).run(site, || {
            // SAFETY: the pool is alive.
            let is_empty =
                unsafe { PoolAttribute::RESERVED_MEM_CURRENT.read(self.raw.0) }.is_ok_and(|bytes| bytes == 0);
            let revoked = if is_empty { self.revoke_peer_access() } else { Ok(()) };
            // SAFETY: it is ours, and this is the last use. The driver keeps it until its last block is freed.
            unsafe { driver::cuMemPoolDestroy(self.raw.0) }.and(revoked)
        })
    }

    /// The driver lets a later pool at the same address inherit peers' access.
    pub(super) fn revoke_peer_access(&self) -> Result<()> {
        self.peers()?.into_iter().try_for_each(|peer| self.set_access(peer, Access::None))
    }

    /// The other devices that have access.
    fn peers(&self) -> Result<Vec<i32>> {
        let mut peers = Vec::new();
        for peer in (0..device_count()?).filter(|peer| *peer != self.device) {
            let mut flags = 0;
            // SAFETY: the pool is alive.
            relaxed(|| unsafe { driver::cuMemPoolGetAccess(&mut flags, self.raw.0, &on_device(peer)) })?;
            peers.extend((flags != Access::None.flags()).then_some(peer));
        }
        Ok(peers)
    }
}

/// Whether trying again is pointless. Destroying a pool works even after a kernel's fault.
fn is_final(error: &Error) -> bool {
    error.status() == Status::UNSUPPORTED || driver_codes::is_sticky(error.status().code())
}
