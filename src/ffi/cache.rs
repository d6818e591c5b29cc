//! The free memory that each stream keeps for its own reuse.

use std::mem::MaybeUninit;

use super::boundary::{entry, set, zeroed};
use super::cuh_status;
use crate::cache;

/// The most free bytes that one stream, and that all the streams of one device, may keep. Both are SIZE_MAX
/// at first, since that memory moves to where it is needed.
///
/// Optional: `out_stream_bytes`, `out_device_bytes`.
/// Owns: nothing.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_cache_get_limits(
    out_stream_bytes: Option<&mut MaybeUninit<usize>>,
    out_device_bytes: Option<&mut MaybeUninit<usize>>,
) -> cuh_status {
    let (out_stream_bytes, out_device_bytes) = (zeroed(out_stream_bytes), zeroed(out_device_bytes));
    entry("cuh_cache_get_limits", || {
        let (stream_bytes, device_bytes) = cache::limits();
        set(out_stream_bytes, stream_bytes);
        set(out_device_bytes, device_bytes);
        Ok(())
    })
}

/// Sets those limits, for every stream and device. What streams have beyond them goes to their heap.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_cache_set_limits(stream_bytes: usize, device_bytes: usize) -> cuh_status {
    entry("cuh_cache_set_limits", || cache::set_limits(stream_bytes, device_bytes))
}

/// How many allocations the streams of `device` have served from their own free memory, for how many they had
/// to get more, and how many free bytes they keep now.
///
/// Optional: `out_hits`, `out_misses`, `out_bytes`.
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_cache_statistics(
    device: i32,
    out_hits: Option<&mut MaybeUninit<u64>>,
    out_misses: Option<&mut MaybeUninit<u64>>,
    out_bytes: Option<&mut MaybeUninit<u64>>,
) -> cuh_status {
    let (out_hits, out_misses, out_bytes) = (zeroed(out_hits), zeroed(out_misses), zeroed(out_bytes));
    entry("cuh_cache_statistics", || {
        let statistics = cache::statistics(device)?;
        set(out_hits, statistics.hits);
        set(out_misses, statistics.misses);
        set(out_bytes, statistics.bytes);
        Ok(())
    })
}

/// Gives the idle memory of the heaps of `device` back: to the system, or to the pool that it came from.
/// Memory that queued work may still use is not idle yet. It also trims the driver's memory for graphs'
/// allocation nodes.
///
/// Owns: nothing.
/// Waits: yes, for up to 20 ms, if a stream that we do not own has left memory behind.
/// Fails: CUDA_ERROR_INVALID_DEVICE.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_cache_trim(device: i32) -> cuh_status {
    entry("cuh_cache_trim", || cache::trim(device))
}
