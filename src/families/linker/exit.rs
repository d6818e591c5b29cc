//! The driver loads its compiler on first use, so exit tears that down before our own exit handler runs, and before
//! any of the program's that were registered earlier. To destroy a linker state after that crashes (`link_at_exit`).

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{PoisonError, RwLock};

use crate::Result;
use crate::os::process;
use crate::runtime::try_at_exit;

static COMPILER_IS_GOING: RwLock<bool> = RwLock::new(false);

/// The driver calls that may load more of the compiler.
pub(super) enum Step {
    Create,
    Add,
    Complete,
}

/// Registers a handler that runs before whatever `step` has just registered.
pub(super) fn watch_after(step: Step) {
    static WATCHED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];
    extern "C" fn note_exit() {
        // In a forked child, the lock may have been inherited taken.
        if !process::is_forked() {
            try_at_exit(|| COMPILER_IS_GOING.try_write().ok())
                .into_iter()
                .for_each(|mut is_going| *is_going = true);
        }
    }
    if !WATCHED[step as usize].swap(true, Relaxed) {
        process::at_exit(note_exit);
    }
}

/// Skips `destroy` once exit has reached the compiler, and otherwise keeps exit from reaching it meanwhile.
pub(super) fn unless_exiting(destroy: impl FnOnce() -> Result<()>) -> Result<()> {
    let is_going = COMPILER_IS_GOING.read().unwrap_or_else(PoisonError::into_inner);
    if *is_going { Ok(()) } else { destroy() }
}
