//! What the driver keeps for each thread. None of it has a thread-local destructor, because exit handlers and
//! other libraries' destructors make driver calls after those have run.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::calls::Counts;
use super::entry::Name;
use super::platform::ExitHook;
use super::prelude::*;

thread_local! {
    /// The driver call that the thread is in.
    pub static CALL: Cell<Option<Name>> = const { Cell::new(None) };
    pub static IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
    static ID: Cell<u64> = const { Cell::new(0) };
    static SLOT: Cell<Option<usize>> = const { Cell::new(None) };
}

pub fn id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    if ID.get() == 0 {
        ID.set(NEXT.fetch_add(1, Relaxed));
    }
    ID.get()
}

/// Runs the user's code as the driver does: unlocked, and with driver calls forbidden.
pub fn call_back<T>(sim: &mut Sim, code: impl FnOnce() -> T) -> T {
    let outer = IN_CALLBACK.replace(true);
    let result = sim.unlocked(code);
    IN_CALLBACK.set(outer);
    result
}

#[derive(Default)]
pub struct Thread {
    pub contexts: Vec<Raw>,
    pub capture_mode: i32,
    pub counts: Counts,
}

pub struct Threads {
    slots: Vec<Thread>,
    vacant: Vec<usize>,
    exit_hook: ExitHook,
}

impl Default for Threads {
    fn default() -> Threads {
        Threads { slots: Vec::new(), vacant: Vec::new(), exit_hook: ExitHook::new(at_thread_exit) }
    }
}

impl Threads {
    pub fn current(&mut self) -> &mut Thread {
        let slot = SLOT.get().unwrap_or_else(|| self.admit());
        &mut self.slots[slot]
    }

    pub fn others(&self) -> impl Iterator<Item = &Thread> {
        self.slots.iter().enumerate().filter(|(slot, _)| Some(*slot) != SLOT.get()).map(|(_, thread)| thread)
    }

    fn admit(&mut self) -> usize {
        let slot = self.vacant.pop().unwrap_or_else(|| {
            self.slots.push(Thread::default());
            self.slots.len() - 1
        });
        SLOT.set(Some(slot));
        self.exit_hook.arm();
        slot
    }
}

extern "C" fn at_thread_exit(_: *mut c_void) {
    let Some(slot) = SLOT.take() else { return };
    let mut sim = Sim::lock();
    sim.threads.slots[slot] = Thread::default();
    sim.threads.vacant.push(slot);
    crate::stream::thread_ended(&mut sim, id());
}
