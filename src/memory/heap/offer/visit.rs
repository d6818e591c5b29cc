//! When another stream's need makes a stream offer its memory.

use std::time::{Duration, Instant};

use super::{After, Unfenced, Visit, WORTH_MOVING};
use crate::core::stream::BoundStream;
use crate::memory::heap::stream::{State, StreamHeap};
use crate::runtime::lock;

/// A stream that has not allocated or released for this long is asked for its memory.
pub(in crate::memory::heap) const QUIET_AFTER: Duration = Duration::from_micros(50);
/// So is a busy one that has this much free.
const HOARD: u64 = 256 << 20;

impl StreamHeap {
    /// Gets an offer of its ranges of at least `smallest` bytes as far as is possible now.
    fn give_up(&self, smallest: u64, taker: Option<&StreamHeap>, urgent: bool) -> Visit {
        let earlier = self.collect(taker);
        // A fence that kept moving might never be done.
        let is_fenced =
            |state: &State| matches!(state.offers.after, After::Fence(_)) && state.offers.offered.bytes() > 0;
        if !is_fenced(&self.state.lock()) {
            self.offer(smallest, |_| true);
        }
        if let Some(stream) = self.stream_at_hand() {
            self.fence_offer(&stream, urgent);
        } else if let Some(Unfenced { context, .. }) = self.unfenced_offer() {
            let mut state = self.state.lock();
            state.offers.is_asked = true;
            state.retune();
            // The legacy stream waits for every thread's own, but also holds the blocking streams up.
            let is_last_resort = self.owner.1 != 0 && (urgent || state.offers.is_closed);
            drop(state);
            if is_last_resort && let Ok(legacy) = BoundStream::legacy(&context) {
                self.fence_offer(&legacy.0, true);
            }
        }
        let later = self.collect(taker);
        Visit {
            has_collected: earlier.has_collected || later.has_collected,
            has_given_to_taker: earlier.has_given_to_taker || later.has_given_to_taker,
            ..Visit::default()
        }
    }

    /// Looks for memory on behalf of a request for `needed` bytes.
    pub(in crate::memory::heap) fn visit(&self, needed: u64, taker: Option<&StreamHeap>) -> Visit {
        if taker.is_some_and(|taker| std::ptr::eq(taker, self)) {
            return Visit::default();
        }
        let (now, mut state) = (Instant::now(), self.state.lock());
        self.settle_claim(&mut state);
        let activity = state.changes + state.hits;
        let since = state.offers.seen.filter(|(seen, _)| *seen == activity).map_or(now, |(_, since)| since);
        state.offers.seen = Some((activity, since));
        let is_quiet = now - since >= QUIET_AFTER && state.offers.misses_under_way == 0;
        let smallest = match state.free_bytes() {
            WORTH_MOVING.. if is_quiet => Some(WORTH_MOVING),
            HOARD.. => Some(needed.max(WORTH_MOVING)),
            _ => (state.offers.offered.bytes() > 0).then_some(u64::MAX),
        };
        let (has_enough, number) =
            (needed >= WORTH_MOVING && state.free_bytes() >= needed, state.offers.number);
        let may_be_quiet = has_enough && smallest.is_none() && state.offers.misses_under_way == 0;
        drop(state);
        let visit = smallest.map(|smallest| self.give_up(smallest, taker, false)).unwrap_or_default();
        let mut state = self.state.lock();
        let is_new = state.offers.number != number && matches!(state.offers.after, After::Fence(_));
        let visit = Visit { may_be_quiet, has_new_fence: has_enough && is_new, ..visit };
        if state.owned < WORTH_MOVING && state.offers.offered.bytes() == 0 {
            state.offers.is_visited = false;
            lock(&self.heap.to_visit).remove(&self.timeline.id);
        }
        visit
    }

    pub(in crate::memory::heap) fn gather(&self, urgent: bool) {
        self.give_up(0, None, urgent);
    }
}
