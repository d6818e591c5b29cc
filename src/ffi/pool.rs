//! Memory pools.

use std::mem::MaybeUninit;

use super::boundary::{Opaque, entry, get, give, give_borrowed, read_options, returning};
use super::{cuh_handle, cuh_status};
use crate::error::check_flags;
use crate::raw::CUmemPoolHandle_st;
use crate::{Access, PoolAttribute, PoolHandle, PoolOptions, Result};

/// What a `cuh_pool` points to, in name only.
pub struct cuh_pool_s(());
/// A pool for stream-ordered allocation. It belongs to a device, not to a context. All its calls are safe
/// during a capture.
pub type cuh_pool = *const cuh_pool_s;

impl Opaque for cuh_pool_s {
    type Handle = PoolHandle;
}

/// The pool has pinned host memory that the device can access. It needs CUDA 12.2.
pub const CUH_POOL_PINNED_HOST: u32 = 1;
/// The pool can be exported to other processes.
pub const CUH_POOL_SHAREABLE: u32 = 2;
/// A heap cuts the pool's memory up, which is much faster than the driver. A shareable pool has none.
pub const CUH_POOL_CACHED: u32 = 4;

/// The driver's CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES: 0 or 1.
pub const CUH_POOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES: i32 = 1;
/// The driver's CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC: 0 or 1.
pub const CUH_POOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC: i32 = 2;
/// The driver's CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES: 0 or 1.
pub const CUH_POOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES: i32 = 3;
/// The driver's CU_MEMPOOL_ATTR_RELEASE_THRESHOLD.
pub const CUH_POOL_ATTR_RELEASE_THRESHOLD: i32 = 4;
/// The driver's CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, which is read-only.
pub const CUH_POOL_ATTR_RESERVED_MEM_CURRENT: i32 = 5;
/// The driver's CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH. Setting 0 resets it.
pub const CUH_POOL_ATTR_RESERVED_MEM_HIGH: i32 = 6;
/// The driver's CU_MEMPOOL_ATTR_USED_MEM_CURRENT, which is read-only and includes what streams keep for reuse.
pub const CUH_POOL_ATTR_USED_MEM_CURRENT: i32 = 7;
/// The driver's CU_MEMPOOL_ATTR_USED_MEM_HIGH. Setting 0 resets it.
pub const CUH_POOL_ATTR_USED_MEM_HIGH: i32 = 8;

/// A device may not touch the memory.
pub const CUH_ACCESS_NONE: u32 = 0;
/// A device may read the memory.
pub const CUH_ACCESS_READ: u32 = 1;
/// A device may read and write the memory.
pub const CUH_ACCESS_READ_WRITE: u32 = 3;

/// How to create a pool.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct cuh_pool_options {
    /// The size of this struct.
    pub struct_size: usize,
    /// Any of CUH_POOL_PINNED_HOST, CUH_POOL_SHAREABLE and CUH_POOL_CACHED.
    pub flags: u32,
    /// The most that the pool may grow to, or 0 for the driver's limit.
    pub max_size: usize,
}

/// Creates a pool for `device`. It keeps its memory until it is trimmed or released.
///
/// Optional: `options`.
/// Owns: `out` carries a reference.
/// Waits: yes, but only if memory has run out.
/// Fails: CUDA_ERROR_INVALID_DEVICE. CUH_ERROR_UNSUPPORTED on a device without pools.
/// CUH_ERROR_INVALID_ARGUMENT for unknown flags.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_pool_create(
    device: i32,
    options: *const cuh_pool_options,
    out: Option<&mut MaybeUninit<cuh_pool>>,
) -> cuh_status {
    returning("cuh_pool_create", out, || {
        // SAFETY: the caller's promise.
        let cuh_pool_options { flags, max_size, .. } = unsafe { read_options(options) }?;
        check_flags(flags, CUH_POOL_PINNED_HOST | CUH_POOL_SHAREABLE | CUH_POOL_CACHED)?;
        let [pinned_host, shareable, cached] =
            [CUH_POOL_PINNED_HOST, CUH_POOL_SHAREABLE, CUH_POOL_CACHED].map(|flag| flags & flag != 0);
        give(PoolHandle::create(device, &PoolOptions { pinned_host, shareable, cached, max_size })?)
    })
}

/// The driver's default pool of `device`, borrowed.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE. CUH_ERROR_UNSUPPORTED on a device without pools.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_pool_default(device: i32, out: Option<&mut MaybeUninit<cuh_pool>>) -> cuh_status {
    returning("cuh_pool_default", out, || give(PoolHandle::device_default(device)?))
}

/// The pool that cuMemAllocAsync now uses on `device`, borrowed.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE. CUH_ERROR_UNSUPPORTED on a device without pools.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_pool_current(device: i32, out: Option<&mut MaybeUninit<cuh_pool>>) -> cuh_status {
    returning("cuh_pool_current", out, || give(PoolHandle::device_current(device)?))
}

/// The library's own pool, which lives until exit. Its attributes, trim and access also answer for the heap
/// of cuh_device_ptr_alloc. Once its raw value is taken or its release threshold is lowered, that call gets
/// its memory from this pool.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE. CUH_ERROR_UNSUPPORTED on a device without pools.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_pool_library(device: i32, out: Option<&mut MaybeUninit<cuh_pool>>) -> cuh_status {
    returning("cuh_pool_library", out, || give(PoolHandle::library(device)?))
}

/// A handle that never destroys `raw`. If `raw` is known, it is the known handle, with the keep-alive
/// added. The driver cannot say where a pool's memory is, so `device` and `flags`, 0 or
/// CUH_POOL_PINNED_HOST, do.
///
/// Optional: `keep_alive`.
/// Owns: `out` carries a reference, and holds `keep_alive`.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_pool_borrow(
    device: i32,
    raw: *mut CUmemPoolHandle_st,
    flags: u32,
    keep_alive: cuh_handle,
    out: Option<&mut MaybeUninit<cuh_pool>>,
) -> cuh_status {
    returning("cuh_pool_borrow", out, || {
        // SAFETY: the caller's promise.
        give_borrowed(keep_alive, || unsafe { PoolHandle::borrow(device, raw, is_pinned(flags)?, None) })
    })
}

/// Like cuh_pool_borrow, but the handle destroys `raw` at its last release.
///
/// Owns: `out` carries a reference, and takes `raw` over. After a failure `raw` is still the caller's.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE. CUH_ERROR_INVALID_ARGUMENT for the device's default pool.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_pool_adopt(
    device: i32,
    raw: *mut CUmemPoolHandle_st,
    flags: u32,
    out: Option<&mut MaybeUninit<cuh_pool>>,
) -> cuh_status {
    // SAFETY: the caller's promise.
    returning("cuh_pool_adopt", out, || give(unsafe { PoolHandle::adopt(device, raw, is_pinned(flags)?) }?))
}

fn is_pinned(flags: u32) -> Result<bool> {
    check_flags(flags, CUH_POOL_PINNED_HOST).map(|()| flags != 0)
}

/// The driver's CUmemoryPool.
///
/// Owns: nothing: the raw value is valid while the handle is held.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_pool_raw(
    pool: cuh_pool,
    out: Option<&mut MaybeUninit<*mut CUmemPoolHandle_st>>,
) -> cuh_status {
    returning("cuh_pool_raw", out, || Ok(get(pool)?.raw()))
}

/// Reads a CUH_POOL_ATTR_, widened to 64 bits.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for an unknown attribute.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_pool_get_attribute(
    pool: cuh_pool,
    attribute: i32,
    out: Option<&mut MaybeUninit<u64>>,
) -> cuh_status {
    returning("cuh_pool_get_attribute", out, || get(pool)?.attribute(PoolAttribute(attribute)))
}

/// Sets a writable CUH_POOL_ATTR_.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for an unknown attribute. CUDA_ERROR_INVALID_VALUE for a read-only
/// one, or a watermark other than 0.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_pool_set_attribute(pool: cuh_pool, attribute: i32, value: u64) -> cuh_status {
    entry("cuh_pool_set_attribute", || get(pool)?.set_attribute(PoolAttribute(attribute), value))
}

/// Raises a release threshold of 0, the driver's default, to the maximum, so that the pool stops giving its
/// memory back at each synchronization. Any other threshold stays.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_pool_keep_memory(pool: cuh_pool) -> cuh_status {
    entry("cuh_pool_keep_memory", || get(pool)?.keep_memory())
}

/// Gives unused memory back to the system, down to `bytes_to_keep`. Memory that queued work may still use is
/// not unused yet.
///
/// Owns: nothing.
/// Waits: yes, as cuh_cache_trim does.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_pool_trim(pool: cuh_pool, bytes_to_keep: usize) -> cuh_status {
    entry("cuh_pool_trim", || get(pool)?.trim(bytes_to_keep))
}

/// What `device` may do with the pool's memory: a CUH_ACCESS_.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_pool_get_access(
    pool: cuh_pool,
    device: i32,
    out: Option<&mut MaybeUninit<u32>>,
) -> cuh_status {
    returning("cuh_pool_get_access", out, || Ok(get(pool)?.access(device)?.flags()))
}

/// Sets a peer device's CUH_ACCESS_ to the pool's memory, present and future.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE, also for one that is no peer. CUH_ERROR_INVALID_ARGUMENT for an
/// unknown access.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_pool_set_access(pool: cuh_pool, device: i32, access: u32) -> cuh_status {
    entry("cuh_pool_set_access", || get(pool)?.set_access(device, Access::from_flags(access)?))
}
