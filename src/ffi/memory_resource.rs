//! Memory resources.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use super::boundary::{
    Opaque, Pinned, UserData, call_back, from_c_optional, get, get_optional, give, read_options, required,
    returning,
};
use super::{
    CUH_DEVICE_ACCESSIBLE, CUH_HOST_ACCESSIBLE, cuh_context, cuh_device_ptr, cuh_handle, cuh_host, cuh_pool,
    cuh_status, cuh_stream, returning_location,
};
use crate::error::check_flags;
use crate::{Allocator, AnyHandle, Error, HostHandle, Location, MemoryKind, MemoryResourceHandle, Result};

/// What a `cuh_memory_resource` points to, in name only.
pub struct cuh_memory_resource_s(());
/// A source of buffers, for code that should not care which.
pub type cuh_memory_resource = *const cuh_memory_resource_s;

impl Opaque for cuh_memory_resource_s {
    type Handle = MemoryResourceHandle;
}

/// Memory as cuh_device_ptr_alloc_sync gives.
pub const CUH_MEMORY_DEVICE: i32 = 0;
/// Memory as cuh_device_ptr_alloc_pinned gives.
pub const CUH_MEMORY_PINNED: i32 = 1;
/// Memory as cuh_device_ptr_alloc_managed gives.
pub const CUH_MEMORY_MANAGED: i32 = 2;

/// A caller's own allocator. Both functions run with the resource's context current, in relaxed capture mode.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct cuh_allocator {
    /// The size of this struct.
    pub struct_size: usize,
    /// Gives `size` bytes, never 0, that the driver knows and that any stream can use at once.
    pub allocate:
        Option<unsafe extern "C" fn(user: *mut c_void, size: usize, out_address: *mut u64) -> cuh_status>,
    /// Takes them back once all their uses are done. It runs where an owner's callback would.
    pub deallocate: Option<unsafe extern "C" fn(user: *mut c_void, address: u64, size: usize)>,
    /// Passed to both.
    pub user: *mut c_void,
    /// Optional: held until the resource and all its buffers are gone.
    pub keep_alive: cuh_handle,
    /// Optional: once it is detached, allocations fail and buffers are leaked.
    pub host: cuh_host,
    /// Any of CUH_DEVICE_ACCESSIBLE and CUH_HOST_ACCESSIBLE. The default is the former.
    pub flags: u32,
    /// 1 if the memory is the host's, or 0 if it is on the context's device.
    pub on_host: u32,
}

struct ForeignAllocator {
    allocate: unsafe extern "C" fn(*mut c_void, usize, *mut u64) -> cuh_status,
    deallocate: unsafe extern "C" fn(*mut c_void, u64, usize),
    user: UserData,
    host: Option<HostHandle>,
    _keep_alive: Option<AnyHandle>,
}

// SAFETY: `cuh_allocator` asks the same of the caller.
unsafe impl Allocator for ForeignAllocator {
    fn allocate(&self, size: usize) -> Result<u64> {
        let mut address = 0;
        // SAFETY: the caller gave this function with this pointer.
        let allocate = || unsafe { (self.allocate)(self.user.get(), size, &mut address) };
        HostHandle::run_for(self.host.as_ref(), || call_back("the allocator", allocate))
            .ok_or_else(|| Error::invalid("the allocator's host is detached"))??;
        Ok(address)
    }

    unsafe fn free(&self, address: u64, size: usize) {
        // SAFETY: the caller gave this function with this pointer, for memory from `allocate`.
        HostHandle::run_for(self.host.as_ref(), || unsafe {
            (self.deallocate)(self.user.get(), address, size)
        });
    }
}

fn memory_kind(kind: i32) -> Result<MemoryKind> {
    match kind {
        CUH_MEMORY_DEVICE => Ok(MemoryKind::Device),
        CUH_MEMORY_PINNED => Ok(MemoryKind::Pinned),
        CUH_MEMORY_MANAGED => Ok(MemoryKind::Managed),
        _ => Err(Error::invalid(format!("unknown kind of memory {kind}"))),
    }
}

/// Synchronous memory of a CUH_MEMORY_ kind in the primary context of `device`. This does no CUDA work: the
/// first allocation retains the context, or finds that there is no such device.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for an unknown kind. CUDA_ERROR_INVALID_DEVICE for a number that no
/// device can have.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_memory_resource_for_device(
    device: i32,
    kind: i32,
    out: Option<&mut MaybeUninit<cuh_memory_resource>>,
) -> cuh_status {
    returning("cuh_memory_resource_for_device", out, || {
        give(MemoryResourceHandle::for_device(device, memory_kind(kind)?)?)
    })
}

/// Synchronous memory of a CUH_MEMORY_ kind in `context`.
///
/// Owns: `out` carries a reference, and holds `context`.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for an unknown kind.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_memory_resource_for_context(
    context: cuh_context,
    kind: i32,
    out: Option<&mut MaybeUninit<cuh_memory_resource>>,
) -> cuh_status {
    returning("cuh_memory_resource_for_context", out, || {
        give(MemoryResourceHandle::for_context(&*get(context)?, memory_kind(kind)?)?)
    })
}

/// Stream-ordered memory from `pool`.
///
/// Owns: `out` carries a reference, and holds `pool`.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_memory_resource_for_pool(
    pool: cuh_pool,
    out: Option<&mut MaybeUninit<cuh_memory_resource>>,
) -> cuh_status {
    returning("cuh_memory_resource_for_pool", out, || give(MemoryResourceHandle::for_pool(&*get(pool)?)?))
}

/// Memory from the caller's own pair of functions.
///
/// Owns: `out` carries a reference, and holds `context` and the allocator's handles. The struct is copied.
/// Waits: no.
/// Calls back: the allocator's functions, later.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a missing function or unknown flags.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_memory_resource_for_allocator(
    context: cuh_context,
    allocator: *const cuh_allocator,
    out: Option<&mut MaybeUninit<cuh_memory_resource>>,
) -> cuh_status {
    returning("cuh_memory_resource_for_allocator", out, || {
        // SAFETY: the caller's promise.
        let (context, given) = (get(context)?, unsafe { read_options(allocator) }?);
        check_flags(given.flags, CUH_DEVICE_ACCESSIBLE | CUH_HOST_ACCESSIBLE)?;
        check_flags(given.on_host, 1)?;
        let device = if given.on_host == 0 { context.device() } else { -1 };
        let location = Location::new(
            device,
            given.flags != CUH_HOST_ACCESSIBLE,
            given.flags & CUH_HOST_ACCESSIBLE != 0,
        )?;
        let allocator = ForeignAllocator {
            allocate: required(given.allocate, "the allocate function")?,
            deallocate: required(given.deallocate, "the deallocate function")?,
            user: UserData(given.user),
            host: get_optional(given.host)?.map(Pinned::into_inner),
            _keep_alive: from_c_optional(given.keep_alive)?,
        };
        give(MemoryResourceHandle::custom(&context, location, allocator)?)
    })
}

/// The device that its memory is on, or -1 for the host, and any of CUH_DEVICE_ACCESSIBLE and
/// CUH_HOST_ACCESSIBLE.
///
/// Optional: `out_device`, `out_flags`.
/// Owns: nothing.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_memory_resource_location(
    resource: cuh_memory_resource,
    out_device: Option<&mut MaybeUninit<i32>>,
    out_flags: Option<&mut MaybeUninit<u32>>,
) -> cuh_status {
    returning_location(
        "cuh_memory_resource_location",
        out_device,
        out_flags,
        || Ok(get(resource)?.location()),
    )
}

/// Allocates, with any context current or none. `stream` becomes the deallocation stream. NULL means the
/// legacy stream of the resource's context, or for a pool of its device's primary context. So does any
/// default stream, except for a pool.
///
/// Optional: `stream`.
/// Owns: `out` carries a reference, and holds the stream and what it needs to be freed.
/// Waits: yes, it can, unless the resource is a pool.
/// Calls back: the caller's allocator, on this thread.
/// Fails: CUDA_ERROR_OUT_OF_MEMORY, after using all idle memory. Or with the status of the
/// caller's allocator.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_memory_resource_alloc(
    resource: cuh_memory_resource,
    stream: cuh_stream,
    size: usize,
    out: Option<&mut MaybeUninit<cuh_device_ptr>>,
) -> cuh_status {
    returning("cuh_memory_resource_alloc", out, || {
        give(get(resource)?.alloc(get_optional(stream)?.as_deref(), size)?)
    })
}
