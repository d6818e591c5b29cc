//! Random calls of the safe Rust API, with any arguments, on several threads. Each may fail. None may crash, hang,
//! leak, or do what the simulator's checker calls a violation.
//!
//! `CUHANDLE_STEPS` sets how many calls are made in all, and `CUHANDLE_SEED` the first program's seed.

mod calls;
#[path = "../common/mod.rs"]
mod common;
mod world;

use std::collections::BTreeSet;
use std::time::Duration;

use common::*;
use world::{Caller, World};

const STEPS_PER_THREAD: u64 = 400;
const THREADS: u64 = 3;

#[test]
fn no_sequence_of_safe_calls_is_unsound() {
    let setting = |name, default: u64| std::env::var(name).map_or(default, |value| value.parse().unwrap());
    let (first, steps) = (setting("CUHANDLE_SEED", 1), setting("CUHANDLE_STEPS", 24_000));
    Process::new().simulator_only().timeout(Duration::from_secs(60 + steps / 200)).run_unchecked(|| {
        log::collect();
        cuhandle::set_memory_patience(Duration::from_millis(2));
        let mut succeeded = BTreeSet::new();
        for seed in (first..).take(steps.div_ceil(THREADS * STEPS_PER_THREAD) as usize) {
            eprintln!("seed {seed}");
            let world = World::default();
            std::thread::scope(|scope| {
                let caller = |thread| Caller::new(&world, seed * THREADS + thread);
                let threads = Vec::from_iter((0..THREADS).map(caller).map(|it| scope.spawn(|| run(it))));
                succeeded.extend(threads.into_iter().flat_map(|thread| thread.join().unwrap()));
            });
            drop(world);
            let all_go =
                || eventually("every handle has gone", || (flush(), cuhandle::live_count(None) == 0).1);
            let left = || cuhandle::report(cuhandle::ReportFormat::Text).unwrap();
            std::panic::catch_unwind(all_go).unwrap_or_else(|_| panic!("{}\n{:#?}", left(), log::take()));
            // A call may leave a capture to be abandoned, which is worth a warning and no more.
            let complaints = log::take().into_iter().filter(|message| !message.contains("capture"));
            assert_eq!(Vec::from_iter(complaints), [""; 0]);
            checks::assert_no_complaint();
        }
        let untested = calls::ALL.iter().map(|(name, _)| name).filter(|name| !succeeded.contains(*name));
        assert_eq!(Vec::from_iter(untested), [&""; 0], "these calls never succeeded");
    });
}

/// Returns the names of the calls that have succeeded.
fn run(mut caller: Caller<'_>) -> BTreeSet<&'static str> {
    let mut succeeded = BTreeSet::new();
    for _ in 0..STEPS_PER_THREAD {
        let (name, call) = caller.one_of(calls::ALL);
        match call(&mut caller) {
            Ok(()) => drop(succeeded.insert(name)),
            Err(error) => assert_ne!(error.status(), cuhandle::Status::INTERNAL, "{name}: {error}"),
        }
    }
    caller.finish();
    succeeded
}
