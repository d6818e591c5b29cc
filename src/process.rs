//! Where the process is in its life: running, exiting, or the child of a fork.

use std::sync::Once;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use crate::{Error, Result, Status};

const RUNNING: u8 = 0;
const EXITING: u8 = 1;
const FORKED: u8 = 2;

static PHASE: AtomicU8 = AtomicU8::new(RUNNING);

#[inline]
pub(crate) fn is_running() -> bool {
    PHASE.load(Relaxed) == RUNNING
}

/// In a forked child the driver crashes, and any lock may be held by a thread that is gone.
#[inline]
pub(crate) fn is_forked() -> bool {
    PHASE.load(Relaxed) == FORKED
}

/// Must come before any lock is taken, except where a driver call has just succeeded.
#[inline]
pub(crate) fn check() -> Result<()> {
    if is_forked() {
        return Err(Error::new(Status::FORKED, "this process was forked from one that had used the library"));
    }
    Ok(())
}

/// Installs the fork and exit handlers. Loading the library does not: the first use does.
pub(crate) fn watch() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        // SAFETY: the handler only stores to atomics, and its code is never unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(in_forked_child)) };
        watch_exit();
        crate::diagnostics::start();
    });
}

/// Called again after `cuInit`: handlers run in reverse order, and ours must precede the driver's.
pub(crate) fn watch_exit() {
    // SAFETY: the handler does not unwind, and its code is never unloaded.
    unsafe { libc::atexit(at_exit) };
}

extern "C" fn in_forked_child() {
    PHASE.store(FORKED, Relaxed);
    crate::driver::forget();
}

extern "C" fn at_exit() {
    if PHASE.compare_exchange(RUNNING, EXITING, Relaxed, Relaxed).is_ok() {
        crate::runtime::release::stop();
    }
}
