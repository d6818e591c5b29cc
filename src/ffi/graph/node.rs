//! Finding, connecting and removing the nodes of a graph.

use std::mem::MaybeUninit;

use super::{cuh_graph, with_handles};
use crate::GraphNodeHandle;
use crate::ffi::boundary::{Opaque, check_array, entry, get, give, required, returning, zeroed};
use crate::ffi::{cuh_handle, cuh_status};
use crate::raw::CUgraphNode_st;
use crate::runtime::table;

/// What a `cuh_graph_node` points to, in name only.
pub struct cuh_graph_node_s(());
/// A node. It holds the outermost graph that it is in. Once it has been removed, by itself or with a child
/// graph around it, calls on it fail with CUH_ERROR_INVALID_HANDLE; it must still be released.
pub type cuh_graph_node = *const cuh_graph_node_s;

impl Opaque for cuh_graph_node_s {
    type Handle = GraphNodeHandle;
}

/// The graph's nodes, whoever added them, without those of its child graphs. `out_count` is how many it
/// has; the first `capacity` are given, and the rest of the array is NULL.
///
/// Optional: `out_nodes` if `capacity` is 0.
/// Owns: each of `out_nodes` carries a reference, unless it is NULL.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_graph_nodes(
    graph: cuh_graph,
    out_nodes: *mut cuh_graph_node,
    capacity: usize,
    out_count: Option<&mut MaybeUninit<usize>>,
) -> cuh_status {
    let out_count = zeroed(out_count);
    entry("cuh_graph_nodes", || {
        check_array(out_nodes, capacity, "the array of nodes")?;
        for index in 0..capacity {
            // SAFETY: the caller's promise.
            unsafe { out_nodes.add(index).write(std::ptr::null()) };
        }
        let (out_count, nodes) = (required(out_count, "the count")?, get(graph)?.nodes()?);
        let mut given = Vec::new();
        let outcome = nodes
            .iter()
            .take(capacity)
            .try_for_each(|node| give(node.clone()).map(|value| given.push(value)));
        if let Err(error) = outcome {
            return given
                .into_iter()
                .try_for_each(|value: cuh_graph_node| table::release(value as u64))
                .and(Err(error));
        }
        for (index, value) in given.into_iter().enumerate() {
            // SAFETY: the caller's promise, and there are at most `capacity`.
            unsafe { out_nodes.add(index).write(value) };
        }
        *out_count = nodes.len();
        Ok(())
    })
}

/// The handle for `raw`, a node of `graph`. A node goes with its graph, so there is none to adopt.
///
/// Owns: `out` carries a reference, and holds `graph`.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT if the graph has no such node.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_graph_node_borrow(
    graph: cuh_graph,
    raw: *mut CUgraphNode_st,
    out: Option<&mut MaybeUninit<cuh_graph_node>>,
) -> cuh_status {
    returning("cuh_graph_node_borrow", out, || give(get(graph)?.borrow_node(raw)?))
}

/// The node of `clone` that was copied from `node`, when its graph was cloned or made a child graph.
///
/// Owns: `out` carries a reference, and holds `clone`.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT if it has none.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_graph_node_find_in_clone(
    node: cuh_graph_node,
    clone: cuh_graph,
    out: Option<&mut MaybeUninit<cuh_graph_node>>,
) -> cuh_status {
    returning("cuh_graph_node_find_in_clone", out, || give(get(clone)?.find_copy_of(&*get(node)?)?))
}

/// The driver's CUgraphNode. What cuh_graph_raw says holds here too.
///
/// Owns: nothing: the raw value is valid while the handle is held and the node is not removed.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_graph_node_raw(
    node: cuh_graph_node,
    out: Option<&mut MaybeUninit<*mut CUgraphNode_st>>,
) -> cuh_status {
    returning("cuh_graph_node_raw", out, || get(node)?.raw())
}

/// The graph that the node is directly in.
///
/// Owns: `out` carries a reference.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_graph_node_graph(
    node: cuh_graph_node,
    out: Option<&mut MaybeUninit<cuh_graph>>,
) -> cuh_status {
    returning("cuh_graph_node_graph", out, || give(get(node)?.graph()?))
}

/// One of the driver's CU_GRAPH_NODE_TYPE_ values.
///
/// Owns: nothing.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: in the common ways only.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_graph_node_type(
    node: cuh_graph_node,
    out: Option<&mut MaybeUninit<i32>>,
) -> cuh_status {
    returning("cuh_graph_node_type", out, || get(node)?.node_type())
}

/// The graph inside a child-graph node. Changing it changes the node.
///
/// Owns: `out` carries a reference, and holds the outermost graph.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a node of another type.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_graph_node_child_graph(
    node: cuh_graph_node,
    out: Option<&mut MaybeUninit<cuh_graph>>,
) -> cuh_status {
    returning("cuh_graph_node_child_graph", out, || give(get(node)?.child_graph()?))
}

/// Makes `node` run after `other`. A cycle is refused only by cuh_graph_instantiate.
///
/// Owns: nothing.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for nodes of two graphs. CUDA_ERROR_INVALID_VALUE if it exists, or the
/// nodes are the same.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_graph_node_add_dependency(node: cuh_graph_node, other: cuh_graph_node) -> cuh_status {
    entry("cuh_graph_node_add_dependency", || get(node)?.add_dependency(&*get(other)?))
}

/// Undoes a dependency of `node` on `other`.
///
/// Owns: nothing.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for nodes of two graphs. CUDA_ERROR_INVALID_VALUE if there is none.
/// CUDA_ERROR_NOT_SUPPORTED for a graph with allocation or free nodes.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_graph_node_remove_dependency(
    node: cuh_graph_node,
    other: cuh_graph_node,
) -> cuh_status {
    entry("cuh_graph_node_remove_dependency", || get(node)?.remove_dependency(&*get(other)?))
}

/// Like cuh_graph_attach, but only the graphs that still have the node hold `handles`. They stay through
/// updates of the node.
///
/// Optional: `handles` if `count` is 0.
/// Owns: the node holds each of `handles`.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUH_ERROR_INVALID_ARGUMENT for a handle that holds the node's graph.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cuh_graph_node_attach(
    node: cuh_graph_node,
    handles: *const cuh_handle,
    count: usize,
) -> cuh_status {
    // SAFETY: the caller's promise.
    entry("cuh_graph_node_attach", || unsafe {
        with_handles(handles, count, |handles| get(node)?.attach(handles))
    })
}

/// Removes the node and its dependencies from its graph, with any child graph inside it.
///
/// Owns: the graph lets go of what the node holds. The caller still releases `node`.
/// Waits: yes, but only behind a call on a related graph or executable that a full queue has blocked.
/// Fails: CUDA_ERROR_NOT_SUPPORTED for a graph with allocation or free nodes.
#[unsafe(no_mangle)]
pub extern "C" fn cuh_graph_node_remove(node: cuh_graph_node) -> cuh_status {
    entry("cuh_graph_node_remove", || get(node)?.remove())
}
