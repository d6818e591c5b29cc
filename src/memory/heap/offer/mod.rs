//! How a stream's free memory reaches other streams.
//!
//! Work that the stream has queued may still use it. So it is first offered: set aside, with a fence behind that
//! work. The stream can withdraw an offer at any time, and anyone can collect it once the fence is done.
//!
//! A stream that we do not own can be fenced only during its own caller's calls. What it leaves unfenced comes back
//! after a wait for its whole context.

mod leaving;
mod visit;

use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use spin::mutex::SpinMutexGuard;

pub(super) use visit::QUIET_AFTER;

use super::extents::{Extents, length};
use super::stream::{State, StreamHeap};
use super::{Census, limits};
use crate::core::capture::{Clear, Steady};
use crate::core::context::ContextHandle;
use crate::core::fence::Fence;
use crate::core::stream::Stream;
use crate::core::uses::{thread_of, wait_for_context};
use crate::memory::pooled;
use crate::os::threads::Uncancellable;
use crate::runtime::diagnostics::log;
use crate::runtime::gate::STALLS;
use crate::runtime::release::{Site, Wait, errand};
use crate::runtime::table::Shared;
use crate::runtime::{lock, registry};
use crate::{Error, Result, driver};

/// Smaller ranges stay with their stream until memory runs out.
const WORTH_MOVING: u64 = 256 << 10;
/// How many fences a stream that others cannot touch may record for each span that it borrows, and in a row.
/// A steady loop soon records none, and a stream that comes and goes leaves nothing unfenced.
const FENCES_FOR_A_SPAN: u32 = 16;
const MOST_FENCES: u32 = 256;

/// What an offer comes after.
#[derive(Clone, Default)]
enum After {
    #[default]
    Nothing,
    Fence(Fence),
    Unfenced,
}

#[derive(Default)]
pub(super) struct Offers {
    offered: Extents,
    after: After,
    /// Changes when more is offered, so that a fence is not taken to cover that.
    number: u64,
    /// Kept until the stream has gone and its work is done.
    context: Option<ContextHandle>,
    is_closed: bool,
    is_visited: bool,
    /// How many threads are looking for memory for it.
    misses_under_way: u32,
    /// Its activity as a visitor last saw it, and since when.
    seen: Option<(u64, Instant)>,
    /// Its share of the limits on idle memory.
    allowance: u64,

    // For a stream that only its own caller can touch.
    is_fleeting: bool,
    fences_left: u32,
    /// A fence that covers all the free ranges, for as long as `changes` has this value.
    standing: Option<(u64, Fence)>,
    /// Whether a visitor has come in vain.
    is_asked: bool,
}

impl Offers {
    pub fn new(stream: &Stream) -> Offers {
        let is_fleeting = stream.is_fleeting();
        Offers { context: Some(stream.context().clone()), is_fleeting, ..Offers::default() }
    }

    pub fn note_span(&mut self) {
        if self.is_fleeting {
            self.fences_left = (self.fences_left + FENCES_FOR_A_SPAN).min(MOST_FENCES);
        }
    }
}

impl State {
    fn free_bytes(&self) -> u64 {
        self.owned - self.live
    }

    /// Works out which releases need attending to.
    pub(super) fn retune(&mut self) {
        let offers = &self.offers;
        let over_allowance = if limits::are_set() { self.owned.saturating_sub(offers.allowance) } else { 0 };
        let nearly_all_free = if offers.fences_left > 0 { self.owned / 8 + 1 } else { 0 };
        self.attend_below =
            if offers.is_closed || offers.is_asked { u64::MAX } else { over_allowance.max(nearly_all_free) };
    }
}

/// What a visit came to.
#[derive(Default)]
pub(super) struct Visit {
    pub has_collected: bool,
    pub has_given_to_taker: bool,
    /// It has enough free, but has not been watched for long enough to count as quiet.
    pub may_be_quiet: bool,
    /// It has just offered enough, behind a fence that even an idle stream takes a moment to pass.
    pub has_new_fence: bool,
}

/// Counts a miss as under way.
pub(super) struct Miss<'a>(&'a StreamHeap);

impl Drop for Miss<'_> {
    fn drop(&mut self) {
        self.0.state.lock().offers.misses_under_way -= 1;
    }
}

/// An offer as it was when it was found to have no fence.
pub(super) struct Unfenced {
    heap: Arc<StreamHeap>,
    number: u64,
    context: ContextHandle,
}

impl Unfenced {
    /// Waits for all the work of the context, and collects the offer.
    pub fn wait_for(&self, site: &Site) -> Result<(), Wait> {
        wait_for_context(&self.context, site)?;
        self.heap.set_after(self.number, After::Nothing);
        self.heap.collect(None);
        Ok(())
    }
}

impl StreamHeap {
    pub(super) fn note_miss(&self) -> Miss<'_> {
        let mut state = self.state.lock();
        state.misses += 1;
        state.offers.misses_under_way += 1;
        Miss(self)
    }

    pub(super) fn census(&self) -> Census {
        let state = self.state.lock();
        let offered = state.offers.offered.bytes();
        let unfenced = if matches!(state.offers.after, After::Unfenced) { offered } else { 0 };
        let (with_streams, hits, misses) = (state.free_bytes(), state.hits, state.misses);
        Census { with_streams, fenced: offered - unfenced, unfenced, idle: 0, hits, misses }
    }

    pub(super) fn unused_ranges(&self) -> Vec<Range<u64>> {
        let state = self.state.lock();
        state.ranges.free_ranges().chain(state.offers.offered.iter()).collect()
    }

    /// Enters the round of visits, if it has enough to be worth one.
    pub(super) fn join_visits(&self, mut state: SpinMutexGuard<'_, State>) {
        state.retune();
        let is_worth = state.owned >= WORTH_MOVING || state.offers.offered.bytes() > 0;
        if is_worth && !std::mem::replace(&mut state.offers.is_visited, true) {
            lock(&self.heap.to_visit).extend(self.myself.upgrade().map(|myself| (self.timeline.id, myself)));
        }
    }

    /// Takes back enough of its own offer for a request, or else all of it, which may then coalesce.
    pub(super) fn withdraw_offer(&self, state: &mut State, needed: u64, wanted: u64) {
        if let Some(range) = state.offers.offered.take(needed, wanted) {
            self.add(state, [range]);
        } else if state.offers.offered.bytes() > 0 {
            let all = std::mem::take(&mut state.offers.offered);
            self.add(state, all.iter());
        }
    }

    /// Adds the free ranges that `is_wanted` accepts to the offer, which then needs a new fence.
    fn offer(&self, smallest: u64, is_wanted: impl FnMut(&Range<u64>) -> bool) {
        let mut guard = self.state.lock();
        let state = &mut *guard;
        let ranges = state.ranges.remove(smallest, is_wanted);
        if ranges.is_empty() {
            return;
        }
        let bytes = ranges.iter().map(length).sum();
        state.owned -= bytes;
        self.heap.lent.subtract(bytes);
        self.settle_claim(state);
        state.offers.offered.extend(ranges);
        let unneeded = state.offers.allowance.saturating_sub(state.free_bytes());
        limits::give_back(self.heap.device, unneeded);
        state.offers.allowance -= unneeded;
        // Once the stream has gone, its last fence covers all that it ever does.
        let _replaced = (!state.offers.is_closed).then(|| state.renew_offer());
        self.join_visits(guard);
    }

    fn set_after(&self, number: u64, after: After) {
        let mut state = self.state.lock();
        let _replaced =
            (state.offers.number == number).then(|| std::mem::replace(&mut state.offers.after, after));
        drop(state);
    }

    pub(super) fn unfenced_offer(&self) -> Option<Unfenced> {
        let state = self.state.lock();
        let Offers { after: After::Unfenced, number, context: Some(context), .. } = &state.offers else {
            return None;
        };
        let is_needed = state.offers.offered.bytes() > 0 || state.offers.is_closed;
        Some(Unfenced {
            heap: self.myself.upgrade().filter(|_| is_needed)?,
            number: *number,
            context: context.clone(),
        })
    }

    /// Its stream, if this thread may touch that.
    pub(super) fn stream_at_hand(&self) -> Option<Shared<Stream>> {
        let is_its_own =
            |stream: &Shared<Stream>| self.owner == (stream.number, thread_of(stream)) && stream.is_assured();
        registry::find(self.key).filter(is_its_own)
    }

    /// Gives an offer with no fence one, unless that is impossible or would wait. `stream` is its own, and at hand.
    fn fence_offer(&self, stream: &Stream, urgent: bool) {
        let Some(Unfenced { number, context, .. }) = self.unfenced_offer() else { return };
        let Some((stream, _pass)) = stream.try_steady().zip(STALLS.try_pass()) else { return };
        if !urgent && Fence::may_be_held_up(&stream) {
            return;
        }
        let fence = || {
            let Some(clear) = usable(&stream)? else { return Ok(None) };
            // A segment that is freed on a stream stays with its pool until that stream is synchronized, and such frees
            // grow slow once they are on many streams.
            if !self.heap.is_paged() && clear.is_idle()? {
                return Ok(Some(After::Nothing));
            }
            let whole = self.heap.take_whole_segments(&mut self.state.lock().offers.offered);
            self.has_freed_segments.fetch_or(!whole.is_empty(), std::sync::atomic::Ordering::Relaxed);
            let keep = |segment| self.state.lock().offers.offered.insert(segment);
            self.heap.free_segments(whole, |address| pooled::free(clear, address), keep)?;
            // An event on the legacy stream makes the blocking streams wait for each other.
            if stream.is_legacy() && !urgent {
                return Ok(clear.is_idle()?.then_some(After::Nothing));
            }
            let state = self.state.lock();
            if state.offers.offered.bytes() == 0 && state.live == 0 {
                return Ok(None);
            }
            drop(state);
            Ok(Fence::unless_capturing(&stream)?.map(After::Fence))
        };
        match fence() {
            Ok(after) => after.into_iter().for_each(|after| self.set_after(number, after)),
            Err(error) => note_failure(&context, &error),
        }
    }

    /// Takes the offer if its work is done, for the heap, or if that is ordered before the stream of `taker`, for
    /// that.
    fn collect(&self, taker: Option<&StreamHeap>) -> Visit {
        let state = self.state.lock();
        if state.offers.offered.bytes() == 0 && !state.offers.is_closed {
            return Visit::default();
        }
        let (number, after, context) =
            (state.offers.number, state.offers.after.clone(), state.offers.context.clone());
        drop(state);
        let is_done = context.as_ref().is_none_or(|context| {
            let outcome = match &after {
                After::Nothing => Ok(true),
                After::Fence(fence) => fence.is_done(),
                After::Unfenced => context.0.is_dead(),
            };
            outcome.inspect_err(|error| note_failure(context, error)).unwrap_or(false)
        });
        let follows = |taker: &&StreamHeap| matches!(&after, After::Fence(fence) if taker.timeline.follows(fence.position()));
        let taker = taker.filter(|taker| !is_done && follows(taker));

        let mut state = self.state.lock();
        if state.offers.number != number || !is_done && taker.is_none() {
            return Visit::default();
        }
        let offered = std::mem::take(&mut state.offers.offered);
        if let Some(taker) = taker {
            drop(state);
            taker.add(&mut taker.state.lock(), offered.iter());
            return Visit { has_given_to_taker: offered.bytes() > 0, ..Visit::default() };
        }
        lock(&self.heap.idle).extend(offered.iter());
        let is_closed = state.offers.is_closed;
        let _finished =
            (std::mem::take(&mut state.offers.after), state.offers.context.take_if(|_| is_closed));
        self.forget_if_over(state);
        Visit { has_collected: offered.bytes() > 0, ..Visit::default() }
    }

    /// Takes it out of its heap if its stream has gone and it has nothing left.
    fn forget_if_over(&self, mut state: SpinMutexGuard<'_, State>) {
        if state.offers.is_closed && state.owned == 0 && state.offers.offered.bytes() == 0 {
            let _known =
                [&self.heap.streams, &self.heap.to_visit].map(|list| lock(list).remove(&self.timeline.id));
            let (hits, misses) = (std::mem::take(&mut state.hits), std::mem::take(&mut state.misses));
            let _finished = (
                std::mem::take(&mut state.offers.after),
                state.offers.context.take(),
                state.offers.standing.take(),
            );
            let mut past = self.heap.past_counts.lock();
            *past = (past.0 + hits, past.1 + misses);
            drop((past, state));
        }
    }

    /// Lets the driver's pool coalesce the segments that are all free. `stream` is its own, and at hand.
    pub(super) fn return_whole_segments(&self, stream: &Stream) {
        if !self.heap.is_paged() {
            self.offer(0, |range| self.heap.is_whole_segment(range));
            self.fence_offer(stream, false);
            self.collect(None);
        }
    }

    /// The rest of a release that `Block::free` could not do. `stream` is its own, if that is at hand.
    #[cold]
    pub fn attend(&self, stream: Option<&Stream>) {
        let _whole = Uncancellable::new();
        let mut state = self.state.lock();
        if state.offers.is_closed {
            drop(state);
            self.offer(0, |_| true);
            self.collect(None);
            return self.release_segments();
        }
        let free_bytes = state.free_bytes();
        let mut excess = limits::excess(self.heap.device, &mut state.offers.allowance, free_bytes);
        let is_asked = stream.is_some() && std::mem::take(&mut state.offers.is_asked);
        let wants_fence = stream.is_some() && state.offers.fences_left > 0 && state.live <= state.owned / 8;
        state.offers.fences_left -= u32::from(wants_fence);
        state.retune();
        let changes = state.changes;
        drop(state);

        let is_over = excess > 0;
        if is_over {
            self.offer(0, |range| {
                let is_needed = excess > 0;
                excess = excess.saturating_sub(length(range));
                is_needed
            });
        }
        let Some(stream) = stream else { return };
        if is_over || is_asked || wants_fence {
            self.fence_offer(stream, false);
        }
        if wants_fence && let Some(fence) = fence_in_release(stream) {
            let _replaced = self.state.lock().offers.standing.replace((changes, fence));
        }
    }

    fn release_segments(&self) {
        if !self.heap.is_paged() {
            let heap = self.heap.clone();
            let release = move |site: &Site| {
                let _pass = (site.permit_driver()?, site.no_stall()?);
                Ok(heap.release_idle(0)?)
            };
            errand("to give segments back", release)
                .unwrap_or_else(|error| log::failure("segments stay idle", &error));
        }
    }

    /// Applies new limits.
    pub fn revoke_allowance(&self) {
        let mut state = self.state.lock();
        limits::give_back(self.heap.device, std::mem::take(&mut state.offers.allowance));
        state.retune();
    }
}

impl State {
    /// Notes that more is offered. Returns what that came after, to be dropped outside the lock.
    fn renew_offer(&mut self) -> After {
        // It does not cover the blocks that come back to a closed heap.
        let is_enough = !self.offers.is_closed || self.live == 0;
        let standing =
            self.offers.standing.as_ref().filter(|(changes, _)| is_enough && *changes == self.changes);
        let after = standing.map_or(After::Unfenced, |(_, fence)| After::Fence(fence.clone()));
        self.offers.number += 1;
        std::mem::replace(&mut self.offers.after, after)
    }
}

/// A fence, unless that is impossible or would wait.
fn fence_in_release(stream: &Stream) -> Option<Fence> {
    let (steady, _pass) = stream.try_steady_to_fence()?;
    usable(&steady).inspect_err(|error| note_failure(stream.context(), error)).ok()??;
    Fence::if_possible(&steady)
}

/// The stream, unless it is dead, is capturing, or has been replaced by another at its address.
fn usable<'a>(stream: &'a Steady<'_>) -> Result<Option<Clear<'a>>> {
    if stream.context().0.is_dead()? {
        return Ok(None);
    }
    let Ok(clear) = stream.look()? else { return Ok(None) };
    Ok(clear.is_the_same()?.then_some(clear))
}

/// The memory only stays where it is, so the caller goes on.
fn note_failure(context: &ContextHandle, error: &Error) {
    if !error.is(driver::CUDA_ERROR_NOT_PERMITTED) && !context.0.note_fault(error) {
        log::failure("idle memory cannot be moved now", error);
    }
}
