//! Allocator entry points with the signatures that PyTorch and CuPy call. They have no status to return.

use std::ffi::c_void;

use super::boundary::{Pinned, get_optional, quick_entry};
use super::cuh_stream;
use crate::Result;
use crate::memory::by_address as hooks;
use crate::raw::CUstream_st;
use crate::runtime::diagnostics::log;

/// The `alloc` of PyTorch's CUDAPluggableAllocator: cuh_device_ptr_alloc on `stream`, where NULL is the legacy
/// stream of the device's primary context. Another stream must outlast the free.
///
/// Optional: `stream`.
/// Owns: the caller gains the memory, for cuh_torch_free.
/// Waits: yes, as cuh_device_ptr_alloc does.
/// Fails: with NULL and a message in the log. Size 0 gives NULL too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_torch_alloc(size: usize, device: i32, stream: *mut CUstream_st) -> *mut c_void {
    logged("cuh_torch_alloc", || {
        // SAFETY: the caller's promise.
        unsafe { hooks::allocate(device, stream, size, 1) }
    }) as *mut c_void
}

/// The `free` of PyTorch's CUDAPluggableAllocator. It is a release, and needs only `pointer`.
///
/// Optional: `pointer`, `stream`.
/// Owns: takes `pointer` over.
/// Waits: no.
/// Calls back: those of a release.
/// Fails: with a message in the log, for a pointer that is not live.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_torch_free(
    pointer: *mut c_void,
    size: usize,
    device: i32,
    stream: *mut CUstream_st,
) {
    let _ = (size, device, stream);
    // SAFETY: it names no stream.
    logged("cuh_torch_free", || unsafe { hooks::free(pointer as u64, None) });
}

/// The `record_stream` of PyTorch's CUDAPluggableAllocator: the free of `pointer` will also follow the work
/// that `stream`, which must outlast it, has queued by then. Memory from elsewhere is ignored.
///
/// Optional: `pointer`, `stream`.
/// Owns: nothing.
/// Waits: no.
/// Fails: with a message in the log.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_torch_record_stream(pointer: *mut c_void, stream: *mut CUstream_st) {
    // SAFETY: the caller's promise.
    logged("cuh_torch_record_stream", || unsafe { hooks::share_with(pointer as u64, stream) });
}

/// The `malloc` of CuPy's CFunctionAllocator, whose `param` is `stream`. CuPy does not say which stream it is
/// using, so with NULL this is cuh_device_ptr_alloc_sync in the device's primary context: safe on any stream,
/// and slow without a cupy.cuda.MemoryPool in front. Otherwise it is cuh_device_ptr_alloc, for a program that
/// uses that stream alone.
///
/// Optional: `stream`.
/// Owns: the caller gains the memory, for cuh_cupy_free.
/// Waits: yes, it can, unless there is a stream.
/// Fails: with NULL and a message in the log. Size 0 gives NULL too.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_cupy_alloc(stream: cuh_stream, size: usize, device: i32) -> *mut c_void {
    logged("cuh_cupy_alloc", || {
        hooks::allocate_on(device, get_optional(stream)?.map(Pinned::into_inner), size)
    }) as *mut c_void
}

/// The `free` of CuPy's CFunctionAllocator. It is a release, and needs only `pointer`.
///
/// Optional: `stream`, `pointer`.
/// Owns: takes `pointer` over.
/// Waits: no.
/// Calls back: those of a release.
/// Fails: with a message in the log, for a pointer that is not live.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_cupy_free(stream: cuh_stream, pointer: *mut c_void, device: i32) {
    let _ = (stream, device);
    // SAFETY: it names no stream.
    logged("cuh_cupy_free", || unsafe { hooks::free(pointer as u64, None) });
}

/// `entry`, for a function whose failure goes to the log, and gives zero. A forked child cannot log.
fn logged<T: Default>(name: &'static str, body: impl FnOnce() -> Result<T>) -> T {
    let mut value = T::default();
    quick_entry(name, || {
        value = body().inspect_err(|error| log::failure(name, error))?;
        Ok(())
    });
    value
}
