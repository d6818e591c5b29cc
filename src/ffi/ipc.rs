//! Sharing between processes.

use std::ffi::c_void;
use std::mem::MaybeUninit;

use super::boundary::{entry, get, give, required, returning, set, slice, zeroed};
use super::{cuh_context, cuh_device_ptr, cuh_event, cuh_physical_memory, cuh_pool, cuh_status, cuh_stream};
use crate::os::descriptor::{self as fds, OwnedFd};
use crate::{DevicePtrHandle, EventHandle, IpcDescriptor, PhysicalMemoryHandle, PoolHandle, Result};

/// What another process needs to import a resource. Send all its bytes; they have a version and a checksum.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct cuh_ipc_descriptor {
    /// The layout is in docs/ipc.md.
    pub bytes: [u8; 128],
}

impl Default for cuh_ipc_descriptor {
    fn default() -> Self {
        cuh_ipc_descriptor { bytes: [0; IpcDescriptor::SIZE] }
    }
}

impl From<IpcDescriptor> for cuh_ipc_descriptor {
    fn from(descriptor: IpcDescriptor) -> Self {
        cuh_ipc_descriptor { bytes: descriptor.to_bytes() }
    }
}

/// `returning`, for an export with a file descriptor. That is -1 after a failure, since 0 would be a real one.
fn returning_with_fd(
    name: &'static str,
    out: Option<&mut MaybeUninit<cuh_ipc_descriptor>>,
    out_fd: Option<&mut MaybeUninit<i32>>,
    export: impl FnOnce() -> Result<(IpcDescriptor, OwnedFd)>,
) -> cuh_status {
    let out_fd = out_fd.map(|out| out.write(-1));
    returning(name, out, || {
        let out_fd = required(out_fd, "the output for the file descriptor")?;
        let (descriptor, fd) = export()?;
        *out_fd = fds::give_away(fd)?;
        Ok(descriptor.into())
    })
}

/// # Safety
/// As for `slice`.
unsafe fn read(descriptor: *const c_void, size: usize) -> Result<IpcDescriptor> {
    // SAFETY: the caller's promise.
    IpcDescriptor::from_bytes(unsafe { slice(descriptor.cast(), size, "the descriptor") }?)
}

/// Checks the `size` bytes that were received, and says which CUH_KIND_ they import as, and which number
/// the exporter's device has in this process.
///
/// Optional: `out_kind`, `out_device`.
/// Owns: nothing.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a truncated or corrupt descriptor. CUH_ERROR_UNSUPPORTED for one
/// of a later version. CUDA_ERROR_INVALID_DEVICE if the device is needed and this process does not see it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_ipc_descriptor_info(
    descriptor: *const c_void,
    size: usize,
    out_kind: Option<&mut MaybeUninit<i32>>,
    out_device: Option<&mut MaybeUninit<i32>>,
) -> cuh_status {
    let (out_kind, out_device) = (zeroed(out_kind), zeroed(out_device));
    entry("cuh_ipc_descriptor_info", || {
        // SAFETY: the caller's promise.
        let descriptor = unsafe { read(descriptor, size) }?;
        if let Some(out_device) = out_device {
            *out_device = descriptor.device()?;
        }
        set(out_kind, descriptor.kind().code());
        Ok(())
    })
}

/// Describes a pool that was created with CUH_POOL_SHAREABLE to other processes, which need the file
/// descriptor too.
///
/// Owns: `out_fd` is the caller's to close. It closes on exec, and is -1 after a failure.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a pool that is not shareable, or was imported. CUH_ERROR_SYSTEM.
/// CUH_ERROR_UNSUPPORTED on Windows.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_pool_export(
    pool: cuh_pool,
    out: Option<&mut MaybeUninit<cuh_ipc_descriptor>>,
    out_fd: Option<&mut MaybeUninit<i32>>,
) -> cuh_status {
    returning_with_fd("cuh_pool_export", out, out_fd, || get(pool)?.export())
}

/// Another process's pool, for cuh_device_ptr_import; it cannot allocate. Importing it again gives the same
/// handle.
///
/// Owns: `out` carries a reference. The file descriptor stays the caller's, who may close it at once.
/// Waits: yes, it can, as the driver's call does.
/// Fails: as cuh_ipc_descriptor_info does. CUH_ERROR_WRONG_KIND for a descriptor of another kind.
/// CUH_ERROR_INVALID_ARGUMENT for a file descriptor that is not open, or is another pool's.
/// CUH_ERROR_UNSUPPORTED on Windows.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_pool_import(
    descriptor: *const c_void,
    size: usize,
    fd: i32,
    out: Option<&mut MaybeUninit<cuh_pool>>,
) -> cuh_status {
    returning("cuh_pool_import", out, || {
        // SAFETY: the caller's promise.
        give(unsafe { PoolHandle::import(&read(descriptor, size)?, fds::borrow(fd)?) }?)
    })
}

/// Describes a buffer from a shareable pool to processes that have imported the pool. They may use it once
/// its allocation has completed, and must have released it, and flushed, before it is released here.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for an empty buffer, a view, an import, or one that is not from a
/// shareable pool. CUH_ERROR_UNSUPPORTED on Windows.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_device_ptr_export(
    ptr: cuh_device_ptr,
    out: Option<&mut MaybeUninit<cuh_ipc_descriptor>>,
) -> cuh_status {
    returning("cuh_device_ptr_export", out, || Ok(get(ptr)?.export()?.into()))
}

/// Another process's buffer, from its imported `pool`, with `stream` as its deallocation stream. Importing
/// it again gives the same handle, whose free then follows both streams. Its deallocation stream stays,
/// unless that was borrowed with no keep-alive: then it has none, and the free follows the whole context.
///
/// Owns: `out` carries a reference, and holds the pool and the stream.
/// Waits: yes, it can, as the driver's call does.
/// Fails: as cuh_ipc_descriptor_info does. CUH_ERROR_WRONG_KIND for a descriptor of another kind.
/// CUH_ERROR_INVALID_ARGUMENT for a false size, or another pool than the imported one that the buffer is
/// from. CUH_ERROR_UNSUPPORTED on Windows.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_device_ptr_import(
    pool: cuh_pool,
    stream: cuh_stream,
    descriptor: *const c_void,
    size: usize,
    out: Option<&mut MaybeUninit<cuh_device_ptr>>,
) -> cuh_status {
    returning("cuh_device_ptr_import", out, || {
        // SAFETY: the caller's promise.
        give(DevicePtrHandle::import(&*get(pool)?, &*get(stream)?, &unsafe { read(descriptor, size) }?)?)
    })
}

/// Describes an event that was created with CUH_EVENT_INTERPROCESS to other processes. Keep it for as long
/// as they use it.
///
/// Owns: nothing.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for an event without that flag, or one that was imported.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_event_export(
    event: cuh_event,
    out: Option<&mut MaybeUninit<cuh_ipc_descriptor>>,
) -> cuh_status {
    returning("cuh_event_export", out, || Ok(get(event)?.export()?.into()))
}

/// Opens another process's event in `context`, which may be of any device. Importing it there again gives
/// the same handle.
///
/// Owns: `out` carries a reference, and holds `context`.
/// Waits: yes, it can, as the driver's call does.
/// Fails: as cuh_ipc_descriptor_info does. CUH_ERROR_WRONG_KIND for a descriptor of another kind.
/// CUH_ERROR_INVALID_ARGUMENT for the process's own event.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_event_import(
    context: cuh_context,
    descriptor: *const c_void,
    size: usize,
    out: Option<&mut MaybeUninit<cuh_event>>,
) -> cuh_status {
    returning("cuh_event_import", out, || {
        // SAFETY: the caller's promise.
        give(EventHandle::import(&*get(context)?, &unsafe { read(descriptor, size) }?)?)
    })
}

/// Describes memory that was created with CUH_PHYSICAL_MEMORY_SHAREABLE to other processes, which need the
/// file descriptor too. While that is open it keeps the memory allocated, as each import does.
///
/// Owns: `out_fd` is the caller's to close. It closes on exec, and is -1 after a failure.
/// Waits: no.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for memory that is not shareable, or was imported. CUH_ERROR_SYSTEM.
/// CUH_ERROR_UNSUPPORTED on Windows.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_physical_memory_export(
    memory: cuh_physical_memory,
    out: Option<&mut MaybeUninit<cuh_ipc_descriptor>>,
    out_fd: Option<&mut MaybeUninit<i32>>,
) -> cuh_status {
    returning_with_fd("cuh_physical_memory_export", out, out_fd, || get(memory)?.export())
}

/// Memory that a process has exported. Importing it again gives the same handle.
///
/// Owns: `out` carries a reference. The file descriptor stays the caller's, who may close it at once.
/// Waits: yes, it can, as the driver's call does.
/// Fails: as cuh_ipc_descriptor_info does. CUH_ERROR_WRONG_KIND for a descriptor of another kind.
/// CUH_ERROR_INVALID_ARGUMENT for a false size, or a file descriptor that is not open.
/// CUH_ERROR_UNSUPPORTED on Windows.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_physical_memory_import(
    descriptor: *const c_void,
    size: usize,
    fd: i32,
    out: Option<&mut MaybeUninit<cuh_physical_memory>>,
) -> cuh_status {
    returning("cuh_physical_memory_import", out, || {
        // SAFETY: the caller's promise.
        give(unsafe { PhysicalMemoryHandle::import(&read(descriptor, size)?, fds::borrow(fd)?) }?)
    })
}
