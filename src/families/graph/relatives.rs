//! The driver links a graph to its clones and executables, and guards those links with no lock: destroying one
//! while another thread edits or copies a relative crashes it (`race_clone_destroy` and
//! `race_exec_destroy` in the probe). So our calls on all graphs take turns.

use std::sync::{Mutex, MutexGuard, TryLockError};

use crate::Result;
use crate::runtime::lock;
use crate::runtime::release::{Site, Wait};

/// Taken after a graph's or an executable's own lock.
static TURN: Mutex<()> = Mutex::new(());

pub(super) fn take_turn() -> MutexGuard<'static, ()> {
    lock(&TURN)
}

/// For a release, which waits for its turn only on the thread that is meant for waiting.
pub(super) fn turn_to_destroy(site: &Site) -> Result<MutexGuard<'static, ()>, Wait> {
    match TURN.try_lock() {
        Ok(turn) => Ok(turn),
        Err(TryLockError::Poisoned(turn)) => Ok(turn.into_inner()),
        Err(TryLockError::WouldBlock) => site.permit_waiting().map(|()| take_turn()),
    }
}
