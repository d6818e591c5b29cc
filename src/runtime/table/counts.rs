//! The two counts of a slot. This file stands alone, so that the model checker can include it.
//!
//! `strong` counts the references that keep the resource alive, beside the looks that its release must wait for.
//! `callers` counts the references handed to C, which together own one strong reference, beside a generation that
//! changes when the last goes.

use super::atomic::AtomicU64;
use super::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

/// In `strong`: one reference. The bits below count looks, of which a thread has one at a time.
const REFERENCE: u64 = 1 << 22;
/// In `strong`: the resource lives until exit, so threads that share it need not count.
const PERMANENT: u64 = 1 << 63;

#[derive(Default)]
pub struct Counts {
    /// The generation in the high half, and the count in the low half.
    callers: AtomicU64,
    strong: AtomicU64,
}

#[derive(Debug, PartialEq)]
pub enum Refusal {
    /// The callers of that generation have released it, or there never were any.
    Stale,
    Overflow,
}

/// What a strong reference was when it went.
#[derive(Debug, PartialEq)]
pub enum Dropped {
    OneOfSeveral,
    /// The slot is now the caller's alone.
    Last,
    /// It will be, once [`Counts::is_looked_at`] says no.
    LastDuringLook,
}

fn split(callers: u64) -> (u32, u32) {
    ((callers >> 32) as u32, callers as u32)
}

fn is_held(callers: u64, generation: u32) -> bool {
    // One comparison: with that generation and a count of at least 1, only the count less 1 is left.
    (callers ^ u64::from(generation) << 32).wrapping_sub(1) < u64::from(u32::MAX)
}

impl Counts {
    /// Gives a slot with no references its first, and publishes what was written to it.
    #[inline]
    pub fn occupy(&self) {
        self.strong.store(REFERENCE, Release);
    }

    /// Takes a strong reference to whatever is alive in the slot.
    #[inline]
    pub fn pin(&self) -> bool {
        let add = |n| (REFERENCE..PERMANENT).contains(&n).then(|| n + REFERENCE);
        !matches!(self.strong.fetch_update(Acquire, Acquire, add), Err(..REFERENCE))
    }

    /// Begins a look at whatever is alive in the slot.
    pub fn begin_look(&self) -> bool {
        self.strong.fetch_update(Acquire, Relaxed, |n| (n >= REFERENCE).then(|| n + 1)).is_ok()
    }

    pub fn end_look(&self) {
        self.strong.fetch_sub(1, Release);
    }

    pub fn is_looked_at(&self) -> bool {
        !self.strong.load(Acquire).is_multiple_of(REFERENCE)
    }

    /// Adds to a strong reference that the caller has.
    #[inline]
    pub fn clone_strong(&self) {
        if !self.is_permanent() {
            self.strong.fetch_add(REFERENCE, Relaxed);
        }
    }

    #[inline]
    pub fn drop_strong(&self) -> Dropped {
        if self.is_permanent() {
            return Dropped::OneOfSeveral;
        }
        match self.strong.fetch_sub(REFERENCE, AcqRel) {
            before if before >= 2 * REFERENCE => Dropped::OneOfSeveral,
            REFERENCE => Dropped::Last,
            _ => Dropped::LastDuringLook,
        }
    }

    /// `drop_strong`, unless there is another strong reference or a look. `occupy` undoes it.
    #[inline]
    pub fn drop_if_last(&self) -> bool {
        self.strong.compare_exchange(REFERENCE, 0, AcqRel, Relaxed).is_ok()
    }

    pub fn make_permanent(&self) {
        // Far from both ends, so that threads that have yet to see the flag cannot count out of it.
        self.strong.fetch_or(PERMANENT | PERMANENT >> 1, Release);
    }

    #[inline]
    pub fn is_permanent(&self) -> bool {
        self.strong.load(Relaxed) >= PERMANENT
    }

    #[inline]
    pub fn strong(&self) -> u64 {
        self.strong.load(Relaxed) / REFERENCE
    }

    /// The generation, and how many references its callers have.
    pub fn callers(&self) -> (u32, u32) {
        split(self.callers.load(Acquire))
    }

    /// After `pin`, a yes means that the pinned resource is the one that `generation` names.
    #[inline]
    pub fn is_held(&self, generation: u32) -> bool {
        is_held(self.callers.load(Acquire), generation)
    }

    /// Adds a caller, given a strong reference. Returns the generation, and whether the callers took
    /// that reference over because they had none.
    #[inline]
    pub fn publish(&self) -> Result<(u32, bool), Refusal> {
        let before = self.callers.fetch_update(AcqRel, Relaxed, |c| (c as u32 != u32::MAX).then(|| c + 1));
        let (generation, count) = split(before.map_err(|_| Refusal::Overflow)?);
        Ok((generation, count == 0))
    }

    /// `publish` without an atomic update, for a resource that no other thread can be publishing.
    #[inline]
    pub fn publish_new(&self) -> u32 {
        let callers = self.callers.load(Relaxed);
        self.callers.store(callers + 1, Release);
        split(callers).0
    }

    #[inline]
    pub fn retain(&self, generation: u32) -> Result<(), Refusal> {
        let add = |c| (is_held(c, generation) && c as u32 != u32::MAX).then(|| c + 1);
        match self.callers.fetch_update(Relaxed, Relaxed, add) {
            Ok(_) => Ok(()),
            Err(callers) if is_held(callers, generation) => Err(Refusal::Overflow),
            Err(_) => Err(Refusal::Stale),
        }
    }

    /// Whether that was the last caller, who now has the callers' strong reference.
    #[inline]
    pub fn release(&self, generation: u32) -> Result<bool, Refusal> {
        let subtract = |c: u64| match split(c) {
            _ if !is_held(c, generation) => None,
            (_, 1) => Some(u64::from(generation.wrapping_add(1)) << 32),
            _ => Some(c - 1),
        };
        let before = self.callers.fetch_update(AcqRel, Relaxed, subtract).map_err(|_| Refusal::Stale)?;
        Ok(before as u32 == 1)
    }
}
