//! The state of a stream's gate, and of a context's. This file stands alone, so that the model checker can include it.

use super::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use super::atomic::{AtomicU32, AtomicU64};

/// What a thread has added to a gate's state, and must take out again.
#[derive(Clone, Copy)]
pub struct Share(u64);

pub const PASS: Share = Share(1);
/// A pass for a call that queues work.
pub const QUEUING: Share = Share(1 << 32 | PASS.0);
pub const CLOSURE: Share = Share(1 << 63);

#[derive(Default)]
pub struct Gate(AtomicU64);

impl Gate {
    #[inline(always)]
    pub fn try_pass(&self, share: Share) -> bool {
        let is_open = self.0.fetch_add(share.0, Acquire) & CLOSURE.0 == 0;
        if !is_open {
            self.leave(share);
        }
        is_open
    }

    /// Keeps new passes out, unless another thread has done so.
    pub fn try_close(&self) -> bool {
        self.0.fetch_or(CLOSURE.0, Acquire) & CLOSURE.0 == 0
    }

    #[inline(always)]
    pub fn leave(&self, share: Share) {
        self.0.fetch_sub(share.0, Release);
    }

    pub fn is_open(&self) -> bool {
        self.0.load(Relaxed) & CLOSURE.0 == 0
    }

    /// For the thread that has closed it.
    pub fn is_empty(&self) -> bool {
        self.0.load(Acquire) == CLOSURE.0
    }

    #[inline(always)]
    pub fn has_queuing_pass(&self) -> bool {
        self.0.load(Relaxed) & !CLOSURE.0 >= QUEUING.0
    }
}

/// How many threads are doing something. Of two threads that each count themselves in and then look at the other's
/// count, at least one sees the other.
#[derive(Default)]
pub struct Threads(pub AtomicU32);

/// Counts a thread until it is dropped.
pub struct Counted<'a>(&'a Threads);

impl Threads {
    #[inline(always)]
    pub fn count_in(&self) -> Counted<'_> {
        self.0.fetch_add(1, SeqCst);
        Counted(self)
    }

    #[inline(always)]
    pub fn are_none(&self) -> bool {
        self.0.load(SeqCst) == 0
    }
}

impl Drop for Counted<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, SeqCst);
    }
}
