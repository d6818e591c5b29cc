//! References that were lent to the driver, which returns them in its own time and cannot be asked whether one
//! is due. A flush therefore waits a little for those that nothing is known to need.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::{Duration, Instant};

use crate::runtime::wait_until;

/// What every flush costs while such a loan is out. The driver takes well under a millisecond.
const PATIENCE: Duration = Duration::from_millis(5);
/// The same for one flush after we have destroyed something that may have had one.
const PATIENCE_IF_LIKELY: Duration = Duration::from_millis(100);

static MADE: AtomicU64 = AtomicU64::new(0);
static RETURNED: AtomicU64 = AtomicU64::new(0);
static CLAIMED: AtomicU64 = AtomicU64::new(0);
static IS_LIKELY: AtomicBool = AtomicBool::new(false);

/// Counts a loan until it is dropped, which comes after dropping the reference.
pub(crate) struct Loan(());

impl Loan {
    pub fn new() -> Loan {
        MADE.fetch_add(1, SeqCst);
        Loan(())
    }

    /// Notes that something has been destroyed that may have had a loan.
    pub fn expect_return() {
        IS_LIKELY.store(true, SeqCst);
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        RETURNED.fetch_add(1, SeqCst);
    }
}

/// While this lasts, one loan is known not to be due.
pub(crate) struct NotDue(());

impl NotDue {
    pub fn new() -> NotDue {
        CLAIMED.fetch_add(1, SeqCst);
        NotDue(())
    }
}

impl Drop for NotDue {
    fn drop(&mut self) {
        CLAIMED.fetch_sub(1, SeqCst);
    }
}

/// Runs `flush`, and again if loans have come back since it began.
pub(super) fn flush_with_returns<E>(
    deadline: Option<Instant>,
    flush: impl Fn() -> Result<(), E>,
) -> Result<(), E> {
    let returned = RETURNED.load(SeqCst);
    flush()?;
    let patience = if IS_LIKELY.swap(false, SeqCst) { PATIENCE_IF_LIKELY } else { PATIENCE };
    let give_up = deadline.into_iter().fold(Instant::now() + patience, Instant::min);
    let none_is_due = || RETURNED.load(SeqCst) + CLAIMED.load(SeqCst) >= MADE.load(SeqCst);
    wait_until(|| none_is_due() || Instant::now() >= give_up);
    if RETURNED.load(SeqCst) == returned { Ok(()) } else { flush() }
}
