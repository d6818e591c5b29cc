//! Where the process is in its life: running, exiting, or the child of a fork.

use std::ffi::OsString;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};
use std::sync::{Once, OnceLock};

use crate::{Error, Result, Status};

const RUNNING: u8 = 0;
const EXITING: u8 = 1;
const FORKED: u8 = 2;

static PHASE: AtomicU8 = AtomicU8::new(RUNNING);
static QUIESCE: OnceLock<fn()> = OnceLock::new();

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

/// From now on, a forked child is refused. It comes before the driver is loaded or a thread of ours is started,
/// since neither survives a fork.
pub(crate) fn refuse_forks() {
    extern "C" fn note_fork() {
        PHASE.store(FORKED, Relaxed);
    }
    static ONCE: Once = Once::new();
    ONCE.call_once(|| in_forked_child(note_fork));
}

/// `handler` may only store to atomics.
pub(crate) fn in_forked_child(handler: extern "C" fn()) {
    // SAFETY: that is safe after a fork, and the handler's code is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(handler)) };
}

/// A setting from the environment, unless it is empty. A setuid program has none, since they are its caller's.
pub(crate) fn setting(name: &str) -> Option<OsString> {
    // SAFETY: it takes no pointer.
    let is_privileged = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
    std::env::var_os(name).filter(|value| !value.is_empty() && !is_privileged)
}

/// Has `quiesce` run once, when exit begins.
pub(crate) fn quiesce_at_exit(quiesce: fn()) {
    QUIESCE.get_or_init(|| quiesce);
    watch_exit();
}

/// Handlers run in reverse order, and ours must precede the driver's. So this is called again after `cuInit`.
pub(crate) fn watch_exit() {
    extern "C" fn note_exit() {
        if PHASE.compare_exchange(RUNNING, EXITING, Relaxed, Relaxed).is_ok() {
            QUIESCE.get().inspect(|quiesce| quiesce());
        }
    }
    at_exit(note_exit);
}

pub(crate) fn at_exit(handler: extern "C" fn()) {
    // SAFETY: an `extern "C"` function does not unwind, and our code is never unloaded.
    unsafe { libc::atexit(handler) };
}
