//! A buffer's last release.

use std::any::Any;

use super::{Buffer, DevicePtrHandle, Origin};
use crate::Result;
use crate::core::capture::{Active, Capture, Clear, Steady};
use crate::core::fence::Fence;
use crate::core::hold::Hold;
use crate::core::stream::Stream;
use crate::core::uses::{Order, Reach, StreamOnThread, Uses};
use crate::driver::CUstream;
use crate::memory::graph_memory::Temporary;
use crate::memory::{ledger, pooled, trace};
use crate::runtime::bytes::Tally;
use crate::runtime::release::{By, Site, Wait, is_deferred};
use crate::runtime::table::Shared;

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

impl DevicePtrHandle {
    /// Drops the handle if that only returns a block to its heap, and `stream`, if given, is the deallocation stream.
    #[inline(always)]
    pub(crate) fn try_return_to_heap(self, stream: Option<CUstream>) -> Result<(), DevicePtrHandle> {
        let recycled = self.0.try_recycle(
            #[inline(always)]
            |buffer, site| {
                let home = buffer.order.get_mut().home.as_ref();
                stream.is_none_or(|raw| home.is_some_and(|home| home.is_known_as(raw)))
                    && !is_deferred()
                    && buffer.return_to_heap(site)
            },
        );
        recycled.map_err(DevicePtrHandle)
    }
}

impl Buffer {
    /// The common cases of `release`: memory with no other uses goes back to its stream's heap, or is freed there.
    #[inline(always)]
    pub(super) fn release_by_shortcut(&mut self, site: &Site) -> bool {
        site.permit().is_ok() && (self.return_to_heap(site) || self.free_in_pool(site))
    }

    /// Asks the driver only what it always answers at once.
    #[inline(always)]
    fn return_to_heap(&mut self, site: &Site) -> bool {
        let (Origin::Heap(block, _), Order { home: Some(home), uses }) = (&self.origin, self.order.get_mut())
        else {
            return false;
        };
        if !uses.is_empty() || self.is_traced || !block.heap().is_of(home) {
            return false;
        }
        let stream = &*home.stream.0;
        // If a capture begins after this look, the release simply came before it.
        if self.exposure.may_be_in_a_graph()
            && stream.may_capture()
            && !(home.is_at_hand(site.is_callers_release())
                && is_alive(stream)
                && stream.is_surely_not_capturing())
        {
            return false;
        }
        // SAFETY: the buffer goes.
        if !unsafe { block.free_unattended() } {
            return false;
        }
        self.count_as(None, site);
        true
    }

    #[inline(always)]
    fn free_in_pool(&mut self, site: &Site) -> bool {
        let (Origin::Pooled(Some(pool)), Order { home: Some(home), uses }) =
            (&self.origin, self.order.get_mut())
        else {
            return false;
        };
        let stream = &*home.stream.0;
        if !uses.is_empty()
            || self.is_traced
            || stream.is_default()
            || !home.is_at_hand(site.is_callers_release())
        {
            return false;
        }
        let Some(steady) = stream.try_steady().filter(|_| is_alive(stream) && !stream.is_queuing()) else {
            return false;
        };
        if !matches!(steady.look(), Ok(Ok(clear)) if pool.0.free_on(clear, self.address).is_ok()) {
            return false;
        }
        drop(steady);
        self.count_as(None, site);
        true
    }

    pub(super) fn release(&mut self, site: &Site) -> Result<(), Wait> {
        if std::mem::take(&mut self.is_traced) {
            trace::released(self.address);
        }
        // No graph can refer to it but through work that we queued, and then the graph would still hold it.
        if self.progress == Progress::Unchecked && !self.exposure.may_be_in_a_graph() {
            self.progress = Progress::PastGraph;
        }
        let outcome = self
            .give_back(site)
            .or_else(|wait| self.outflank_capture(wait, site))
            .map_err(|wait| self.give_to_open_capture().unwrap_or(wait));
        match &outcome {
            Ok(()) => self.count_as(None, site),
            Err(Wait::HeldBy(_)) => self.count_as(Some(Tally::Live), site),
            Err(_) => self.count_as(Some(Tally::AwaitingRelease), site),
        }
        outcome
    }

    /// Moves its bytes to another tally, or with `None` out of all accounts, if they are ours.
    #[inline(always)]
    fn count_as(&mut self, tally: Option<Tally>, site: &Site) {
        let (Some(before), Some(location)) = (self.tally, self.location) else { return };
        self.tally = tally;
        match tally {
            Some(tally) => site.local.counters.bytes.add(location.device(), tally, self.size),
            None if self.is_direct => {
                _ = ledger::at(location).inspect(|ledger| ledger.subtract_direct(self.size as u64))
            }
            None => {}
        }
        site.local.counters.bytes.subtract(location.device(), before, self.size);
    }

    /// A flush waits for no capture to end. So if it must cover this buffer, and a capture that does not hold that
    /// prevents a fence, a wait for the context stands in.
    fn outflank_capture(&mut self, wait: Wait, site: &Site) -> Result<(), Wait> {
        if !matches!((&wait, &self.origin), (Wait::Capture, Origin::Backed(backing)) if backing.is_awaited_by_flush())
        {
            return Err(wait);
        }
        let Order { home, uses } = self.order.get_mut();
        uses.widen_streams_to_contexts();
        if let Some(home) = home.as_ref().filter(|_| self.progress != Progress::PastHome) {
            uses.add_context(home.context());
        }
        self.progress = Progress::PastHome;
        self.give_back(site)
    }

    /// For a release that is put off before it has looked at its stream.
    fn give_to_open_capture(&mut self) -> Option<Wait> {
        let home = self.order.get_mut().home.as_ref().filter(|_| self.progress == Progress::Unchecked)?;
        let hold = home.stream.0.hold_of_open_capture(home.thread)?;
        Some(held_by(hold, &mut self.progress))
    }

    fn give_back(&mut self, site: &Site) -> Result<(), Wait> {
        let Buffer { address, size, origin, order, progress, .. } = self;
        let Order { home, uses } = order.get_mut();
        match origin {
            Origin::Empty => return Ok(()),
            Origin::View(parent) => {
                // A view is one of its deallocation stream's buffers, so its caller vouches for that stream.
                if let Some(parent) = parent.take_if(|_| site.is_callers_release()) {
                    parent.0.into_any().release(By::Caller);
                }
                return Ok(());
            }
            Origin::Backed(backing) => {
                if let (Some(temporary), Some(home)) = ((&**backing as &dyn Any).downcast_ref(), &home)
                    && *progress != Progress::PastHome
                    && recycle_in_capture(temporary, home, uses, site)?
                {
                    return Ok(());
                }
            }
            _ => {}
        }

        // Memory needs no fence on the stream that it goes back to.
        let own_stream = home.as_ref().filter(|home| match origin {
            Origin::Heap(block, _) => block.heap().is_of(home),
            Origin::Backed(backing) => backing.follows(home),
            _ => false,
        });
        if let Some(home) = own_stream {
            site.permit()?;
            pass_capture(home, progress, site)?;
        } else if let Some(home) = home.as_ref().filter(|_| *progress != Progress::PastHome) {
            site.permit()?;
            match home.reach(site.is_callers_release())? {
                Reach::Through(stream) => {
                    if free_or_fence(origin, *address, &stream.0, uses, progress, site)? {
                        return Ok(());
                    }
                }
                Reach::Untouchable => uses.add_context(home.context()),
                Reach::Dead => {}
            }
            *progress = Progress::PastHome;
        }

        if let Origin::Heap(block, _) = origin {
            uses.settle_before(Some(&block.heap().timeline), site).inspect_err(|_| block.await_release())?;
            let at_hand = own_stream.filter(|home| home.is_at_hand(site.is_callers_release()));
            // SAFETY: the buffer goes.
            unsafe { block.free() }.inspect(|heap| heap.attend(at_hand.map(|home| &*home.stream.0)));
            return Ok(());
        }
        uses.settle(site)?;
        match (origin, home) {
            (Origin::Backed(backing), _) => backing.free(*address, *size, site),
            (_, home) => {
                let context = home.as_ref().expect("pool memory has a deallocation stream").context();
                // After a reset the free needs a new primary context, which takes long to make.
                if context.0.was_lost() { site.permit_slow() } else { site.permit() }?;
                let _pass = context.0.not_held_up(site)?;
                pooled::free_idle(&context.0, *address)
            }
        }
    }
}

#[inline(always)]
fn is_alive(stream: &Stream) -> bool {
    stream.context().0.is_surely_alive()
}

/// If its deallocation stream is still in its capture, and nothing else uses it, gives it back to that, and says so.
fn recycle_in_capture(
    temporary: &Temporary,
    home: &StreamOnThread,
    uses: &mut Uses,
    site: &Site,
) -> Result<bool, Wait> {
    site.permit()?;
    if uses.has_queued_work() || !home.is_at_hand(site.is_callers_release()) || home.context().0.is_dead()? {
        return Ok(false);
    }
    let steady = home.stream.0.steady_for(site)?;
    // Before the capture can end, since its graph's last release gives up only what is free by then.
    let recycle = |active: Active| {
        let Some(nodes) = uses.nodes_in(active.id) else { return Ok(false) };
        nodes.extend(active.after);
        temporary.recycle(nodes);
        Ok(true)
    };
    Ok(steady.has_capture()? && steady.with_active_capture(recycle)? == Some(true))
}

/// Succeeds once no capture of `home` can need the buffer.
fn pass_capture(home: &StreamOnThread, progress: &mut Progress, site: &Site) -> Result<(), Wait> {
    let stream = &home.stream.0;
    if *progress != Progress::Unchecked {
        return Ok(());
    }
    if !home.is_at_hand(site.is_callers_release()) {
        if let Some(hold) = stream.hold_of_open_capture(home.thread) {
            return Err(held_by(hold, progress));
        }
    } else if !home.context().0.is_dead()? && stream.has_capture()? {
        refuse_capture(&stream.steady_for(site)?, progress)?;
    }
    *progress = Progress::PastGraph;
    Ok(())
}

/// Gives the buffer to the graph that `stream` is capturing into, if that may need it, or else waits for the end of
/// the capture.
fn refuse_capture<'a>(stream: &'a Steady<'_>, progress: &mut Progress) -> Result<Clear<'a>, Wait> {
    match stream.look()? {
        Ok(clear) => Ok(clear),
        Err(Capture::Active) if *progress == Progress::Unchecked => {
            Err(held_by(Hold::of_capture(stream)?.ok_or(Wait::Poll)?, progress))
        }
        _ => Err(Wait::Capture),
    }
}

fn held_by(hold: Shared<Hold>, progress: &mut Progress) -> Wait {
    *progress = Progress::PastGraph;
    Wait::HeldBy(hold.into_any())
}

/// Frees pool memory on its deallocation stream if that follows all its uses, and says so. For anything else, it
/// turns that stream's work into a use.
fn free_or_fence(
    origin: &Origin,
    address: u64,
    stream: &Stream,
    uses: &mut Uses,
    progress: &mut Progress,
    site: &Site,
) -> Result<bool, Wait> {
    let steady = stream.steady_for(site)?;
    let clear = refuse_capture(&steady, progress)?;
    *progress = Progress::PastGraph;
    let (Origin::Pooled(pool), true) = (origin, uses.are_all_before(&stream.channel().timeline)) else {
        // An event on the legacy stream makes the blocking streams wait for each other, and asking covers them too
        // (`legacy_covers` in the probe).
        if !(stream.is_legacy() && site.no_stall().map_or(Ok(false), |_pass| clear.needs_no_event())?) {
            uses.add_fence(Fence::for_release(&steady, site)?.ok_or(Wait::Poll)?);
        }
        return Ok(false);
    };
    if stream.is_queuing() {
        site.permit_held_up()?;
    }
    // Only a free on a default stream is held up by a free that waits.
    let _no_stall = stream.is_default().then(|| site.no_stall()).transpose()?;
    pool.as_ref().map_or_else(|| pooled::free(clear, address), |pool| pool.0.free_on(clear, address))?;
    Ok(true)
}
