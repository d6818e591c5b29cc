//! Graphs. Their nodes, the work of nodes, conditional nodes, executables and graph memory have a file each.

mod conditional;
mod exec;
mod memory;
mod node;
mod work;

pub use conditional::*;
pub use exec::*;
pub use memory::*;
pub use node::*;
pub use work::*;

use std::mem::MaybeUninit;

use super::boundary::{Opaque, entry, from_c_array, get, give, give_borrowed, returning, slice};
use super::{cuh_context, cuh_handle, cuh_status};
use crate::raw::CUgraph_st;
use crate::{AnyHandle, GraphHandle, GraphNodeHandle, Result};

/// What a `cuh_graph` points to, in name only.
pub struct cuh_graph_s(());
/// A graph. It holds every handle that its work uses. A child graph holds the outermost graph that it is
/// in; once it has been removed from that, calls on it fail with CUH_ERROR_INVALID_HANDLE.
pub type cuh_graph = *const cuh_graph_s;

impl Opaque for cuh_graph_s {
    type Handle = GraphHandle;
}

/// Passes an array of handles to `take`.
///
/// # Safety
/// As for `slice`.
unsafe fn with_handles<T>(
    handles: *const cuh_handle,
    count: usize,
    take: impl FnOnce(&[&AnyHandle]) -> Result<T>,
) -> Result<T> {
    // SAFETY: the caller's promise.
    take(&unsafe { from_c_array(handles, count) }?.iter().collect::<Vec<_>>())
}

/// Passes an array of dependencies to `take`.
///
/// # Safety
/// As for `slice`.
unsafe fn with_nodes<T>(
    nodes: *const cuh_graph_node,
    count: usize,
    take: impl FnOnce(&[&GraphNodeHandle]) -> Result<T>,
) -> Result<T> {
    // SAFETY: the caller's promise.
    let nodes = unsafe { slice(nodes, count, "the array of dependencies") }?;
    let nodes = nodes.iter().map(|node| get(*node)).collect::<Result<Vec<_>>>()?;
    take(&nodes.iter().map(|node| &**node).collect::<Vec<_>>())
}

/// An empty graph, whose work will run in `context`.
///
/// Owns: `out` carries a reference, and holds `context`.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_graph_create(
    context: cuh_context,
    out: Option<&mut MaybeUninit<cuh_graph>>,
) -> cuh_status {
    returning("cuh_graph_create", out, || give(GraphHandle::create(&*get(context)?)?))
}

/// A handle that never destroys `raw`, a graph for `context`. If `raw` is known, it is the known handle,
/// with the keep-alive added. What is added through the handle stays with the raw graph after its release.
/// The driver gives a graph no identity but its address, so `raw` must outlive the handle and its nodes.
///
/// Optional: `keep_alive`.
/// Owns: `out` carries a reference, and holds `keep_alive`.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_graph_borrow(
    context: cuh_context,
    raw: *mut CUgraph_st,
    keep_alive: cuh_handle,
    out: Option<&mut MaybeUninit<cuh_graph>>,
) -> cuh_status {
    returning("cuh_graph_borrow", out, || {
        // SAFETY: the caller's promise.
        give_borrowed(keep_alive, || unsafe { GraphHandle::borrow(&*get(context)?, raw, None) })
    })
}

/// A handle that destroys `raw`, a graph for `context`, at its last release. If `raw` is known, the known
/// handle becomes owning.
///
/// Owns: `out` carries a reference, and takes `raw` over. After a failure `raw` is still the caller's.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a known child graph.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_graph_adopt(
    context: cuh_context,
    raw: *mut CUgraph_st,
    out: Option<&mut MaybeUninit<cuh_graph>>,
) -> cuh_status {
    // SAFETY: the caller's promise.
    returning("cuh_graph_adopt", out, || give(unsafe { GraphHandle::adopt(&*get(context)?, raw) }?))
}

/// The driver's CUgraph. Clones and executables that other code makes of it hold what it holds. Other code
/// must not use it during a call of ours on it, nor remove a node that has a handle.
///
/// Owns: nothing: the raw value is valid while the handle is held.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_graph_raw(
    graph: cuh_graph,
    out: Option<&mut MaybeUninit<*mut CUgraph_st>>,
) -> cuh_status {
    returning("cuh_graph_raw", out, || get(graph)?.raw())
}

/// The context that the graph's work runs in.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_graph_context(
    graph: cuh_graph,
    out: Option<&mut MaybeUninit<cuh_context>>,
) -> cuh_status {
    returning("cuh_graph_context", out, || give(get(graph)?.context().clone()))
}

/// A new graph with the same nodes. The two then change independently.
///
/// Owns: `out` carries a reference, and holds what `graph` holds.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUDA_ERROR_NOT_SUPPORTED for a graph with allocation or free nodes.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_graph_clone(graph: cuh_graph, out: Option<&mut MaybeUninit<cuh_graph>>) -> cuh_status {
    returning("cuh_graph_clone", out, || give(get(graph)?.duplicate()?))
}

/// Holds `handles`, of any kind, for as long as the graph lives, or a clone, an executable or a launch made
/// of it from now on.
///
/// Optional: `handles` if `count` is 0.
/// Owns: the graph holds each of `handles`.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a handle that holds the graph.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_graph_attach(
    graph: cuh_graph,
    handles: *const cuh_handle,
    count: usize,
) -> cuh_status {
    // SAFETY: the caller's promise.
    entry("cuh_graph_attach", || unsafe {
        with_handles(handles, count, |handles| get(graph)?.attach(handles))
    })
}
