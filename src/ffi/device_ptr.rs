//! Buffers.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use super::boundary::{
    Opaque, check_array, entry, from_c_optional, get, get_optional, give, give_new, give_optional,
    quickly_returning, returning, set, zeroed,
};
use super::{cuh_context, cuh_handle, cuh_pool, cuh_status, cuh_stream};
use crate::error::check_flags;
use crate::runtime::table;
use crate::{AllocatedBy, DevicePtrHandle, Error, Handover, Location, RegisterFlags, Result};

/// What a `cuh_device_ptr` points to, in name only.
pub struct cuh_device_ptr_s(());
/// A buffer in device, pinned or managed memory. After its last release, the memory is reused only after
/// the work that its deallocation stream has queued by then, and after every use recorded on other streams.
/// Size 0 gives a valid buffer with address 0.
pub type cuh_device_ptr = *const cuh_device_ptr_s;

impl Opaque for cuh_device_ptr_s {
    type Handle = DevicePtrHandle;
}

/// The caller has made the new deallocation stream wait for the old one. Without this flag, the free also
/// waits for the work queued so far on the old stream.
pub const CUH_ALREADY_ORDERED: u32 = 1;

/// Kernels can use the memory's addresses.
pub const CUH_DEVICE_ACCESSIBLE: u32 = 1;
/// Host code can use the memory's addresses.
pub const CUH_HOST_ACCESSIBLE: u32 = 2;

/// Memory from cuMemAlloc, cuMemAllocPitch or cuMemAllocManaged.
pub const CUH_ALLOCATED_BY_MEM_ALLOC: i32 = 1;
/// Memory from cuMemAllocHost or cuMemHostAlloc.
pub const CUH_ALLOCATED_BY_MEM_ALLOC_HOST: i32 = 2;
/// Memory from cuMemAllocAsync or cuMemAllocFromPoolAsync, outside a capture.
pub const CUH_ALLOCATED_BY_MEM_ALLOC_ASYNC: i32 = 3;

/// The everyday allocator: stream-ordered, from the device's heap, at a multiple of 256. Work queued on
/// `stream` from now on may use the buffer; another stream must first wait for this one. On a capturing
/// stream the memory is allocated outside the capture, and the graph holds it, unless the stream has a
/// graph memory.
///
/// Owns: `out` carries a reference, and holds the stream.
/// Waits: yes, if memory has run out: for memory that is on its way back, within cuh_memory_set_patience.
/// Also as cuh_stream_set_graph_memory does, at the first allocation of a capture that has a graph memory.
/// Calls back: the collectors, if memory has run out.
/// Fails: CUDA_ERROR_OUT_OF_MEMORY, which leaves as much memory free as before.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_device_ptr_alloc(
    stream: cuh_stream,
    size: usize,
    out: Option<&mut MaybeUninit<cuh_device_ptr>>,
) -> cuh_status {
    quickly_returning("cuh_device_ptr_alloc", out, || {
        let buffer = DevicePtrHandle::alloc_on(get(stream)?.into_inner(), size)?;
        // SAFETY: only a graph can have it yet, which gives no handle out, and no search finds it.
        Ok(unsafe { give_new(buffer) })
    })
}

/// Like cuh_device_ptr_alloc, at a multiple of `alignment`, which is a power of two. An alignment over 256
/// takes up to that many bytes more.
///
/// Owns: `out` carries a reference, and holds the stream.
/// Waits: yes, if memory has run out: for memory that is on its way back, within cuh_memory_set_patience.
/// Calls back: the collectors, if memory has run out.
/// Fails: CUDA_ERROR_OUT_OF_MEMORY, which leaves as much memory free as before.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_device_ptr_alloc_aligned(
    stream: cuh_stream,
    size: usize,
    alignment: usize,
    out: Option<&mut MaybeUninit<cuh_device_ptr>>,
) -> cuh_status {
    returning("cuh_device_ptr_alloc_aligned", out, || {
        give(DevicePtrHandle::alloc_aligned(&*get(stream)?, size, alignment)?)
    })
}

/// Like cuh_device_ptr_alloc, from `pool`, and straight from the driver unless that has CUH_POOL_CACHED.
///
/// Owns: `out` carries a reference, and holds the stream and the pool.
/// Waits: yes, if memory has run out: for memory that is on its way back, within cuh_memory_set_patience.
/// Calls back: the collectors, if memory has run out.
/// Fails: CUDA_ERROR_OUT_OF_MEMORY, which leaves as much memory free as before.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_device_ptr_alloc_from_pool(
    pool: cuh_pool,
    stream: cuh_stream,
    size: usize,
    out: Option<&mut MaybeUninit<cuh_device_ptr>>,
) -> cuh_status {
    returning("cuh_device_ptr_alloc_from_pool", out, || {
        let buffer = DevicePtrHandle::alloc_from_pool(&*get(pool)?, &*get(stream)?, size)?;
        // SAFETY: only a graph can have it yet, which gives no handle out, and no search finds it.
        Ok(unsafe { give_new(buffer) })
    })
}

/// Device memory from cuMemAlloc in `context`. `stream` orders the free; NULL or any default stream means
/// the legacy stream of `context`, whatever is current. The free runs in the background.
///
/// Optional: `stream`.
/// Owns: `out` carries a reference, and holds the stream and the context.
/// Waits: yes, it can, as the driver's call does.
/// Fails: CUDA_ERROR_OUT_OF_MEMORY, after using all idle memory.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_device_ptr_alloc_sync(
    context: cuh_context,
    stream: cuh_stream,
    size: usize,
    out: Option<&mut MaybeUninit<cuh_device_ptr>>,
) -> cuh_status {
    returning("cuh_device_ptr_alloc_sync", out, || {
        give(DevicePtrHandle::alloc_sync(&*get(context)?, get_optional(stream)?.as_deref(), size)?)
    })
}

/// Like cuh_device_ptr_alloc_sync, for pinned host memory from cuMemAllocHost. In a primary context, released
/// memory is reused, and goes back to the driver at a cuh_flush.
///
/// Optional: `stream`.
/// Owns: `out` carries a reference, and holds the stream and the context.
/// Waits: yes, it can, as the driver's call does.
/// Fails: CUDA_ERROR_OUT_OF_MEMORY, after using all idle memory.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_device_ptr_alloc_pinned(
    context: cuh_context,
    stream: cuh_stream,
    size: usize,
    out: Option<&mut MaybeUninit<cuh_device_ptr>>,
) -> cuh_status {
    returning("cuh_device_ptr_alloc_pinned", out, || {
        give(DevicePtrHandle::alloc_pinned(&*get(context)?, get_optional(stream)?.as_deref(), size)?)
    })
}

/// Like cuh_device_ptr_alloc_sync, for managed memory from cuMemAllocManaged.
///
/// Optional: `stream`.
/// Owns: `out` carries a reference, and holds the stream and the context.
/// Waits: yes, it can, as the driver's call does.
/// Fails: CUDA_ERROR_OUT_OF_MEMORY, after using all idle memory.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_device_ptr_alloc_managed(
    context: cuh_context,
    stream: cuh_stream,
    size: usize,
    out: Option<&mut MaybeUninit<cuh_device_ptr>>,
) -> cuh_status {
    returning("cuh_device_ptr_alloc_managed", out, || {
        give(DevicePtrHandle::alloc_managed(&*get(context)?, get_optional(stream)?.as_deref(), size)?)
    })
}

/// Pins the caller's memory for `context` until the buffer is released and its uses are done. `flags` are
/// the driver's CU_MEMHOSTREGISTER_ ones, and `stream` is as in cuh_device_ptr_alloc_sync. With no keep-
/// alive, free the memory only after the release and a cuh_flush, once no graph holds the buffer.
///
/// Optional: `stream`, `keep_alive`.
/// Owns: `out` carries a reference, and holds the stream, the context and `keep_alive`.
/// Waits: yes, it can, as the driver's call does.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for unknown flags. CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED,
/// unless only a released buffer has it pinned: it waits for that, within cuh_memory_set_patience.
/// A failure after the pinning undoes it as a release would.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_device_ptr_register_host(
    context: cuh_context,
    stream: cuh_stream,
    pointer: *mut c_void,
    size: usize,
    flags: u32,
    keep_alive: cuh_handle,
    out: Option<&mut MaybeUninit<cuh_device_ptr>>,
) -> cuh_status {
    returning("cuh_device_ptr_register_host", out, || {
        let (context, stream, keep_alive) =
            (get(context)?, get_optional(stream)?, from_c_optional(keep_alive)?);
        let flags = RegisterFlags::from_bits_retain(flags);
        // SAFETY: the caller's promise.
        give(unsafe {
            DevicePtrHandle::register_host(
                &context,
                stream.as_deref(),
                pointer,
                size,
                flags,
                keep_alive.as_ref(),
            )
        }?)
    })
}

/// A buffer over memory that is not ours. Each borrow is a buffer of its own, with no deallocation stream
/// until one is set.
///
/// Optional: `keep_alive`.
/// Owns: `out` carries a reference, and holds `keep_alive` until its recorded uses are done.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a range that wraps, or begins at 0 and is not empty.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_device_ptr_borrow(
    address: u64,
    size: usize,
    keep_alive: cuh_handle,
    out: Option<&mut MaybeUninit<cuh_device_ptr>>,
) -> cuh_status {
    returning("cuh_device_ptr_borrow", out, || {
        // SAFETY: the caller's promise.
        give(unsafe { DevicePtrHandle::borrow(address, size, from_c_optional(keep_alive)?.as_ref()) }?)
    })
}

/// A buffer that frees a whole allocation of `context`, made as its CUH_ALLOCATED_BY_ says. `stream` is as
/// in cuh_device_ptr_alloc_sync.
///
/// Optional: `stream`.
/// Owns: `out` carries a reference, and takes the memory over. After a failure it is still the caller's.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for an address that the driver does not know, or knows as another
/// kind.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_device_ptr_adopt(
    context: cuh_context,
    stream: cuh_stream,
    address: u64,
    size: usize,
    allocated_by: i32,
    out: Option<&mut MaybeUninit<cuh_device_ptr>>,
) -> cuh_status {
    returning("cuh_device_ptr_adopt", out, || {
        let by = match allocated_by {
            CUH_ALLOCATED_BY_MEM_ALLOC => AllocatedBy::MemAlloc,
            CUH_ALLOCATED_BY_MEM_ALLOC_HOST => AllocatedBy::MemAllocHost,
            CUH_ALLOCATED_BY_MEM_ALLOC_ASYNC => AllocatedBy::MemAllocAsync,
            _ => return Err(Error::invalid(format!("unknown allocator {allocated_by}"))),
        };
        // SAFETY: the caller's promise.
        give(unsafe {
            DevicePtrHandle::adopt(&*get(context)?, get_optional(stream)?.as_deref(), address, size, by)
        }?)
    })
}

/// A part of a buffer. It shares the whole's deallocation stream and recorded uses.
///
/// Owns: `out` carries a reference, and holds the whole.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a range outside the buffer.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_device_ptr_view(
    ptr: cuh_device_ptr,
    offset: usize,
    size: usize,
    out: Option<&mut MaybeUninit<cuh_device_ptr>>,
) -> cuh_status {
    returning("cuh_device_ptr_view", out, || give(get(ptr)?.view(offset, size)?))
}

/// The first byte's address.
///
/// Owns: nothing: the address is valid while the handle is held.
/// Waits: no.
/// Calls back: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_device_ptr_address(
    ptr: cuh_device_ptr,
    out: Option<&mut MaybeUninit<u64>>,
) -> cuh_status {
    quickly_returning("cuh_device_ptr_address", out, || {
        table::see(ptr as u64, crate::Kind::DEVICE_PTR).map_or_else(|| Ok(get(ptr)?.address()), Ok)
    })
}

/// The size in bytes, as it was asked for.
///
/// Owns: nothing.
/// Waits: no.
/// Calls back: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_device_ptr_size(
    ptr: cuh_device_ptr,
    out: Option<&mut MaybeUninit<usize>>,
) -> cuh_status {
    quickly_returning("cuh_device_ptr_size", out, || Ok(get(ptr)?.size()))
}

/// The device that the memory is on, or -1 for the host, and any of CUH_DEVICE_ACCESSIBLE and
/// CUH_HOST_ACCESSIBLE.
///
/// Optional: `out_device`, `out_flags`.
/// Owns: nothing.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for borrowed memory that the driver does not know.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_device_ptr_location(
    ptr: cuh_device_ptr,
    out_device: Option<&mut MaybeUninit<i32>>,
    out_flags: Option<&mut MaybeUninit<u32>>,
) -> cuh_status {
    returning_location("cuh_device_ptr_location", out_device, out_flags, || get(ptr)?.location())
}

pub(super) fn returning_location(
    name: &'static str,
    out_device: Option<&mut MaybeUninit<i32>>,
    out_flags: Option<&mut MaybeUninit<u32>>,
    locate: impl FnOnce() -> Result<Location>,
) -> cuh_status {
    let (out_device, out_flags) = (zeroed(out_device), zeroed(out_flags));
    entry(name, || {
        let location = locate()?;
        let flag = |is_set, flag| if is_set { flag } else { 0 };
        set(out_device, location.device());
        set(
            out_flags,
            flag(location.is_device_accessible(), CUH_DEVICE_ACCESSIBLE)
                | flag(location.is_host_accessible(), CUH_HOST_ACCESSIBLE),
        );
        Ok(())
    })
}

/// The stream that orders the free, bound to its context, or NULL for a borrowed buffer that has none.
///
/// Owns: `out` carries a reference, unless it is NULL.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_device_ptr_deallocation_stream(
    ptr: cuh_device_ptr,
    out: Option<&mut MaybeUninit<cuh_stream>>,
) -> cuh_status {
    returning("cuh_device_ptr_deallocation_stream", out, || give_optional(get(ptr)?.deallocation_stream()?))
}

/// Makes `stream` order the free. An unbound default stream is bound to the current context now. `flags` is
/// 0 or CUH_ALREADY_ORDERED.
///
/// Owns: the buffer holds `stream`, and lets go of the old one.
/// Waits: no.
/// Calls back: those of a release, for the old stream.
/// Fails: CUDA_ERROR_INVALID_CONTEXT for an unbound default stream with no current context.
/// CUH_ERROR_INVALID_ARGUMENT for unknown flags.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_device_ptr_set_deallocation_stream(
    ptr: cuh_device_ptr,
    stream: cuh_stream,
    flags: u32,
) -> cuh_status {
    entry("cuh_device_ptr_set_deallocation_stream", || set_deallocation_stream(ptr, stream, flags))
}

/// Sets the deallocation stream, then releases.
///
/// Owns: takes a reference to `ptr`. After a failure the caller keeps it.
/// Waits: no.
/// Calls back: those of a release.
/// Fails: as cuh_device_ptr_set_deallocation_stream does.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_device_ptr_release_on(
    ptr: cuh_device_ptr,
    stream: cuh_stream,
    flags: u32,
) -> cuh_status {
    entry("cuh_device_ptr_release_on", || {
        set_deallocation_stream(ptr, stream, flags).and_then(|()| table::release(ptr as u64))
    })
}

fn set_deallocation_stream(ptr: cuh_device_ptr, stream: cuh_stream, flags: u32) -> Result<()> {
    check_flags(flags, CUH_ALREADY_ORDERED)?;
    let (buffer, stream) = (get(ptr)?, get(stream)?);
    match flags {
        0 => buffer.set_deallocation_stream(&stream, Handover::AfterOldStream),
        // SAFETY: the flag is the caller's promise.
        _ => unsafe { buffer.replace_home(&stream) }.map(drop),
    }
}

/// Call after queuing work with the raw address: the free waits for what `stream` has queued so far. In a
/// capture, the graph holds the buffer.
///
/// Owns: nothing.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: CUH_ERROR_CAPTURING for the legacy stream while a blocking stream captures.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_device_ptr_record_use(ptr: cuh_device_ptr, stream: cuh_stream) -> cuh_status {
    entry("cuh_device_ptr_record_use", || get(ptr)?.record_use(&*get(stream)?))
}

/// Queues setting `size` bytes to `value`, and records the use.
///
/// Owns: nothing.
/// Waits: yes, but only while a launch queue of the context is full.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a range outside the buffer.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_device_ptr_fill(
    ptr: cuh_device_ptr,
    offset: usize,
    size: usize,
    value: u8,
    stream: cuh_stream,
) -> cuh_status {
    entry("cuh_device_ptr_fill", || get(ptr)?.fill(offset, size, value, &*get(stream)?))
}

/// Queues a copy between any two buffers, and records both uses.
///
/// Owns: nothing.
/// Waits: yes, while a launch queue of the context is full, or if both are in host memory, which the driver
/// copies at once.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a range outside its buffer, or for two that overlap.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_device_ptr_copy(
    to: cuh_device_ptr,
    to_offset: usize,
    from: cuh_device_ptr,
    from_offset: usize,
    size: usize,
    stream: cuh_stream,
) -> cuh_status {
    entry("cuh_device_ptr_copy", || {
        get(to)?.copy_from(to_offset, &*get(from)?, from_offset, size, &*get(stream)?)
    })
}

/// Copies from any host memory, after the work on `stream`. Neither we nor the driver touch that memory
/// once the call has returned.
///
/// Optional: `from` if `size` is 0.
/// Owns: nothing.
/// Waits: yes, for the stream.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a range outside the buffer. CUH_ERROR_CAPTURING for a capturing
/// stream.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_device_ptr_write(
    ptr: cuh_device_ptr,
    offset: usize,
    from: *const c_void,
    size: usize,
    stream: cuh_stream,
) -> cuh_status {
    entry("cuh_device_ptr_write", || {
        check_array(from.cast::<u8>(), size, "the source")?;
        // SAFETY: the caller's promise.
        unsafe { get(ptr)?.write_raw(offset, from.cast(), size, &*get(stream)?) }
    })
}

/// Copies to any host memory, after the work on `stream`. The bytes are there when the call returns; after
/// a failure they are not zeroed.
///
/// Optional: `to` if `size` is 0.
/// Owns: nothing.
/// Waits: yes, for the stream.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a range outside the buffer. CUH_ERROR_CAPTURING for a capturing
/// stream.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_device_ptr_read(
    ptr: cuh_device_ptr,
    offset: usize,
    to: *mut c_void,
    size: usize,
    stream: cuh_stream,
) -> cuh_status {
    entry("cuh_device_ptr_read", || {
        check_array(to.cast::<u8>(), size, "the target")?;
        // SAFETY: the caller's promise.
        unsafe { get(ptr)?.read_raw(offset, to.cast(), size, &*get(stream)?) }
    })
}
