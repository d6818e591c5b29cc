//! A stream's part of a heap: the free ranges that it may reuse at once. A hit touches nothing that streams share.

use std::ops::Range;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Weak};

use super::extents::length;
use super::offer::Offers;
use super::pages::Tail;
use super::ranges::{Id, Ranges, UNIT};
use super::segments::untinted;
use super::{Heap, limits};
use crate::Result;
use crate::core::stream::Stream;
use crate::core::timeline::Timeline;
use crate::core::uses::{StreamOnThread, thread_of};
use crate::memory::buffer::Location;
use crate::memory::ledger;
use crate::runtime::registry::Key;
use crate::runtime::release::hurry;
use crate::runtime::{Lock, lock};

/// A stream borrows an eighth of what it has, within these bounds, so that misses grow rare.
const SPANS: Range<u64> = 64 << 10..8 << 20;

/// Aligned, so that two streams' heaps share no cache line.
#[repr(align(128))]
pub(crate) struct StreamHeap {
    pub(super) state: Lock<State>,
    pub heap: Arc<Heap>,
    pub location: Location,
    pub timeline: Arc<Timeline>,
    /// The number of its stream and, for the per-thread stream, its thread.
    pub(super) owner: (u64, u64),
    /// Finds the stream, without keeping it alive.
    pub key: Key,
    pub(super) has_freed_segments: AtomicBool,
    /// How many of its blocks wait in the release queue.
    awaited: AtomicUsize,
    pub(super) myself: Weak<StreamHeap>,
}

#[derive(Default)]
#[repr(C)]
pub(super) struct State {
    /// The bytes in blocks, and with the free ranges.
    pub live: u64,
    pub owned: u64,
    /// What the ledger counts for `live`.
    claim: u64,
    /// A release that leaves less than this live has more to do. See `StreamHeap::attend`.
    pub attend_below: u64,
    /// How often a range has become free.
    pub changes: u64,
    pub hits: u64,
    pub misses: u64,
    /// Where its latest span ends.
    frontier: u64,
    pub ranges: Ranges,
    pub offers: Offers,
}

/// Memory that is out of a stream heap, until it is given to `free`.
pub(crate) struct Block {
    heap: NonNull<StreamHeap>,
    id: Id,
    is_awaited: bool,
}

// SAFETY: it stands for a reference to a `StreamHeap`, which is `Sync`.
unsafe impl Send for Block {}
// SAFETY: as above.
unsafe impl Sync for Block {}

impl Block {
    #[inline(always)]
    pub fn heap(&self) -> &StreamHeap {
        // SAFETY: the heap's `streams` hold a stream heap for as long as it has a block out.
        unsafe { self.heap.as_ref() }
    }

    /// Notes that its release has gone to the queue, where a miss will look for it.
    pub fn await_release(&mut self) {
        if !std::mem::replace(&mut self.is_awaited, true) {
            self.heap().awaited.fetch_add(1, Relaxed);
        }
    }

    /// Makes it free for its stream, whose end is ordered after all its uses. Returns the heap if that needs
    /// [attending](StreamHeap::attend) to.
    ///
    /// # Safety
    /// The block is not used again.
    #[inline(always)]
    pub unsafe fn free(&self) -> Option<Arc<StreamHeap>> {
        let heap = self.heap();
        if self.is_awaited {
            heap.awaited.fetch_sub(1, Relaxed);
        }
        let state = &mut *heap.state.lock();
        state.free(self.id);
        if state.live < state.attend_below { heap.myself.upgrade() } else { None }
    }

    /// `free`, unless the heap would need attending to. Returns whether it is free.
    ///
    /// # Safety
    /// If so, the block is not used again.
    #[inline(always)]
    pub unsafe fn free_unattended(&self) -> bool {
        let state = &mut *self.heap().state.lock();
        if self.is_awaited || state.live - state.ranges.size(self.id) < state.attend_below {
            return false;
        }
        state.free(self.id);
        true
    }
}

impl State {
    #[inline(always)]
    fn free(&mut self, id: Id) {
        self.live -= self.ranges.free(id);
        self.changes += 1;
    }
}

impl StreamHeap {
    pub(super) fn new(heap: &Arc<Heap>, stream: &Stream, timeline: &Arc<Timeline>) -> Arc<StreamHeap> {
        let made = Arc::new_cyclic(|myself| StreamHeap {
            state: Lock::new(State { offers: Offers::new(stream), ..State::default() }),
            heap: heap.clone(),
            location: heap.location,
            timeline: timeline.clone(),
            owner: (stream.number, thread_of(stream)),
            key: stream.key(),
            has_freed_segments: AtomicBool::new(false),
            awaited: AtomicUsize::new(0),
            myself: myself.clone(),
        });
        lock(&heap.streams).insert(timeline.id, made.clone());
        made
    }

    #[inline(always)]
    pub fn is_of(&self, on: &StreamOnThread) -> bool {
        self.owner == (on.stream.0.number, on.thread)
    }

    /// `size` bytes, a multiple of the unit, and their address.
    #[inline(always)]
    pub fn reuse(&self, size: u64) -> Option<(Block, u64)> {
        let state = &mut *self.state.lock();
        let found = self.take(state, size)?;
        state.hits += 1;
        Some(found)
    }

    #[inline(always)]
    fn take(&self, state: &mut State, size: u64) -> Option<(Block, u64)> {
        let (id, address) = state.ranges.allocate(size)?;
        state.live += size;
        if state.live > state.claim {
            self.settle_claim(state);
        }
        Some((Block { heap: self.into(), id, is_awaited: false }, untinted(address)))
    }

    /// Makes the ledger count what is live now.
    #[cold]
    pub(super) fn settle_claim(&self, state: &mut State) {
        let before = std::mem::replace(&mut state.claim, state.live);
        ledger::at(self.location).inspect(|ledger| match state.live > before {
            true => ledger.add_claim(state.live - before),
            false => ledger.subtract_claim(before - state.live),
        });
    }

    pub fn reset_peak(&self) {
        self.settle_claim(&mut self.state.lock());
    }

    /// `reuse`, which gets more memory if need be. `stream` is its own, and is not capturing.
    pub fn allocate(&self, size: u64, stream: &Stream) -> Result<(Block, u64)> {
        let mut found = self.reuse(size);
        if found.is_none() && self.awaited.load(Relaxed) > 0 && hurry(Some(self.timeline.id)) {
            found = self.reuse(size);
        }
        match found {
            Some(found) => Ok(found),
            None => {
                let _busy = self.note_miss();
                self.borrow(size, stream)
            }
        }
    }

    fn borrow(&self, size: u64, stream: &Stream) -> Result<(Block, u64)> {
        // Another thread that shares the stream may take what this one has got.
        loop {
            let mut state = self.state.lock();
            let wanted =
                if limits::are_set() { size } else { (state.owned / 8).clamp(SPANS.start, SPANS.end) };
            let wanted = wanted.next_multiple_of(UNIT).max(size);
            self.withdraw_offer(&mut state, size, wanted);
            if let Some(found) = self.take(&mut state, size) {
                return Ok(found);
            }
            drop(state);
            self.return_whole_segments(stream);

            let span = self.heap.obtain(size, wanted, Some((self, stream)), &stream.context().0)?;
            let mut state = self.state.lock();
            if !span.is_empty() {
                state.frontier = span.end;
                self.add(&mut state, [span]);
                state.offers.note_span();
            }
            let found = self.take(&mut state, size);
            self.join_visits(state);
            if let Some(found) = found {
                return Ok(found);
            }
        }
    }

    /// Adds free ranges that are ready in the order of the stream.
    pub(super) fn add(&self, state: &mut State, ranges: impl IntoIterator<Item = Range<u64>>) {
        for range in ranges {
            state.owned += length(&range);
            self.heap.lent.add(length(&range));
            state.ranges.insert(range);
        }
        state.changes += 1;
        state.retune();
    }

    pub(super) fn tail(&self) -> Tail {
        let state = self.state.lock();
        Tail { end: state.frontier, bytes: state.ranges.free_under(state.frontier) }
    }
}
