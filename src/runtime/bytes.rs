//! How much memory is in buffers, per device. Each thread counts its own changes, and a reader adds them up.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::thread;

/// Devices beyond this many are refused, so that per-device state can be a plain array.
pub(crate) const MAX_DEVICES: usize = 127;

/// What a buffer's bytes count as.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tally {
    Live,
    AwaitingRelease,
}

/// One thread's changes, which wrap when it frees what another allocated. Device -1, the host, comes first.
pub(crate) struct ThreadBytes([[AtomicU64; 2]; MAX_DEVICES + 1]);

impl Default for ThreadBytes {
    fn default() -> ThreadBytes {
        ThreadBytes(std::array::from_fn(|_| Default::default()))
    }
}

impl ThreadBytes {
    #[inline]
    fn counter(&self, device: i32, tally: Tally) -> &AtomicU64 {
        // The remainder changes no device's index, and is cheaper than a check.
        &self.0[(device + 1) as usize % (MAX_DEVICES + 1)][tally as usize]
    }

    /// Only the owning thread writes, so this needs no atomic addition.
    #[inline]
    pub fn add(&self, device: i32, tally: Tally, bytes: usize) {
        let counter = self.counter(device, tally);
        counter.store(counter.load(Relaxed).wrapping_add(bytes as u64), Relaxed);
    }

    #[inline]
    pub fn subtract(&self, device: i32, tally: Tally, bytes: usize) {
        self.add(device, tally, bytes.wrapping_neg());
    }
}

/// Exact when no other thread is allocating or releasing.
pub(crate) fn total(device: i32, tally: Tally) -> u64 {
    let changes = thread::all_counters().into_iter().map(|of| of.bytes.counter(device, tally).load(Relaxed));
    let sum = changes.fold(0, u64::wrapping_add);
    (sum as i64).max(0) as u64
}
