//! What must hold at the end of a test.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use cuhandle::ReportFormat;

use super::{flush, is_simulator, kept, log, sim};

static LEFT_BY_EARLIER_TESTS: AtomicU64 = AtomicU64::new(0);

static LEFT_ON_PURPOSE: Mutex<Vec<&str>> = Mutex::new(Vec::new());

/// Says that the test leaves the driver one more resource of `kind`, such as `"context"`, until exit.
pub fn leave_until_exit(kind: &'static str) {
    LEFT_ON_PURPOSE.lock().unwrap().push(kind);
}

/// Keeps what a failed test left in this process from failing the next one.
pub(super) fn forget_earlier_failures() {
    flush();
    LEFT_BY_EARLIER_TESTS.store(cuhandle::live_count(None), Relaxed);
    log::take();
}

/// No handle is alive, nothing was logged that the test did not take, and the simulator saw no violation and
/// has nothing left but what the library keeps until exit.
#[track_caller]
pub fn assert_clean() {
    if is_simulator() {
        sim::clear_faults();
    }
    assert_no_live_handle();
    if is_simulator() {
        assert_driver_has_nothing_left();
    }
    assert_no_complaint();
}

#[track_caller]
pub fn assert_no_live_handle() {
    flush();
    let report = || cuhandle::report(ReportFormat::Text).unwrap();
    assert!(
        cuhandle::live_count(None) == LEFT_BY_EARLIER_TESTS.load(Relaxed),
        "handles are left: {}",
        report()
    );
}

/// The part of [`assert_clean`] that holds even after a test that leaks on purpose.
#[track_caller]
pub fn assert_no_complaint() {
    if is_simulator() {
        sim::settle();
        assert_eq!(sim::take_violations(), [""; 0], "the simulator saw violations");
    }
    assert_eq!(log::take(), [""; 0], "the library logged something unexpected");
}

#[track_caller]
fn assert_driver_has_nothing_left() {
    if sim::live("pool_memory") + sim::live("reservation") > 0 {
        // The heaps keep what queued work may still use, and the library sees that it is done only when it asks.
        sim::settle();
        (0..cuhandle::device_count().unwrap()).for_each(|device| cuhandle::cache::trim(device).unwrap());
        flush();
    }
    sim::settle();
    // Finding out what is kept makes handles, so those kinds come last.
    let (some_kept, none_kept): (Vec<_>, Vec<_>) =
        sim::kinds().into_iter().partition(|kind| ["stream", "event", "pool"].contains(kind));
    let leaked = |kind| {
        let allowed = LEFT_ON_PURPOSE.lock().unwrap().iter().filter(|left| **left == kind).count() as u64;
        (kind, kept::leaked(kind, allowed))
    };
    let left: Vec<_> =
        none_kept.into_iter().chain(some_kept).map(leaked).filter(|(_, count)| *count != 0).collect();
    assert_eq!(left, [], "the driver has resources left");
}
