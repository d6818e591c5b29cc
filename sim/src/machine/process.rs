//! The driver's life in a process: initialization, fork and exit.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::MutexGuard;

use super::platform;
use super::prelude::*;

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Phase {
    #[default]
    Uninitialized,
    Running,
    Forked,
    Exiting,
}

#[derive(Default)]
pub struct Process {
    pub phase: Phase,
    pub waiting_calls: u32,
    pub has_used_per_thread_stream: bool,
    pub(super) watchers: u32,
    /// How many frees are waiting for work.
    pub(super) stalls: u32,
    pub(super) last_id: u64,
}

type Locks = (Sim, MutexGuard<'static, violation::Log>);

thread_local! {
    /// Held across a fork, so that the child can still be asked what happened.
    static FORKING: Cell<Option<ManuallyDrop<Locks>>> = const { Cell::new(None) };
}

pub fn start(state: &mut State) {
    state.process.phase = Phase::Running;
    platform::at_exit(at_exit);
    platform::at_fork(before_fork, in_parent, in_child);
}

extern "C" fn at_exit() {
    let process = &mut Sim::lock().process;
    if process.phase == Phase::Forked && process.has_used_per_thread_stream {
        violation::record(Violation::Crash, "a forked child exits, and a per-thread stream has been used");
    }
    process.phase = Phase::Exiting;
}

extern "C" fn before_fork() {
    FORKING.set(Some(ManuallyDrop::new((Sim::lock(), violation::log()))));
}

extern "C" fn in_parent() {
    drop(FORKING.take().map(ManuallyDrop::into_inner));
}

extern "C" fn in_child() {
    if let Some((mut sim, _log)) = FORKING.take().map(ManuallyDrop::into_inner) {
        sim.process.phase = Phase::Forked;
    }
}
