//! Where the process is in its life: running, exiting, or the child of a fork.

use std::ffi::OsString;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};
use std::sync::{Once, OnceLock};

use super::platform::process as platform;
pub(crate) use super::platform::process::{in_forked_child, wait_for_malloc};
use crate::{Error, Result, Status};

const CUDA_ERROR_DEINITIALIZED: i32 = 4;

const RUNNING: u8 = 0;
const EXITING: u8 = 1;
const FORKED: u8 = 2;

static PHASE: AtomicU8 = AtomicU8::new(RUNNING);
static QUIESCE: OnceLock<fn()> = OnceLock::new();
static FINALIZER: OnceLock<fn()> = OnceLock::new();

#[inline]
pub(crate) fn is_running() -> bool {
    PHASE.load(Relaxed) == RUNNING && !platform::has_killed_other_threads()
}

/// In a forked child the driver crashes, and any lock may be held by a thread that is gone. The last stage of
/// exit on Windows is no different, so it counts too.
#[inline]
pub(crate) fn is_forked() -> bool {
    PHASE.load(Relaxed) == FORKED || platform::has_killed_other_threads()
}

/// Must come before any lock is taken, except where a driver call has just succeeded.
#[inline]
pub(crate) fn check() -> Result<()> {
    if PHASE.load(Relaxed) == FORKED {
        return Err(Error::new(Status::FORKED, "this process was forked from one that had used the library"));
    }
    if platform::has_killed_other_threads() {
        return Err(Error::new(Status::from_code(CUDA_ERROR_DEINITIALIZED), "the process is ending"));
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

/// A setting from the environment, unless it is empty. A setuid program has none, since they are its caller's.
pub(crate) fn setting(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty() && !platform::is_privileged())
}

/// Has `quiesce` run once, when exit begins.
pub(crate) fn quiesce_at_exit(quiesce: fn()) {
    QUIESCE.get_or_init(|| quiesce);
    watch_exit();
}

/// Handlers run in reverse order, and ours must precede the driver's. So this is called again after `cuInit`.
pub(crate) fn watch_exit() {
    extern "C" fn note_exit() {
        if !is_forked() && PHASE.compare_exchange(RUNNING, EXITING, Relaxed, Relaxed).is_ok() {
            QUIESCE.get().inspect(|quiesce| quiesce());
        }
    }
    at_exit(note_exit);
}

/// Runs `handler` during exit, perhaps more than once. It must take no lock if [`is_forked`].
pub(crate) fn at_exit(handler: extern "C" fn()) {
    platform::at_exit(handler);
}

/// Has `finalizer` run once, after the exit handlers that destroy the program's static objects, unless [`is_forked`].
pub(crate) fn finalize_at_exit(finalizer: fn()) {
    FINALIZER.get_or_init(|| finalizer);
    // Makes a static link keep it.
    std::hint::black_box(&platform::LOADER_HOOK);
}

pub(super) extern "C" fn finalize() {
    static HAS_RUN: AtomicBool = AtomicBool::new(false);
    if !is_forked() && !HAS_RUN.swap(true, Relaxed) {
        FINALIZER.get().inspect(|finalizer| finalizer());
    }
}
