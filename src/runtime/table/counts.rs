//! The two counts of a slot. This file stands alone, so that the model checker can include it.
//!
//! `strong` counts the references that keep the resource alive. `callers` counts those handed to C,
//! which together own one strong reference, beside a generation that changes when the last goes.

use super::atomic::AtomicU64;
use super::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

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
        self.strong.store(1, Release);
    }

    /// Takes a strong reference to whatever is alive in the slot.
    #[inline]
    pub fn pin(&self) -> bool {
        let pinned =
            self.strong.fetch_update(Acquire, Acquire, |n| (1..PERMANENT).contains(&n).then(|| n + 1));
        pinned != Err(0)
    }

    /// Adds to a strong reference that the caller has.
    #[inline]
    pub fn clone_strong(&self) {
        if !self.is_permanent() {
            self.strong.fetch_add(1, Relaxed);
        }
    }

    /// Whether that was the last strong reference, which makes the slot the caller's alone.
    #[inline]
    pub fn drop_strong(&self) -> bool {
        !self.is_permanent() && self.strong.fetch_sub(1, AcqRel) == 1
    }

    /// `drop_strong`, unless there is another strong reference. `occupy` undoes it.
    #[inline]
    pub fn drop_if_last(&self) -> bool {
        self.strong.compare_exchange(1, 0, AcqRel, Relaxed).is_ok()
    }

    pub fn make_permanent(&self) {
        // Far from both ends, so that threads that have yet to see the flag cannot count out of it.
        self.strong.fetch_or(PERMANENT | PERMANENT >> 1, Release);
    }

    #[inline]
    pub fn is_permanent(&self) -> bool {
        self.strong() >= PERMANENT
    }

    #[inline]
    pub fn strong(&self) -> u64 {
        self.strong.load(Relaxed)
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
