//! Random programs on several threads, judged by the simulator's ordering checker.
//!
//! `CUHANDLE_STEPS` sets how many steps run in all, and `CUHANDLE_SEED` the first program's seed. A seed fixes
//! each thread's steps, but not how the threads interleave.

#[path = "../common/mod.rs"]
mod common;
mod program;
mod stream;

use std::time::Duration;

use common::*;
use program::World;

const THREADS: u64 = 4;
const STEPS_PER_THREAD: u64 = 500;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect("it is a number"))
}

fn run_programs() {
    let (first, steps) = (setting("CUHANDLE_SEED", 1), setting("CUHANDLE_STEPS", 20_000));
    for seed in (first..).take(steps.div_ceil(THREADS * STEPS_PER_THREAD) as usize) {
        eprintln!("seed {seed}");
        // Small limits, so that eviction is common too.
        cuhandle::cache::set_limits([1 << 20, 16 << 10][seed as usize % 2], 1 << 20).unwrap();
        World::run((0..THREADS).map(|thread| seed * THREADS + thread), STEPS_PER_THREAD);
        checks::assert_clean();
    }
    let hits = cuhandle::cache::statistics(0).unwrap().hits;
    assert_eq!(hits > 0, cuhandle::cache::is_enabled(), "the programs did not test what they were meant to");
}

fn process() -> Process {
    Process::new().simulator_only().timeout(Duration::from_secs(3600))
}

#[test]
fn no_memory_is_reused_early_with_the_cache_on() {
    process().without_env("CUHANDLE_CACHE").run(run_programs);
}

#[test]
fn no_memory_is_reused_early_with_the_cache_off() {
    process().env("CUHANDLE_CACHE", "0").run(run_programs);
}

#[test]
fn the_checker_sees_a_use_that_the_library_was_not_told_of() {
    Process::new().simulator_only().without_env("CUHANDLE_CACHE").run(|| {
        let (home, other) = (new_stream(&primary()), new_stream(&primary()));
        let buffer = cuhandle::DevicePtrHandle::alloc(&home, 64).unwrap();
        other.wait_stream(&home).unwrap();
        cu!(cuMemsetD8Async(buffer.address(), 1u8, 64, other.raw().unwrap()));
        drop(buffer);
        let next = cuhandle::DevicePtrHandle::alloc(&home, 64).unwrap();
        sim::new_owner(next.address(), 64, home.raw().unwrap());
        assert_ne!(sim::take_violations(), [""; 0]);
        other.synchronize().unwrap();
    });
}
