//! What all families share: the lock, the rules of a call, the streams' work and the ordering checker.

#[macro_use]
pub mod entry;

pub mod arguments;
pub mod calls;
pub mod clock;
pub mod codes;
pub mod config;
pub mod congestion;
pub mod lanes;
#[cfg_attr(not(windows), path = "platform/linux.rs")]
#[cfg_attr(windows, path = "platform/windows.rs")]
pub mod platform;
pub mod process;
pub mod regions;
pub mod storage;
pub mod table;
pub mod thread;
pub mod violation;
pub mod work;
pub mod workers;

use std::ffi::CStr;
use std::ops::{Deref, DerefMut};
use std::sync::{Condvar, LazyLock, Mutex, MutexGuard, PoisonError};

use crate::State;

/// What nearly every family needs.
pub mod prelude {
    pub use super::arguments::{In, MaybeOut, Out, Text};
    pub use super::codes::*;
    pub use super::entry::rules::*;
    pub use super::table::{Raw, Table};
    pub use super::violation::{self, Violation};
    pub use super::{Census, Family, Sim};
    pub(crate) use crate::State;
}

/// Live resources: each kind's name and count.
pub type Census = Vec<(&'static CStr, usize)>;

/// What the machine needs to know of a family.
pub struct Family {
    pub entries: &'static [entry::Entry],
    pub census: fn(&State) -> Census,
    /// Drops what dies with a context, whose work has ended.
    pub context_ended: fn(&mut State, table::Raw),
}

impl Family {
    /// A family with no resources of its own.
    pub const fn of(entries: &'static [entry::Entry]) -> Family {
        Family { entries, census: |_| Vec::new(), context_ended: |_, _| {} }
    }
}

static STATE: LazyLock<Mutex<State>> = LazyLock::new(Mutex::default);
static PROGRESS: Condvar = Condvar::new();

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The state, locked. Whatever takes `&mut Sim` rather than `&mut State` may let go of the lock for a while,
/// so handles must be looked up again afterwards.
pub struct Sim(Option<MutexGuard<'static, State>>);

impl Sim {
    pub fn lock() -> Sim {
        Sim(Some(lock(&STATE)))
    }

    pub fn unlocked<T>(&mut self, run: impl FnOnce() -> T) -> T {
        self.0 = None;
        let result = run();
        *self = Sim::lock();
        result
    }

    /// Waits, as a driver call does, for something that `State::announce` tells of.
    pub fn wait_until(&mut self, condition: impl Fn(&State) -> bool) {
        self.process.waiting_calls += 1;
        self.watch_until(condition);
        self.process.waiting_calls -= 1;
    }

    /// Like `wait_until`, but not as a driver call.
    pub fn watch_until(&mut self, condition: impl Fn(&State) -> bool) {
        while !condition(self) {
            self.process.watchers += 1;
            self.sleep(&PROGRESS);
            self.process.watchers -= 1;
        }
    }

    fn sleep(&mut self, signal: &Condvar) {
        self.0 = self.0.take().map(|guard| signal.wait(guard).unwrap_or_else(PoisonError::into_inner));
    }

    /// Waits until `clock` has passed, after which the host knows that it has.
    pub fn synchronize(&mut self, clock: &clock::Clock) {
        self.wait_until(|state| state.lanes.has_passed(clock));
        self.lanes.observe(clock);
    }

    /// What a waiting free does: waits for every stream of `context`, and holds up other calls meanwhile.
    pub fn stall(&mut self, context: table::Raw) {
        let clock = self.lanes.end_of_context(context);
        self.process.stalls += 1;
        self.synchronize(&clock);
        self.process.stalls -= 1;
        self.announce();
    }

    pub fn wait_out_stalls(&mut self) {
        self.wait_until(|state| state.process.stalls == 0);
    }
}

impl Deref for Sim {
    type Target = State;

    fn deref(&self) -> &State {
        self.0.as_ref().expect("the lock is held")
    }
}

impl DerefMut for Sim {
    fn deref_mut(&mut self) -> &mut State {
        self.0.as_mut().expect("the lock is held")
    }
}

impl State {
    /// Wakes the threads that wait for work to progress.
    pub fn announce(&self) {
        if self.process.watchers > 0 {
            PROGRESS.notify_all();
        }
    }

    /// A number that is not 0 and is never given again.
    pub fn new_id(&mut self) -> u64 {
        self.process.last_id += 1;
        self.process.last_id
    }
}
