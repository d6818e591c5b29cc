//! What the modules of this binary share.

use std::fmt::Debug;
pub use std::ptr::{null, null_mut};
pub use std::sync::atomic::Ordering::SeqCst;
pub use std::sync::atomic::{AtomicBool, AtomicUsize};
pub use std::sync::{Arc, Mutex};
use std::sync::{MutexGuard, PoisonError};
pub use std::time::Duration;

pub use cuhandle::ffi::*;
pub use cuhandle::raw::*;
pub use cuhandle::*;

// Both globs have a `flush`.
pub use crate::common::flush;
pub use crate::common::*;
pub use crate::user::{User, WAYS, Way};

pub const MIB: usize = 1 << 20;
/// What the driver's free memory may change by for reasons other than a test's buffers, such as a part-used page.
pub const SLACK: usize = 64 * MIB;

/// Runs `body` in the primary context, with an empty heap and the default settings. It must not take the raw value
/// of the library's pool, which would last.
pub fn with_heap(body: impl FnOnce()) {
    if !cache::is_enabled() {
        return skip("reuse");
    }
    let _turn = take_turn();
    tidy(|| in_primary(body));
}

/// [`with_heap`], in a process of its own.
pub fn alone(process: Process, body: impl FnOnce()) {
    let _turn = take_turn();
    process.run(|| in_primary(body));
}

/// [`with_heap`], on the simulator only.
pub fn on_simulator(body: impl FnOnce()) {
    alone(reusing().simulator_only(), body);
}

/// [`with_heap`], and on the simulator again for a device whose heap is made of a pool's segments.
pub fn with_either_heap(body: impl Fn()) {
    with_heap(&body);
    if is_simulator() {
        alone(reusing().env("CUHSIM_WITHOUT_VIRTUAL_MEMORY", "0"), || {
            eprintln!("without virtual memory");
            body();
        });
    }
}

pub fn reusing() -> Process {
    Process::new().without_env("CUHANDLE_CACHE")
}

/// Tests read and fill the device's free memory, so only one at a time may use a GPU.
pub fn take_turn() -> Option<MutexGuard<'static, ()>> {
    static TURN: Mutex<()> = Mutex::new(());
    (!is_simulator()).then(|| TURN.lock().unwrap_or_else(PoisonError::into_inner))
}

fn in_primary(body: impl FnOnce()) {
    with_current(&primary(), || {
        set_memory_limit(0, u64::MAX).unwrap();
        set_memory_patience(Duration::from_secs(10));
        cache::set_limits(usize::MAX, usize::MAX).unwrap();
        give_all_back();
        body();
    });
}

/// Waits for all work and all releases.
pub fn settle() {
    cu!(cuCtxSynchronize());
    flush();
    cu!(cuCtxSynchronize());
}

/// Leaves the heaps with no memory but what is in buffers.
pub fn give_all_back() {
    settle();
    // The first trim's fences may not be done in time for it.
    for _ in 0..2 {
        cache::trim(0).unwrap();
        settle();
    }
}

/// A flush that may well time out, because a gate is closed.
pub fn give_the_background_a_chance() {
    let _ = cuhandle::flush(Some(Duration::from_millis(30)));
}

pub fn streams<const N: usize>() -> [StreamHandle; N] {
    [(); N].map(|()| new_stream(&primary()))
}

pub fn raw(stream: &StreamHandle) -> CUstream {
    stream.raw().unwrap()
}

#[track_caller]
pub fn alloc(stream: &StreamHandle, size: usize) -> DevicePtrHandle {
    DevicePtrHandle::alloc(stream, size).unwrap()
}

pub fn cached_pool() -> PoolHandle {
    pool_with(|options| options.cached = true)
}

pub fn overlap(one: &DevicePtrHandle, address: u64, size: usize) -> bool {
    one.address() < address + size as u64 && address < one.address() + one.size() as u64
}

/// Queues a write to the start of some memory, which the library knows nothing of.
pub fn touch(address: u64, value: u8, stream: CUstream) {
    cu!(cuMemsetD8Async(address, value, 256, stream));
}

/// What [`touch`] wrote last, once all work is done.
pub fn first_byte(address: u64) -> u8 {
    cu!(cuCtxSynchronize());
    cu_get!(cuMemcpy(_, address, 1))
}

/// Has the simulator check that `stream` comes after all earlier uses of the memory.
pub fn check_reuse(address: u64, size: usize, stream: CUstream) {
    if is_simulator() {
        sim::new_owner(address, size, stream);
    }
}

pub fn is_busy(stream: CUstream) -> bool {
    const NOT_READY: i32 = 600;
    let status = try_cu!(cuStreamQuery(stream));
    assert!(matches!(status, 0 | NOT_READY), "cuStreamQuery answered {status}");
    status == NOT_READY
}

pub fn free_memory() -> usize {
    cu_get!(cuMemGetInfo_v2(_, &mut 0usize))
}

/// Tells how much of the device's memory has been taken since it was made, by the driver's account.
pub struct Meter(usize);

impl Meter {
    pub fn start() -> Meter {
        Meter(free_memory())
    }

    pub fn taken(&self) -> usize {
        self.0.saturating_sub(free_memory())
    }

    #[track_caller]
    pub fn assert_about(&self, bytes: usize, case: impl Debug) {
        let taken = self.taken();
        assert!(taken.abs_diff(bytes) <= SLACK, "{case:?}: {} MiB taken, not {}", taken / MIB, bytes / MIB);
    }
}

/// Other code's memory, which fills the device. Its drop waits for all work, so it must outlive any gate.
pub struct Ballast(Vec<u64>);

impl Ballast {
    pub fn leaving(bytes: usize) -> Ballast {
        Ballast(vec![cu_get!(cuMemAlloc_v2(_, free_memory() - bytes))])
    }

    pub fn leaving_nothing() -> Ballast {
        let take = |size: usize| {
            let mut address = 0u64;
            (try_cu!(cuMemAlloc_v2(&mut address, size)) == 0).then_some(address)
        };
        Ballast((0..40).rev().flat_map(|shift| std::iter::from_fn(move || take(1 << shift))).collect())
    }
}

impl Drop for Ballast {
    fn drop(&mut self) {
        self.0.iter().for_each(|address| cu!(cuMemFree_v2(*address)));
    }
}

/// Runs `body` with `bytes` left for the library: first on a full device, and then under a limit.
pub fn with_room(bytes: usize, body: impl Fn()) {
    let ballast = Ballast::leaving(bytes);
    body();
    drop(ballast);
    give_all_back();
    eprintln!("under a limit");
    set_memory_limit(0, bytes as u64).unwrap();
    body();
    set_memory_limit(0, u64::MAX).unwrap();
    give_all_back();
}

/// Returns the message.
#[track_caller]
pub fn assert_out_of_memory<T: Debug>(outcome: Result<T>) -> String {
    let error = outcome.expect_err("there was memory");
    assert_eq!(error.status(), Status::OUT_OF_MEMORY, "{error}");
    error.to_string()
}

/// Asserts that `wait` does not return until the gate has been opened.
#[track_caller]
pub fn assert_waits_for<T>(gate: Gate, wait: impl FnOnce() -> T) -> T {
    let opening = AtomicBool::new(false);
    let (value, was_open) = std::thread::scope(|scope| {
        scope.spawn(|| {
            std::thread::sleep(Duration::from_millis(50));
            opening.store(true, SeqCst);
            gate.open();
        });
        (wait(), opening.load(SeqCst))
    });
    assert!(was_open, "it did not wait");
    value
}

pub fn count_of(call: &str, calls: &[&str]) -> usize {
    calls.iter().filter(|name| **name == call).count()
}
