//! How a gate's closers and each thread's passes exclude each other. This file stands alone, so that the model checker
//! can include it.

use super::atomic::AtomicU32;
use super::atomic::Ordering::{Relaxed, Release, SeqCst};

/// One thread's passes, or the closures of a gate, of which there is one at most.
#[derive(Default)]
pub struct Count(pub AtomicU32);

impl Count {
    /// Adds a pass, even if it returns false because the gate is closed.
    #[inline(always)]
    pub fn pass(&self, closures: &Count) -> bool {
        self.0.fetch_add(1, SeqCst);
        closures.is_zero()
    }

    /// After this, the gate is the closer's once each thread's passes have been seen to be zero.
    pub fn try_close(&self) -> bool {
        self.0.compare_exchange(0, 1, SeqCst, SeqCst).is_ok()
    }

    #[inline(always)]
    pub fn is_zero(&self) -> bool {
        self.0.load(SeqCst) == 0
    }

    #[inline(always)]
    pub fn leave(&self) {
        // No other thread changes a count that is not 0, so this needs no atomic subtraction.
        self.0.store(self.0.load(Relaxed) - 1, Release);
    }
}
