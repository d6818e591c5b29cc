//! Forks, exit handlers and privilege.

use crate::os::process::finalize;

/// Threads run until the process is gone.
#[inline(always)]
pub(crate) fn has_killed_other_threads() -> bool {
    false
}

/// `handler` may only store to atomics.
pub(crate) fn in_forked_child(handler: extern "C" fn()) {
    // SAFETY: that is safe after a fork, and the handler's code is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(handler)) };
}

pub(crate) fn is_privileged() -> bool {
    // SAFETY: it takes no pointer.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

/// Takes each lock of the C library's allocator, and lets go of it.
pub(crate) fn wait_for_malloc() {
    // SAFETY: it takes no pointer.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallinfo()
    };
}

pub(crate) fn at_exit(handler: extern "C" fn()) {
    // SAFETY: an `extern "C"` function does not unwind, and our code is never unloaded.
    unsafe { libc::atexit(handler) };
}

/// Runs `finalize` after the exit handlers.
#[used]
#[unsafe(link_section = ".fini_array")]
pub(crate) static LOADER_HOOK: extern "C" fn() = finalize;
