//! Starting threads, and learning of their end.

use std::ffi::c_void;
use std::ptr::NonNull;

/// A thread raises these itself. Blocked, they would kill the process without running its handlers, which
/// report crashes, and which some languages' runtimes need in the callbacks that run on our threads.
const FAULTS: [libc::c_int; 6] =
    [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL, libc::SIGTRAP, libc::SIGSYS];

/// A new thread inherits the mask, so the signals that are sent to the program never land on ours.
pub(crate) fn with_signals_blocked<T>(spawn: impl FnOnce() -> T) -> T {
    // SAFETY: the sets are plain data, initialized by these calls before they are read.
    unsafe {
        let (mut blocked, mut previous) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut blocked);
        for fault in FAULTS {
            libc::sigdelset(&mut blocked, fault);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &blocked, &mut previous);
        let spawned = spawn();
        libc::pthread_sigmask(libc::SIG_SETMASK, &previous, std::ptr::null_mut());
        spawned
    }
}

/// While this lasts, `pthread_cancel` leaves the thread alone. Unwinding through our frames would abort the process.
pub(crate) struct Uncancellable(libc::c_int);

unsafe extern "C" {
    safe fn pthread_setcancelstate(state: libc::c_int, previous: &mut libc::c_int) -> libc::c_int;
}

impl Uncancellable {
    #[inline]
    pub fn new() -> Uncancellable {
        const PTHREAD_CANCEL_DISABLE: libc::c_int = 1;
        let mut previous = 0;
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &mut previous);
        Uncancellable(previous)
    }
}

impl Drop for Uncancellable {
    #[inline]
    fn drop(&mut self) {
        pthread_setcancelstate(self.0, &mut 0);
    }
}

/// A function that runs when a thread ends: after the destructors of its thread-locals, and again if a later
/// one arms it anew.
pub(crate) struct ExitHook(Option<libc::pthread_key_t>);

impl ExitHook {
    pub fn new(hook: extern "C" fn(*mut c_void)) -> ExitHook {
        let mut key = 0;
        // SAFETY: the hook's code is never unloaded.
        ExitHook((unsafe { libc::pthread_key_create(&mut key, Some(hook)) } == 0).then_some(key))
    }

    /// Makes it run for this thread.
    pub fn arm(&self) {
        if let Some(key) = self.0 {
            // SAFETY: the key is valid, and the value is never read.
            unsafe { libc::pthread_setspecific(key, NonNull::dangling().as_ptr()) };
        }
    }
}
