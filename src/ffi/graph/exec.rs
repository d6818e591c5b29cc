//! Executable graphs.

use std::mem::MaybeUninit;

use super::{cuh_graph, cuh_graph_node};
use crate::GraphExecHandle;
use crate::ffi::boundary::{Opaque, entry, get, give, give_borrowed, returning};
use crate::ffi::{cuh_context, cuh_handle, cuh_status, cuh_stream};
use crate::raw::CUgraphExec_st;

/// What a `cuh_graph_exec` points to, in name only.
pub struct cuh_graph_exec_s(());
/// A graph made ready to launch. It holds what its graph held, and so does each launch until it is done.
pub type cuh_graph_exec = *const cuh_graph_exec_s;

impl Opaque for cuh_graph_exec_s {
    type Handle = GraphExecHandle;
}

/// Makes an executable in the graph's context. `flags` are the driver's CUDA_GRAPH_INSTANTIATE_FLAG_
/// values.
///
/// Owns: `out` carries a reference, and holds what `graph` holds now.
/// Waits: yes, while a launch queue of the context is full, or if memory has run out.
/// Fails: CUDA_ERROR_INVALID_VALUE for unknown flags, or dependencies that form a cycle.
/// CUH_ERROR_INVALID_ARGUMENT for two child graphs that share a graph memory.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_graph_instantiate(
    graph: cuh_graph,
    flags: u32,
    out: Option<&mut MaybeUninit<cuh_graph_exec>>,
) -> cuh_status {
    returning("cuh_graph_instantiate", out, || give(get(graph)?.instantiate(flags)?))
}

/// A handle that never destroys `raw`, an executable of `context`. If `raw` is known, it is the known
/// handle, with the keep-alive added. An executable that is only borrowed can be launched, but not updated.
///
/// Optional: `keep_alive`.
/// Owns: `out` carries a reference, and holds `keep_alive`, as do its launches.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_graph_exec_borrow(
    context: cuh_context,
    raw: *mut CUgraphExec_st,
    keep_alive: cuh_handle,
    out: Option<&mut MaybeUninit<cuh_graph_exec>>,
) -> cuh_status {
    returning("cuh_graph_exec_borrow", out, || {
        // SAFETY: the caller's promise.
        give_borrowed(keep_alive, || unsafe { GraphExecHandle::borrow(&*get(context)?, raw, None) })
    })
}

/// A handle that destroys `raw`, an executable of `context`, at its last release. If `raw` is known, the
/// known handle becomes owning.
///
/// Owns: `out` carries a reference, and takes `raw` over. After a failure `raw` is still the caller's.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_graph_exec_adopt(
    context: cuh_context,
    raw: *mut CUgraphExec_st,
    out: Option<&mut MaybeUninit<cuh_graph_exec>>,
) -> cuh_status {
    // SAFETY: the caller's promise.
    returning("cuh_graph_exec_adopt", out, || give(unsafe { GraphExecHandle::adopt(&*get(context)?, raw) }?))
}

/// The driver's CUgraphExec. Launches by other code hold what it holds, like ours.
///
/// Owns: nothing: the raw value is valid while the handle is held.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_graph_exec_raw(
    exec: cuh_graph_exec,
    out: Option<&mut MaybeUninit<*mut CUgraphExec_st>>,
) -> cuh_status {
    returning("cuh_graph_exec_raw", out, || get(exec)?.raw())
}

/// The context that the executable was made in.
///
/// Owns: `out` carries a reference.
/// Waits: no.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_graph_exec_context(
    exec: cuh_graph_exec,
    out: Option<&mut MaybeUninit<cuh_context>>,
) -> cuh_status {
    returning("cuh_graph_exec_context", out, || give(get(exec)?.context().clone()))
}

/// Queues the graph's work on `stream`.
///
/// Owns: the launch holds what the executable holds until it is done.
/// Waits: yes, while a launch queue of the context is full, or if memory has run out.
/// Fails: CUH_ERROR_CAPTURING for a capturing stream.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_graph_exec_launch(exec: cuh_graph_exec, stream: cuh_stream) -> cuh_status {
    entry("cuh_graph_exec_launch", || get(exec)?.launch(&*get(stream)?))
}

/// Gives every node the work of its counterpart in `graph`, for later launches. To update one node, pass
/// the executable to a cuh_graph_node_set_ call.
///
/// Owns: the executable holds what `graph` holds, in place of what it held.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE if the graphs differ too much; the message says how.
/// CUH_ERROR_INVALID_ARGUMENT for a borrowed executable, or one that `graph` holds.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_graph_exec_update(exec: cuh_graph_exec, graph: cuh_graph) -> cuh_status {
    entry("cuh_graph_exec_update", || get(exec)?.update(&*get(graph)?))
}

/// Makes later launches run a kernel, copy or fill node, or with `enabled` 0 skip it. `node` is of the
/// graph that the executable was made of.
///
/// Owns: nothing: a node that is skipped keeps its handles.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUDA_ERROR_INVALID_VALUE for a node of another type or graph.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_graph_exec_set_node_enabled(
    exec: cuh_graph_exec,
    node: cuh_graph_node,
    enabled: i32,
) -> cuh_status {
    entry("cuh_graph_exec_set_node_enabled", || get(exec)?.set_node_enabled(&*get(node)?, enabled != 0))
}
