//! Graphics resources.

use std::mem::MaybeUninit;

use super::boundary::{Opaque, entry, get, give, give_borrowed, returning};
use super::{cuh_context, cuh_device_ptr, cuh_handle, cuh_status, cuh_stream};
use crate::GraphicsResourceHandle;
use crate::raw::CUgraphicsResource_st;

/// What a `cuh_graphics_resource` points to, in name only.
pub struct cuh_graphics_resource_s(());
/// A buffer of a graphics API that other code has registered with a context. It holds that context.
pub type cuh_graphics_resource = *const cuh_graphics_resource_s;

impl Opaque for cuh_graphics_resource_s {
    type Handle = GraphicsResourceHandle;
}

/// A handle that never unregisters `raw`, a graphics resource of `context`. If `raw` is known, it is the
/// known handle, with the keep-alive added.
///
/// Optional: `keep_alive`.
/// Owns: `out` carries a reference, and holds `context` and `keep_alive`.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_graphics_resource_borrow(
    context: cuh_context,
    raw: *mut CUgraphicsResource_st,
    keep_alive: cuh_handle,
    out: Option<&mut MaybeUninit<cuh_graphics_resource>>,
) -> cuh_status {
    returning("cuh_graphics_resource_borrow", out, || {
        // SAFETY: the caller's promise.
        give_borrowed(keep_alive, || unsafe { GraphicsResourceHandle::borrow(&*get(context)?, raw, None) })
    })
}

/// A handle that unregisters `raw`, a graphics resource of `context`, after its last release. If `raw` is
/// known, the known handle becomes owning.
///
/// Owns: `out` carries a reference, holds `context`, and takes `raw` over. After a failure `raw` is still
/// the caller's.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_graphics_resource_adopt(
    context: cuh_context,
    raw: *mut CUgraphicsResource_st,
    out: Option<&mut MaybeUninit<cuh_graphics_resource>>,
) -> cuh_status {
    returning("cuh_graphics_resource_adopt", out, || {
        // SAFETY: the caller's promise.
        give(unsafe { GraphicsResourceHandle::adopt(&*get(context)?, raw) }?)
    })
}

/// The driver's CUgraphicsResource.
///
/// Owns: nothing: the raw value is valid while the handle is held.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_graphics_resource_raw(
    resource: cuh_graphics_resource,
    out: Option<&mut MaybeUninit<*mut CUgraphicsResource_st>>,
) -> cuh_status {
    returning("cuh_graphics_resource_raw", out, || get(resource)?.raw())
}

/// The context that the graphics resource belongs to.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_graphics_resource_context(
    resource: cuh_graphics_resource,
    out: Option<&mut MaybeUninit<cuh_context>>,
) -> cuh_status {
    returning("cuh_graphics_resource_context", out, || give(get(resource)?.context().clone()))
}

/// Maps the resource for the work queued on `stream` from now on, and gives its memory, with `stream` as
/// the deallocation stream. The buffer's last release unmaps in the background, unless
/// cuh_graphics_resource_unmap came first.
///
/// Owns: `out` carries a reference, and holds `resource` and `stream`.
/// Waits: yes, it can, for the graphics API.
/// Fails: CUDA_ERROR_ALREADY_MAPPED, also while the last buffer's release is pending.
/// CUH_ERROR_WRONG_CONTEXT for a stream of another context. CUH_ERROR_CAPTURING for a capturing stream.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_graphics_resource_map(
    resource: cuh_graphics_resource,
    stream: cuh_stream,
    out: Option<&mut MaybeUninit<cuh_device_ptr>>,
) -> cuh_status {
    returning("cuh_graphics_resource_map", out, || give(get(resource)?.map(&*get(stream)?)?))
}

/// Gives the memory back to the graphics API on this thread, after the work queued on `stream` so far. All
/// work that uses the mapped buffer must come before that. Calls that queue work then refuse the buffer,
/// which must still be released.
///
/// Owns: nothing.
/// Waits: yes, it can, for the graphics API.
/// Fails: CUDA_ERROR_NOT_MAPPED. CUH_ERROR_WRONG_CONTEXT for a stream of another context.
/// CUH_ERROR_CAPTURING for a capturing stream.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_graphics_resource_unmap(
    resource: cuh_graphics_resource,
    stream: cuh_stream,
) -> cuh_status {
    // SAFETY: the caller's promise.
    entry("cuh_graphics_resource_unmap", || unsafe { get(resource)?.unmap(&*get(stream)?) })
}
