//! A buffer's last release.

use super::{Buffer, Order, Origin};
use crate::Result;
use crate::core::fence::Fence;
use crate::core::hold::Hold;
use crate::core::stream::{Capture, Stream};
use crate::core::uses::{Reach, StreamOnThread, Uses};
use crate::memory::cache::Block;
use crate::runtime::bytes::Tally;
use crate::runtime::prefetch_for_writing;
use crate::runtime::release::{By, Site, Wait};

/// How far the release has got, between its tries.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Progress {
    /// If the deallocation stream is capturing, work with the raw address may be in its graph.
    Unchecked,
    /// No graph needs the buffer, or none any more.
    PastGraph,
    /// The deallocation stream's work has become one of the uses, and the stream is not touched again.
    PastHome,
}

impl Buffer {
    /// The common case of `release`: pool memory with no other uses goes to its stream's cache, or is freed there.
    #[inline(always)]
    pub(super) fn release_by_shortcut(&mut self, site: &Site) -> bool {
        let Order { home: Some(home), uses } = self.order.get_mut() else { return false };
        let Origin::Pooled { pool: Some(pool), class } = &self.origin else { return false };
        if !uses.is_empty() {
            // Another thread is often allocating on the stream. These arrive while the uses are being asked about.
            prefetch_for_writing(home.stream.as_ref().slot());
            home.stream.0.cache.prefetch();
            return false;
        }
        let stream = &home.stream.0;
        let Some(shortcut) = stream.cache.shortcut.get() else { return false };
        let done = match *class {
            Some(class) => {
                pool.0.device == shortcut.device
                    && !*self.exported.get_mut()
                    && site.permit().is_ok()
                    && shortcut.can_cache(stream)
                    && stream
                        .cache
                        .put(Block { pool: pool.0.number, class, address: self.address }, shortcut.device)
            }
            None => {
                let pass = site.steady_captures();
                pass.is_ok() && shortcut.is_clear(stream) && stream.free(self.address).is_ok()
            }
        };
        if done {
            site.local.counters.bytes.subtract(pool.0.location.device(), Tally::Live, self.size);
        }
        done
    }

    pub(super) fn release(&mut self, site: &Site) -> Result<(), Wait> {
        let outcome = self.give_back(site).map_err(|wait| self.give_to_open_capture().unwrap_or(wait));
        if let (Some(tally), Some(location)) = (self.tally, self.location) {
            site.local.counters.bytes.subtract(location.device(), tally, self.size);
            self.tally = match &outcome {
                Ok(()) => None,
                Err(Wait::HeldBy(_)) => Some(Tally::Live),
                Err(_) => Some(Tally::AwaitingRelease),
            };
            if let Some(tally) = self.tally {
                site.local.counters.bytes.add(location.device(), tally, self.size);
            }
        }
        outcome
    }

    /// For a release that is put off before it has looked at its stream.
    fn give_to_open_capture(&mut self) -> Option<Wait> {
        let home = self.order.get_mut().home.as_ref().filter(|_| self.progress == Progress::Unchecked)?;
        let hold = home.stream.0.hold_of_open_capture(home.thread)?;
        self.progress = Progress::PastGraph;
        Some(Wait::HeldBy(hold.into_any()))
    }

    #[inline]
    fn give_back(&mut self, site: &Site) -> Result<(), Wait> {
        let Buffer { address, size, origin, order, progress, exported, .. } = self;
        let Order { home, uses } = order.get_mut();
        let block = match origin {
            Origin::Empty => return Ok(()),
            Origin::View(parent) => {
                // A view is one of its deallocation stream's buffers, so its caller vouches for that stream.
                if let Some(parent) = parent.take_if(|_| site.is_callers_release()) {
                    parent.0.into_any().release(By::Caller);
                }
                return Ok(());
            }
            _ => home
                .as_ref()
                .filter(|_| !*exported.get_mut())
                .and_then(|home| block_for(origin, *address, home)),
        };

        if let Some(home) = home.as_ref().filter(|_| *progress != Progress::PastHome) {
            site.permit()?;
            match home.reach(site.is_callers_release())? {
                Reach::Through(stream) => {
                    if let Some(block) = block
                        && try_cache(block, &stream.0, uses, progress, site)?
                    {
                        return Ok(());
                    }
                    let pooled = matches!(origin, Origin::Pooled { .. }).then_some(*address);
                    if free_or_fence(pooled, block, &stream.0, uses, progress, site)? {
                        return Ok(());
                    }
                }
                Reach::Untouchable => uses.add_context(home.context()),
                Reach::Dead => {}
            }
            *progress = Progress::PastHome;
        }

        uses.settle(site)?;
        match (origin, home) {
            (Origin::Backed(backing), _) => backing.free(*address, *size, site),
            (_, home) => {
                let context = home.as_ref().expect("pool memory has a deallocation stream").context();
                // After a reset the free needs a new primary context, which takes long to make.
                if context.0.was_lost() { site.permit_waiting() } else { site.permit() }?;
                let _pass = site.no_stall()?;
                context.free_idle(*address)
            }
        }
    }
}

/// The buffer as a block for the cache of `home`, if it can be one.
fn block_for(origin: &Origin, address: u64, home: &StreamOnThread) -> Option<Block> {
    let Origin::Pooled { pool: Some(pool), class: Some(class) } = origin else { return None };
    home.stream.0.caches(&pool.0).then(|| Block { pool: pool.0.number, class: *class, address })
}

/// Caches a block once its other uses are done. A capture that has begun since its release is no obstacle.
fn try_cache(
    block: Block,
    stream: &Stream,
    uses: &mut Uses,
    progress: &mut Progress,
    site: &Site,
) -> Result<bool, Wait> {
    if *progress == Progress::Unchecked {
        if stream.may_capture() && stream.capture()? != Capture::None {
            return Ok(false);
        }
        *progress = Progress::PastGraph;
    }
    // No one waits for a block to reach the cache, so a poller that is awake anyway spares the caller a query.
    if !uses.is_empty() && site.can_leave_to_poller() {
        return Err(Wait::Poll);
    }
    uses.settle(site)?;
    Ok(stream.cache.put(block, stream.context().device()))
}

/// Frees pool memory that has no other uses on its deallocation stream, and says so. For anything else, it
/// turns that stream's work into a use.
#[inline(never)]
fn free_or_fence(
    pooled: Option<u64>,
    block: Option<Block>,
    stream: &Stream,
    uses: &mut Uses,
    progress: &mut Progress,
    site: &Site,
) -> Result<bool, Wait> {
    let _pass = site.steady_captures()?;
    match stream.capture()? {
        Capture::None => *progress = Progress::PastGraph,
        Capture::Active if *progress == Progress::Unchecked => {
            let hold = Hold::of_capture(stream)?.ok_or(Wait::Poll)?;
            *progress = Progress::PastGraph;
            return Err(Wait::HeldBy(hold.into_any()));
        }
        _ => return Err(Wait::Capture),
    }
    let address = pooled.filter(|_| uses.is_empty());
    // Of these calls, only a free on a created stream is never held up.
    let _no_stall = (address.is_none() || stream.is_default()).then(|| site.no_stall()).transpose()?;
    match (address, block) {
        (Some(_), Some(block)) => stream.cache_or_free(block)?,
        (Some(address), None) => stream.free(address)?,
        (None, _) => uses.add_fence(Fence::unless_capturing(stream)?.ok_or(Wait::Poll)?),
    }
    Ok(address.is_some())
}
