//! How much memory there is, and what happens when it runs out.

use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::time::Duration;

use super::boundary::{UserData, entry, from_c_optional, get_optional, give, required, returning, timeout};
use super::{cuh_handle, cuh_host, cuh_owner, cuh_status};
use crate::Error;
use crate::core::device::check_device;
use crate::memory::usage;

/// What the device has left for anyone, by the driver's account. If the library knows no context of the
/// device, asking makes the primary one.
pub const CUH_STATISTIC_FREE: i32 = 1;
/// In buffers that a handle or a graph holds, as their callers sized them.
pub const CUH_STATISTIC_LIVE: i32 = 2;
/// What the library has taken for its heaps, buffers and physical memory. Managed memory does not count.
pub const CUH_STATISTIC_RESERVED: i32 = 3;
/// The part of the reserved memory that the heaps have, and that is in no buffer.
pub const CUH_STATISTIC_IDLE: i32 = 4;
/// The most that has been in buffers. If several streams allocate, it may count their peaks as simultaneous.
pub const CUH_STATISTIC_PEAK_LIVE: i32 = 5;
/// The most that has been reserved.
pub const CUH_STATISTIC_PEAK_RESERVED: i32 = 6;
/// The most that may be reserved, or UINT64_MAX.
pub const CUH_STATISTIC_LIMIT: i32 = 7;
/// The part of the reserved memory that graph memories have.
pub const CUH_STATISTIC_IN_GRAPH_MEMORY: i32 = 8;

/// One CUH_STATISTIC_ of the memory of `device`, in bytes.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE. CUH_ERROR_INVALID_ARGUMENT for an unknown statistic.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_memory_statistic(
    device: i32,
    statistic: i32,
    out: Option<&mut MaybeUninit<u64>>,
) -> cuh_status {
    returning("cuh_memory_statistic", out, || {
        check_device(device)?;
        let own = usage::own_statistics(device);
        Ok(match statistic {
            CUH_STATISTIC_FREE => crate::memory_statistics(device)?.free,
            CUH_STATISTIC_LIVE => own.live,
            CUH_STATISTIC_RESERVED => own.reserved,
            CUH_STATISTIC_IDLE => own.idle,
            CUH_STATISTIC_PEAK_LIVE => own.peak_live,
            CUH_STATISTIC_PEAK_RESERVED => own.peak_reserved,
            CUH_STATISTIC_LIMIT => own.limit,
            CUH_STATISTIC_IN_GRAPH_MEMORY => own.in_graph_memory,
            _ => return Err(Error::invalid(format!("unknown statistic {statistic}"))),
        })
    })
}

/// Lowers the peaks of `device` to the present figures.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_memory_reset_peaks(device: i32) -> cuh_status {
    entry("cuh_memory_reset_peaks", || crate::reset_memory_peaks(device))
}

/// Sets the most that the library may reserve on `device`, or with UINT64_MAX removes the limit. At the
/// limit, an allocation behaves as on a full device. Idle memory above it is given back, and live memory stays.
///
/// Owns: nothing.
/// Waits: yes, as cuh_cache_trim does.
/// Fails: CUDA_ERROR_INVALID_DEVICE.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_memory_set_limit(device: i32, bytes: u64) -> cuh_status {
    entry("cuh_memory_set_limit", || crate::set_memory_limit(device, bytes))
}

/// Sets how long a call that has run out of memory waits for memory that is on its way back, for all threads.
/// It is 10 s at first, and a negative timeout means none. A call never waits for memory that would not suffice.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_memory_set_patience(timeout_ms: i64) -> cuh_status {
    entry("cuh_memory_set_patience", || {
        crate::set_memory_patience(timeout(timeout_ms).unwrap_or(Duration::MAX));
        Ok(())
    })
}

/// Releases what it can. `device` is -1 for host memory, and `size` is that of the request, or 0 if unknown.
pub type cuh_collect_fn = Option<unsafe extern "C" fn(user: *mut c_void, device: i32, size: usize)>;

/// Has `collect` called before a call fails for lack of memory, for as long as the owner lives, so that a
/// garbage collector can run. That call then tries again.
///
/// Optional: `host`, `user`, `keep_alive`.
/// Owns: `out` carries a reference, and holds `keep_alive` until the last call of `collect` has returned.
/// Waits: no.
/// Calls back: `collect` on the thread of a failing call, unless a collector made that call or `host` is
/// detached.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_memory_add_collector(
    host: cuh_host,
    collect: cuh_collect_fn,
    user: *mut c_void,
    keep_alive: cuh_handle,
    out: Option<&mut MaybeUninit<cuh_owner>>,
) -> cuh_status {
    returning("cuh_memory_add_collector", out, || {
        let (collect, user, keep_alive) =
            (required(collect, "the collector")?, UserData(user), from_c_optional(keep_alive)?);
        let collect = move |device, size| {
            let _held = &keep_alive;
            // SAFETY: the caller gave us this function to call with this argument.
            unsafe { collect(user.get(), device, size) }
        };
        give(crate::add_collector(get_optional(host)?.as_deref(), collect)?)
    })
}
