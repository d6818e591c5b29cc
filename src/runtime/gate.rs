//! Gates: many threads pass at once, without sharing a cache line, until a rare one closes the gate.
//!
//! A release only ever tries a gate, and leaves its work to the background if it is closed. No user
//! code but the log callback runs with a pass, and no thread waits for a second pass through one gate.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Release, SeqCst};

use crossbeam_utils::CachePadded;

use super::thread::{self, Local, SHARDS};
use super::wait_until;

/// Closed while a capture begins, ends or spreads through us. With a pass, a look at a stream's
/// capture status stays true until it has been acted on.
pub(crate) static CAPTURES: Gate = Gate::new();

/// Closed while we are in a free that waits for the GPU. With a pass, a call is not held up by one.
pub(crate) static STALLS: Gate = Gate::new();

pub(crate) struct Gate {
    closers: CachePadded<AtomicU32>,
    passes: [CachePadded<AtomicU32>; SHARDS],
}

/// A pass through a gate, or its closure: either ends when dropped.
#[must_use]
pub(crate) struct Guard(&'static AtomicU32, &'static Local);

impl Drop for Guard {
    #[inline]
    fn drop(&mut self) {
        self.0.fetch_sub(1, Release);
        self.1.gate_guards.set(self.1.gate_guards.get() - 1);
    }
}

impl Guard {
    #[inline]
    fn new(count: &'static AtomicU32, local: &'static Local) -> Guard {
        local.gate_guards.set(local.gate_guards.get() + 1);
        Guard(count, local)
    }
}

impl Gate {
    const fn new() -> Gate {
        const fn zero() -> CachePadded<AtomicU32> {
            CachePadded::new(AtomicU32::new(0))
        }
        Gate { closers: zero(), passes: [const { zero() }; SHARDS] }
    }

    #[inline(always)]
    pub fn try_pass(&'static self) -> Option<Guard> {
        let local = thread::local();
        self.passes[local.shard].fetch_add(1, SeqCst);
        let pass = Guard::new(&self.passes[local.shard], local);
        (self.closers.load(SeqCst) == 0).then_some(pass)
    }

    #[inline(always)]
    pub fn pass(&'static self) -> Guard {
        self.try_pass().unwrap_or_else(|| self.wait_for_pass())
    }

    #[cold]
    fn wait_for_pass(&'static self) -> Guard {
        loop {
            wait_until(|| self.closers.load(SeqCst) == 0);
            if let Some(pass) = self.try_pass() {
                return pass;
            }
        }
    }

    /// Returns once every pass has ended and no other thread has the gate closed.
    pub fn close(&'static self) -> Guard {
        wait_until(|| self.closers.compare_exchange(0, 1, SeqCst, SeqCst).is_ok());
        for passes in &self.passes {
            wait_until(|| passes.load(SeqCst) == 0);
        }
        Guard::new(&self.closers, thread::local())
    }
}
