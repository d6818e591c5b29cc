//! Starting threads, and learning of their end.

use std::cell::RefCell;
use std::ffi::c_void;

/// There are no signals that land on a thread of ours: a console's handlers get a thread of their own.
pub(crate) fn with_signals_blocked<T>(spawn: impl FnOnce() -> T) -> T {
    spawn()
}

/// Threads cannot be cancelled.
pub(crate) struct Uncancellable;

impl Uncancellable {
    #[inline]
    pub fn new() -> Uncancellable {
        Uncancellable
    }
}

type Hook = extern "C" fn(*mut c_void);

/// A function that runs when a thread ends, among the destructors of its thread-locals. If a later one arms it anew,
/// it may not run again.
///
/// A fiber-local slot's callback would come before all of those, and also whenever a fiber is deleted.
pub(crate) struct ExitHook(Hook);

struct Armed(RefCell<Vec<Hook>>);

impl Drop for Armed {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(|hook| hook(std::ptr::null_mut()));
    }
}

impl ExitHook {
    pub fn new(hook: Hook) -> ExitHook {
        ExitHook(hook)
    }

    /// Makes it run for this thread.
    pub fn arm(&self) {
        thread_local!(static ARMED: Armed = const { Armed(RefCell::new(Vec::new())) });
        let _ = ARMED.try_with(|armed| armed.0.borrow_mut().push(self.0));
    }
}
