//! The limits on the free memory that streams keep to themselves. By default there are none.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::runtime::bytes::MAX_DEVICES;

/// A stream takes its share of the device's limit in steps, so that most releases touch nothing shared.
const STEP: u64 = 4 << 20;

static FOR_A_STREAM: AtomicU64 = AtomicU64::new(u64::MAX);
static FOR_A_DEVICE: AtomicU64 = AtomicU64::new(u64::MAX);
/// The sum of the streams' allowances, by device.
static ALLOWED: [AtomicU64; MAX_DEVICES] = [const { AtomicU64::new(0) }; MAX_DEVICES];

pub(crate) fn get() -> (u64, u64) {
    (FOR_A_STREAM.load(Relaxed), FOR_A_DEVICE.load(Relaxed))
}

/// Returns the previous ones.
pub(crate) fn replace(for_a_stream: u64, for_a_device: u64) -> (u64, u64) {
    (FOR_A_STREAM.swap(for_a_stream, Relaxed), FOR_A_DEVICE.swap(for_a_device, Relaxed))
}

pub(super) fn are_set() -> bool {
    get() != (u64::MAX, u64::MAX)
}

/// Raises a stream's `allowance` to its `free_bytes` as far as the limits let it, and returns the rest.
pub(super) fn excess(device: i32, allowance: &mut u64, free_bytes: u64) -> u64 {
    if !are_set() || free_bytes <= *allowance {
        return 0;
    }
    let ((for_a_stream, for_a_device), mut more) = (get(), 0);
    let wanted = free_bytes.next_multiple_of(STEP).min(for_a_stream).saturating_sub(*allowance);
    let raise = |all: u64| {
        more = wanted.min(for_a_device.saturating_sub(all));
        Some(all + more)
    };
    let _ = ALLOWED[device as usize].fetch_update(Relaxed, Relaxed, raise);
    *allowance += more;
    free_bytes.saturating_sub(*allowance)
}

pub(super) fn give_back(device: i32, allowance: u64) {
    ALLOWED[device as usize].fetch_sub(allowance, Relaxed);
}
