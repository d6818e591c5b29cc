//! The mechanisms that every family shares. Nothing here knows any one family.

pub(crate) mod bytes;
pub(crate) mod diagnostics;
pub(crate) mod gate;
pub(crate) mod ownership;
pub(crate) mod registry;
pub(crate) mod release;
pub(crate) mod scope;
pub(crate) mod settings;
pub(crate) mod table;
pub(crate) mod thread;
pub(crate) mod unmeasured;

/// A lock for a few instructions' work: one atomic operation to take, none to give back.
pub(crate) type Lock<T> = spin::mutex::SpinMutex<T, spin::Yield>;

/// Locks a mutex whose data stays valid if a holder panics.
pub(crate) fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}

/// [`lock`], unless the mutex is held.
pub(crate) fn try_lock<T>(mutex: &std::sync::Mutex<T>) -> Option<std::sync::MutexGuard<'_, T>> {
    match mutex.try_lock() {
        Ok(guard) => Some(guard),
        Err(std::sync::TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
        Err(std::sync::TryLockError::WouldBlock) => None,
    }
}

/// For code that the leak report shares: it waits for a lock, and gives up only as [`try_at_exit`] does.
pub(crate) fn lock_unless_stuck<T>(mut try_lock: impl FnMut() -> Option<T>) -> Option<T> {
    let mut guard = None;
    wait_until(|| {
        guard = try_lock();
        guard.is_some() || !crate::os::process::is_running()
    });
    guard.or_else(|| try_at_exit(try_lock))
}

/// For an exit handler, which may have interrupted the holder of a lock: exit can be called from a signal handler.
pub(crate) fn try_at_exit<T>(mut try_lock: impl FnMut() -> Option<T>) -> Option<T> {
    let (deadline, mut guard) = (std::time::Instant::now() + release::EXIT_PATIENCE, None);
    wait_until(|| {
        guard = try_lock();
        guard.is_some() || std::time::Instant::now() >= deadline
    });
    guard
}

/// Polls, eagerly at first, for something that no one signals.
pub(crate) fn wait_until(mut done: impl FnMut() -> bool) {
    let backoff = crossbeam_utils::Backoff::new();
    while !done() {
        if backoff.is_completed() {
            let _whole = crate::os::threads::Uncancellable::new();
            std::thread::sleep(std::time::Duration::from_micros(100));
        } else {
            backoff.snooze();
        }
    }
}

/// Installs the exit handler. Loading the library does not: the first use does.
fn start() {
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| {
        crate::os::process::quiesce_at_exit(release::stop);
        diagnostics::leaks::start();
    });
}
