//! Virtual memory.

use std::mem::MaybeUninit;

use super::boundary::{Opaque, Pinned, entry, get, give, give_borrowed, returning, slice};
use super::device_ptr::returning_location;
use super::{cuh_device_ptr, cuh_handle, cuh_status, cuh_stream};
use crate::error::check_flags;
use crate::{
    Access, DevicePtrHandle, Error, MappingHandle, PhysicalMemoryHandle, PhysicalMemoryOptions,
    ReservationHandle, Result, virtual_memory_granularity,
};

/// What a `cuh_physical_memory` points to, in name only.
pub struct cuh_physical_memory_s(());
/// Memory that has no address until it is mapped. It may be mapped at several.
pub type cuh_physical_memory = *const cuh_physical_memory_s;

impl Opaque for cuh_physical_memory_s {
    type Handle = PhysicalMemoryHandle;
}

/// What a `cuh_reservation` points to, in name only.
pub struct cuh_reservation_s(());
/// A range of addresses that physical memory can be mapped into.
pub type cuh_reservation = *const cuh_reservation_s;

impl Opaque for cuh_reservation_s {
    type Handle = ReservationHandle;
}

/// What a `cuh_mapping` points to, in name only.
pub struct cuh_mapping_s(());
/// A whole physical allocation at an address. The driver unmaps at once, whatever is running, so use a
/// mapping through a buffer, or name it as used in each launch.
pub type cuh_mapping = *const cuh_mapping_s;

impl Opaque for cuh_mapping_s {
    type Handle = MappingHandle;
}

/// The physical memory is pinned host memory that the device can access. It needs CUDA 12.2.
pub const CUH_PHYSICAL_MEMORY_PINNED_HOST: u32 = 1;
/// The physical memory can be exported to other processes.
pub const CUH_PHYSICAL_MEMORY_SHAREABLE: u32 = 2;

fn options(flags: u32) -> Result<PhysicalMemoryOptions> {
    check_flags(flags, CUH_PHYSICAL_MEMORY_PINNED_HOST | CUH_PHYSICAL_MEMORY_SHAREABLE)?;
    Ok(PhysicalMemoryOptions {
        pinned_host: flags & CUH_PHYSICAL_MEMORY_PINNED_HOST != 0,
        shareable: flags & CUH_PHYSICAL_MEMORY_SHAREABLE != 0,
    })
}

/// # Safety
/// As for `slice`.
unsafe fn get_all<O: Opaque>(values: *const *const O, count: usize) -> Result<Vec<O::Handle>> {
    // SAFETY: the caller's promise.
    let values = unsafe { slice(values, count, "the array") }?;
    values.iter().map(|value| get(*value).map(Pinned::into_inner)).collect()
}

/// A buffer that can grow, for the device of `stream`, which orders its free. Addresses for `capacity`
/// bytes are set aside, which costs no memory. `flags` are CUH_PHYSICAL_MEMORY_ ones. Any stream may use it
/// at once.
///
/// Owns: `out` carries a reference, and holds the stream.
/// Waits: yes, it can, as the driver's call does.
/// Fails: CUDA_ERROR_OUT_OF_MEMORY, after using all idle memory. CUH_ERROR_UNSUPPORTED on a
/// device without virtual memory. CUH_ERROR_INVALID_ARGUMENT for unknown flags, or a size that overflows.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_device_ptr_alloc_virtual(
    stream: cuh_stream,
    size: usize,
    capacity: usize,
    flags: u32,
    out: Option<&mut MaybeUninit<cuh_device_ptr>>,
) -> cuh_status {
    returning("cuh_device_ptr_alloc_virtual", out, || {
        give(DevicePtrHandle::alloc_virtual(&*get(stream)?, size, capacity, &options(flags)?)?)
    })
}

/// A new buffer of `size` bytes that begins with the memory of `ptr`: nothing is copied, and a write to
/// either shows in both. It has the same address if the addresses after `ptr` are free. It starts with the
/// deallocation stream of `ptr`, and its new part has the kind of memory and the access of the last
/// mapping.
///
/// Owns: `out` carries a reference. The old buffer stays valid, and is still the caller's to release.
/// Waits: yes, it can, as the driver's call does.
/// Fails: CUDA_ERROR_OUT_OF_MEMORY, after using all idle memory. CUH_ERROR_INVALID_ARGUMENT
/// for a smaller size, a view, or a buffer that is not of virtual memory.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_device_ptr_grow(
    ptr: cuh_device_ptr,
    size: usize,
    out: Option<&mut MaybeUninit<cuh_device_ptr>>,
) -> cuh_status {
    returning("cuh_device_ptr_grow", out, || give(get(ptr)?.grow(size)?))
}

/// A buffer over all of `mappings`, each of which must begin where the one before ends. `stream` is its
/// deallocation stream. It can grow.
///
/// Optional: `mappings` if `count` is 0.
/// Owns: `out` carries a reference, and holds the stream, and the mappings until its uses are done.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for mappings that are out of order or leave a gap.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_device_ptr_from_mappings(
    stream: cuh_stream,
    mappings: *const cuh_mapping,
    count: usize,
    out: Option<&mut MaybeUninit<cuh_device_ptr>>,
) -> cuh_status {
    returning("cuh_device_ptr_from_mappings", out, || {
        // SAFETY: the caller's promise.
        give(DevicePtrHandle::from_mappings(&unsafe { get_all(mappings, count) }?, &*get(stream)?)?)
    })
}

/// Like cuh_device_ptr_from_mappings, but maps `memory` itself, in order, at new addresses.
///
/// Optional: `memory` if `count` is 0.
/// Owns: `out` carries a reference, and holds the stream and the memory.
/// Waits: yes, it can, as the driver's call does.
/// Fails: CUDA_ERROR_OUT_OF_MEMORY if addresses have run out.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_device_ptr_from_physical_memory(
    stream: cuh_stream,
    memory: *const cuh_physical_memory,
    count: usize,
    out: Option<&mut MaybeUninit<cuh_device_ptr>>,
) -> cuh_status {
    returning("cuh_device_ptr_from_physical_memory", out, || {
        // SAFETY: the caller's promise.
        give(DevicePtrHandle::from_physical_memory(&unsafe { get_all(memory, count) }?, &*get(stream)?)?)
    })
}

/// How many mappings a buffer of virtual memory has.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a view, or a buffer that is not of virtual memory.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_device_ptr_mapping_count(
    ptr: cuh_device_ptr,
    out: Option<&mut MaybeUninit<usize>>,
) -> cuh_status {
    returning("cuh_device_ptr_mapping_count", out, || Ok(get(ptr)?.mappings()?.len()))
}

/// One of a buffer's mappings, which are in order of address.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a view, or a buffer that is not of virtual memory, or an index out
/// of range.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_device_ptr_mapping(
    ptr: cuh_device_ptr,
    index: usize,
    out: Option<&mut MaybeUninit<cuh_mapping>>,
) -> cuh_status {
    returning("cuh_device_ptr_mapping", out, || {
        let mapping = get(ptr)?.mappings()?.get(index).cloned();
        give(mapping.ok_or_else(|| Error::invalid(format!("the buffer has no mapping {index}")))?)
    })
}

/// What the sizes and the addresses of memory with these CUH_PHYSICAL_MEMORY_ `flags` are multiples of.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE. CUH_ERROR_UNSUPPORTED on a device without virtual memory.
/// CUH_ERROR_INVALID_ARGUMENT for unknown flags.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_physical_memory_granularity(
    device: i32,
    flags: u32,
    out: Option<&mut MaybeUninit<usize>>,
) -> cuh_status {
    returning("cuh_physical_memory_granularity", out, || virtual_memory_granularity(device, &options(flags)?))
}

/// Allocates `size` bytes for `device`, rounded up to the granularity. `flags` are CUH_PHYSICAL_MEMORY_
/// ones.
///
/// Owns: `out` carries a reference.
/// Waits: yes, it can, as the driver's call does.
/// Fails: CUDA_ERROR_OUT_OF_MEMORY, after using all idle memory. CUDA_ERROR_INVALID_DEVICE.
/// CUH_ERROR_UNSUPPORTED on a device without virtual memory. CUH_ERROR_INVALID_ARGUMENT for unknown flags,
/// or a size that is 0 or overflows.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_physical_memory_create(
    device: i32,
    size: usize,
    flags: u32,
    out: Option<&mut MaybeUninit<cuh_physical_memory>>,
) -> cuh_status {
    returning("cuh_physical_memory_create", out, || {
        give(PhysicalMemoryHandle::create(device, size, &options(flags)?)?)
    })
}

/// A handle that never releases `raw`, a CUmemGenericAllocationHandle of exactly `size` bytes, on `device`
/// or on the host for it. If `raw` is known, it is the known handle, with the keep-alive added.
///
/// Optional: `keep_alive`.
/// Owns: `out` carries a reference, and holds `keep_alive`.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE. CUH_ERROR_WRONG_CONTEXT for memory on another device.
/// CUH_ERROR_INVALID_ARGUMENT for a size that cannot be right.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_physical_memory_borrow(
    device: i32,
    raw: u64,
    size: usize,
    keep_alive: cuh_handle,
    out: Option<&mut MaybeUninit<cuh_physical_memory>>,
) -> cuh_status {
    returning("cuh_physical_memory_borrow", out, || {
        // SAFETY: the caller's promise.
        give_borrowed(keep_alive, || unsafe { PhysicalMemoryHandle::borrow(device, raw, size, None) })
    })
}

/// Like cuh_physical_memory_borrow, but the handle calls cuMemRelease, once, at its last release.
///
/// Owns: `out` carries a reference, and takes `raw` over. After a failure `raw` is still the caller's.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE. CUH_ERROR_WRONG_CONTEXT for memory on another device.
/// CUH_ERROR_INVALID_ARGUMENT for a size that cannot be right.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_physical_memory_adopt(
    device: i32,
    raw: u64,
    size: usize,
    out: Option<&mut MaybeUninit<cuh_physical_memory>>,
) -> cuh_status {
    returning("cuh_physical_memory_adopt", out, || {
        // SAFETY: the caller's promise.
        give(unsafe { PhysicalMemoryHandle::adopt(device, raw, size) }?)
    })
}

/// The driver's CUmemGenericAllocationHandle.
///
/// Owns: nothing: the raw value is valid while the handle is held.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_physical_memory_raw(
    memory: cuh_physical_memory,
    out: Option<&mut MaybeUninit<u64>>,
) -> cuh_status {
    returning("cuh_physical_memory_raw", out, || Ok(get(memory)?.raw()))
}

/// The size in bytes, after rounding.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_physical_memory_size(
    memory: cuh_physical_memory,
    out: Option<&mut MaybeUninit<usize>>,
) -> cuh_status {
    returning("cuh_physical_memory_size", out, || Ok(get(memory)?.size()))
}

/// The device that the memory is on, or -1 for the host, and any of CUH_DEVICE_ACCESSIBLE and
/// CUH_HOST_ACCESSIBLE.
///
/// Optional: `out_device`, `out_flags`.
/// Owns: nothing.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_physical_memory_location(
    memory: cuh_physical_memory,
    out_device: Option<&mut MaybeUninit<i32>>,
    out_flags: Option<&mut MaybeUninit<u32>>,
) -> cuh_status {
    returning_location("cuh_physical_memory_location", out_device, out_flags, || Ok(get(memory)?.location()))
}

/// Reserves `size` bytes of addresses, rounded up to the devices' granularity. `alignment` is a power of
/// two, or 0 for the granularity. `hint` is the address to ask for, or 0; the driver may choose another.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: CUDA_ERROR_OUT_OF_MEMORY if addresses have run out. CUH_ERROR_INVALID_ARGUMENT for a size that is
/// 0 or overflows, another alignment, or a hint that is no multiple of the granularity.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_reservation_create(
    size: usize,
    alignment: usize,
    hint: u64,
    out: Option<&mut MaybeUninit<cuh_reservation>>,
) -> cuh_status {
    returning("cuh_reservation_create", out, || give(ReservationHandle::create(size, alignment, hint)?))
}

/// A handle that never frees the reservation of exactly `size` bytes at `address`. If that is known, it is
/// the known handle, with the keep-alive added.
///
/// Optional: `keep_alive`.
/// Owns: `out` carries a reference, and holds `keep_alive`.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a range that cannot be right.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_reservation_borrow(
    address: u64,
    size: usize,
    keep_alive: cuh_handle,
    out: Option<&mut MaybeUninit<cuh_reservation>>,
) -> cuh_status {
    returning("cuh_reservation_borrow", out, || {
        // SAFETY: the caller's promise.
        give_borrowed(keep_alive, || unsafe { ReservationHandle::borrow(address, size, None) })
    })
}

/// Like cuh_reservation_borrow, but the handle frees the reservation at its last release.
///
/// Owns: `out` carries a reference, and takes `address` over. After a failure it is still the caller's.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a range that cannot be right.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_reservation_adopt(
    address: u64,
    size: usize,
    out: Option<&mut MaybeUninit<cuh_reservation>>,
) -> cuh_status {
    returning("cuh_reservation_adopt", out, || {
        // SAFETY: the caller's promise.
        give(unsafe { ReservationHandle::adopt(address, size) }?)
    })
}

/// The first address.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_reservation_address(
    reservation: cuh_reservation,
    out: Option<&mut MaybeUninit<u64>>,
) -> cuh_status {
    returning("cuh_reservation_address", out, || Ok(get(reservation)?.address()))
}

/// The size in bytes, after rounding.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_reservation_size(
    reservation: cuh_reservation,
    out: Option<&mut MaybeUninit<usize>>,
) -> cuh_status {
    returning("cuh_reservation_size", out, || Ok(get(reservation)?.size()))
}

/// Maps all of `memory` at `offset`, a multiple of its granularity, in `reservation`. The memory's device
/// may read and write it, and so may the host if it is host memory.
///
/// Owns: `out` carries a reference, and holds the reservation and the memory.
/// Waits: yes, it can, as the driver's call does.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a range that is misaligned, exceeds the reservation, or has other
/// memory mapped, also by a mapping whose release is pending.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_mapping_create(
    reservation: cuh_reservation,
    offset: usize,
    memory: cuh_physical_memory,
    out: Option<&mut MaybeUninit<cuh_mapping>>,
) -> cuh_status {
    returning("cuh_mapping_create", out, || {
        give(MappingHandle::create(&*get(reservation)?, offset, &*get(memory)?)?)
    })
}

/// A handle that never unmaps `memory`, all of which is mapped at `offset` in `reservation`. If the mapping
/// is known, it is the known handle, with the keep-alive added.
///
/// Optional: `keep_alive`.
/// Owns: `out` carries a reference, and holds the reservation, the memory and `keep_alive`.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a range that is misaligned, exceeds the reservation, or has other
/// memory mapped.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_mapping_borrow(
    reservation: cuh_reservation,
    offset: usize,
    memory: cuh_physical_memory,
    keep_alive: cuh_handle,
    out: Option<&mut MaybeUninit<cuh_mapping>>,
) -> cuh_status {
    returning("cuh_mapping_borrow", out, || {
        // SAFETY: the caller's promise.
        give_borrowed(keep_alive, || unsafe {
            MappingHandle::borrow(&*get(reservation)?, offset, &*get(memory)?, None)
        })
    })
}

/// Like cuh_mapping_borrow, but the handle unmaps at its last release. After a failure the mapping is still
/// the caller's.
///
/// Owns: `out` carries a reference, and holds the reservation and the memory.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a range that is misaligned, exceeds the reservation, or has other
/// memory mapped.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_mapping_adopt(
    reservation: cuh_reservation,
    offset: usize,
    memory: cuh_physical_memory,
    out: Option<&mut MaybeUninit<cuh_mapping>>,
) -> cuh_status {
    returning("cuh_mapping_adopt", out, || {
        // SAFETY: the caller's promise.
        give(unsafe { MappingHandle::adopt(&*get(reservation)?, offset, &*get(memory)?) }?)
    })
}

/// The first byte's address.
///
/// Owns: nothing: the address is valid while the handle is held.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_mapping_address(
    mapping: cuh_mapping,
    out: Option<&mut MaybeUninit<u64>>,
) -> cuh_status {
    returning("cuh_mapping_address", out, || Ok(get(mapping)?.address()))
}

/// The size in bytes, which is that of its memory.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_mapping_size(mapping: cuh_mapping, out: Option<&mut MaybeUninit<usize>>) -> cuh_status {
    returning("cuh_mapping_size", out, || Ok(get(mapping)?.size()))
}

/// The memory that is mapped.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_mapping_physical_memory(
    mapping: cuh_mapping,
    out: Option<&mut MaybeUninit<cuh_physical_memory>>,
) -> cuh_status {
    returning("cuh_mapping_physical_memory", out, || give(get(mapping)?.physical_memory().clone()))
}

/// The reservation that it is mapped into.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_mapping_reservation(
    mapping: cuh_mapping,
    out: Option<&mut MaybeUninit<cuh_reservation>>,
) -> cuh_status {
    returning("cuh_mapping_reservation", out, || give(get(mapping)?.reservation().clone()))
}

/// What `device` may do with the mapping: a CUH_ACCESS_.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUDA_ERROR_INVALID_DEVICE.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_mapping_get_access(
    mapping: cuh_mapping,
    device: i32,
    out: Option<&mut MaybeUninit<u32>>,
) -> cuh_status {
    returning("cuh_mapping_get_access", out, || Ok(get(mapping)?.access(device)?.flags()))
}

/// Sets a device's CUH_ACCESS_ to the mapping. It takes effect at once, for queued work too.
///
/// Owns: nothing.
/// Waits: yes, it can, as the driver's call does.
/// Fails: CUDA_ERROR_INVALID_DEVICE, also for one that is no peer. CUH_ERROR_INVALID_ARGUMENT for an
/// unknown access.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_mapping_set_access(mapping: cuh_mapping, device: i32, access: u32) -> cuh_status {
    entry("cuh_mapping_set_access", || get(mapping)?.set_access(device, Access::from_flags(access)?))
}
