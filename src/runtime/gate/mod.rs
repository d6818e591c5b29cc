//! Gates: many threads pass at once, without sharing a cache line, until a rare one closes the gate.
//!
//! A release only ever tries a gate, and leaves its work to the background if it is closed. No user
//! code but the log callback runs with a pass.

mod closers;

use std::sync::atomic::{self, AtomicU32};

use closers::Count;
use crossbeam_utils::CachePadded;

use super::thread::{self, Local};
use super::wait_until;

/// Closed as a deferral begins. With a pass, a release that has found none open may go on to use a stream.
pub(crate) static DEFERRALS: Gate = Gate::new(0);

/// Closed while we are in a free that waits for the GPU. With a pass, a call is not held up by one.
/// It is also closed while we destroy a pool, which our releases of streams and other pools must not overlap.
pub(crate) static STALLS: Gate = Gate::new(1);

pub(crate) struct Gate {
    closers: CachePadded<Count>,
    /// Its place in each thread's passes.
    index: usize,
}

/// How many passes one thread has through each gate.
pub(crate) type ThreadPasses = [Count; 2];

/// While this lasts, this thread's releases run no user code and make no call that waits.
pub(crate) struct NoUserCode(&'static Local);

impl NoUserCode {
    #[inline(always)]
    pub fn new() -> NoUserCode {
        NoUserCode::on(thread::local())
    }

    #[inline(always)]
    fn on(local: &'static Local) -> NoUserCode {
        local.gate_guards.set(local.gate_guards.get() + 1);
        NoUserCode(local)
    }
}

impl Drop for NoUserCode {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.gate_guards.set(self.0.gate_guards.get() - 1);
    }
}

/// A pass through a gate, or its closure: either ends when dropped.
#[must_use]
pub(crate) struct Guard {
    count: &'static Count,
    _no_user_code: NoUserCode,
}

impl Drop for Guard {
    #[inline]
    fn drop(&mut self) {
        self.count.leave();
    }
}

impl Guard {
    #[inline]
    fn new(count: &'static Count, local: &'static Local) -> Guard {
        Guard { count, _no_user_code: NoUserCode::on(local) }
    }
}

impl Gate {
    const fn new(index: usize) -> Gate {
        Gate { closers: CachePadded::new(Count(AtomicU32::new(0))), index }
    }

    #[inline(always)]
    pub fn try_pass(&'static self) -> Option<Guard> {
        self.try_pass_as(thread::local())
    }

    /// `try_pass`, for a caller that has looked up its thread's state.
    #[inline(always)]
    pub fn try_pass_as(&'static self, local: &'static Local) -> Option<Guard> {
        let passes = &local.counters.passes[self.index];
        let (is_open, pass) = (passes.pass(&self.closers), Guard::new(passes, local));
        is_open.then_some(pass)
    }

    /// `close`, unless that would have to wait.
    pub fn try_close(&'static self) -> Option<Guard> {
        self.closers.try_close().then_some(())?;
        let closure = Guard::new(&self.closers, thread::local());
        thread::all_counters().iter().all(|thread| thread.passes[self.index].is_zero()).then_some(closure)
    }

    /// Returns once every pass has ended and no other thread has the gate closed.
    pub fn close(&'static self) -> Guard {
        wait_until(|| self.closers.try_close());
        // A thread that is not listed yet will find the gate closed.
        for thread in thread::all_counters() {
            wait_until(|| thread.passes[self.index].is_zero());
        }
        Guard::new(&self.closers, thread::local())
    }
}
