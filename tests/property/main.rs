//! Random programs on several threads, judged by the simulator's ordering checker.
//!
//! `CUHANDLE_STEPS` sets how many steps run in all, and `CUHANDLE_SEED` the first program's seed. A seed fixes
//! each thread's steps, but not how the threads interleave.

mod bursts;
#[path = "../common/mod.rs"]
mod common;
mod program;
mod stream;
mod temporaries;

use std::time::Duration;

use common::*;
use program::World;

const THREADS: u64 = 4;
const STEPS_PER_THREAD: u64 = 500;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect("it is a number"))
}

fn run_programs() {
    const UNTESTED: &str = "the programs did not test what they were meant to";
    cuhandle::set_memory_patience(Duration::from_millis(2));
    let (first, steps) = (setting("CUHANDLE_SEED", 1), setting("CUHANDLE_STEPS", 12_000));
    for seed in (first..).take(steps.div_ceil(THREADS * STEPS_PER_THREAD) as usize) {
        eprintln!("seed {seed}");
        // In turn: memory moves only as the heaps choose, at each release, and because it has run out.
        let (for_a_stream, limit) =
            [(usize::MAX, u64::MAX), (16 << 10, u64::MAX), (usize::MAX, 20 << 20)][seed as usize % 3];
        cuhandle::cache::set_limits(for_a_stream, usize::MAX).unwrap();
        cuhandle::set_memory_limit(0, limit).unwrap();
        let unmapped = sim::call_count(Some("cuMemUnmap"));
        World::run((0..THREADS).map(|thread| seed * THREADS + thread), STEPS_PER_THREAD, limit == u64::MAX);
        let has_moved_pages = sim::call_count(Some("cuMemUnmap")) > unmapped;
        // The programs with no limit have graph memory, which unmaps pages too.
        assert_eq!(has_moved_pages, cuhandle::cache::is_enabled() || limit == u64::MAX, "{UNTESTED}");
        checks::assert_clean();
    }
    assert_eq!(cuhandle::cache::statistics(0).unwrap().hits > 0, cuhandle::cache::is_enabled(), "{UNTESTED}");
}

fn process() -> Process {
    // A small device has small pages, so more of them are wholly free.
    let small_device = Process::new().simulator_only().env("CUHSIM_DEVICE_MEMORY", (2u64 << 30).to_string());
    small_device.timeout(Duration::from_secs(3600))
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
