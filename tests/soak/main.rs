//! A soak that checks data: each buffer has its own tag, which slow kernels verify, often after its release.
//!
//! `CUHANDLE_TEST_SECONDS` sets how long it runs.

mod checker;
#[path = "../common/mod.rs"]
mod common;
mod program;

use std::time::Duration;

use checker::Checker;
use common::*;
use cuhandle::DevicePtrHandle;

/// Tells a process which of the copies it is.
const COPY_VARIABLE: &str = "CUHANDLE_TEST_COPY";

#[test]
#[ignore = "takes a minute"]
fn soak() {
    run_copies(3, 60);
}

#[test]
fn no_buffer_is_overwritten_in_a_short_run() {
    run_copies(1, 2);
}

/// Processes that share a GPU take turns on it, which stretches every race.
fn run_copies(count: u64, default_seconds: u64) {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect("it is a number"));
    let length = Duration::from_secs(number("CUHANDLE_TEST_SECONDS").unwrap_or(default_seconds));
    let run = |copy: u64| {
        let process = Process::new().env(COPY_VARIABLE, copy.to_string());
        process.timeout(length + Duration::from_secs(120)).run(|| {
            let checker = Checker::new();
            let (steps, shortages) = program::run(&checker, copy, length);
            let [checked, wrong] = checker.finish();
            println!("copy {copy}: {checked} words checked, {wrong} wrong; {steps} steps, {shortages} out of memory");
            assert!(checked > 0 && wrong == 0);
        });
    };
    // A process finds its test by the name of the thread that starts it.
    let name = std::thread::current().name().unwrap().to_owned();
    std::thread::scope(|scope| {
        for copy in number(COPY_VARIABLE).map_or(0..count, |copy| copy..copy + 1) {
            std::thread::Builder::new().name(name.clone()).spawn_scoped(scope, move || run(copy)).unwrap();
        }
    });
}

#[test]
fn a_wrong_word_is_counted() {
    isolated(|| {
        let (checker, stream) = (Checker::new(), new_stream(&primary()));
        let buffer = DevicePtrHandle::alloc(&stream, 1 << 20).unwrap();
        let stamp = checker.stamp(&buffer, &stream).unwrap();
        checker.verify(stamp, 100, &stream, &[]).unwrap();
        buffer.fill(1 << 19, 4, 0, &stream).unwrap();
        checker.verify(stamp, 100, &stream, &[]).unwrap();
        let words = if is_simulator() { (1 << 18) / checker::SIMULATED_STRIDE } else { 1 << 18 };
        assert_eq!(checker.finish(), [2 * words as u64, 1]);
    });
}
