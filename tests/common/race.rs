//! Two threads that get in each other's way.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::{is_simulator, sim};

/// Runs `call` over and over on another thread, while this one runs `round`, at most `rounds` times.
pub fn race(rounds: usize, call: impl Fn() + Sync, round: impl Fn()) {
    // On a busy machine a round can take a whole time slice, and so many of those would look like a hang.
    let (is_over, began) = (AtomicBool::new(false), Instant::now());
    let rounds = (0..rounds).take_while(|_| began.elapsed() < Duration::from_secs(10));
    std::thread::scope(|scope| {
        let racer = scope.spawn(|| {
            while !is_over.load(Relaxed) {
                call();
            }
        });
        let outcome = catch_unwind(AssertUnwindSafe(|| rounds.for_each(|_| round())));
        is_over.store(true, Relaxed);
        // The scope alone would not wait for the thread's end, which gives up what its own stream has.
        racer.join().and(outcome).unwrap_or_else(|panic| resume_unwind(panic));
    });
    if is_simulator() {
        assert_eq!(sim::take_violations(), [""; 0]);
    }
}
