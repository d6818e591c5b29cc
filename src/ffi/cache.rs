//! The cache in front of the pools.

use super::boundary::*;
use crate::cache;

/// The most that one stream's cache, and that all the caches of one device, may hold.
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

/// Sets those limits, for every stream and device. Lowering either empties the caches, apart from those of
/// capturing streams.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: if a cache cannot be emptied. The limits are set all the same.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_cache_set_limits(stream_bytes: usize, device_bytes: usize) -> cuh_status {
    entry("cuh_cache_set_limits", || cache::set_limits(stream_bytes, device_bytes))
}

/// How many allocations the caches of `device` have served and have missed, and how many bytes they hold
/// now.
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

/// Frees the cached blocks of `device` into their pools, apart from those of capturing streams.
/// cuh_pool_trim also gives the memory back to the system.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_cache_trim(device: i32) -> cuh_status {
    entry("cuh_cache_trim", || cache::trim(device))
}
